// Strassen's method and FP8 digits: other ways to the same residues, which may change no bit.
#include <cmath>

#include "core/steps/emulation/digits.hpp"
#include "core/steps/emulation/strassen.hpp"
#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

using testing::HasSubstr;
using verify::Layout;
using verify::Trial;

int residue_of(int number, int modulus) { return (number % modulus + modulus) % modulus; }

/// The byte lies between two others, which a carry would change.
std::uint32_t among_others(int byte, std::uint32_t others) {
  return (others & 0xffff00ff) | (byte & 0xff) << 8;
}

TEST(Strassen, AddsAndSubtractsEveryPairOfResidues) {
  for (int index = 0; index < core::most_moduli; ++index) {
    const int modulus = core::moduli.at(core::first_real_modulus + index);
    for (int pair = 0; pair < modulus * modulus; ++pair) {
      const int one = pair / modulus - modulus / 2;
      const int other = pair % modulus - modulus / 2;
      for (const int sign : {1, -1}) {
        const std::uint32_t word = core::combined_bytes(among_others(one, 0x05050505), sign,
                                                        among_others(other, 0x02020202), modulus);
        ASSERT_EQ(residue_of(static_cast<std::int8_t>(word >> 8), modulus),
                  residue_of(one + sign * other, modulus));
        ASSERT_EQ(among_others(0, word), among_others(0, 0x01010101U * (5 + 2 * sign)));
      }
      const std::uint32_t first = 0x01010101U * (pair / modulus);
      const std::uint32_t last = 0x01010101U * (pair % modulus);
      ASSERT_EQ(core::summed_bytes({first, first, first, last}, modulus),
                0x01010101U * residue_of(3 * (pair / modulus) - pair % modulus, modulus));
    }
  }
}

TEST(Digits, MakeUpEveryByteAndStaySmall) {
  for (int residue = -128; residue < 128; ++residue) {
    const auto [high, sum, low] = core::digits_of(residue);
    EXPECT_EQ(16 * high + low, residue);
    EXPECT_EQ(high + low, sum);
    EXPECT_LE(std::max({std::abs(high), std::abs(sum), std::abs(low)}), core::largest_digit);
  }
}

Plan cube_plan(std::int64_t side, const Options& options) {
  const ConstMatrix square = described(Element::f64, side, side);
  return plan(Queue::host(), square, transposed(square), square, options);
}

TEST(Strassen, IsPlannedOnlyWhereItsSumsCostLessThanAnEighthOfTheProducts) {
  const Plan large = cube_plan(16384, {.target = "h200"});
  EXPECT_THAT(large.explain(), HasSubstr("Strassen"));
  EXPECT_THAT(cube_plan(4352, {.target = "h200"}).explain(), testing::Not(HasSubstr("Strassen")));
  EXPECT_THAT(
      cube_plan(16384,
                {.target = "h200", .kernel = large.kernel + "/1", .emulation = Emulation::residues})
          .explain(),
      testing::Not(HasSubstr("Strassen")));
}

TEST(Digits, ArePlannedWhereInt8IsSlowAndOnlyOnKernelsThatAddThemExactly) {
  const auto on = [](const char* target) {
    return cube_plan(8192, {.target = target, .after_selftest = true});
  };
  EXPECT_THAT(on("b300").explain(), HasSubstr("FP8 digits"));
  EXPECT_EQ(on("b300").products, 3 * on("h100").products);
  EXPECT_THAT(
      [] {
        cube_plan(512, {.target = "h100",
                        .kernel = "wgmma.fp8-fast.128x128",
                        .emulation = Emulation::residues});
      },
      is_refused("wgmma.fp8-fast"));
}

Trial odd_trial(Element element, Layout layout, std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.m = m,
          .n = n,
          .k = k,
          .data = verify::Data::random,
          .alpha = -0.7,
          .beta = 1.3,
          .a = {.stored = Format{element}, .layout = layout},
          .b = {.stored = Format{element}, .layout = Layout::left},
          .output = element,
          .d_layout = layout,
          .spacing = verify::Spacing::tight,
          .samples_per_axis = 32};
}

class ResidueForms : public OnDevice {
 protected:
  [[nodiscard]] verify::Subject by(const std::string& kernel,
                                   const Accuracy& accuracy = standard) const {
    verify::Subject subject = with(planned(*machine), accuracy, Emulation::residues);
    subject.kernel.name = kernel;
    return subject;
  }

  [[nodiscard]] Plan plan_by(const std::string& kernel) const {
    const ConstMatrix square = described(Element::f64, 2048, 2048);
    return plan(machine->queue(), square, transposed(square), square, by(kernel).options());
  }
};

