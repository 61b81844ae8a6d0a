// The stepped arrays, against the functional mode and the closed form.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "tests/support/support.hpp"
#include "verify/conformance.hpp"
#include "verify/scale_checks.hpp"

namespace polygemm::test {
namespace {

using systolic::Chip;
using systolic::predict;
using systolic::Product;
using systolic::Timing;

class RandomCases {
 public:
  int up_to(int most) { return 1 + static_cast<int>(engine_() % most); }

  Chip chip() {
    return {.rows = up_to(20),
            .cols = up_to(20),
            .arrays = up_to(5),
            .cycles_per_second = 1e9,
            .int8_terms = up_to(2),
            .fp8_terms = up_to(3),
            .vector_memory_bytes = std::int64_t{up_to(3) - 1} * 2000};
  }
  Product product(const Format& format) {
    return {up_to(50), up_to(45), up_to(70), up_to(2), format, format};
  }

  /// Runs the product both ways, holds the stepped one to the oracle, and returns its cycles.
  static std::int64_t step(const Chip& chip, const Product& product, const std::string& target,
                           double beta) {
    const auto machine = verify::open_machine(verify::find_device("systolic"));
    KernelInfo any;
    any.elements = {Element::bf16};
    any.accuracy = fast;
    verify::Subject subject{*machine, any, "systolic", target};
    const verify::Trial trial{.m = product.m,
                              .n = product.n,
                              .k = product.k,
                              .batch = product.batch,
                              .data = verify::Data::random,
                              .beta = beta,
                              .a = {.stored = product.a},
                              .b = {.stored = product.b}};
    const verify::Outcome functional = run(subject, trial);
    std::int64_t cycles = 0;
    subject.call = [&](const Queue& queue, const auto&... arguments) {
      cycles = systolic::step(queue, chip, arguments...);
    };
    EXPECT_TRUE(run(subject, trial).bytes == functional.bytes)
        << target << " " << to_string(product.a);
    return cycles;
  }

