#include <fmt/format.h>

#include <array>
#include <cmath>
#include <cstdlib>

#include "cli/arguments.hpp"
#include "interop/files/bad_input.hpp"
#include "polygemm/detail/scale_codec.hpp"

namespace polygemm::cli {
namespace {

constexpr std::array listed{f64,      f32,   tf32,       f16,   bf16,       e4m3,  e5m2,   e4m3fnuz,
                            e5m2fnuz, e3m2,  e2m3,       e2m1,  i8,         u8,    i4,     b1,
                            pm1,      mxfp8, mxfp8_e5m2, mxfp6, mxfp6_e2m3, mxfp4, mxint8, nvfp4};

/// A number alone in its block.
struct Stored {
  std::uint64_t code = 0;
  std::uint8_t scale_code = 0;
  float tensor_scale = 1;

  MutableOperand as(const Format& format) {
    return {Matrix{&code, format.element, 1, 1, 1, 1}, format,
            format.scaled() ? row_major(&scale_code, 1, 1) : Matrix{},
            format.tensor_scale ? row_major(&tensor_scale, 1, 1) : Matrix{}};
  }

  double value_in(const Format& format) {
    double value = 0;
    dequantize(Queue::host(), as(format), row_major(&value, 1, 1));
    return value;
  }
};

double parse_value(const std::string& spelling) {
  char* end = nullptr;
  const double value = std::strtod(spelling.c_str(), &end);
  if (*end != '\0')
    bad_input("'{}' is not a number; give one such as 0.0317, 1e-5, 0x1p-12, inf or nan", spelling);
  return value;
}

/// Sign, exponent and fraction.
std::string bits_of(Element element, std::uint64_t code) {
  const detail::ElementTraits t = detail::traits(element);
  std::string bits = fmt::format("{:0{}b}", code, t.storage_bits);
  if (is_integer(element)) return bits;
  return fmt::format("{} {} {}", bits[0], bits.substr(1, t.exponent_bits),
                     bits.substr(1 + t.exponent_bits, t.fraction_bits));
}

/// The range of a block format leaves out any tensor scale.
Json range_of(const Format& format) {
  const Element element = format.element;
  const detail::ElementTraits t = detail::traits(element);
  const bool is_mx = format.scale == ScaleEncoding::e8m0;
  Stored least{std::uint64_t{1} << (element == Element::tf32 ? 13 : 0),
               static_cast<std::uint8_t>(is_mx ? 0 : 1)};
  Stored largest{detail::encode(element, detail::largest_value(element)),
                 static_cast<std::uint8_t>(is_mx ? 0xfe : 0x7e)};
  return {{"name", to_string(format)},
          {"bits_per_value", t.storage_bits + (format.scaled() ? 8.0 / format.block.depth : 0)},
          {"significant_bits",
           is_integer(element)
               ? t.storage_bits - (t.encoding == detail::Encoding::signed_integer ? 1 : 0)
               : t.fraction_bits + 1},
          {"least_positive", std::abs(least.value_in(format))},
          {"largest", largest.value_in(format)}};
}

void add_value(Json& row, const Format& format, double value, const Rounding& rounding) {
  if (!std::isfinite(value) && !format.scaled() && !detail::has_nan(format.element)) {
    row["refused"] = std::isnan(value) ? "has no NaN" : "has no infinity";
    return;
  }
  Stored stored;
  quantize(Queue::host(), row_major(&value, 1, 1), stored.as(format), {.rounding = rounding});
  const double result = stored.value_in(format);
  row["code"] = stored.code;
  row["bits"] = bits_of(format.element, stored.code);
  row["stored"] = json_number(result);
  row["error"] = json_number(result == value ? 0 : result - value);
  row["relative_error"] = json_number(result == value ? 0 : std::abs((result - value) / value));
  if (format.scaled()) row["scale_code"] = stored.scale_code;
  if (format.tensor_scale) row["tensor_scale"] = json_number(stored.tensor_scale);
}

std::string text_of(const Json& value, int digits) {
  return value.is_string() ? value.get<std::string>()
                           : fmt::format("{:.{}g}", value.get<double>(), digits);
}

void print_row(const Json& row) {
  const std::string range =
      fmt::format("{} to {}", text_of(row["least_positive"], 3), text_of(row["largest"], 6));
  const auto name = row["name"].get<std::string>();
  if (row.contains("refused")) {
    return fmt::print("{:12}{:>16}{:>10}  {}\n", name, row["refused"].get<std::string>(), "",
                      range);
  }
  if (!row.contains("code")) {
    return fmt::print("{:12}{:>6}{:>13}  {}\n", name, text_of(row["bits_per_value"], 3),
                      row["significant_bits"].get<int>(), range);
  }
  const std::string scale = row.contains("scale_code")
                                ? fmt::format(", scale {:#04x}", row["scale_code"].get<int>())
                                : "";
  fmt::print("{:12}{:>16}{:>10}  {:27}{}{}\n", name, text_of(row["stored"], 9),
             text_of(row["relative_error"], 2), range, row["bits"].get<std::string>(), scale);
}

}  // namespace

int run_formats(const std::string& spelling, const Choices& choices) {
  const Rounding rounding = options_of(choices).rounding;
  Json rows = Json::array();
  for (const Format& format : listed) {
    rows.push_back(range_of(format));
    if (!spelling.empty()) add_value(rows.back(), format, parse_value(spelling), rounding);
  }
  if (choices.json) {
    print({{"formats", rows}});
    return success;
  }
  if (spelling.empty()) {
    fmt::print("{:12}{:>6}{:>13}  {}\n", "format", "bits", "significant", "range");
  } else {
    fmt::print("{:12}{:>16}{:>10}  {:27}{}\n", "format", "stored", "rel. err", "range", "bits");
  }
  for (const Json& row : rows) print_row(row);
  if (!spelling.empty())
    fmt::print(
        "\nIn a block format, the value is taken to be the largest of its block and tensor.\n");
  return success;
}

}  // namespace polygemm::cli
