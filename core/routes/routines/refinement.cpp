#include "core/routes/routines/refinement.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/layout.hpp"
#include "core/operands/scales.hpp"
#include "core/routes/routines/factorizations.hpp"
#include "core/routes/routines/symmetric.hpp"
#include "core/routes/routines/triangular.hpp"

namespace polygemm::core {
namespace {

std::int64_t factorise(Work& work, const LinearSystem& system, const Matrix& a) {
  return system.pivots ? factor_by_lu(work, a, *system.pivots) : factor_by_cholesky(work, a);
}

void solve_with(Work& work, const LinearSystem& system, const ConstMatrix& factors,
                const Matrix& b) {
  if (system.pivots) return solve_by_lu(work, Transpose::none, factors, *system.pivots, b);
  solve_by_cholesky(work, {factors, system.conjugates_a}, b);
}

Matrix totals_layout(std::int64_t rows, std::int64_t cols) {
  return {nullptr, Element::f64, rows, cols, cols, 1};
}

/// The sum or the largest of the magnitudes in each row.
std::vector<double> fold_rows(Work& work, FoldStep step) {
  // Enough to keep a GPU busy, and few enough for the host to finish.
  constexpr std::int64_t most_totals = 1 << 18;
  const std::int64_t rows = step.source.rows;
  const std::int64_t parts =
      std::clamp<std::int64_t>(std::min(most_totals / rows, step.source.cols / 64), 1, 256);
  const Scratch partial(work, totals_layout(rows, parts));
  const Scratch totals(work, totals_layout(rows, 1));
  step.totals = partial.matrix();
  work.run(step);
  work.run(FoldStep{partial.matrix(), totals.matrix(), step.takes_largest});
  std::vector<double> folded(rows);
  work.read(folded.data(), totals.matrix().data, folded.size() * sizeof(double));
  return folded;
}

/// Unlike `std::max`, this keeps a NaN.
double worse_of(double one, double other) { return std::isnan(one) || one > other ? one : other; }

/// Solves with the factors of a large matrix, for so few columns that launches would count most.
class ThinSolver {
 public:
  static bool suits(const Matrix& x) {
    constexpr std::int64_t most_cols = 64;
    return x.rows > 8 * InvertedBlocks::side && x.cols <= most_cols;
  }

  ThinSolver(Work& work, const LinearSystem& system, const ConstMatrix& factors)
      : work_(work),
        pivots_(system.pivots),
        lower_(work, lower_factor(system, factors)),
        upper_(work, pivots_ ? TriangularMatrix{.factor = {factors}, .is_upper = true}
                             : lower_factor(system, factors).mirrored(true)) {}

  /// B becomes the solution.
  void solve(const Matrix& b) const {
    if (pivots_) work_.run(SwapRowsStep{b, *pivots_, 0, b.rows});
    lower_.solve(b);
    upper_.solve(b);
  }

 private:
  static TriangularMatrix lower_factor(const LinearSystem& system, const ConstMatrix& factors) {
    if (system.pivots) return {.factor = {factors}, .is_unit = true};
    return {{factors, system.conjugates_a}};
  }

  Work& work_;
  std::optional<PivotList> pivots_;
  InvertedBlocks lower_;
  InvertedBlocks upper_;
};

class Refinement {
 public:
  Refinement(Work& work, const LinearSystem& system)
      : work_(work),
        system_(system),
        factors_(work, factors_layout()),
        correction_(work, aligned_like(system.x, narrow_element())),
        residual_(work, aligned_like(system.x, system.x.element)) {}

  /// Returns false if A cannot be factorised in FP32.
  [[nodiscard]] bool start() {
    const bool is_triangle = !system_.pivots;
    work_.run(CombineStep{
        .source = system_.a, .destination = factors_.matrix(), .writes_only_lower = is_triangle});
    // The copy is read sooner than A, and shows whether a number has overflowed.
    for (const double sum : fold_rows(work_, {factors_.matrix(), {}, false, is_triangle}))
      norm_ = worse_of(norm_, sum);
    if (!(norm_ <= std::numeric_limits<float>::max())) return false;
    if (factorise(work_, system_, factors_.matrix()) != 0) return false;
    if (system_.x.cols == 0) return true;
    if (ThinSolver::suits(system_.x))
      work_.in_full_precision([&] { thin_.emplace(work_, system_, factors_.matrix()); });
    add_solution_for(system_.b, 1, 0);
    return true;
  }

