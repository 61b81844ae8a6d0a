#include "backends/common/host/reader.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "backends/common/host/vectors.hpp"
#include "core/base/precision.hpp"
#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::host {
namespace {

template <class Real>
class Piece {
 public:
  std::span<Real> first(std::size_t count) { return {items_.data(), count}; }

 private:
  std::array<Real, piece_length> items_;
};

template <class Real>
POLYGEMM_HD void apply(const core::BlockScales& scales, Run run, std::span<Real> numbers) {
  if (scales.data == nullptr) return;
  Piece<Real> piece;
  const auto factors = piece.first(numbers.size());
  decode(scales, run, factors);
  for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] *= factors[i];
}

/// Scales a value as the quantiser does for ue4m3 and ue5m3 scales.
POLYGEMM_HD double under_fractional_scale(double value, double scale, float tensor_scale,
                                          double largest) {
  const double scaled =
      value * core::FractionalScales::factor_for(static_cast<float>(scale), tensor_scale);
  const double as_computed =
      static_cast<float>(value) == value ? static_cast<float>(scaled) : scaled;
  const bool saturates = scale == 0 && std::abs(as_computed) > largest && core::is_finite(value);
  return saturates ? std::copysign(largest, as_computed) : as_computed;
}

/// Divides as the quantiser does for the other scales. The test for extreme values comes first, so
/// that the usual loop vectorises.
POLYGEMM_HD void divide(std::span<double> numbers, std::span<const double> scales,
                        Element element) {
  std::int64_t extremes = 0;
  for (const double number : numbers) extremes += std::abs(number) >= core::near_f32_end ? 1 : 0;
  if (extremes == 0) {
    for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] /= scales[i];
    return;
  }
  for (std::size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = core::kept_finite(element, numbers[i], scales[i], numbers[i] / scales[i]);
}

/// Whether all magnitudes are from `least` to `most`.
POLYGEMM_VECTORIZED bool are_within(ConstMatrix numbers, double least, double most,
                                    bool allows_zero) {
  if (core::runs_down_columns(numbers)) numbers = transposed(numbers);
  const double exempt = allows_zero ? 0 : -1;
  std::int64_t outside = 0;
  Piece<double> piece;
  for (std::int64_t line = 0; line < numbers.batch * numbers.rows; ++line) {
    for (std::int64_t col = 0; col < numbers.cols; col += piece_length) {
      const auto part = piece.first(std::min<std::int64_t>(numbers.cols - col, piece_length));
      decode(numbers, {{line / numbers.rows, line % numbers.rows, col}}, part);
      for (const double number : part) {
        const double magnitude = std::abs(number);
        outside += magnitude > most ? 1 : 0;
        outside += (magnitude == exempt ? least : magnitude) < least ? 1 : 0;
      }
    }
  }
  return outside == 0;
}

}  // namespace

bool Reader::scales_fit_f32(const std::optional<core::ScaleWindow>& window) const {
  if (!has_wide_scales()) return true;
  using Limits = std::numeric_limits<float>;
  double most =
      Limits::max() / std::max(detail::largest_value(element()), -detail::lowest_value(element()));
  // A power of two loses nothing, even among the subnormals.
  double least = (blocks_.encoding == ScaleEncoding::e8m0 ? Limits::denorm_min() : Limits::min()) /
                 (is_integer(element()) ? 1 : core::least_positive(element()));
  if (window) {
    least = std::max(least, window->least);
    most = std::min(most, window->most);
  }
  const bool is_f32 = blocks_.encoding == ScaleEncoding::f32;
  const ConstMatrix grid{blocks_.data,
                         is_f32 ? Element::f32 : Element::u8,
                         core::blocks_along(values_.rows, blocks_.block.rows),
                         core::blocks_along(values_.cols, blocks_.block.depth),
                         blocks_.row_stride,
                         blocks_.col_stride,
                         values_.batch,
                         blocks_.batch_stride};
  if (is_f32) return are_within(grid, least, most, true);
  const auto code_of = [&](double scale) {
    return std::ilogb(scale) + detail::e8m0_bias - blocks_.exponent_offset;
  };
  return are_within(grid, code_of(least), code_of(most), false);
}