 private:
  std::mt19937 engine_{5};  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
};

TEST(Stepping, TakesTheCyclesOfTheClosedFormAndGivesTheFunctionalBitsInEveryFormat) {
  std::vector<Format> formats = verify::narrow_formats();
  formats.insert(formats.end(), {f64, f32, tf32, f16, bf16, u8});
  RandomCases cases;
  for (std::size_t trial = 0; trial < 3 * formats.size(); ++trial) {
    const Chip chip = cases.chip();
    const Product product = cases.product(formats[trial % formats.size()]);
    ASSERT_EQ(RandomCases::step(chip, product, "tpu-v4", trial % 2 == 0 ? 0 : 1),
              predict(chip, product).schedule.cycles)
        << product.m << "x" << product.n << "x" << product.k << " on " << chip.arrays << " of "
        << chip.rows << "x" << chip.cols;
  }
}

TEST(Stepping, CellsRoundAsEachGpuDoes) {
  RandomCases cases;
  for (const char* target :
       {"v100", "a100", "l40s", "h100", "b200", "mi250x", "mi300x", "mi355x"}) {
    for (const Format& format : {f16, bf16, tf32, e4m3, e5m2fnuz, i8, f32, f64, mxfp4}) {
      for (const double beta : {0.0, 1.0})
        EXPECT_GT(RandomCases::step(cases.chip(), cases.product(format), target, beta), 0);
    }
  }
}

TEST(Stepping, RunsEveryTpuAtItsOwnSize) {
  for (const char* target :
       {"tpu-v1", "tpu-v2", "tpu-v3", "tpu-v4", "tpu-v5e", "tpu-v5p", "tpu-v6e", "tpu-7x"}) {
    const Chip chip = systolic::chip_of(target);
    const Product product{70, 260, 270, 1, Format{chip.element}, Format{chip.element}};
    EXPECT_EQ(RandomCases::step(chip, product, target, 0), predict(chip, product).schedule.cycles)
        << target;
  }
}

TEST(Stepping, ReportsProgressUpToTheEnd) {
  const std::vector<float> ones(std::size_t{3000} * 8, 1);
  std::vector<float> d(ones.size());
  std::vector<double> shares;
  systolic::step(Queue::host(), {.rows = 4, .cols = 4, .arrays = 3}, 1,
                 row_major(ones.data(), 3000, 8), row_major(ones.data(), 8, 8), 0, {},
                 row_major(d.data(), 3000, 8), {}, [&](double share) { shares.push_back(share); });
  ASSERT_GT(shares.size(), 5);
  EXPECT_TRUE(std::ranges::is_sorted(shares));
  EXPECT_EQ(shares.back(), 1);
  EXPECT_THAT(d, testing::Each(8));
}

TEST(Stepping, ReportsProgressWhileItWaitsForWeights) {
  const std::vector<float> ones(std::size_t{256} * 256, 1);
  std::vector<float> d(256);
  int reports = 0;
  systolic::step(Queue::host(), {}, 1, row_major(ones.data(), 1, 256),
                 row_major(ones.data(), 256, 256), 0, {}, row_major(d.data(), 1, 256), {},
                 [&](double /*share*/) { ++reports; });
  EXPECT_GT(reports, 2);
}

TEST(Stepping, GivesTheSameNans) {
  const std::array<float, 4> a{NAN, 1, INFINITY, -INFINITY};
  const std::array<float, 2> b{1, 1};
  const std::array<float, 2> c{-NAN, NAN};
  for (const char* target : {"tpu-v4", "h100", "mi300x"}) {
    for (const Format& format : {f16, f16.per_row(), f32}) {
      std::array<std::uint32_t, 4> codes{};
      const Options options{.operands = format, .backend = "systolic", .target = target};
      const auto run = [&](const auto& multiply, std::uint32_t* d) {
        multiply(1, row_major(a.data(), 2, 2), row_major(b.data(), 2, 1), 1,
                 row_major(c.data(), 2, 1), Matrix{d, Element::f32, 2, 1, 1, 1}, options);
      };
      run([](const auto&... arguments) { gemm(Queue::host(), arguments...); }, codes.data());
      run(
          [](const auto&... arguments) {
            systolic::step(Queue::host(), {.rows = 1, .cols = 1}, arguments...);
          },
          &codes[2]);
      EXPECT_THAT(codes, testing::Each(0x7fffffffU)) << target << " " << to_string(format);
    }
  }
}

TEST(Stepping, RefusesWhatItCannotStep) {
  float one = 1;
  const Matrix matrix = row_major(&one, 1, 1);
  float result = 7;
  const auto step = [&](const Chip& chip, const Options& options) {
    return [=, &result] {
      systolic::step(Queue::host(), chip, 1, matrix, matrix, 0, {}, row_major(&result, 1, 1),
                     options);
    };
  };
  EXPECT_THAT(step({.rows = 0}, {}), is_rejected("the array is 0x128"));
  EXPECT_THAT(step({}, {.backend = "cpu"}), is_rejected("cannot step"));
  EXPECT_THAT(step({}, {.kernel = "fma.f32.64x64.sm90"}), is_refused("replay it without stepping"));
  EXPECT_EQ(result, 7);
}

TEST(ClosedForm, OneTileTakesItsLoadAndTheTextbookStream) {
  const Timing timing = predict({.rows = 16, .cols = 8, .cycles_per_second = 1e9}, {100, 8, 16});
  EXPECT_EQ(timing.cycles, 16 + (100 + 16 + 8 - 2));
  EXPECT_EQ(timing.useful, 100);
  EXPECT_EQ(timing.padding, 0);
  EXPECT_DOUBLE_EQ(timing.seconds, 138e-9);
}

TEST(ClosedForm, WeightsLoadBehindAStreamThatIsLongEnough) {
  const Chip chip{.rows = 16, .cols = 16, .cycles_per_second = 1e9};
  EXPECT_EQ(predict(chip, {16, 16, 160}).weight_loads, 16);
  EXPECT_EQ(predict(chip, {1, 16, 160}).weight_loads, 16 + 9 * 15);
}

TEST(ClosedForm, TheSharesAddUp) {
  RandomCases cases;
  for (int trial = 0; trial < 200; ++trial) {
    Chip chip = cases.chip();
    chip.memory_bytes_per_second = 1e9 * cases.up_to(40);
    chip.vector_operations_per_cycle = cases.up_to(20);
    const Timing t = predict(chip, cases.product(std::array{bf16, f32, i8, mxfp4}.at(trial % 4)));
    const std::array shares{t.useful,       t.padding,      t.idle_arrays, t.fill_and_drain,
                            t.weight_loads, t.extra_passes, t.memory,      t.vector_unit};
    EXPECT_THAT(shares, testing::Each(testing::Ge(-1e-9)));
    EXPECT_NEAR(std::reduce(shares.begin(), shares.end()), static_cast<double>(t.cycles), 1e-6);
  }
}

TEST(ClosedForm, SnapshotsShowEveryTermAndEveryWeightOnce) {
  RandomCases cases;
  for (int trial = 0; trial < 10; ++trial) {
    Chip chip = cases.chip();
    chip.arrays = 1;
    const Product product = cases.product(bf16);
    const systolic::Schedule schedule = predict(chip, product).schedule;
    std::int64_t terms = 0;
    std::int64_t weights = 0;
    for (std::int64_t cycle = 0; cycle < schedule.cycles; ++cycle) {
      const auto cells = systolic::snapshot(chip, product, cycle);
      terms += std::ranges::count(cells, systolic::Cell::State::working, &systolic::Cell::state);
      weights += std::ranges::count(cells, true, &systolic::Cell::loads_weight);
    }
    EXPECT_EQ(terms, product.m * product.n * product.k * product.batch);
    EXPECT_EQ(weights, schedule.loads * chip.rows * chip.cols);
  }
}

TEST(Tpus, DerivedPeaksMeetThePublishedOnes) {
  using enum Derivation;
  const std::vector<std::tuple<const char*, double, Derivation>> known{
      {"tpu-v1", 92, closed},  {"tpu-v2", 46, closed},      {"tpu-v3", 123, closed},
      {"tpu-v4", 275, closed}, {"tpu-v5e", 197, secondary}, {"tpu-v5p", 459, secondary},
      {"tpu-v6e", 918, open},  {"tpu-7x", 2307, open}};
  for (const auto& [target, teraflops, derivation] : known) {
    const Chip chip = systolic::chip_of(target);
    EXPECT_NEAR(chip.peak() / 1e12, teraflops, 0.5) << target;
    EXPECT_EQ(chip.derivation, derivation) << target;
    EXPECT_EQ(chip.cycles_per_second == 0, derivation == open) << target;
    const Timing timing = predict(chip, {1000, 3000, 2000});
    EXPECT_NEAR(timing.seconds * timing.utilization * chip.peak(), 2 * 6e9, 1) << target;
  }
  EXPECT_THAT([] { systolic::chip_of("h100"); }, is_rejected("no systolic arrays"));
}

TEST(Tpus, MemoryAndTheVectorUnitCostTime) {
  const Chip v4 = systolic::chip_of("tpu-v4");
  EXPECT_GT(predict(v4, {8192, 8192, 8192}).utilization, 0.99);
  EXPECT_NEAR(predict(v4, {1, 16384, 16384}).seconds, 2.0 * 16384 * 16384 / 1200e9, 1e-6);
  Chip cramped = v4;
  cramped.vector_memory_bytes = 1 << 20;
  EXPECT_GT(predict(cramped, {8192, 8192, 8192}).memory, 0);
  Chip slow = v4;
  slow.vector_operations_per_cycle = 256;
  EXPECT_EQ(predict(slow, {128, 16384, 16384}).vector_unit, 0);
  EXPECT_GT(predict(slow, {128, 16384, 16384, 1, bf16, mxfp4}).vector_unit, 0);
}

TEST(Tpus, APlanTakesItsTimeFromTheClosedForm) {
  const ConstMatrix matrix = described(Element::bf16, 1000, 1000);
  const Plan chosen = plan(Queue::host(), matrix, matrix, described(Element::f32, 1000, 1000),
                           {.target = "tpu-v5e"});
  EXPECT_EQ(chosen.backend, "systolic");
  EXPECT_EQ(chosen.predicted_seconds,
            predict(systolic::chip_of("tpu-v5e"), {1000, 1000, 1000}).seconds);
}

}  // namespace
}  // namespace polygemm::test
