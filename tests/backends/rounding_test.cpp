// Each GPU's arithmetic: against results recorded on NVIDIA's hardware, and in cases worked from
// the rules where there are none.
#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>
#include <vector>

#include "backends/common/host/adder.hpp"
#include "polygemm/detail/codec.hpp"
#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

/// The columns of one file: each holds the codes of its rows in turn.
struct Capture {
  std::string gpu;
  Element element;
  std::map<std::string, std::vector<std::uint32_t>> columns;

  [[nodiscard]] std::int64_t count() const { return std::ssize(columns.at("d32")); }
  [[nodiscard]] std::int64_t depth() const { return std::ssize(columns.at("a")) / count(); }
  [[nodiscard]] std::string architecture() const {
    const std::map<std::string, std::string> known{
        {"v100", "sm_70"}, {"a100", "sm_80"}, {"a2", "sm_86"},   {"ada", "sm_89"},
        {"h100", "sm_90"}, {"h200", "sm_90"}, {"b200", "sm_100"}};
    return known.at(gpu);
  }
  [[nodiscard]] std::vector<double> values(const std::string& column, Element of) const {
    std::vector<double> result;
    for (const std::uint32_t code : columns.at(column)) result.push_back(detail::decode(of, code));
    return result;
  }
};

Capture read_capture(const std::filesystem::path& path) {
  const std::string stem = path.stem();
  const std::string format = stem.substr(stem.find('_') + 1);
  Capture capture{
      stem.substr(0, stem.find('_')), parse_format(format == "fp16" ? "f16" : format).element, {}};
  std::ifstream file(path);
  std::vector<std::string> names;
  for (std::string line; std::getline(file, line);) {
    std::istringstream fields(line);
    const bool is_heading = names.empty();
    std::size_t column = 0;
    for (std::string field; std::getline(fields, field, ','); ++column) {
      if (is_heading) names.push_back(field);
      std::istringstream codes(is_heading ? "" : field);
      for (std::uint32_t code = 0; codes >> std::hex >> code;)
        capture.columns[names.at(column)].push_back(code);
    }
  }
  return capture;
}

class Captures : public testing::Test {
 protected:
  void SetUp() override {
    const std::filesystem::path folder = POLYGEMM_TEST_DATA "/mma-captures";
    if (!std::filesystem::exists(folder)) GTEST_SKIP() << "needs POLYGEMM_TEST_DATA";
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      if (entry.path().extension() == ".csv") captures.push_back(read_capture(entry.path()));
    }
  }

  std::vector<Capture> captures;
};

/// How many rows a model gets wrong, through the public call.
int misses_of(const Capture& capture, const std::string& target, bool steps = false) {
  const std::int64_t count = capture.count();
  const std::int64_t k = capture.depth();
  const std::vector<double> a = capture.values("a", capture.element);
  const std::vector<double> b = capture.values("b", capture.element);
  std::vector<std::uint32_t> sums = capture.columns.at("c32");
  const Matrix d{sums.data(), Element::f32, 1, 1, 1, 1, count, 1};
  const ConstMatrix rows = row_major(a.data(), 1, k).batched(count, k);
  const ConstMatrix columns = row_major(b.data(), k, 1).batched(count, k);
  const Options options{
      .operands = Format{capture.element}, .backend = "systolic", .target = target};
  if (steps) {
    systolic::step(Queue::host(), {.rows = 1, .cols = 2}, 1, rows, columns, 1, d, d, options);
  } else {
    gemm(Queue::host(), 1, rows, columns, 1, d, options);
  }
  int misses = 0;
  for (std::int64_t row = 0; row < count; ++row)
    misses += sums[row] == capture.columns.at("d32")[row] ? 0 : 1;
  return misses;
}

TEST_F(Captures, EveryFp32SumIsReproduced) {
  std::int64_t rows = 0;
  for (const Capture& capture : captures) {
    for (const bool steps : {false, true})
      EXPECT_EQ(misses_of(capture, capture.architecture(), steps), 0)
          << capture.gpu << " " << name(capture.element);
    rows += capture.count();
  }
  EXPECT_EQ(rows, 27000);
}