bool needs_double(const core::MultiplyStep& step) {
  const core::Epilogue& epilogue = step.epilogue;
  const bool has_outer_scales =
      epilogue.a_scales.data != nullptr || epilogue.b_scales.data != nullptr;
  const bool is_rescaled = core::reaches_beyond_f32(core::is_near_one(epilogue.alpha),
                                                    has_outer_scales, epilogue.d.element);
  const auto fits = [&](const Reader& own, const Reader& other) {
    return own.scales_fit_f32(
        core::window_for_sums(own.element(), other.has_wide_scales(), is_rescaled));
  };
  const Reader a = Reader::of_a(step);
  const Reader b = Reader::of_b(step);
  return !fits(a, b) || !fits(b, a);
}

POLYGEMM_HD void Reader::convert(Run run, std::span<double> numbers) const {
  decode(values_, run, numbers);
  apply(conversion_->stored_blocks, run, numbers);
  apply(as_blocks(conversion_->stored_scales), run, numbers);
  const core::BlockScales divisors = blocks_.data != nullptr ? blocks_ : as_blocks(outer_);
  if (divisors.data != nullptr) {
    Piece<double> piece;
    const auto scales = piece.first(numbers.size());
    decode(divisors, run, scales);
    if (core::has_fraction(divisors.encoding)) {
      const float tensor_scale = core::scale_of(outer_, run.first.batch, 0);
      const double largest =
          is_integer(element()) ? detail::infinity() : detail::largest_value(element());
      for (std::size_t i = 0; i < numbers.size(); ++i)
        numbers[i] = under_fractional_scale(numbers[i], scales[i], tensor_scale, largest);
    } else {
      divide(numbers, scales, element());
    }
  }
  round(conversion_->element, conversion_->saturates, numbers);
}

template <class Real>
POLYGEMM_HD void Reader::read_as(Run run, std::span<Real> numbers) const {
  if (is_plain()) return decode(values_, run, numbers);
  for (std::int64_t done = 0; done < std::ssize(numbers); done += piece_length) {
    const auto part =
        numbers.subspan(done, std::min<std::int64_t>(std::ssize(numbers) - done, piece_length));
    if (conversion_ == nullptr) {
      decode(values_, run + done, part);
    } else {
      Piece<double> piece;
      const auto wide = piece.first(part.size());
      convert(run + done, wide);
      for (std::size_t i = 0; i < part.size(); ++i) part[i] = static_cast<Real>(wide[i]);
    }
    apply(blocks_, run + done, part);
  }
}

POLYGEMM_VECTORIZED void Reader::read(Run run, std::span<float> numbers) const {
  read_as(run, numbers);
}
POLYGEMM_VECTORIZED void Reader::read(Run run, std::span<double> numbers) const {
  read_as(run, numbers);
}

template <class Real>
void Reader::read(const Window& window, Real* numbers, std::ptrdiff_t row_step,
                  std::ptrdiff_t col_step) const {
  const bool down = goes_down();
  const std::int64_t length = down ? window.rows : window.cols;
  const std::ptrdiff_t step = down ? row_step : col_step;
  for (std::int64_t line = 0; line < (down ? window.cols : window.rows); ++line) {
    const Run run{(Run{window.corner, !down} + line).first, down};
    Real* const to = numbers + line * (down ? col_step : row_step);
    if (step == 1) {
      read(run, std::span(to, length));
      continue;
    }
    Piece<Real> piece;
    for (std::int64_t done = 0; done < length; done += piece_length) {
      const auto part = piece.first(std::min<std::int64_t>(length - done, piece_length));
      read(run + done, part);
      for (std::ptrdiff_t i = 0; i < std::ssize(part); ++i) to[(done + i) * step] = part[i];
    }
  }
}

template void Reader::read(const Window&, float*, std::ptrdiff_t, std::ptrdiff_t) const;
template void Reader::read(const Window&, double*, std::ptrdiff_t, std::ptrdiff_t) const;

}  // namespace polygemm::host
