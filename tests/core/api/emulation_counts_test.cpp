// The counts of what was emulated, and of why the rest was not.
#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

EmulationCounts only(EmulationOutcome outcome, std::uint64_t products, std::uint64_t elements) {
  EmulationCounts counts;
  counts[outcome] = {products, elements};
  return counts;
}

TEST_P(OnDevice, EachProductIsCountedUnderItsOutcome) {
  using enum EmulationOutcome;
  for (const Element element : {Element::f32, Element::f64}) {
    const auto counts_for = [&](const Values& a, const Values& b, bool is_asked = true) {
      const Emulation method = element == Element::f32 ? Emulation::parts : Emulation::residues;
      const auto subject = with(planned(*machine), standard, is_asked ? method : Emulation::off);
      return counted([&] { codes_of(subject, {element, 5, 9, 700, a, b}); });
    };
    const Values identity = [](std::int64_t row, std::int64_t col) { return row == col ? 1 : 0; };
    const Values growing = [](std::int64_t row, std::int64_t col) {
      return std::ldexp(scattered(1)(row, col), static_cast<int>(col / 14));
    };
    const Values decaying = [](std::int64_t row, std::int64_t col) {
      return std::ldexp(scattered(2)(row, col), static_cast<int>(-row / 14));
    };
    const Values a = scattered(1);
    EXPECT_EQ(counts_for(a, scattered(2)), only(EmulationOutcome::emulated, 1, 45));
    EXPECT_EQ(counts_for(a, scattered(2), false), only(not_planned, 1, 45));
    EXPECT_EQ(counts_for(a, with_one(scattered(2), 3, 3, NAN)), only(out_of_range, 1, 45));
    EXPECT_EQ(counts_for(a, decaying), only(EmulationOutcome::emulated, 1, 45));
    // Three parts take the rest of f32.
    if (element == Element::f32) continue;
    EXPECT_EQ(counts_for(growing, decaying), only(too_spread, 1, 45));
    EXPECT_EQ(counts_for(scattered(1, 22), identity), only(native_better, 1, 45));
  }
}

TEST_P(OnDevice, ElementsThatAreGuardedAloneAreCountedAlone) {
  for (const Format& format : {f64, c64}) {
    for (const Accuracy& accuracy : {reproducible, normwise(1e-14)}) {
      verify::Trial trial{.m = 21, .n = 70, .k = 200, .batch = 2, .data = verify::Data::random};
      trial.a.stored = trial.b.stored = format;
      trial.output = format.element;
      trial.a.values = with_one(one_after_another(1), 17, 5, HUGE_VAL);
      trial.b.values = with_one(one_after_another(2), 9, 66, NAN);
      verify::Subject subject = with(planned(*machine), accuracy);
      // This takes several blocks.
      subject.workspace_limit_bytes = 300'000;
      EXPECT_EQ(counted([&] { run(subject, trial); }),
                only(EmulationOutcome::emulated, 2, std::uint64_t{2} * 20 * 69) +
                    only(EmulationOutcome::out_of_range, 0, std::uint64_t{2} * (21 + 69)));
      if (emulated) break;
    }
  }
}

TEST_P(OnDevice, OnlyWhatRunsWhileCountingIsOnIsCounted) {
  const verify::TestMatrix x(*machine, {Element::f32, 40, 40}, scattered(1));
  verify::TestMatrix d(*machine, {Element::f32, 40, 40});
  const auto multiply = [&](const Accuracy& accuracy) {
    gemm(machine->queue(), 1, x.on_machine(), x.on_machine(), 0, d.on_machine(),
         with(planned(*machine), accuracy).options());
    wait(machine->queue());
  };
  const EmulationCounts before = emulation_counts();
  multiply(standard);
  multiply(reproducible);
  EXPECT_EQ(emulation_counts(), before);
  // A GPU repeats the launch that it remembers from above.
  EXPECT_EQ(counted([&] { multiply(standard); }), only(EmulationOutcome::not_planned, 1, 1600));
}

TEST(EmulationCounts, AreExplainedWithoutRoundingAShareAway) {
  using enum EmulationOutcome;
  EXPECT_EQ(EmulationCounts{}.explain(), "emulated 0 of 0 products and 0% of the elements");
  EXPECT_EQ((only(emulated, 2, 200) + only(not_planned, 1, 100)).explain(),
            "emulated 2 of 3 products and 66.7% of the elements; 33.3% had no emulation in their "
            "plan");
  EXPECT_THAT((only(emulated, 1, 100'000) + only(out_of_range, 0, 1)).explain(),
              testing::HasSubstr("over 99.9% of the elements; under 0.1% met a number"));
}

}  // namespace
}  // namespace polygemm::test