TEST_F(Captures, EveryFp16SumIsReproduced) {
  std::int64_t rows = 0;
  for (const Capture& capture : captures) {
    if (!capture.columns.contains("d16")) continue;
    core::Arithmetic arithmetic =
        core::arithmetic_of(capture.architecture(), capture.element, "mma.sync");
    arithmetic.accumulator = Element::f16;
    const auto k = static_cast<int>(capture.depth());
    std::vector<double> a = capture.values("a", capture.element);
    std::vector<double> b;
    for (const double value : capture.values("b", capture.element))
      b.insert(b.end(), host::lanes, value);
    std::vector<double> a_powers(a.size());
    std::vector<double> b_powers(b.size());
    host::make_factors(arithmetic, capture.element, a, a_powers.data());
    host::make_factors(arithmetic, capture.element, b, b_powers.data());
    int misses = 0;
    for (std::int64_t row = 0; row < capture.count(); ++row, ++rows) {
      std::vector<double> sums(host::lanes,
                               detail::decode(Element::f16, capture.columns.at("c16")[row]));
      host::add_products(arithmetic, host::Factors{a.data(), a_powers.data()} + row * k, k,
                         host::Factors{b.data(), b_powers.data()} + row * k * host::lanes, k, sums);
      const double recorded = detail::decode(Element::f16, capture.columns.at("d16")[row]);
      misses += std::bit_cast<std::uint64_t>(sums.back()) == std::bit_cast<std::uint64_t>(recorded)
                    ? 0
                    : 1;
    }
    EXPECT_EQ(misses, 0) << capture.gpu << " " << name(capture.element);
  }
  EXPECT_EQ(rows, 15000);
}

TEST_F(Captures, TellTheDevicesApart) {
  for (const Capture& capture : captures) {
    if (capture.gpu != "a100" || capture.element != Element::f16) continue;
    for (const char* other : {"v100", "h100", "mi250x", "mi300x", "tpu-v4"})
      EXPECT_GT(misses_of(capture, other), 20) << other;
  }
}

/// a . b + c, as a bare chain of the target's instructions.
float dot(const char* target, const Format& format, std::vector<double> a, std::vector<double> b,
          float c, std::optional<Accuracy> accuracy = {}) {
  b.resize(a.size(), 1);
  gemm(Queue::host(), 1, row_major(a.data(), 1, std::ssize(a)),
       row_major(b.data(), std::ssize(b), 1), 1, row_major(&c, 1, 1),
       {.operands = format, .accuracy = accuracy, .backend = "systolic", .target = target});
  return c;
}

TEST(Nvidia, EachGenerationKeepsOneMoreBit) {
  const std::vector quarters(4, 0x1p-25);
  const std::vector halves(2, 0x1p-24);
  EXPECT_EQ(dot("v100", f16, halves, {}, 1), 1);
  EXPECT_EQ(dot("a100", bf16, halves, {}, 1), 1 + 0x1p-23F);
  EXPECT_EQ(dot("a100", bf16, quarters, {}, 1), 1);
  EXPECT_EQ(dot("h100", bf16, quarters, {}, 1), 1 + 0x1p-23F);
}

TEST(Nvidia, SumsAreCutTowardZeroButOverflowToInfinity) {
  EXPECT_EQ(dot("h100", bf16, {0x1.8p-24}, {}, 1), 1);
  EXPECT_EQ(dot("h100", bf16, {-0x1.8p-24}, {}, -1), -1);
  EXPECT_EQ(dot("h100", bf16, {0x1p127, 0x1p127}, {}, 0), INFINITY);
  EXPECT_EQ(dot("h100", bf16, {0x1p127, -0x1p127}, {4, 4}, 0), 0);
  EXPECT_EQ(std::bit_cast<std::uint32_t>(dot("h100", bf16, {INFINITY}, {0}, 0)), 0x7fffffffU);
}

/// The captures cannot show these. The replay tests do, on that GPU.
TEST(Nvidia, HopperHasALeastAlignmentAndTakesEightTf32Terms) {
  EXPECT_EQ(dot("h100", bf16, {0x1p-75, 0x1p-80}, {0x1p-74, -0x1p-79}, 0), 0x1p-149F);
  EXPECT_EQ(dot("h100", bf16, {0x1p-75, 0x1p-80}, {0x1p-74, -0x1p-78}, 0), 0);
  EXPECT_EQ(dot("h100", tf32, {0, 0, 0x1p-25, 0x1p-25, 0x1p-25, 0x1p-25}, {}, 1), 1 + 0x1p-23F);
}

TEST(Nvidia, TheBareFp8ChainLosesWhatAKernelPromotes) {
  std::vector terms(8192, 1.0);
  terms[0] = 256;
  EXPECT_EQ(dot("h100", e4m3, terms, terms, 0), 65536);
  EXPECT_EQ(dot("b200", e4m3, terms, terms, 0), 65536 + 8191);
  const ConstMatrix row = row_major(terms.data(), 1, 8192);
  float sum = 0;
  Options options{.operands = e4m3, .backend = "systolic", .target = "h100"};
  EXPECT_THAT(plan(Queue::host(), row, transposed(row), row_major(&sum, 1, 1), options).warnings,
              testing::Contains(testing::HasSubstr("keeps 13 bits")));
  options.kernel = "wgmma.fp8.128x128";
  gemm(Queue::host(), 1, row, transposed(row), 0, row_major(&sum, 1, 1), options);
  EXPECT_EQ(sum, 65536 + 8192 - 128);
}

