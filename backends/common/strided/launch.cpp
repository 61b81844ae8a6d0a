#include "backends/common/strided/launch.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "backends/common/group_ranges.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::strided {
namespace {

using core::ceil_div;
using core::StridedLoop;

template <class Byte, class Void>
Strides<Byte> strides_of(const BasicMatrix<Void>& matrix) {
  const std::int64_t bytes = size_bytes(matrix.element);
  return {static_cast<Byte*>(matrix.data), matrix.batch > 1 ? matrix.batch_stride * bytes : 0,
          matrix.row_stride * bytes, matrix.col_stride * bytes};
}

Output output_of(const core::Epilogue& epilogue, Element operands, Element sums, bool conjugates) {
  const Matrix& d = epilogue.d;
  const bool reads_c = epilogue.beta != 0 || epilogue.beta_imaginary != 0;
  return {
      .d = strides_of<std::byte>(d),
      .c = strides_of<const std::byte>(epilogue.c),
      .alpha = {epilogue.alpha, epilogue.alpha_imaginary},
      .beta = {epilogue.beta, epilogue.beta_imaginary},
      .reads_c = reads_c,
      .is_wide = component_of(d.element) == sums,
      .conjugates = conjugates,
      .is_plain = epilogue.alpha == 1 && epilogue.alpha_imaginary == 0 && !reads_c && !conjugates,
      .has_plain_columns =
          d.element == operands && d.row_stride == 1 && (!reads_c || epilogue.c.row_stride == 1)};
}

Tiles tiles_of(std::int64_t matrices, std::int64_t rows, std::int64_t cols, std::int64_t band) {
  band = std::min(band, rows);
  return {static_cast<int>(matrices * rows * cols),
          Divisor(rows * cols),
          Divisor(band * cols),
          Divisor(band),
          Divisor(std::max<std::int64_t>(rows % band, 1)),
          static_cast<int>(rows / band)};
}

Staging staging_of(const ConstMatrix& operand, int rows, int terms, int threads) {
  const int bytes = size_bytes(operand.element);
  const bool k_major = core::is_k_major(operand);
  const int length = static_cast<int>(k_major ? std::min<std::int64_t>(terms, operand.cols)
                                              : std::min<std::int64_t>(rows, operand.rows));
  const auto threads_log2 = [&](int units) {
    return static_cast<int>(std::bit_width(static_cast<unsigned>(std::min(units, threads) - 1)));
  };
  const ConstMatrix lines = k_major ? operand : transposed(operand);
  const bool is_aligned = core::has_aligned_rows(lines, core::chunk_bytes);
  const int overhang = is_aligned || bytes > 2 ? 0 : core::most_overhang;
  return {core::fitted_tile(operand, rows, terms),
          k_major,
          is_aligned || (bytes == 2 && lines.col_stride == 1),
          overhang,
          span_bytes(operand),
          threads_log2(length),
          threads_log2(ceil_div(length * bytes + overhang, core::chunk_bytes))};
}

BatchStaging batch_staging_of(const ConstMatrix& operand, int rows, const core::Fit& fit) {
  const bool is_shifted = core::has_shifted_lines(operand);
  const bool is_aligned = offset_in_chunk(static_cast<const std::byte*>(operand.data)) == 0;
  const int chunks = fit.matrices * size_bytes(operand.element) / core::chunk_bytes;
  return {core::interleaved_tile(operand, rows, fit.terms, fit.matrices),
          operand.batch > 1 && operand.batch_stride == 1 && (is_shifted || is_aligned), is_shifted,
          Divisor(is_shifted ? chunks + 1 : chunks)};
}

template <class Offset>
Walk::Steps<Offset> steps_of(const ConstMatrix& walked, Offset row_stride, Offset col_stride,
                             Offset batch_stride) {
  const bool along_rows = !core::is_k_major(walked);
  const auto length = static_cast<Offset>(along_rows ? walked.rows : walked.cols);
  const auto lines = static_cast<Offset>(along_rows ? walked.cols : walked.rows);
  const Offset along = along_rows ? row_stride : col_stride;
  // The stride of an axis that has one index is arbitrary.
  const Offset across = lines == 1 ? length * along : along_rows ? col_stride : row_stride;
  return {along, across - length * along, batch_stride - lines * across};
}

template <class Byte>
Walk::Steps<std::int64_t> steps_of(const ConstMatrix& walked, const Strides<Byte>& strides) {
  return steps_of(walked, strides.row_stride, strides.col_stride, strides.batch_stride);
}

bool is_dense(const Walk::Steps<std::int64_t>& steps, Element element) {
  return steps.element == size_bytes(element) && steps.line == 0 && steps.matrix == 0;
}

template <class Byte>
Walk walk_of(const ConstMatrix& matrix, const Strides<Byte>& strides,
             const core::StagedTile& tile) {
  const auto inverse = [](std::int64_t count) {
    return static_cast<std::uint32_t>(ceil_div(std::int64_t{1} << 31, count));
  };
  const Walk::Steps<std::int64_t> in_memory = steps_of(matrix, strides);
  return {static_cast<int>(matrix.rows * matrix.cols),
          inverse(core::is_k_major(matrix) ? matrix.cols : matrix.rows),
          inverse(matrix.rows * matrix.cols),
          is_dense(in_memory, matrix.element),
          tile,
          steps_of(matrix, tile.row_pitch, tile.k_pitch, tile.bytes),
          in_memory};
}

}  // namespace

