#include "verify/exact_number.hpp"

#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstddef>
#include <cstring>
#include <stdexcept>
#include <string>

namespace polygemm::verify {
namespace {

struct Range {
  int digits;  ///< Significant bits; zero for integers.
  double least_normal;
  double largest;
  double lowest = -largest;
};

Range range_of(Element element) {
  switch (element) {
    case Element::f64: return {53, DBL_MIN, DBL_MAX};
    case Element::f32: return {24, FLT_MIN, FLT_MAX};
    case Element::tf32: return {11, FLT_MIN, 0x1.ffcp127};
    case Element::f16: return {11, 0x1p-14, 65504};
    case Element::bf16: return {8, FLT_MIN, 0x1.fep127};
    case Element::e4m3: return {4, 0x1p-6, 448};
    case Element::e5m2: return {3, 0x1p-14, 57344};
    case Element::e4m3fnuz: return {4, 0x1p-7, 240};
    case Element::e5m2fnuz: return {3, 0x1p-15, 57344};
    case Element::e3m2: return {3, 0.25, 28};
    case Element::e2m3: return {4, 1, 7.5};
    case Element::e2m1: return {2, 1, 6};
    case Element::i32: return {0, 0, 2147483647, -2147483648.0};
    case Element::i8: return {0, 0, 127, -128};
    case Element::u8: return {0, 0, 255, 0};
    case Element::i4: return {0, 0, 7, -8};
    case Element::b1: return {0, 0, 1, 0};
    case Element::pm1: return {0, 0, 1};
    default: throw std::invalid_argument(std::string("the oracle cannot read ") + name(element));
  }
}

// These two do the work of `ldexp` and `ilogb` on normal numbers, in a small part of the time.
constexpr int fraction_bits = DBL_MANT_DIG - 1;
constexpr int exponent_bias = DBL_MAX_EXP - 1;

double two_to(int exponent) {
  return std::bit_cast<double>(static_cast<std::uint64_t>(exponent + exponent_bias)
                               << fraction_bits);
}

int exponent_of(double magnitude) {
  return static_cast<int>(std::bit_cast<std::uint64_t>(magnitude) >> fraction_bits) - exponent_bias;
}

bool has_no_minus_zero(Element element) {
  return element == Element::e4m3fnuz || element == Element::e5m2fnuz;
}

double value_of_small_float(Element element, std::uint64_t code) {
  const Range range = range_of(element);
  const std::uint64_t sign = std::uint64_t{1} << (size_bits(element) - 1);
  const std::uint64_t per_binade = std::uint64_t{1} << (range.digits - 1);
  const auto binade = static_cast<int>((code & (sign - 1)) >> (range.digits - 1));
  const double fraction = static_cast<int>(code & (per_binade - 1)) * two_to(1 - range.digits);
  double magnitude =
      range.least_normal * (binade == 0 ? fraction : (1 + fraction) * two_to(binade - 1));
  if (magnitude > range.largest) magnitude = fraction == 0 ? infinity : nan;
  if (code == sign && has_no_minus_zero(element)) return nan;
  return code >= sign ? -magnitude : magnitude;
}

std::uint64_t code_of_small_float(Element element, double value) {
  const Range range = range_of(element);
  const std::uint64_t sign = std::uint64_t{1} << (size_bits(element) - 1);
  if (std::isnan(value)) return has_no_minus_zero(element) ? sign : sign - 1;
  const double units =
      std::min(std::abs(value), two_to(exponent_of(range.largest) + 1)) / range.least_normal;
  const int binade = std::max(exponent_of(units), 0);
  const std::uint64_t code =
      static_cast<int>((binade + units * two_to(-binade)) * two_to(range.digits - 1));
  return value < 0 ? code + sign : code;
}

template <class Void>
std::int64_t bit_offset(const BasicMatrix<Void>& matrix, std::int64_t batch, std::int64_t row,
                        std::int64_t col) {
  const std::int64_t in_batch = matrix.batch == 1 ? 0 : batch * matrix.batch_stride;
  return (in_batch + row * matrix.row_stride + col * matrix.col_stride) * size_bits(matrix.element);
}

/// Copies the bytes that an element of `bits` lies in. A size that the compiler knows takes no
/// call.
void copy_window(void* to, const void* from, std::int64_t first_bit, int bits) {
  switch ((first_bit % 8 + bits + 7) / 8) {
    case 1: std::memcpy(to, from, 1); break;
    case 2: std::memcpy(to, from, 2); break;
    case 4: std::memcpy(to, from, 4); break;
    default: std::memcpy(to, from, 8);
  }
}

}  // namespace

double value_of_code(Element element, std::uint64_t code) {
  switch (element) {
    case Element::f64: return std::bit_cast<double>(code);
    case Element::f32:
    case Element::tf32: return std::bit_cast<float>(static_cast<std::uint32_t>(code));
    case Element::i32: return static_cast<std::int32_t>(code);
    case Element::i8: return static_cast<std::int8_t>(code);
    case Element::i4: return static_cast<double>(code) - (code >= 8 ? 16 : 0);
    case Element::pm1: return code == 0 ? 1 : -1;
    case Element::b1:
    case Element::u8: return static_cast<double>(code);
    default: return value_of_small_float(element, code);
  }
}

std::uint64_t code_of_value(Element element, double value) {
  switch (element) {
    case Element::f64: return std::bit_cast<std::uint64_t>(value);
    case Element::f32:
    case Element::tf32: return std::bit_cast<std::uint32_t>(static_cast<float>(value));
    case Element::i32: return static_cast<std::uint32_t>(static_cast<std::int32_t>(value));
    case Element::i4: return static_cast<std::uint64_t>(value + 16) % 16;
    case Element::pm1: return value < 0 ? 1 : 0;
    case Element::b1:
    case Element::i8:
    case Element::u8: return static_cast<std::uint8_t>(static_cast<int>(value));
    default: return code_of_small_float(element, value);
  }
}

bool stores_nan(Element element) { return range_of(element).digits > 0 && size_bytes(element) > 0; }

double rounded(Element element, double value, bool saturate) {
  if (element == Element::pm1) return value < 0 ? -1 : 1;
  const Range range = range_of(element);
  if (std::isnan(value)) return stores_nan(element) ? value : 0;
  double result = value;
  if (std::isfinite(value) && element != Element::f64) {
    const int exponent = exponent_of(std::max(std::abs(value), range.least_normal));
    const int last_place = range.digits == 0 ? 0 : exponent + 1 - range.digits;
    result = std::rint(value * two_to(-last_place)) * two_to(last_place);
  }
  result += 0.0;  // No zero is negative.
  if ((!saturate || std::isinf(value)) && range.digits > 0 && size_bytes(element) == 1 &&
      std::abs(result) > range.largest) {
    return element == Element::e5m2 ? std::copysign(infinity, result) : nan;
  }
  if (range.digits == 0 || size_bytes(element) <= 1) {
    return std::clamp(result, range.lowest, range.largest);
  }
  return std::abs(result) > range.largest ? std::copysign(infinity, result) : result;
}

double largest_value(Element element) { return range_of(element).largest; }

double value_of_scale(ScaleEncoding encoding, std::uint64_t code) {
  if (encoding == ScaleEncoding::f32) return value_of_code(Element::f32, code);
  if (encoding == ScaleEncoding::ue4m3) return value_of_code(Element::e4m3, code);
  if (code == 0xff) return nan;
  const auto whole = static_cast<int>(code);
  if (encoding == ScaleEncoding::e8m0) return two_to(whole - 127);
  return whole < 8 ? whole * two_to(-17) : (8 + whole % 8) * two_to(whole / 8 - 18);
}

std::uint64_t code_of_scale(ScaleEncoding encoding, double value, bool upward) {
  if (encoding == ScaleEncoding::f32) return code_of_value(Element::f32, value);
  const std::uint64_t nan_code = encoding == ScaleEncoding::ue4m3 ? 0x7f : 0xff;
  if (std::isnan(value)) return nan_code;
  std::uint64_t above = 0;
  for (std::uint64_t step = 0x80; step > 0; step /= 2) {
    if (above + step < nan_code && value_of_scale(encoding, above + step - 1) < value)
      above += step;
  }
  if (upward || above == 0) return above;
  const double middle = (value_of_scale(encoding, above - 1) + value_of_scale(encoding, above)) / 2;
  return value < middle || (value == middle && above % 2 == 1) ? above - 1 : above;
}

double least_normal(Element element) { return range_of(element).least_normal; }

double scale_for(Element element, double largest) {
  if (!std::isfinite(largest)) return nan;
  if (largest == 0) return 1;
  if (size_bytes(element) > 1) {
    return std::clamp(std::exp2(std::ilogb(largest) - (element == Element::f16 ? 14 : 0)), 0x1p-126,
                      0x1p127);
  }
  const double top = range_of(element).largest;
  const double scale = rounded(Element::f32, std::clamp<double>(largest / top, FLT_MIN, FLT_MAX));
  const bool overflows = largest <= FLT_MAX && scale * top > FLT_MAX;
  return overflows ? std::nextafter(static_cast<float>(scale), 0.0F) : scale;
}

std::uint64_t read_code(const ConstMatrix& matrix, std::int64_t batch, std::int64_t row,
                        std::int64_t col) {
  const int bits = size_bits(matrix.element);
  const std::int64_t first = bit_offset(matrix, batch, row, col);
  std::uint64_t window = 0;
  copy_window(&window, static_cast<const std::byte*>(matrix.data) + first / 8, first, bits);
  return bits < 8 ? window >> first % 8 & ((1U << bits) - 1) : window;
}

double read(const ConstMatrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t col) {
  return value_of_code(matrix.element, read_code(matrix, batch, row, col));
}

void write(const Matrix& matrix, std::int64_t batch, std::int64_t row, std::int64_t col,
           double value) {
  const int bits = size_bits(matrix.element);
  const std::int64_t first = bit_offset(matrix, batch, row, col);
  std::byte* const start = static_cast<std::byte*>(matrix.data) + first / 8;
  std::uint64_t window = code_of_value(matrix.element, rounded(matrix.element, value));
  if (bits < 8) {
    std::uint64_t with_neighbours = 0;
    copy_window(&with_neighbours, start, first, bits);
    window = with_neighbours ^ (read_code(matrix, batch, row, col) ^ window) << first % 8;
  }
  copy_window(start, &window, first, bits);
}

}  // namespace polygemm::verify
