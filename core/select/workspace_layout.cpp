#include "core/select/workspace_layout.hpp"

#include <algorithm>
#include <limits>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/fitting.hpp"
#include "core/select/guards.hpp"
#include "core/steps/portable/access.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/stream_k.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {
namespace {

constexpr std::size_t region_alignment_bytes = 256;

std::size_t reserve_bytes(Candidate& candidate, double bytes) {
  // The cap keeps absurd requests from overflowing; no allocation that large can succeed.
  const std::size_t offset = candidate.workspace_bytes;
  candidate.workspace_bytes += aligned_bytes(static_cast<std::size_t>(std::min(bytes, 0x1p60)));
  return offset;
}

void lay_out_quantized(const OperandRequest& operand, OperandFeed& side, Candidate& candidate) {
  // A decoding kernel rounds the values itself, and needs only their scales.
  const bool decodes = candidate.kernel->is(KernelKind::decoding);
  side.rounds_on_read = decodes && (operand.original || operand.converts());
  if (!operand.original && !side.rounds_on_read) return;
  side.quantized = reserve_quantized(candidate, operand, !decodes);
}

/// Whether the kernel reads an MN-major operand whose terms are `stride` elements apart.
bool takes_columns(const KernelDescriptor& kernel, std::int64_t stride, Element element) {
  const Feed& feed = kernel.feed;
  // A pack may pad its columns.
  constexpr int most_padding_bytes = 256;
  return feed.rows_may_be_contiguous &&
         (feed.tile_reach_bytes == 0 || stride * size_bits(element) / 8 + most_padding_bytes <=
                                            feed.tile_reach_bytes / kernel.tile.k);
}

bool is_read_in_place(const OperandRequest& operand, const OperandFeed& side,
                      const KernelDescriptor& kernel) {
  const Feed& feed = kernel.feed;
  const bool rounded_by_load = feed.rounds_f32 && operand.stored == f32 &&
                               (operand.used == f32 || operand.used == Format{side.native.element});
  if ((operand.converts() && !rounded_by_load) || side.recoding != Recoding::none || side.folding)
    return false;
  // The unused bits of a row's last byte may hold anything, so such an operand is packed.
  if (operand.values.cols * size_bits(operand.stored.element) % 8 != 0) return false;

  if (operand.stored.element != side.native.element && !rounded_by_load) return false;
  if (is_spread(feed, side.native.element)) {
    return operand.values.cols % spread_terms == 0 &&
           has_aligned_rows(operand.values, spread_alignment_bytes);
  }
  if (operand.positions) return has_aligned_rows(operand.values, feed.alignment_bytes);
  return feed.any_strides || has_aligned_rows(operand.values, feed.alignment_bytes) ||
         (takes_columns(kernel, operand.values.col_stride, side.native.element) &&
          has_aligned_rows(transposed(operand.values), feed.alignment_bytes));
}

void lay_out_pack(const OperandRequest& operand, OperandFeed& side, Candidate& candidate) {
  const Feed& feed = candidate.kernel->feed;
  ConstMatrix values = operand.values;
  if (values.rows * values.cols == 0 || candidate.kernel->is(KernelKind::decoding) ||
      is_read_in_place(operand, side, *candidate.kernel))
    return;

  Element element = side.native.element;
  if (feed.splits_tf32) {
    element = Element::bf16;
    values.cols *= tf32_parts;
  }

  // Keeping the source's contiguous axis spares a transposition, but TMA is slow to pad short
  // columns, and the passes write elements narrower than a byte only along K.
  const bool down_columns =
      (feed.any_strides || (takes_columns(*candidate.kernel, values.rows, element) &&
                            values.rows >= box_rows && size_bytes(element) > 0)) &&
      !operand.positions && runs_down_columns(values);
  const std::int64_t room = round_up(values.cols, is_spread(feed, element) ? spread_terms : 1);
  Matrix packed = down_columns
                      ? transposed(aligned_layout(element, values.cols, values.rows, values.batch))
                      : aligned_layout(element, values.rows, room, values.batch);
  packed.cols = values.cols;
  side.packed = reserve(candidate, packed);
  if (values.batch == 1) side.packed.matrix.batch_stride = 0;
  if (operand.converts() && operand.used.scaled()) {
    side.row_scales =
        reserve(candidate, scales_layout(operand.used, values.rows, values.cols, values.batch));
  }
}

void lay_out_shifts(const OperandRequest& operand, OperandFeed& side, Candidate& candidate) {
  if (!side.shifts_rows) return;
  const ConstMatrix& values = operand.values;
  static_assert(sizeof(Excess) == sizeof(float));
  const Matrix column{nullptr, Element::f32, values.rows, 1, 1, 1, values.batch, values.rows};
  side.row_scales = reserve(candidate, column);
  side.excesses = reserve(candidate, column);
}

void lay_out_positions(const OperandRequest& operand, OperandFeed& side, Candidate& candidate) {
  if (!operand.positions ||
      has_aligned_rows(*operand.positions, candidate.kernel->feed.alignment_bytes))
    return;
  const ConstMatrix& own = *operand.positions;
  side.positions = reserve(candidate, aligned_layout(own.element, own.rows, own.cols, own.batch));
}

bool are_read_in_place(const OperandRequest& operand, const KernelDescriptor& kernel) {
  const ScaleFeed& feed = kernel.scales;
  const Format& format = operand.used;
  if (!has_block_scales(format) || format.scale != feed.encoding ||
      (format.block.depth != feed.depth && !feed.takes_deeper_blocks))
    return false;
  // If B too has a scale for each column, gathering strided scales costs more in the main loop than
  // in a pack. A weight-only kernel has the time.
  const bool is_gathered = !kernel.is(KernelKind::weight_only) && feed.second_rows == 1 &&
                           format.block.rows == 1 && operand.scales.row_stride > 1;
  // Kernels reach the scales of a tile's rows by 32-bit offsets.
  constexpr std::int64_t longest_stride = 1 << 22;
  if (operand.scales.row_stride > longest_stride) return false;
  if (feed.order != ScaleFeed::Order::k_major)
    return feed.order == ScaleFeed::Order::any && !is_gathered;
  return format.block.rows == 1 && has_aligned_rows(operand.scales, feed.group);
}

void lay_out_block_scales(const OperandRequest& operand, OperandFeed& side, Candidate& candidate) {
  using Order = ScaleFeed::Order;
  const ScaleFeed& feed = candidate.kernel->scales;
  const ConstMatrix& values = operand.values;
  if (!side.feeds_scales || values.rows * values.cols == 0 ||
      (!side.shifts_rows && are_read_in_place(operand, *candidate.kernel)))
    return;
  const Block own = has_block_scales(operand.used) ? operand.used.block : Block{};
  side.kernel_block = {
      feed.order == Order::any ? own.rows : 1,
      feed.order == Order::any && own.depth == Block::whole ? Block::whole : feed.depth};
  Matrix grid = scales_layout({operand.used.element, feed.encoding, side.kernel_block}, values.rows,
                              values.cols, values.batch);
  if (feed.order == Order::k_major || feed.order == Order::tiled) {
    grid.rows = round_up(grid.rows, feed.tiling.tile_rows);
    grid.row_stride = grid.cols = round_up(round_up(grid.cols, feed.group), feed.tiling.tile_cols);
  } else {
    grid.row_stride = 1;
    grid.col_stride = grid.rows;
  }
  grid.batch_stride = grid.rows * grid.cols;
  side.block_scales = reserve(candidate, grid);
}

void lay_out_scratch(const Request& request, Candidate& candidate) {
  const std::int64_t bytes =
      std::int64_t{candidate.kernel->scratch_bytes_per_processor} * request.target.rates.processors;
  if (bytes > 0)
    candidate.scratch = reserve(candidate, Matrix{nullptr, Element::u8, 1, bytes, 0, 1});
}

/// The most terms whose sum is sure to fit an i32 accumulator, or all of K.
std::int64_t safe_depth(const Request& request, Candidate& candidate) {
  if (candidate.arithmetic.rule != Arithmetic::Rule::integer) return request.k();
  const auto magnitude = [](const OperandRequest& operand) {
    const Element element = operand.used.element;
    return std::max(detail::largest_value(element), -detail::lowest_value(element));
  };
  const auto depth = static_cast<std::int64_t>(std::numeric_limits<std::int32_t>::max() /
                                               (magnitude(request.a) * magnitude(request.b)));
  candidate.may_wrap = request.k() > depth && request.output == Element::i32;
  if (request.k() <= depth || candidate.may_wrap ||
      candidate.arithmetic.accumulator != Element::i32)
    return request.k();
  return depth / candidate.kernel->tile.k * candidate.kernel->tile.k;
}

std::int64_t split_depth_of(const Request& request, Candidate& candidate, double room) {
  if (candidate.kernel->is(KernelKind::strided)) {
    fit_strided(request, candidate, room);
    return candidate.fit.rows > 0 ? candidate.split_depth : request.k();
  }
  if (request.asks_for_stream_k) return safe_depth(request, candidate);
  const std::int64_t wanted =
      request.splits > 0 ? round_up(ceil_div(request.k(), request.splits), candidate.kernel->tile.k)
                         : fastest_split_depth(request, candidate, room);
  return std::min(safe_depth(request, candidate), wanted);
}

void lay_out_splits(const Request& request, Candidate& candidate) {
  const std::size_t limit = request.workspace_limit_bytes;
  const double room = static_cast<double>(limit - limit % region_alignment_bytes) -
                      static_cast<double>(candidate.workspace_bytes);
  const std::int64_t depth = split_depth_of(request, candidate, room);
  // With stream-K such a product may be mirrored afterwards, which takes a word of workspace.
  const std::size_t mirror_bytes =
      request.a.used == f64 && request.m() == request.n() ? aligned_bytes(1) : 0;
  if (safe_depth(request, candidate) == request.k())
    candidate.stream_k =
        fastest_stream_k(request, candidate, depth, room - static_cast<double>(mirror_bytes));
  if (candidate.stream_k.tiles > 0) {
    const Element sums = candidate.arithmetic.accumulator;
    const std::size_t bytes = stream_k_bytes(candidate.stream_k, candidate.kernel->tile, sums);
    candidate.sums = {{nullptr, sums, 1, 1}, reserve_bytes(candidate, static_cast<double>(bytes))};
    return;
  }
  if (depth >= request.k()) return;
  candidate.split_depth = depth;
  candidate.splits = ceil_div(request.k(), depth);
  const Matrix& sums = candidate.sums.matrix = sums_layout(request, candidate, candidate.splits);
  candidate.sums.offset_bytes = reserve_bytes(
      candidate, static_cast<double>(sums.batch) * static_cast<double>(sums.batch_stride) *
                         size_bytes(sums.element) +
                     static_cast<double>(joined_tiles(candidate)) * sizeof(std::uint64_t));
}

}  // namespace

