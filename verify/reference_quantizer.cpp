#include "verify/reference_quantizer.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "verify/exact_number.hpp"

namespace polygemm::verify {
namespace {

std::int64_t block_index(std::int64_t index, std::int32_t extent) {
  return extent == Block::whole ? 0 : index / extent;
}

bool has_outer_scales_alone(const Format& format) {
  return format.scale == ScaleEncoding::f32 && format.block.depth == Block::whole &&
         format.block.rows <= 1;
}

bool has_fraction(const Format& format) {
  return format.scale == ScaleEncoding::ue4m3 || format.scale == ScaleEncoding::ue5m3;
}

/// What one step of the element counts for.
double unit_of(const Format& format) {
  return format.element == Element::i8 && format.scale == ScaleEncoding::e8m0 ? 1.0 / 64 : 1;
}

double largest_scale(const Format& format) {
  return format.scale == ScaleEncoding::ue4m3 ? 448 : 114688;
}

double power_of_two_scale(const Format& format, ScaleRule rule, double largest) {
  const Element element = format.element;
  const double top = largest_value(element) * unit_of(format);
  const int top_exponent = size_bytes(element) <= 1  ? std::ilogb(top)
                           : element == Element::f16 ? 14
                                                     : 0;
  double scale = largest == 0 ? 0 : std::exp2(std::ilogb(largest) - top_exponent);
  if (rule == ScaleRule::up && size_bytes(element) <= 1) {
    const double ratio = rounded(Element::f32, largest / top);
    scale = ratio == 0 || std::isinf(ratio) ? ratio : std::exp2(std::ilogb(ratio));
    if (scale < ratio) scale *= 2;
  }
  return std::clamp(scale, 0x1p-127, 0x1p127) * unit_of(format);
}

/// The neighbour of one of the element's numbers that is nearer to zero.
double next_toward_zero(Element element, double number) {
  double step = std::abs(number) * 0x1p-53;
  while (rounded(element, std::abs(number) - step) == std::abs(number)) step *= 2;
  return std::copysign(rounded(element, std::abs(number) - step), number);
}

}  // namespace

bool can_report_non_finite(const Format& format) {
  return stores_nan(format.element) || (format.scaled() && format.block.rows == 1);
}

std::int64_t block_count(std::int64_t length, std::int32_t extent) {
  return extent == Block::whole ? 1 : (length + extent - 1) / extent;
}

Factors stored_factors(const Operand& panel, std::int64_t batch, std::int64_t row, std::int64_t k) {
  const Format& format = panel.format;
  Factors factors{read(panel.values, batch, row, k)};
  if (!format.scaled()) return factors;
  const double scale = value_of_scale(
      format.scale, read_code(panel.scales, batch, block_index(row, format.block.rows),
                              block_index(k, format.block.depth)));
  (has_outer_scales_alone(format) ? factors.outer_scale : factors.block_scale) =
      scale * unit_of(format);
  if (format.tensor_scale) factors.outer_scale = read(panel.tensor_scale, batch, 0, 0);
  return factors;
}

ReferenceQuantizer::ReferenceQuantizer(const Operand& panel, std::int64_t batch,
                                       const Format& format, const Rounding& rounding)
    : panel_(panel), batch_(batch), format_(format), rounding_(rounding) {
  if (!format.tensor_scale) return;
  const auto largest = static_cast<float>(std::min<double>(largest_in({}, 0, 0, true), FLT_MAX));
  if (largest == 0) return;
  const double reach = largest_scale(format) * largest_value(format.element);
  gain_ = std::min(static_cast<float>(reach) / largest, FLT_MAX);
  tensor_scale_ = 1 / gain_;
  while (tensor_scale_ * reach > FLT_MAX) tensor_scale_ = std::nextafter(tensor_scale_, 0.0F);
}

double ReferenceQuantizer::largest_in(const Block& block, std::int64_t row, std::int64_t k,
                                      bool only_finite) const {
  const auto range = [](std::int64_t index, std::int32_t extent, std::int64_t length) {
    const std::int64_t first = block_index(index, extent) * extent;
    return std::pair{first, extent == Block::whole ? length : std::min(first + extent, length)};
  };
  const auto [first_row, end_row] = range(row, block.rows, panel_.values.rows);
  const auto [first_k, end_k] = range(k, block.depth, panel_.values.cols);
  double largest = 0;
  for (std::int64_t i = first_row; i < end_row; ++i) {
    for (std::int64_t j = first_k; j < end_k; ++j) {
      const double magnitude = std::abs(stored_factors(panel_, batch_, i, j).value());
      if (std::isfinite(magnitude)) {
        largest = std::max(largest, magnitude);
      } else if (!only_finite) {
        return nan;
      }
    }
  }
  return largest;
}

double ReferenceQuantizer::scale_of_block(double largest) const {
  if (format_.scale == ScaleEncoding::f32) return scale_for(format_.element, largest);
  if (!std::isfinite(largest)) return NAN;
  if (format_.scale == ScaleEncoding::e8m0)
    return power_of_two_scale(format_, rounding_.scale_rule, largest);
  const float ideal = static_cast<float>(std::min<double>(largest, FLT_MAX)) *
                      (gain_ * (1 / static_cast<float>(largest_value(format_.element))));
  return value_of_scale(format_.scale,
                        code_of_scale(format_.scale, ideal, rounding_.scale_rule == ScaleRule::up));
}

Factors ReferenceQuantizer::at(std::int64_t row, std::int64_t k) {
  const double value = stored_factors(panel_, batch_, row, k).value();
  const bool is_lost = !std::isfinite(value) && !can_report_non_finite(format_);
  if (!format_.scaled())
    return {is_lost ? nan : rounded(format_.element, value, rounding_.saturate)};
  const auto [known, is_new] = scales_.try_emplace(
      {block_index(row, format_.block.rows), block_index(k, format_.block.depth)});
  const bool only_finite = stores_nan(format_.element) || format_.block.rows != 1;
  if (is_new) known->second = scale_of_block(largest_in(format_.block, row, k, only_finite));
  const double scale = known->second;
  double quotient = value / scale;
  if (has_fraction(format_)) {
    quotient = value * std::min(1 / (static_cast<float>(scale) * tensor_scale_), FLT_MAX);
    if (static_cast<float>(value) == value) quotient = static_cast<float>(quotient);
  }
  if (std::isfinite(value) && std::isinf(quotient)) quotient = std::copysign(1e300, quotient);
  // An FP32 scale that was found for its block is passed only by its own rounding or saturation.
  const bool saturates = rounding_.saturate || scale == 0 || format_.scale == ScaleEncoding::f32;
  double element = is_lost ? nan : rounded(format_.element, quotient, saturates);
  if (std::abs(value) <= FLT_MAX && std::isfinite(element) &&
      std::abs(element * scale * tensor_scale_) > FLT_MAX)
    element = next_toward_zero(format_.element, element);
  return has_outer_scales_alone(format_) ? Factors{element, 1, scale}
                                         : Factors{element, scale, tensor_scale_};
}

}  // namespace polygemm::verify
