#include "polygemm/detail/scale_codec.hpp"

#include <bit>
#include <cmath>
#include <fstream>
#include <sstream>
#include <vector>

#include "core/steps/portable/scale_rules.hpp"
#include "tests/support/support.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {
namespace {

using Row = std::vector<std::string>;

std::vector<Row> read_table(const std::string& stem, const std::string& kind) {
  std::ifstream file(POLYGEMM_TEST_DATA "/formats/" + stem + "_" + kind + ".csv");
  std::vector<Row> rows;
  std::string line;
  std::getline(file, line);
  while (std::getline(file, line)) {
    std::istringstream cells(line + ",");
    Row& row = rows.emplace_back();
    for (std::string cell; std::getline(cells, cell, ',');) row.push_back(cell);
  }
  return rows;
}

std::vector<Row> read_table(Element element, const std::string& kind) {
  return read_table(element == Element::e4m3 ? "e4m3fn" : name(element), kind);
}

std::uint32_t hex(const std::string& digits) { return std::stoul(digits, nullptr, 16); }

bool same_number(double first, double second) {
  return std::isnan(first) ? std::isnan(second)
                           : first == second && std::signbit(first) == std::signbit(second);
}

class CodecTable : public testing::TestWithParam<Element> {};

TEST_P(CodecTable, DecodesEveryCode) {
  const auto rows = read_table(GetParam(), "values");
  if (rows.empty()) GTEST_SKIP() << "needs the reference tables";
  EXPECT_EQ(rows.size(), std::size_t{1} << size_bits(GetParam()));
  for (const Row& row : rows) {
    EXPECT_PRED2(same_number, detail::decode(GetParam(), hex(row[0])),
                 std::bit_cast<float>(hex(row[2])))
        << row[0];
  }
}

TEST_P(CodecTable, RoundsWithAndWithoutSaturation) {
  const Element element = GetParam();
  const auto rows = read_table(element, "rounding");
  if (rows.empty()) GTEST_SKIP() << "needs the reference tables";
  for (const Row& row : rows) {
    const double value = std::bit_cast<float>(hex(row[0]));
    if (std::isnan(value) && detail::traits(element).encoding == detail::Encoding::finite) continue;
    for (const bool saturate : {false, true}) {
      // The tables saturate an infinity too, which the library does only where it has no choice.
      const bool stays_infinite = std::isinf(value) && verify::stores_nan(element);
      const std::string& expected = row[saturate && !stays_infinite ? 4 : 3];
      if (expected.empty()) continue;
      EXPECT_PRED2(same_number, detail::decode(element, detail::encode(element, value, saturate)),
                   detail::decode(element, hex(expected)))
          << row[1];
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Narrow, CodecTable,
                         testing::Values(Element::e4m3, Element::e5m2, Element::e4m3fnuz,
                                         Element::e5m2fnuz, Element::e3m2, Element::e2m3,
                                         Element::e2m1),
                         [](const auto& element) { return name(element.param); });

TEST(ScaleCodecTable, DecodesAndRoundsE8m0) {
  constexpr ScaleEncoding e8m0 = ScaleEncoding::e8m0;
  const auto values = read_table("e8m0", "values");
  if (values.empty()) GTEST_SKIP() << "needs the reference tables";
  EXPECT_EQ(values.size(), 256);
  for (const Row& row : values)
    EXPECT_PRED2(same_number, detail::decode_scale(e8m0, hex(row[0])),
                 std::bit_cast<float>(hex(row[2])));
  int checked = 0;
  for (const Row& row : read_table("e8m0", "rounding")) {
    const auto value = std::bit_cast<float>(hex(row[0]));
    for (const bool upward : {false, true}) {
      const std::string& expected = row[upward ? 5 : 4];
      if (expected.empty()) continue;
      EXPECT_EQ(detail::encode_scale(e8m0, value, upward), hex(expected)) << row[1];
      ++checked;
      // The quantiser's rule for an element whose largest value is one.
      if (value > 0x1p127F) continue;
      EXPECT_EQ(
          core::e8m0_scale(core::choice_for(Element::b1, upward ? ScaleRule::up : ScaleRule::floor),
                           value),
          hex(expected))
          << row[1];
    }
  }
  EXPECT_GT(checked, 2000);
}

TEST(Codec, ScalesWithAFractionAgreeWithTheOracle) {
  EXPECT_EQ(detail::decode_scale(ScaleEncoding::ue5m3, 0xfe), 114688);
  EXPECT_EQ(detail::decode_scale(ScaleEncoding::ue5m3, 1), 0x1p-17);
  for (const ScaleEncoding encoding : {ScaleEncoding::ue4m3, ScaleEncoding::ue5m3}) {
    for (std::uint32_t code = 0; code < (encoding == ScaleEncoding::ue4m3 ? 0x80U : 0x100U);
         ++code) {
      const double value = detail::decode_scale(encoding, code);
      ASSERT_PRED2(same_number, value, verify::value_of_scale(encoding, code));
      const double tie = (value + detail::decode_scale(encoding, code == 0 ? 0 : code - 1)) / 2;
      for (const double input :
           {value, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie), 3 * value}) {
        for (const bool upward : {false, true})
          ASSERT_EQ(detail::encode_scale(encoding, input, upward),
                    verify::code_of_scale(encoding, input, upward))
              << input;
      }
    }
  }
}

TEST(Codec, AgreesWithTheOracleAroundEveryTie) {
  for (const Element element :
       {Element::f16, Element::bf16, Element::tf32, Element::e4m3, Element::e5m2, Element::e4m3fnuz,
        Element::e5m2fnuz, Element::e3m2, Element::e2m3, Element::e2m1, Element::i8, Element::u8,
        Element::i4}) {
    const int padding_bits = element == Element::tf32 ? 13 : 0;
    const std::uint64_t codes = std::uint64_t{1} << (size_bits(element) - padding_bits);
    for (std::uint64_t code = 0; code < codes; ++code) {
      const double value = detail::decode(element, code << padding_bits);
      ASSERT_PRED2(same_number, value, verify::value_of_code(element, code << padding_bits))
          << name(element);
      const double tie = (value + detail::decode(element, (code + 1) % codes << padding_bits)) / 2;
      for (const double input :
           {value, tie, std::nextafter(tie, 0), std::nextafter(tie, 2 * tie), 3 * value}) {
        if (std::isnan(input)) continue;
        ASSERT_EQ(detail::decode(element, detail::encode(element, input)),
                  verify::rounded(element, input))
            << name(element) << " " << input;
      }
    }
  }
}

TEST(Codec, ValueTypesRoundOnAssignment) {
  EXPECT_EQ(BFloat16(1.0 + 1.0 / 256).code, 0x3f80);
  EXPECT_EQ(Half(-2).code, 0xc000);
  EXPECT_EQ(static_cast<float>(E4M3(1000)), 448);
  EXPECT_TRUE(std::isinf(static_cast<float>(Half(1e6))));
}

TEST(Codec, ValueTypesKeepAnInfinityFromTurningFinite) {
  for (const double infinite : {verify::infinity, -verify::infinity}) {
    EXPECT_EQ(static_cast<float>(E5M2(infinite)), infinite);
    EXPECT_THAT((std::vector<float>{E4M3(infinite), E4M3Fnuz(infinite), E5M2Fnuz(infinite)}),
                testing::Each(testing::IsNan()));
  }
  EXPECT_EQ(static_cast<float>(E5M2(-1e308)), -57344);
}

}  // namespace
}  // namespace polygemm::test
