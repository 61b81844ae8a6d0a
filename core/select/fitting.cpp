#include "core/select/fitting.hpp"

#include <algorithm>
#include <cmath>

#include "core/base/text.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/strided_cost.hpp"
#include "core/steps/staged_tile.hpp"

namespace polygemm::core {
namespace {

/// A split of K that starts on a multiple of this many terms starts on a sector.
constexpr int whole_sectors = 32;

bool is_stored_as(const OperandRequest& operand, Element element) {
  return operand.stored == Format{element} && !operand.converts() && !operand.original &&
         !operand.positions;
}

bool has_own_operands(const Request& request, const KernelDescriptor& kernel, bool swapped) {
  return is_stored_as(swapped ? request.b : request.a, kernel.first_element.element) &&
         is_stored_as(swapped ? request.a : request.b, kernel.elements.front().element);
}

/// Tries the fits of one kernel with one operand first, and keeps the fastest in the candidate.
class Fitter {
 public:
  Fitter(const Request& request, Candidate& candidate, bool swapped, double most_bytes)
      : request_(request),
        candidate_(candidate),
        kernel_(*candidate.kernel),
        shape_(kernel_.strided),
        swapped_(swapped),
        most_bytes_(most_bytes),
        first_((swapped ? request.b : request.a).values),
        second_((swapped ? request.a : request.b).values) {}

  void try_all() {
    const Tile& tile = kernel_.tile;
    switch (shape_.loop) {
      case StridedLoop::fitted: return try_tiles();
      case StridedLoop::vector: return try_splits({tile.m, tile.n}, tile.k);
      case StridedLoop::tiny: return try_matrices();
      case StridedLoop::interleaved: return try_neighbours();
      case StridedLoop::tiled:
        // Its lanes lie down the columns of D.
        if (swapped_ == request_.output_runs_down_columns) return;
        return try_splits({.rows = tile.m, .cols = tile.n, .terms = tile.k, .stages = 2},
                          whole_sectors);
    }
  }

 private:
  /// The least tile, in whole atoms, that needs no more of them than one of `most` would. It is
  /// zero if its warps would then have fewer atoms, since that case is tried by itself.
  static int evened(std::int64_t extent, int most, int atom, int warps) {
    const auto tile =
        static_cast<int>(round_up(ceil_div(extent, ceil_div<std::int64_t>(extent, most)), atom));
    return round_up(tile, atom * warps) == most ? tile : 0;
  }

  void try_tiles() {
    const int blocks = request_.target.rates.processors * shape_.per_processor;
    StoredHalf half = request_.half;
    if (request_.needs_only_lower && takes_triangles(kernel_)) half.matrix = StoredHalf::Of::output;
    half.is_upper = swapped_;
    for (int down = 1; down <= multiplying_warps; down *= 2) {
      const int across = multiplying_warps / down;
      for (int rows = shape_.atom_rows; rows <= shape_.rows; rows += shape_.atom_rows) {
        for (int cols = shape_.atom_cols; cols <= shape_.cols; cols += shape_.atom_cols) {
          const Fit fit{.rows = evened(rows_, down * rows, shape_.atom_rows, down),
                        .cols = evened(cols_, across * cols, shape_.atom_cols, across),
                        .warps_down = down,
                        .blocks = blocks,
                        .half = half};
          if (fit.rows > 0 && fit.cols > 0) try_splits(fit, whole_sectors);
        }
      }
    }
  }

  void try_matrices() {
    const std::int64_t threads = ceil_div(rows_, shape_.rows) * ceil_div(cols_, shape_.cols);
    if (threads > shape_.threads || k_ > shape_.shared_bytes) return;
    Fit fit{static_cast<int>(rows_), static_cast<int>(cols_)};
    const TinyTiles tiles = tiny_tiles(shape_, first_.element, kernel_.arithmetic.accumulator,
                                       fit.rows, fit.cols, static_cast<int>(k_));
    const int bytes_each = std::max(tiles.a.bytes + tiles.b.bytes, tiles.d.bytes);
    // With less shared memory a processor holds more blocks, and a short batch fills more of them.
    for (const int sixteenths : {1, 3, 6, 9, 12, 16}) {
      const int room = shape_.shared_bytes / 16 * sixteenths - chunk_bytes;
      fit.matrices = std::min(shape_.threads / static_cast<int>(threads), room / bytes_each);
      if (fit.matrices > 0) try_fit(fit, k_);
    }
  }

