// Computes the bits that a kernel would, from its descriptor alone: its instruction's arithmetic,
// the order and the splits of K, its promotions and its epilogue. It shares no code with the
// kernels.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

#include "backends/common/host/adder.hpp"
#include "backends/common/host/finish.hpp"
#include "backends/common/host/vectors.hpp"
#include "backends/systolic/multiply.hpp"
#include "backends/systolic/replayed_epilogue.hpp"
#include "core/base/threads.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/steps/emulation/moduli.hpp"
#include "core/steps/portable/exact_product.hpp"
#include "core/steps/splitting.hpp"
#include "core/steps/stream_k.hpp"
#include "core/steps/sweeps/copy_scales.hpp"
#include "core/steps/sweeps/sparse.hpp"
#include "core/steps/unflushed_range.hpp"

namespace polygemm::systolic {
namespace {

using core::ceil_div;
using host::FactorBuffer;
using host::lanes;
using host::Window;

constexpr std::int64_t most_rows = 64;
constexpr std::int64_t most_cols = 64;

/// Sums lie in strips of `lanes` columns, and so does B.
struct Scratch {
  std::vector<double> numbers;  ///< One operand's tile of K, before the kernel's reordering.
  FactorBuffer a;
  FactorBuffer b;
  std::vector<double> partial;  ///< The sums since the last promotion.
  std::vector<double> sums;     ///< The sums of the current split.
  std::vector<double> mixed;    ///< The products of high parts with low ones.
  std::vector<double> totals;
  std::vector<bool> is_guarded;  ///< For each column, whether it failed the range check.
  std::vector<bool> is_tiny;     ///< The same for each row.
  std::vector<int> terms;        ///< Where in the tile each kept value of a sparse A lies.
};

/// Adds `part` times its two scales. If their product is out of range, the larger goes first. A
/// kernel that `needs_normal_products` meets such scales only with a `part` of zero.
float promoted(float total, float part, float larger, float smaller) {
  if (std::abs(larger) <= std::abs(smaller)) std::swap(larger, smaller);
  const float factor = larger * smaller;
  if (std::isnormal(factor) || smaller == 0) return std::fma(part, factor, total);
  return std::fma(part * larger, smaller, total);
}

class Replay {
 public:
  Replay(const core::KernelDescriptor& kernel, const core::MultiplyStep& step)
      : kernel_(kernel),
        sequence_(kernel.sequence),
        step_(step),
        epilogue_(step.epilogue),
        from_c_(starts_from_c(kernel, step.epilogue)),
        splitting_(core::splitting_into(kernel.parts)),
        depth_(kernel.tile.k * (kernel.feed.splits_tf32                 ? core::tf32_parts
                                : kernel.is(core::KernelKind::in_parts) ? splitting_.slots
                                                                        : 1)),
        k_tiles_(ceil_div(step.b.cols, depth_)),
        order_(sequence_.order),
        rows_(std::min(step.stream_k.tiles > 0 ? std::gcd(most_rows, kernel.tile.m) : most_rows,
                       step.a.rows)),
        cols_(core::round_up(std::min(most_cols, step.b.rows), lanes)) {
    if (from_c_) epilogue_.beta = 0;
    if (order_.empty()) {
      order_.resize(depth_);
      std::iota(order_.begin(), order_.end(), 0);
    }
    const Matrix& d = epilogue_.d;
    const auto grid = core::cluster_grid(kernel.tile, d.rows, d.cols, d.batch);
    for (std::int64_t index = grid.count() - step.stream_k.tiles; index < grid.count(); ++index) {
      for (int rank = 0; rank < kernel.tile.cluster_m; ++rank) {
        const auto tile = grid.at(index, rank);
        shared_tiles_.insert({tile.batch, tile.row, tile.col});
      }
    }
  }

