#include "backends/systolic/replayed_epilogue.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "core/steps/portable/epilogue.hpp"

#include "backends/common/host/finish.hpp"
#include "backends/common/host/vectors.hpp"

namespace polygemm::systolic {
namespace {

using core::Position;

/// Whether the kernel has a path in the precision of its sums for this output and this C.
bool has_own_path(const core::KernelDescriptor& kernel, const core::Epilogue& epilogue) {
  const core::EpilogueRounding& epilogue_rounding = kernel.epilogue_rounding;
  const ConstMatrix& c = epilogue.c;
  const Element output = epilogue.d.element;
  const bool c_suits =
      epilogue.beta == 0 || (c.element == output && (!epilogue_rounding.needs_contiguous_c ||
                                                     c.cols == 1 || c.col_stride == 1));
  if (!c_suits) return false;
  if (kernel.arithmetic.accumulator == Element::f64) return output == Element::f64;
  return core::factors_fit_f32(epilogue) &&
         (output == Element::f32 || output == Element::bf16 ||
          (output == Element::f16 && epilogue_rounding.writes_f16));
}

template <class Real>
class OwnPath {
 public:
  OwnPath(const core::EpilogueRounding& epilogue_rounding, const core::Epilogue& epilogue)
      : epilogue_rounding_(epilogue_rounding), epilogue_(epilogue) {}

  /// Whether every factor of the element's group is in range. Positions beyond an edge are clamped.
  [[nodiscard]] bool is_taken(Position at) const {
    const std::int64_t strip = at.row - at.row % epilogue_rounding_.strip_rows;
    const std::int64_t first_col = at.col - at.col % epilogue_rounding_.cols;
    const int rows = epilogue_.a_scales.row_stride == 0 ? epilogue_rounding_.row_step
                                                        : epilogue_rounding_.strip_rows;
    const int cols = epilogue_.b_scales.row_stride == 0 ? 1 : epilogue_rounding_.cols;
    for (std::int64_t row = (at.row - strip) % epilogue_rounding_.row_step; row < rows;
         row += epilogue_rounding_.row_step) {
      for (std::int64_t col = first_col; col < std::min(first_col + cols, epilogue_.d.cols);
           ++col) {
        if (!core::is_normal(
                factor_at({at.batch, std::min(strip + row, epilogue_.d.rows - 1), col})))
          return false;
      }
    }
    return true;
  }

  void finish(Position at, Real sum) const {
    const Real factor = factor_at(at);
    const auto beta = static_cast<Real>(epilogue_.beta);
    const auto c = static_cast<Real>(core::load_c(epilogue_, at));
    const Real value = beta == 0                       ? factor * sum
                       : epilogue_rounding_.fuses_beta ? std::fma(beta, c, factor * sum)
                                                       : std::fma(factor, sum, beta * c);
    core::store(epilogue_.d, at, std::is_same_v<Real, float> ? host::canonical(value) : value);
  }

 private:
  [[nodiscard]] Real factor_at(Position at) const {
    const auto alpha = static_cast<Real>(epilogue_.alpha);
    const Real row_scale = core::scale_of(epilogue_.a_scales, at.batch, at.row);
    const Real col_scale = core::scale_of(epilogue_.b_scales, at.batch, at.col);
    if constexpr (std::is_same_v<Real, double>) return alpha * (row_scale * col_scale);
    return core::is_normal(alpha * row_scale) ? alpha * row_scale * col_scale : 0;
  }

  const core::EpilogueRounding& epilogue_rounding_;
  const core::Epilogue& epilogue_;
};

template <class Real>
void finish_as(const core::KernelDescriptor& kernel, const core::Epilogue& epilogue,
               const host::Window& window, const double* sums, std::ptrdiff_t leading) {
  const core::EpilogueRounding& epilogue_rounding = kernel.epilogue_rounding;
  const bool has_path = has_own_path(kernel, epilogue);
  const OwnPath<Real> path(epilogue_rounding, epilogue);
  for (std::int64_t row = 0; row < window.rows; ++row) {
    bool is_taken = false;
    for (std::int64_t col = 0; col < window.cols; ++col) {
      const Position at{window.corner.batch, window.corner.row + row, window.corner.col + col};
      const double sum = sums[row * leading + col];
      if (col == 0 || at.col % epilogue_rounding.cols == 0)
        is_taken = has_path && path.is_taken(at);
      if (is_taken) {
        path.finish(at, static_cast<Real>(sum));
      } else {
        // Where two NaNs meet, a GPU keeps that of the sum.
        core::finish_element(epilogue, at, sum, std::isnan(sum) ? 0 : core::load_c(epilogue, at));
      }
    }
  }
}

}  // namespace

void finish_as_kernel(const core::KernelDescriptor& kernel, const core::Epilogue& epilogue,
                      const host::Window& window, const double* sums, std::ptrdiff_t leading) {
  if (kernel.epilogue_rounding.strip_rows == 0)
    return host::finish(epilogue, window, sums, leading);
  const auto finish = epilogue.d.element == Element::f64 ? finish_as<double> : finish_as<float>;
  finish(kernel, epilogue, window, sums, leading);
}

}  // namespace polygemm::systolic