TEST(Cdna2, AddsInPairsAndThenC) {
  // In a chain each of these would be a tie that goes back to one.
  EXPECT_EQ(dot("mi250x", bf16, {1, 0, 0x1p-24, 0x1p-24}, {}, 0), 1 + 0x1p-23F);
  EXPECT_EQ(dot("mi250x", bf16, {1, 0x1p-24, 0x1p-24, 0}, {}, 0), 1);
  EXPECT_EQ(dot("mi250x", bf16, {0x1p-24, 0x1p-24}, {}, 1), 1 + 0x1p-23F);
}

TEST(Cdna2, FlushesInputsProductsAndCOnlyWhenFast) {
  EXPECT_EQ(dot("mi250x", f16, {0x1p-15}, {1024}, 0), 0x1p-5F);
  EXPECT_EQ(dot("mi250x", bf16, {0x1p-64}, {0x1p-63}, 0), 0x1p-127F);
  EXPECT_EQ(dot("mi250x", f16, {0x1p-15}, {1024}, 0, fast), 0);
  EXPECT_EQ(dot("mi250x", bf16, {0x1p-64, 0x1p-63}, {0x1p-63, 0x1p-63}, 0, fast), 0x1p-126F);
  EXPECT_EQ(dot("mi250x", bf16, {0x1p-63}, {0x1p-63}, 0x1p-127F, fast), 0x1p-126F);
}

TEST(Cdna3, AlignsProductsWithoutCAndThenRoundsToNearest) {
  EXPECT_EQ(dot("mi300x", bf16, {1, -1, 0x1p-25}, {}, 0), 0);
  EXPECT_EQ(dot("mi300x", bf16, {1, -1, 0x1p-24}, {}, 0), 0x1p-24F);
  EXPECT_EQ(dot("mi300x", bf16, std::vector(8, 0x1.8p-27), {}, 1), 1 + 0x1p-23F);
  EXPECT_EQ(dot("mi300x", f16, {0x1p-24}, {1}, 0), 0x1p-24F);
  EXPECT_EQ(dot("mi300x", bf16, {0x1p127, -0x1p126, -0x1p126}, {2, 2, 2}, 0), INFINITY);
}

TEST(Cdna3, NegatingTheInputsNeedNotNegateTheResult) {
  EXPECT_EQ(dot("mi300x", bf16, {1, -1}, {}, 0x1p-30F), 0);
  EXPECT_EQ(dot("mi300x", bf16, {-1, 1}, {}, -0x1p-30F), -0x1p-24F);
}

TEST(Cdna3, SumsEvenAndOddFp8TermsApartAndDropsADistantC) {
  const std::vector large_and_small{0x1p14, -0x1p-15, 0x1p14, 0.0};
  EXPECT_EQ(dot("mi300x", e5m2fnuz, large_and_small, {1, 1, -1, 1}, 0), -0x1p-10F);
  EXPECT_EQ(dot("mi300x", e5m2fnuz, {0x1p14, 0x1p14, -0x1p-15, 0}, {1, -1, 1, 1}, 0), 0);
  EXPECT_EQ(dot("mi300x", e5m2fnuz, {1, -1}, {}, -0x1p-25F), -0x1p-24F);
  EXPECT_EQ(dot("mi300x", e5m2fnuz, {1, -1}, {}, -0x1p-26F), 0);
}

TEST(Models, AChainsInstructionDoesNotChangeWithTheShape) {
  for (const std::int64_t side : {1, 32, 4096}) {
    const auto kernel = [&](const Format& format, const Accuracy& accuracy) {
      const Operand operand = preferred_layout(format, side, side);
      return plan(Queue::host(), operand, transposed(operand), described(Element::f32, side, side),
                  {.accuracy = accuracy, .backend = "systolic", .target = "a100"})
          .kernel;
    };
    EXPECT_EQ(kernel(mxfp8, standard), "chain.bf16.sm80");
    EXPECT_EQ(kernel(e4m3, standard), "chain.f16.sm80");
    EXPECT_EQ(kernel(f32, standard), "chain.f32.sm80");
    EXPECT_EQ(kernel(f32, fast), "chain.tf32.sm80");
  }
}

TEST(Models, SayWhatIsUnverified) {
  const ConstMatrix matrix = described(Element::bf16, 1024, 1024);
  const auto warnings = [&](const char* backend, const char* target) {
    return plan(Queue::host(), matrix, matrix, matrix, {.backend = backend, .target = target})
        .warnings;
  };
  EXPECT_THAT(warnings("systolic", "a100"), testing::IsEmpty());
  EXPECT_THAT(warnings("systolic", "tpu-v4"),
              testing::Contains(testing::HasSubstr("no public record")));
  for (const char* backend : {"systolic", "hip-emulated"})
    EXPECT_THAT(warnings(backend, "mi300x"),
                testing::Contains(testing::HasSubstr("unverified on hardware")));
  EXPECT_THAT(warnings("systolic", "rubin"), testing::Contains(testing::HasSubstr("is assumed")));
}

}  // namespace
}  // namespace polygemm::test