  void run(const Queue& queue) const {
    const Matrix& d = epilogue_.d;
    const core::TileGrid<std::int64_t> grid{d.batch, ceil_div(d.rows, rows_),
                                            ceil_div(d.cols, cols_), 1};
    const auto make_scratch = [&] {
      const std::vector<double> sums(rows_ * cols_);
      return Scratch{std::vector<double>(std::max(rows_, cols_) * depth_),
                     FactorBuffer(rows_ * depth_),
                     FactorBuffer(cols_ * depth_),
                     sums,
                     sums,
                     sums,
                     sums,
                     std::vector<bool>(cols_),
                     std::vector<bool>(rows_),
                     std::vector<int>(rows_ * depth_ / 2)};
    };
    core::parallel_for(queue, grid.count(), make_scratch,
                       [&](Scratch& scratch, std::int64_t index) {
                         const auto [batch, down, across] = grid.at(index);
                         const Window tile{{batch, down * rows_, across * cols_},
                                           std::min(rows_, d.rows - down * rows_),
                                           std::min(cols_, d.cols - across * cols_)};
                         scratch.is_guarded.assign(scratch.is_guarded.size(), false);
                         scratch.is_tiny.assign(scratch.is_tiny.size(), false);
                         sum(tile, scratch);
                         finish(tile, scratch);
                       });
  }

 private:
  [[nodiscard]] std::int64_t index_of(std::int64_t row, std::int64_t col) const {
    return (col / lanes * rows_ + row) * lanes + col % lanes;
  }

  template <class Body>
  void for_each_sum(const Window& tile, const Body& body) const {
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      for (std::int64_t col = 0; col < tile.cols; ++col)
        body(core::Position{tile.corner.batch, tile.corner.row + row, tile.corner.col + col},
             index_of(row, col));
    }
  }

  /// The tiles of K that one set of accumulators takes, `Sequence::splits` apart.
  struct Turns {
    std::int64_t first;
    std::int64_t end;
  };

  /// A window of the replay lies within one of the kernel's tiles, wherever those can be shared.
  [[nodiscard]] std::vector<Turns> chains_of(core::Position corner) const {
    const core::Tile& tile = kernel_.tile;
    const core::StreamK& stream_k = step_.stream_k;
    const bool is_shared =
        shared_tiles_.contains({corner.batch, corner.row / tile.m, corner.col / tile.n});
    std::vector<Turns> chains;
    for (int index = 0; index < (is_shared ? stream_k.parts : sequence_.splits); ++index) {
      if (is_shared && index > 0) chains.back().end = core::first_step_of(stream_k, index);
      chains.push_back({is_shared ? core::first_step_of(stream_k, index) : index, k_tiles_});
    }
    return chains;
  }

  void sum(const Window& tile, Scratch& scratch) const {
    std::ranges::fill(scratch.mixed, 0);
    const std::vector<Turns> chains = chains_of(tile.corner);
    for (const Turns& turns : chains) {
      std::ranges::fill(scratch.sums, 0);
      if (from_c_) {
        for_each_sum(tile, [&](core::Position at, std::int64_t index) {
          scratch.sums[index] = core::load(step_.epilogue.c, at);
        });
      }
      for (std::int64_t turn = turns.first; turn < turns.end; turn += sequence_.splits) {
        const std::int64_t last_first = turn == turns.first ? turns.end - 1 : turn - 1;
        add_tile(tile, (sequence_.cut_tile_first ? last_first : turn) * depth_, scratch);
        if (folds_after(turn + 1)) fold_mixed(scratch);
      }
      if (turns.first == 0) {
        scratch.totals = scratch.sums;
      } else {
        std::ranges::transform(
            scratch.totals, scratch.sums, scratch.totals.begin(), [&](double total, double part) {
              const bool is_narrow = kernel_.arithmetic.accumulator == Element::f32;
              return is_narrow ? static_cast<float>(total + part) : total + part;
            });
      }
    }
    if (!kernel_.is(core::KernelKind::in_parts)) return;
    for (double& total : scratch.totals)
      total = static_cast<float>(std::ldexp(total, -2 * splitting_.gain));
  }

  [[nodiscard]] bool folds_after(std::int64_t steps) const {
    return kernel_.is(core::KernelKind::in_parts) &&
           (steps == k_tiles_ ||
            (splitting_.steps_per_fold > 0 && steps % splitting_.steps_per_fold == 0));
  }

  void fold_mixed(Scratch& scratch) const {
    const float weight = std::ldexp(1.0F, -splitting_.low_gain);
    std::ranges::transform(
        scratch.sums, scratch.mixed, scratch.sums.begin(), [&](double sum, double mixed) {
          return std::fma(static_cast<float>(mixed), weight, static_cast<float>(sum));
        });
    std::ranges::fill(scratch.mixed, 0);
  }