  /// The more neighbouring matrices a block takes, the longer are the pieces that it loads, but the
  /// fewer threads each matrix has.
  void try_neighbours() {
    if (request_.batch < 2 && request_.kernel.empty()) return;
    const int bytes = size_bytes(first_.element);
    const std::int64_t all_down = ceil_div(rows_, shape_.rows);
    const std::int64_t all_across = ceil_div(cols_, shape_.cols);
    for (int matrices = sector_bytes / bytes; matrices <= shape_.threads; matrices *= 2) {
      const int threads = shape_.threads / matrices;
      for (int down = 1; down <= std::min<std::int64_t>(threads, all_down); ++down) {
        if (down != ceil_div(all_down, ceil_div(all_down, down))) continue;
        const auto across =
            static_cast<int>(ceil_div(all_across, ceil_div(all_across, threads / down)));
        Fit fit{.rows = down * shape_.rows, .cols = across * shape_.cols, .matrices = matrices};
        const int term_bytes = interleaved_tile(first_, fit.rows, 1, matrices).bytes +
                               interleaved_tile(second_, fit.cols, 1, matrices).bytes;
        const int room = shape_.shared_bytes / term_bytes;
        // Each stage costs a barrier and its lines' addresses, so there are few and deep ones.
        const auto turns = ceil_div(k_, std::clamp(room / 2, 1, 8));
        fit.terms = static_cast<int>(ceil_div(k_, turns));
        fit.stages = std::min(room / fit.terms, 4);
        if (fit.stages >= 2) try_fit(fit, k_);
      }
    }
  }

  [[nodiscard]] double tiles_of(const Fit& fit) const {
    return static_cast<double>(ceil_div(std::max<std::int64_t>(request_.batch, 1), fit.matrices)) *
           tiles_in_matrix(rows_, cols_, fit);
  }

  /// Each split is a multiple of `unit` terms.
  void try_splits(const Fit& fit, int unit) {
    const auto depth_of = [&](std::int64_t splits) {
      return std::min(round_up(ceil_div(k_, splits), unit), k_);
    };
    if (request_.splits > 0) {
      const std::int64_t depth = round_up(ceil_div(k_, request_.splits), whole_sectors);
      return try_depth(fit, std::min(depth, k_));
    }
    try_depth(fit, k_);
    // The reduction would write all of D.
    if (!kernel_.has(Extension::split_k) || request_.half.matrix == StoredHalf::Of::output) return;
    const double waves = tiles_of(fit) / request_.target.rates.processors;
    // Either a few splits even out the last wave, or many fill so many waves.
    constexpr double most_waves = 8;
    std::int64_t last = k_;
    for (const double count : {0.5, 1.0, 2.0, 3.0, 4.0, 6.0, most_waves}) {
      const auto splits = static_cast<std::int64_t>(count / std::min(waves, 1.0));
      if (splits < 2 || waves > most_waves || depth_of(splits) == last) continue;
      last = depth_of(splits);
      const double bytes = static_cast<double>(ceil_div(k_, last)) *
                           static_cast<double>(request_.batch * rows_ * round_up(cols_, 4)) *
                           size_bytes(sums_element_of(request_, kernel_.arithmetic));
      const double arrivals = kernel_.has(Extension::joins_splits) ? tiles_of(fit) : 0;
      if (bytes + arrivals * sizeof(std::uint64_t) <= most_bytes_) try_depth(fit, last);
    }
  }

  void try_depth(Fit fit, std::int64_t depth) {
    if (shape_.loop != StridedLoop::fitted) return try_fit(fit, depth);
    for (fit.stages = 2; fit.stages <= 3; ++fit.stages) {
      fit.terms = deepest_stage(fit, depth);
      if (fit.terms > 0) try_fit(fit, depth);
    }
  }

  /// A stage takes all of a short K. Otherwise it takes a number of terms that keeps the lines of a
  /// K-major operand on sectors, and the loading threads busy.
  [[nodiscard]] int deepest_stage(const Fit& fit, std::int64_t depth) const {
    const auto fits = [&](int terms) {
      const int stage_bytes =
          fitted_tile(first_, fit.rows, terms).bytes + fitted_tile(second_, fit.cols, terms).bytes;
      return fit.stages * stage_bytes + turning_bytes(shape_, first_.element) <=
             shape_.shared_bytes;
    };
    constexpr int most_terms = 256;
    if (const auto all = static_cast<int>(
            round_up(std::min<std::int64_t>(depth, most_terms), std::max(shape_.terms, 4)));
        fits(all))
      return all;
    const int least_terms = std::max(32 / size_bytes(first_.element), 4);
    for (int terms = most_terms / 2; terms >= least_terms; terms /= 2) {
      if (terms > least_terms && fits(terms * 3 / 2)) return terms * 3 / 2;
      if (fits(terms)) return terms;
    }
    return 0;
  }

