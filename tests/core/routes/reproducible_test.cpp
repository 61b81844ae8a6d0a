// The accuracy `reproducible`: every backend is held to the bits that a Hopper GPU gave.
#include <array>
#include <iomanip>
#include <limits>
#include <string_view>

#include "tests/support/emulated_products.hpp"
#include "verify/scale_checks.hpp"

namespace polygemm::test {
namespace {

using verify::Data;
using verify::Layout;
using verify::Trial;

/// FNV-1a.
std::uint64_t checksum_of(const std::vector<std::byte>& bytes, std::uint64_t sum) {
  for (const std::byte byte : bytes) sum = (sum ^ static_cast<std::uint8_t>(byte)) * 0x100000001b3;
  return sum;
}

Values with_non_finite_rows(const Values& others) {
  return [=](std::int64_t row, std::int64_t col) {
    const double usual = others(row, col);
    if (row == 1 && col == 3) return std::numeric_limits<double>::quiet_NaN();
    return row == 2 && col == 9 ? -HUGE_VAL : usual;
  };
}

/// Finite rows that the guard turns away in each of its ways, among ordinary ones.
Values with_guarded_rows(const Values& others, double least, double largest) {
  return [=](std::int64_t row, std::int64_t col) {
    const double usual = others(row, col);
    if (row == 4) return usual * least / 2;
    if (row == 5) return usual / 2 * largest;
    if (row == 6) return col % 2 == 0 ? usual : usual * std::sqrt(least);
    return row == 7 || (row == 8 && col % 8 != 0) ? 0 : usual;
  };
}

struct Recorded {
  std::string_view format;
  std::uint64_t of_finite;
  std::uint64_t with_non_finite;
};

/// A Hopper GPU gives these. A right result may never change: users compare runs years apart.
constexpr auto recorded_checksums = std::to_array<Recorded>({
    {"f64", 0xa7ec628bb82d5923, 0x1506b954366f6edb},
    {"f32", 0x576959af6a21ec37, 0xce62a4cf68510e57},
    {"tf32", 0x4d2859be101820e7, 0x7b49e1ee58fe8cb4},
    {"f16", 0xcf27a443feed1edb, 0xeec1943766eee9d8},
    {"bf16", 0xfe134851341aaea, 0x52a1462fce307e0},
    {"e4m3", 0x2a99a1964d88519f, 0x67b3a535e31cbe70},
    {"e5m2:tensor", 0xcc2c335770f88f4b, 0xd2e4c2423a0c47f},
    {"e4m3fnuz:row", 0x18b1954d40d53f3d, 0x121fecac70b7bb2f},
    {"e2m3", 0xca2a55c67accd321, 0x8dce58aeaf6d864a},
    {"i8", 0x3d726521ff70281f, 0xdf9fbeb719d6adf4},
    {"u8:row", 0x5b5e277a61d3af06, 0xe2401d753e6bb5f0},
    {"i4:1x32", 0x4a2dc6ae2017595b, 0xfee59fe05866b9f6},
    {"e4m3:128x128", 0x442cdf71177241f7, 0x420e37e7ad0aa8a},
    {"mxfp8", 0xf3e6abe44de74de8, 0xcdaa5cd6a870a8bb},
    {"mxfp6", 0x72b6578572a7b169, 0xae7aa70f9a072f8f},
    {"mxfp4", 0x74702dab1a262d91, 0x8c734554a5e4ff85},
    {"mxint8", 0x48239c5fa71744c6, 0x7a8254040a9cdd84},
    {"nvfp4", 0x859861e0fe08d12d, 0xa74b9c91b2b46600},
    {"c32", 0xb629a1bf4e9fe774, 0x6745e1b7bc551c86},
    {"c64", 0xab439c1e3ac4b6d8, 0x48cd1792733717b7},
    {"e5m2fnuz", 0xf13159f658acd4fe, 0x49881ba352513719},
    {"e3m2", 0xd15740cd27c5062a, 0xcf278fb39e8cf224},
    {"e2m1", 0xbcbbde28bbcdbf24, 0xc90023216e453f0},
    {"b1", 0xf1f9581b60c138a, 0x7926983db275a426},
    {"pm1", 0xb728c9cc481de3d7, 0x466bb05ce2095236},
});

TEST_P(OnDevice, ReproducibleProductsHaveTheRecordedBits) {
  const verify::Subject subject = with(planned(*machine), reproducible);
  for (const auto& [spelling, of_finite, with_non_finite] : recorded_checksums) {
    const Format format = parse_format(spelling);
    const Element wide =
        is_complex(format.element) || format == f64 ? format.element : Element::f32;
    const bool is_double = component_of(wide) == Element::f64;
    Trial trial{.m = 37,
                .n = 21,
                .k = 150,
                .data = Data::random,
                .alpha = 0.7,
                .beta = -1.3,
                .output = wide};
    if (is_complex(wide)) trial.alpha = {0.7, -0.2};
    trial.a = {.stored = Format{wide}, .named = format, .values = one_after_another(1, 7)};
    trial.b = {.stored = Format{wide},
               .named = format,
               .values = one_after_another(2, 7),
               .is_conjugated = true};
    trial.c_values = one_after_another(3);
    const std::uint64_t usual = checksum_of(run(subject, trial).bytes, 0xcbf29ce484222325);

    // Sums that overflow are beyond the oracle's bound, so the largest numbers meet small ones.
    const Values guarded = with_guarded_rows(one_after_another(4), is_double ? 0x1p-1022 : 0x1p-126,
                                             is_double ? 0x1p1010 : 0x1p115);
    trial.d_layout = trial.a.layout = Layout::left;
    if (size_bytes(format.element) == 2) trial.output = format.element;
    for (const auto& [values, expected] :
         {std::pair{guarded, of_finite}, {with_non_finite_rows(guarded), with_non_finite}}) {
      trial.a.values = values;
      const std::uint64_t sum = checksum_of(run(subject, trial).bytes, usual);
      EXPECT_EQ(sum, expected) << spelling << " gave 0x" << std::hex << sum;
    }
  }
}

TEST_P(OnDevice, EveryFormatIsReproducibleWithinItsBound) {
  std::vector<Format> formats = verify::narrow_formats();
  formats.insert(formats.end(), {f16.per_block(1, 32), f64.per_block(1, 8), f32.per_row(), b1});
  for (std::size_t index = 0; index < formats.size(); index += emulated ? 9 : 1) {
    for (const Data data : {Data::exact, Data::random}) {
      EXPECT_NO_THROW(run(
          with(planned(*machine), reproducible),
          {.m = 9,
           .n = 7,
           .k = 140,
           .batch = 2,
           .data = data,
           .a = {.stored = formats[index]},
           .b = {.stored = formats[data == Data::exact ? index : index * 7 % formats.size()]}}));
    }
  }
}

TEST_P(OnDevice, AReproducibleElementDependsOnlyOnItsRowAndColumn) {
  const verify::Subject subject = with(planned(*machine), reproducible);
  for (const Element element : {Element::f64, Element::f32, Element::bf16}) {
    const Values a = with_guarded_rows(scattered(1, 9), verify::least_normal(element),
                                       verify::largest_value(element));
    const Values b = with_one(scattered(2, 9), 11, 2, HUGE_VAL);
    const RealProduct whole{element, 10, 6, 90, a, b};
    const auto together = codes_of(subject, whole);
    for (std::int64_t row = 0; row < whole.m; ++row) {
      const std::int64_t col = row % whole.n;
      const auto alone = codes_of(
          subject, {element, 1, 1, whole.k, [&](std::int64_t, std::int64_t k) { return a(row, k); },
                    [&](std::int64_t k, std::int64_t) { return b(k, col); }});
      EXPECT_EQ(alone.front(), together[row * whole.n + col]) << name(element) << ", row " << row;
    }
  }
}

TEST_P(OnDevice, ReproducibleBitsDoNotDependOnLayoutBatchOrMemory) {
  for (const Format& format : {f64, c32}) {
    const auto values_of = [&](Layout layout, std::int64_t batch, std::size_t limit_bytes) {
      const auto operand = [&](std::int64_t rows, std::int64_t cols, const Values& values) {
        return verify::TestMatrix(*machine, {format.element, rows, cols, batch, layout}, values);
      };
      const auto a =
          operand(19, 70, with_guarded_rows(one_after_another(1, 30), 0x1p-126, 0x1p100));
      const auto b = operand(70, 22, one_after_another(2, 30));
      auto d = operand(19, 22, {});
      verify::Subject subject = with(planned(*machine), reproducible);
      subject.workspace_limit_bytes = limit_bytes;
      gemm(machine->queue(), 0.3, a.on_machine(), b.on_machine(), 0, d.on_machine(),
           subject.options());
      const ConstMatrix result = d.download();
      std::vector<std::uint64_t> codes;
      codes.reserve(2 * result.rows * result.cols);
      for (std::int64_t i = 0; i < 2 * result.rows * result.cols; ++i)
        codes.push_back(verify::read_code(verify::part_of(result, i % 2 == 1), 0,
                                          i / 2 / result.cols, i / 2 % result.cols));
      return codes;
    };
    const auto usual = values_of(Layout::right, 1, Workspace{}.bytes);
    EXPECT_EQ(values_of(Layout::left, 2, Workspace{}.bytes), usual) << to_string(format);
    EXPECT_EQ(values_of(Layout::strided, 1, 50000), usual) << to_string(format);
  }
}

TEST(Reproducible, AnI32OutputWrapsAndIsNeverEmulated) {
  const std::vector<std::int8_t> terms(64, 100);
  const ConstMatrix row = row_major(terms.data(), 1, 64);
  std::int32_t sum = 0;
  const auto multiply = [&](Emulation emulation) {
    gemm(Queue::host(), 10000, row, transposed(row), 0, row_major(&sum, 1, 1),
         {.accuracy = reproducible, .emulation = emulation});
  };
  EXPECT_THAT([&] { multiply(Emulation::residues); }, is_refused("must be exact"));
  multiply(Emulation::automatic);
  EXPECT_EQ(sum, 6'400'000'000 - (std::int64_t{1} << 32));
}

}  // namespace
}  // namespace polygemm::test