TEST_P(ResidueForms, StrassensMethodChangesNoBit) {
  const std::string kernel = plan_by("").kernel;
  ASSERT_THAT(plan_by(kernel + "/strassen").explain(), HasSubstr("Strassen"));
  const auto expect_the_same = [&](const Trial& trial, std::size_t limit = Workspace{}.bytes) {
    verify::Subject quartered = by(kernel + "/strassen");
    quartered.workspace_limit_bytes = limit;
    const EmulationCounts counts = counted(
        [&] { EXPECT_EQ(run(quartered, trial).bytes, run(by(kernel + "/1"), trial).bytes); });
    EXPECT_GT(counts[EmulationOutcome::emulated].elements, 0U) << counts.explain();
  };
  expect_the_same(odd_trial(Element::f64, Layout::left, 21, 35, 303));
  if (emulated) return;
  expect_the_same(odd_trial(Element::f64, Layout::right, 1, 2, 270));
  expect_the_same(odd_trial(Element::f32, Layout::strided, 40, 9, 700));
  expect_the_same(odd_trial(Element::f64, Layout::right, 61, 75, 400), 400'000);
  Trial trial = odd_trial(Element::f64, Layout::right, 19, 23, 333);
  trial.batch = 3;
  trial.b.serves_whole_batch = true;
  trial.a.values = scattered(1, 12);
  expect_the_same(trial);
  // Zeros and a row that is not finite are added to the other quarters.
  trial = odd_trial(Element::f64, Layout::right, device.backend == "cuda" ? 2300 : 600, 390,
                    device.backend == "cuda" ? 2500 : 96);
  trial.a.values =
      with_one([](std::int64_t row,
                  std::int64_t col) { return col < row + 80 ? scattered(1)(row, col) : 0; },
               590, 3, NAN);
  if (device.backend == "cuda") trial.n = 2100;
  expect_the_same(trial);
}

/// Some reduce their sums themselves, and the others leave that to a pass.
TEST_P(ResidueForms, EveryInt8KernelGivesTheSameBits) {
  if (emulated || device.backend == "cpu") GTEST_SKIP() << "it is for a GPU, or its replay";
  const Trial trial = odd_trial(Element::f64, Layout::right, 135, 19, 303);
  const verify::Outcome wanted = run(by(""), trial);
  int tried = 0;
  for (const KernelInfo& kernel : inventory().kernels) {
    if (kernel.name.find("mma.int8.") == std::string::npos ||
        std::ranges::count(kernel.targets, device.target) == 0)
      continue;
    EXPECT_EQ(run(by(kernel.name), trial).bytes, wanted.bytes) << kernel.name;
    ++tried;
  }
  if (tried == 0) GTEST_SKIP() << "it names NVIDIA's kernels";
}

TEST_P(ResidueForms, DigitsOnFp8ChangeNoBit) {
  if (device.backend == "cuda" ? !has_three_parts(device) : GetParam() != "sm_90")
    GTEST_SKIP() << "needs sm_90";
  const std::string fp8 = "wgmma.fp8.128x128";
  ASSERT_THAT(plan_by(fp8).explain(), HasSubstr("FP8 digits"));
  for (const Element element : {Element::f64, Element::c64, Element::f32}) {
    for (const Accuracy& accuracy : {standard, reproducible}) {
      Trial trial = odd_trial(element, Layout::left, 21, 35, 403);
      trial.batch = 2;
      EXPECT_EQ(run(by(fp8, accuracy), trial).bytes, run(by("", accuracy), trial).bytes)
          << name(element) << " " << to_string(accuracy);
    }
  }
  // Every term of a sum is the same, so that some sums of digits are as large as any can be.
  Trial trial = odd_trial(Element::f64, Layout::right, 40, 40, 1500);
  trial.a.values = [](std::int64_t row, std::int64_t) { return scattered(1)(row, 0); };
  trial.b.values = [](std::int64_t row, std::int64_t col) {
    return scattered(2)(row % 128 == 127 ? 1 : 0, col);
  };
  const verify::Outcome wanted = run(by("", normwise()), trial);
  EXPECT_EQ(run(by(fp8, normwise()), trial).bytes, wanted.bytes);
  EXPECT_EQ(run(by(fp8 + "/strassen", normwise()), trial).bytes, wanted.bytes);
}

INSTANTIATE_TEST_SUITE_P(Backends, ResidueForms,
                         testing::Values("cpu", "sm_90", "cuda", "hip", "gfx942"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace polygemm::test