  [[nodiscard]] Cost cost_of(const Fit& fit, std::int64_t depth) const {
    if (shape_.loop != StridedLoop::tiled)
      return strided_cost(request_, kernel_, swapped_, fit, depth);
    Candidate dense = candidate_;
    dense.swapped = swapped_;
    dense.split_depth = depth;
    dense.splits = ceil_div(k_, depth);
    return predict_cost(request_, dense);
  }

  void try_fit(const Fit& fit, std::int64_t depth) {
    const auto splits = static_cast<double>(ceil_div(k_, depth));
    const auto most = static_cast<double>(kernel_.largest_extent);
    const double numbers = 2.0 * static_cast<double>(request_.batch) * static_cast<double>(rows_) *
                           static_cast<double>(cols_);
    if (tiles_of(fit) * splits > most || (splits > 1 && numbers > most)) return;
    const Cost cost = cost_of(fit, depth);
    const auto weighed = [&](const Cost& own, std::int64_t own_depth) {
      return own.seconds * (own_depth < k_ ? gain_worth_workspace : 1);
    };
    if (candidate_.fit.rows > 0 &&
        weighed(cost, depth) >= weighed(candidate_.cost, candidate_.split_depth))
      return;
    candidate_.fit = fit;
    candidate_.swapped = swapped_;
    candidate_.split_depth = depth;
    candidate_.cost = cost;
  }

  const Request& request_;
  Candidate& candidate_;
  const KernelDescriptor& kernel_;
  const StridedShape& shape_;
  bool swapped_;
  double most_bytes_;
  const ConstMatrix& first_;
  const ConstMatrix& second_;
  std::int64_t rows_ = std::max<std::int64_t>(first_.rows, 1);
  std::int64_t cols_ = std::max<std::int64_t>(second_.rows, 1);
  std::int64_t k_ = std::max<std::int64_t>(request_.k(), 1);
};

}  // namespace

bool has_own_operands(const Request& request, const KernelDescriptor& kernel) {
  return has_own_operands(request, kernel, false) || has_own_operands(request, kernel, true);
}

std::optional<Obstacle> feed_strided(const Request& request, Candidate& candidate) {
  using Cause = Obstacle::Cause;
  const KernelDescriptor& kernel = *candidate.kernel;
  const Element own = kernel.elements.front().element;
  const Element first = kernel.first_element.element;
  if (request.packing != Request::Packing::none || !has_own_operands(request, kernel)) {
    return Obstacle{Cause::elements,
                    text("it reads its operands where they lie, and so takes only ", name(first),
                         " by ", name(own), " as they are")};
  }
  const Element wide = sums_element_of(request, kernel.arithmetic);
  if (is_complex(own) != is_complex(request) || (request.output != own && request.output != wide) ||
      !request.has_plain_output) {
    return Obstacle{Cause::elements, text("its C and D must both be ", name(own),
                                          wide == own ? "" : text(", or both ", name(wide)),
                                          ", and aligned to that size")};
  }
  for (const auto& [operand, feed] :
       {std::pair{&request.a, &candidate.a}, {&request.b, &candidate.b}}) {
    const Element element = operand->stored.element;
    feed->native = {element, name(element)};
    if (reinterpret_cast<std::uintptr_t>(operand->values.data) % size_bytes(element) != 0)
      return Obstacle{Cause::limits, text("it needs each ", name(element), " aligned to its size")};
  }
  return std::nullopt;
}

void fit_strided(const Request& request, Candidate& candidate, double most_bytes) {
  for (const bool swapped : {false, true}) {
    // The groups of a list name their own A and B.
    if (swapped && candidate.kernel->takes_lists()) break;
    if (swapped && request.half.matrix == StoredHalf::Of::first_operand) break;
    if (has_own_operands(request, *candidate.kernel, swapped))
      Fitter(request, candidate, swapped, most_bytes).try_all();
  }
}

}  // namespace polygemm::core