Launch::Launch(const core::StridedShape& shape, Element sums, const core::MultiplyStep& step,
               int most_blocks)
    : sums_(sums), shared_bytes_(shape.shared_bytes) {
  const core::Epilogue& epilogue = step.epilogue;
  const Matrix& d = epilogue.d;
  const core::Fit& fit = step.fit;
  const std::int64_t batch = d.batch / step.split_k.count;
  arguments_.a = strides_of<const std::byte>(step.a);
  arguments_.b = strides_of<const std::byte>(step.b);
  arguments_.rows = static_cast<int>(d.rows);
  arguments_.cols = static_cast<int>(d.cols);
  arguments_.depth = static_cast<int>(step.a.cols);
  arguments_.batch = static_cast<int>(batch);
  arguments_.per_split = Divisor(batch);
  arguments_.split_depth = step.split_k.count > 1 ? step.split_k.depth : arguments_.depth;
  arguments_.conjugates_b = step.conjugates_a != step.conjugates_b;
  arguments_.output = output_of(epilogue, step.b.element, sums, step.conjugates_a);
  arguments_.fit = fit;
  arguments_.tiles = tiles_of(ceil_div(d.batch, fit.matrices), ceil_div(d.rows, fit.rows),
                              ceil_div(d.cols, fit.cols), band_rows);
  if (has_half_of(arguments_, core::StoredHalf::Of::output)) fold_tiles(d);
  if (shape.loop == StridedLoop::fitted) lay_out_stages(shape, step);
  if (shape.loop == StridedLoop::tiny) lay_out_matrices(shape, sums, step);
  if (shape.loop == StridedLoop::interleaved) lay_out_neighbours(shape, step);
  blocks_ =
      std::min({arguments_.tiles.count, fit.blocks > 0 ? fit.blocks : most_blocks, most_blocks});
  if (shape.takes_lists) share_ranges(step, most_blocks);
}

void Launch::fold_tiles(const Matrix& d) {
  const core::FoldedTiles& folded = arguments_.folded = {d.rows, arguments_.fit};
  arguments_.tiles =
      tiles_of(1, folded.height(), ceil_div(folded.slots(), folded.height()), folded.height());
  arguments_.tiles.per_matrix = Divisor(folded.slots());
  arguments_.tiles.count = static_cast<int>(d.batch * folded.slots());
}