  /// The worst column's residual, over the largest that ends the refinement.
  [[nodiscard]] double measure() {
    if (system_.x.cols == 0) return 0;
    const Matrix& residual = residual_.matrix();
    work_.run(CombineStep{system_.b, residual});
    const Update update{.alpha = -1,
                        .a = {system_.a, system_.conjugates_a},
                        .b = {system_.x},
                        .beta = 1,
                        .c = residual};
    work_.in_full_precision(
        [&] { system_.pivots ? work_.multiply(update) : multiply_symmetric(work_, update, true); });
    const std::vector residuals = fold_rows(work_, {transposed(residual), {}, true});
    const std::vector solutions = fold_rows(work_, {transposed(system_.x), {}, true});
    const double allowed = norm_ * 0x1p-53 * std::sqrt(static_cast<double>(system_.a.rows));
    double worst = 0;
    for (std::size_t col = 0; col < residuals.size(); ++col) {
      if (residuals[col] != 0) worst = worse_of(worst, residuals[col] / (solutions[col] * allowed));
    }
    largest_residual_ = std::ranges::max(residuals);
    return worst;
  }

  void correct() const {
    // A residual soon leaves FP32's range unless it is scaled.
    constexpr int most_binades = 900;
    const int binade = largest_residual_ > 0 ? std::ilogb(largest_residual_) : 0;
    if (system_.x.cols > 0)
      add_solution_for(residual_.matrix(),
                       std::ldexp(1.0, -std::clamp(binade, -most_binades, most_binades)), 1);
  }

 private:
  [[nodiscard]] Element narrow_element() const {
    return is_complex(system_.a.element) ? Element::c32 : Element::f32;
  }

  /// Rows are exchanged fastest if they are contiguous.
  [[nodiscard]] Matrix factors_layout() const {
    return aligned_layout(narrow_element(), system_.a.rows, system_.a.cols, 1);
  }

  void add_solution_for(const ConstMatrix& b, double scale, double kept) const {
    work_.run(CombineStep{b, correction_.matrix(), scale});
    work_.in_full_precision([&] {
      thin_ ? thin_->solve(correction_.matrix())
            : solve_with(work_, system_, factors_.matrix(), correction_.matrix());
    });
    work_.run(CombineStep{correction_.matrix(), system_.x, 1 / scale, kept});
  }

  Work& work_;
  const LinearSystem& system_;
  Scratch factors_;
  Scratch correction_;
  Scratch residual_;
  std::optional<ThinSolver> thin_;
  double norm_ = 0;
  double largest_residual_ = 0;
};

bool converges(Work& work, const LinearSystem& system, int& corrections) {
  constexpr int most_corrections = 30;
  constexpr double usual_corrections = 3;
  Refinement refinement(work, system);
  if (!refinement.start()) return false;
  double worst = refinement.measure();
  if (work.is_planning()) {
    work.expect(usual_corrections, [&] {
      refinement.correct();
      std::ignore = refinement.measure();
    });
    return false;
  }
  // The first corrections may change the size of X, and so the measure, more than they gain.
  for (double before = HUGE_VAL;
       worst > 1 && std::isfinite(worst) && corrections < most_corrections &&
       (corrections < 3 || worst < before);
       ++corrections) {
    refinement.correct();
    before = std::exchange(worst, refinement.measure());
  }
  return worst <= 1;
}

}  // namespace

Outcome solve_mixed(Work& work, const LinearSystem& system) {
  Outcome outcome;
  if (converges(work, system, outcome.refinements)) return outcome;
  outcome.fell_back = true;
  const auto fall_back = [&] {
    outcome.info = factorise(work, system, system.a);
    if (outcome.info != 0) return;
    work.run(CombineStep{system.b, system.x});
    solve_with(work, system, system.a, system.x);
  };
  work.expect(0, [&] { work.in_full_precision(fall_back); });
  return outcome;
}

}  // namespace polygemm::core