std::size_t aligned_bytes(std::size_t bytes) { return round_up(bytes, region_alignment_bytes); }

Options with_less_workspace(Options options, std::size_t bytes, const char* user) {
  std::size_t& limit = options.workspace.bytes;
  if (bytes > limit) {
    throw_unsupported(user, " need ", bytes, " bytes of workspace and the limit is ", limit,
                      "; allow more");
  }
  if (limit != Workspace{}.bytes) limit -= bytes;
  return options;
}

Region reserve(Candidate& candidate, const Matrix& matrix) {
  // The padding of the last row belongs to it too.
  const std::int64_t padded = matrix.batch * matrix.batch_stride * size_bits(matrix.element) / 8;
  return {matrix,
          reserve_bytes(candidate, static_cast<double>(std::max(span_bytes(matrix), padded)))};
}

std::array<Region, 3> reserve_quantized(Candidate& candidate, const OperandRequest& operand,
                                        bool with_values) {
  const ConstMatrix& values = operand.values;
  const MutableOperand layout =
      preferred_layout(operand.used, values.rows, values.cols, values.batch);
  return {with_values ? reserve(candidate, layout.values) : Region{},
          reserve(candidate, layout.scales), reserve(candidate, layout.tensor_scale)};
}

void lay_out_workspace(const Request& request, Candidate& candidate) {
  // The quantised operands come first, so that a fallback finds them at the same offsets.
  lay_out_quantized(request.a, candidate.a, candidate);
  lay_out_quantized(request.b, candidate.b, candidate);
  if (guards_scales(candidate) || guards_small_numbers(candidate) || request.is_fallback) {
    constexpr std::int64_t floats = sizeof(GuardWords) / sizeof(float);
    candidate.guard = reserve(candidate, Matrix{nullptr, Element::f32, 1, floats, floats, 1});
  }
  lay_out_shifts(request.a, candidate.a, candidate);
  lay_out_shifts(request.b, candidate.b, candidate);
  lay_out_pack(request.a, candidate.a, candidate);
  lay_out_pack(request.b, candidate.b, candidate);
  lay_out_positions(request.a, candidate.a, candidate);
  lay_out_positions(request.b, candidate.b, candidate);
  lay_out_block_scales(request.a, candidate.a, candidate);
  lay_out_block_scales(request.b, candidate.b, candidate);
  lay_out_scratch(request, candidate);
  lay_out_splits(request, candidate);
}

bool lay_out_for_lists(const Request& request, Candidate& candidate) {
  lay_out_pack(request.a, candidate.a, candidate);
  lay_out_pack(request.b, candidate.b, candidate);
  if (candidate.workspace_bytes > 0) return false;
  lay_out_scratch(request, candidate);
  lay_out_splits(request, candidate);
  return true;
}

}  // namespace polygemm::core