  void add_tile(const Window& tile, std::int64_t k, Scratch& scratch) const {
    const std::int64_t inside = std::min<std::int64_t>(depth_, step_.b.cols - k);
    const Window of_a{{tile.corner.batch, tile.corner.row, k}, tile.rows, inside};
    kernel_.is(core::KernelKind::sparse) ? load_kept(of_a, scratch) : load_a(of_a, scratch);
    load_b({{tile.corner.batch, tile.corner.col, k}, tile.cols, inside}, scratch);
    // A kernel pads its tile with zeros, but a bare chain only its last block.
    const auto depth = static_cast<int>(
        sequence_.starts_from_c ? core::round_up(inside, kernel_.arithmetic.block_terms) : depth_);
    const bool promotes = sequence_.promote_terms > 0;
    const int run = promotes ? sequence_.promote_terms : depth;
    std::vector<double>& sums = promotes ? scratch.partial : scratch.sums;
    const auto add = [&](int a_first, int b_first, std::vector<double>& to) {
      for (std::int64_t col = 0; col < tile.cols; col += lanes) {
        const host::Factors b = scratch.b.at(col * depth_ + std::int64_t{b_first} * lanes);
        const std::span strip(&to[index_of(0, col)], tile.rows * lanes);
        if (kernel_.is(core::KernelKind::sparse)) {
          host::add_kept_products(kernel_.arithmetic, scratch.a.at(0), scratch.terms.data(), b,
                                  depth_ / 2, strip);
        } else {
          host::add_products(kernel_.arithmetic, scratch.a.at(a_first), depth_, b, run, strip);
        }
      }
    };
    const bool in_parts = kernel_.is(core::KernelKind::in_parts);
    for (int first = 0; first < (in_parts ? run : depth); first += run) {
      if (promotes) std::ranges::fill(sums, 0);
      add(first, first, sums);
      if (promotes) promote(tile, k + first, scratch);
    }
    for (int index = 0; in_parts && index < splitting_.mixed_count; ++index) {
      const core::Splitting::Pair pair = splitting_.mixed.at(index);
      add(pair.a_slot * run, pair.b_slot * run, scratch.mixed);
    }
  }

  [[nodiscard]] double scale_at(const core::BlockScales& scales, core::Position term) const {
    const std::int64_t offset =
        core::tiled_offset(scales, kernel_.scales.tiling, core::block_at(scales, term));
    return core::scale_value(scales, core::scale_code(scales, offset));
  }

  void promote(const Window& tile, std::int64_t k, Scratch& scratch) const {
    const auto scale_of = [&](const core::BlockScales& scales, std::int64_t row) {
      return k < step_.b.cols && scales.data != nullptr
                 ? scale_at(scales, {tile.corner.batch, row, k})
                 : 1;
    };
    std::array<double, most_cols> b_scales{};
    for (std::int64_t col = 0; col < tile.cols; ++col)
      b_scales.at(col) = scale_of(step_.b_blocks, tile.corner.col + col);
    for (std::int64_t row = 0; row < tile.rows; ++row) {
      const double a_scale = scale_of(step_.a_blocks, tile.corner.row + row);
      for (std::int64_t col = 0; col < tile.cols; ++col) {
        double& total = scratch.sums[index_of(row, col)];
        const double part = scratch.partial[index_of(row, col)];
        total = kernel_.scales.encoding == ScaleEncoding::e8m0
                    ? host::add_scaled(total, part, a_scale, b_scales[col])
                    : promoted(static_cast<float>(total), static_cast<float>(part),
                               static_cast<float>(a_scale), static_cast<float>(b_scales[col]));
      }
    }
  }

  /// Fills `numbers`, and returns the element in which the instruction gets them.
  Element read(const host::Reader& reader, const Window& window,
               std::vector<double>& numbers) const {
    const std::span used(numbers.data(), window.rows * depth_);
    if (window.cols < depth_) std::ranges::fill(used, 0);
    reader.read(window, numbers.data(), depth_, 1);
    if (!kernel_.feed.rounds_f32 || reader.element() != Element::f32) return reader.element();
    host::round(Element::tf32, false, used);
    return Element::tf32;
  }