void Launch::share_ranges(const core::MultiplyStep& step, int most_blocks) {
  // A block loads its next tile while it stores one, so it takes several if there are plenty.
  constexpr int least_waves = 8;
  const int per_block = std::clamp(arguments_.tiles.count / least_waves / step.fit.blocks, 1, 16);
  const auto each = static_cast<int>(std::min<std::int64_t>(
      common::blocks_per_range(arguments_.batch, arguments_.tiles.per_matrix.value(), per_block,
                               step.lists.groups != nullptr),
      most_blocks));
  arguments_.listing.blocks_per_range = each;
  arguments_.listing.c_bytes = size_bytes(step.epilogue.d.element);
  blocks_ =
      each * std::min(ceil_div(arguments_.batch, common::groups_per_range), most_blocks / each);
}

void Launch::lay_out_stages(const core::StridedShape& shape, const core::MultiplyStep& step) {
  const core::Fit& fit = step.fit;
  auto& [of_a, of_b] = arguments_.stagings;
  of_a = staging_of(step.a, fit.rows, fit.terms, shape.loading_threads);
  of_b = staging_of(step.b, fit.cols, fit.terms, shape.loading_threads);
  shared_bytes_ =
      fit.stages * (of_a.tile.bytes + of_b.tile.bytes) + core::turning_bytes(shape, step.a.element);
}

void Launch::lay_out_neighbours(const core::StridedShape& shape, const core::MultiplyStep& step) {
  const core::Fit& fit = step.fit;
  const BatchStaging of_a = batch_staging_of(step.a, fit.rows, fit);
  const BatchStaging of_b = batch_staging_of(step.b, fit.cols, fit);
  arguments_.neighbours = {std::countr_zero(static_cast<unsigned>(fit.matrices)),
                           Divisor(fit.rows / shape.rows),
                           {of_a, of_b}};
  shared_bytes_ = fit.stages * (of_a.tile.bytes + of_b.tile.bytes);
}

void Launch::lay_out_matrices(const core::StridedShape& shape, Element sums,
                              const core::MultiplyStep& step) {
  const core::Epilogue& epilogue = step.epilogue;
  const int matrices = step.fit.matrices;
  const core::TinyTiles tiles = core::tiny_tiles(shape, step.a.element, sums, arguments_.rows,
                                                 arguments_.cols, arguments_.depth);
  auto& [of_a, of_b, of_d] = arguments_.walks;
  of_a = walk_of(step.a, arguments_.a, tiles.a);
  of_b = walk_of(step.b, arguments_.b, tiles.b);
  of_d = walk_of(epilogue.d, arguments_.output.d, tiles.d);
  arguments_.in_c = steps_of(epilogue.d, arguments_.output.c);
  if (arguments_.output.reads_c) of_d.is_dense &= is_dense(arguments_.in_c, epilogue.d.element);
  shared_bytes_ = tiles.bytes_for(matrices);
  // The blocks count matrices, and `Tiles::at` numbers the tiles of a block's threads.
  const int count = arguments_.tiles.count;
  const int rows = ceil_div(arguments_.rows, shape.rows);
  arguments_.tiles = tiles_of(1, rows, ceil_div(arguments_.cols, shape.cols), rows);
  arguments_.tiles.count = count;
}

Arguments Launch::arguments_for(const core::MultiplyStep& step) const {
  Arguments arguments = arguments_;
  arguments.a.data = static_cast<const std::byte*>(step.a.data);
  arguments.b.data = static_cast<const std::byte*>(step.b.data);
  arguments.output = output_of(step.epilogue, step.b.element, sums_, step.conjugates_a);
  if (step.join.epilogue != nullptr) {
    arguments.join = {step.join.arrivals, step.split_k.count,
                      output_of(*step.join.epilogue, step.b.element, sums_, false)};
  }
  arguments.listing.lists = step.lists;
  arguments.listing.post_ops = step.post_ops;
  arguments.predicate = step.predicate;
  arguments.spans = step.spans;
  return arguments;
}

}  // namespace polygemm::strided