  void load_a(const Window& window, Scratch& scratch) const {
    const Element element = read(host::Reader(step_.a), window, scratch.numbers);
    guard_rows(window, scratch);
    for (std::int64_t line = 0; line < window.rows * depth_; line += depth_) {
      for (int term = 0; term < depth_; ++term)
        scratch.a.values[line + term] = scratch.numbers[line + order_[term]];
    }
    host::make_factors(kernel_.arithmetic, element,
                       std::span(scratch.a.values.data(), window.rows * depth_),
                       scratch.a.powers.data());
    scale_terms(step_.a_blocks, window, scratch.a,
                [&](std::int64_t row, std::int64_t term) { return row * depth_ + term; });
  }

  /// `window` counts dense terms. The kernel's order keeps each group of them together.
  void load_kept(const Window& window, Scratch& scratch) const {
    const auto [batch, first_row, k] = window.corner;
    const int half = depth_ / 2;
    const std::int64_t groups = ceil_div(window.cols, core::sparse_group);
    const Element element =
        read(host::Reader(step_.a), {{batch, first_row, k / 2}, window.rows, 2 * groups},
             scratch.numbers);
    for (std::int64_t row = 0; row < window.rows; ++row) {
      for (int kept = 0; kept < half; ++kept) {
        const int fed = kept / 2 * core::sparse_group;
        const int own = order_[fed];
        const core::KeptPair pair =
            own < window.cols ? core::kept_pair(step_.positions, {batch, first_row + row, k + own})
                              : core::KeptPair{0, 1};
        scratch.terms[row * half + kept] = fed + (kept % 2 == 0 ? pair.first : pair.second);
        scratch.a.values[row * half + kept] = scratch.numbers[row * depth_ + own / 2 + kept % 2];
      }
    }
    host::make_factors(kernel_.arithmetic, element,
                       std::span(scratch.a.values.data(), window.rows * half),
                       scratch.a.powers.data());
  }

  /// For an instruction that scales each product, and aligns them as it does any others.
  template <class IndexOf>
  void scale_terms(const core::BlockScales& scales, const Window& window, FactorBuffer& factors,
                   const IndexOf& place_of) const {
    if (scales.data == nullptr || sequence_.promote_terms > 0 ||
        kernel_.is(core::KernelKind::weight_only))
      return;
    const auto [batch, first_row, k] = window.corner;
    for (std::int64_t row = 0; row < window.rows; ++row) {
      for (std::int64_t first = 0; first < window.cols; first += scales.block.depth) {
        const double scale = scale_at(scales, {batch, first_row + row, k + first});
        for (std::int64_t term = first; term < first + scales.block.depth; ++term) {
          factors.values[place_of(row, term)] *= scale;
          factors.powers[place_of(row, term)] *= host::binade_of(std::isnan(scale) ? 1 : scale);
        }
      }
    }
  }

  void load_b(const Window& window, Scratch& scratch) const {
    const bool widens = kernel_.is(core::KernelKind::weight_only);
    const bool folds = widens && sequence_.promote_terms == 0;
    const Element element =
        read(host::Reader(step_.b, folds ? step_.b_blocks : core::BlockScales{}), window,
             scratch.numbers);
    if (widens) lower(window, scratch);
    if (folds) guard_columns(window, scratch);
    for (std::int64_t col = 0; col < cols_; ++col) {
      double* const to = &scratch.b.values[col / lanes * lanes * depth_ + col % lanes];
      for (std::ptrdiff_t term = 0; term < depth_; ++term)
        to[term * lanes] = col < window.rows ? scratch.numbers[col * depth_ + order_[term]] : 0;
    }
    host::make_factors(kernel_.arithmetic, widens ? step_.a.element : element, scratch.b.values,
                       scratch.b.powers.data());
    scale_terms(step_.b_blocks, window, scratch.b, [&](std::int64_t col, std::int64_t term) {
      return (col / lanes * depth_ + term) * lanes + col % lanes;
    });
  }

  /// Scales down weights that are widened in registers, as the kernel does.
  void lower(const Window& window, Scratch& scratch) const {
    const double gain = std::ldexp(1.0, -sequence_.lowered_bits);
    for (double& weight : std::span(scratch.numbers.data(), window.rows * depth_)) weight *= gain;
  }

  /// A column goes to double if a weight with its scale is not a normal number, might be flushed,
  /// or is too large to be widened. Lowered weights are widened by a scale of at most two.
  void guard_columns(const Window& window, Scratch& scratch) const {
    using Limits = std::numeric_limits<float>;
    const double least = kernel_.arithmetic.flushes()
                             ? std::ldexp(1.0, core::weight_quantum_exponent)
                             : Limits::min();
    const double most =
        sequence_.lowered_bits > 0 ? 2 * detail::largest_value(step_.b.element) : Limits::max();
    for (std::int64_t index = 0; index < window.rows * depth_; ++index) {
      const double magnitude = std::abs(scratch.numbers[index]);
      // A byte can hold a NaN of its own, which needs no guard.
      const bool is_usual = std::isnan(magnitude) ? size_bytes(step_.b.element) > 0
                                                  : magnitude >= least && magnitude <= most;
      if (magnitude != 0 && !is_usual) scratch.is_guarded[index / depth_] = true;
    }
  }

  /// A row is summed in double if the kernel finds a number in it that might be flushed.
  void guard_rows(const Window& window, Scratch& scratch) const {
    if (!kernel_.is(core::KernelKind::weight_only) || !kernel_.arithmetic.flushes()) return;
    const double least = std::ldexp(1.0, core::least_activation_exponent);
    for (std::int64_t index = 0; index < window.rows * depth_; ++index) {
      const double magnitude = std::abs(scratch.numbers[index]);
      if (magnitude != 0 && magnitude < least) scratch.is_tiny[index / depth_] = true;
    }
  }

  void finish(const Window& tile, Scratch& scratch) const {
    if (step_.moduli.matrices_each > 0) {
      const core::Reducer reduce(step_.moduli, static_cast<int>(tile.corner.batch));
      return for_each_sum(tile, [&](core::Position at, std::int64_t index) {
        core::store(epilogue_.d, at, reduce(static_cast<std::int32_t>(scratch.totals[index])));
      });
    }
    const double gain = std::ldexp(1.0, sequence_.lowered_bits);
    const core::ExactStep exact{step_.a, step_.b, {}, step_.b_blocks, {}, {}};
    for_each_sum(tile, [&](core::Position at, std::int64_t index) {
      double& total = scratch.totals[index];
      total = as_held(kernel_.arithmetic, gain == 1 ? total : static_cast<float>(total * gain));
      if (scratch.is_tiny[at.row - tile.corner.row])
        total = static_cast<float>(core::exact_sum(exact, at));
      total = host::canonical(total);
      if (scratch.is_guarded[at.col - tile.corner.col]) total = core::exact_sum(exact, at);
    });

    for (std::int64_t col = 0; col < tile.cols; col += lanes) {
      const Window strip{{tile.corner.batch, tile.corner.row, tile.corner.col + col},
                         tile.rows,
                         std::min<std::int64_t>(lanes, tile.cols - col)};
      const double* const sums = &scratch.totals[index_of(0, col)];
      const auto first = scratch.is_guarded.begin() + col;
      if (std::find(first, first + lanes, true) != first + lanes) {
        host::finish(epilogue_, strip, sums, lanes);
      } else {
        finish_as_kernel(kernel_, epilogue_, strip, sums, lanes);
      }
    }
  }

  const core::KernelDescriptor& kernel_;
  const core::Sequence& sequence_;
  const core::MultiplyStep& step_;
  core::Epilogue epilogue_;
  bool from_c_;
  core::Splitting splitting_;  ///< It counts only for a kernel `in_parts`.
  int depth_;                  ///< The depth of one of the kernel's tiles.
  std::int64_t k_tiles_;
  std::vector<int> order_;
  std::int64_t rows_;  ///< The extents of the replay's own tiles, on which no bit depends.
  std::int64_t cols_;
  std::set<std::array<std::int64_t, 3>> shared_tiles_;  ///< By matrix, row and column.
};

}  // namespace

void replay(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
            const Queue& queue) {
  Replay(kernel, step).run(queue);
}

}  // namespace polygemm::systolic
