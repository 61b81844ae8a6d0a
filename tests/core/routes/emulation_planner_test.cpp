// When the planner emulates, and within how much memory.
#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Field;
using testing::HasSubstr;

Plan square_plan(Element element, std::int64_t side, std::int64_t k, Options options = {}) {
  if (options.target.empty()) options.target = "h100";
  const ConstMatrix panel = described(element, side, k);
  return plan(Queue::host(), panel, transposed(panel), described(element, side, side), options);
}

TEST(EmulationPlanner, StandardEmulatesLargeProductsWithNoLargerABound) {
  for (const auto& [element, method] : {std::pair{Element::f32, Emulation::parts},
                                        {Element::c32, Emulation::residues},
                                        {Element::f64, Emulation::residues},
                                        {Element::c64, Emulation::residues}}) {
    const Plan emulated = square_plan(element, 8192, 8192);
    const Plan native = square_plan(element, 8192, 8192, {.emulation = Emulation::off});
    EXPECT_EQ(emulated.emulation, method);
    EXPECT_EQ(native.emulation, Emulation::off);
    EXPECT_LE(emulated.error_bound.relative, native.error_bound.relative);
    EXPECT_LT(emulated.predicted_seconds, native.predicted_seconds);
    EXPECT_THAT(emulated.steps, Contains(HasSubstr("guard: take " + native.kernel)));
    EXPECT_EQ(square_plan(element, 8192, 8192, {.accuracy = pedantic}).emulation, Emulation::off);
  }
}

TEST(EmulationPlanner, NothingIsEmulatedWhereTheNativeProductWins) {
  for (const Plan& chosen :
       {square_plan(Element::f64, 2048, 2048), square_plan(Element::f64, 16384, 512),
        square_plan(Element::f32, 256, 256), square_plan(Element::f32, 16384, 32),
        square_plan(Element::f64, 16384, 16384, {.target = "mi300x"}),
        square_plan(Element::f64, 16384, 16384, {.target = "host"}),
        square_plan(Element::f32, 16384, 16384, {.target = "tpu-v4"})}) {
    EXPECT_EQ(chosen.emulation, Emulation::off) << chosen.explain();
  }
  EXPECT_THAT(square_plan(Element::f64, 2048, 2048).refused,
              Contains(AllOf(Field(&Refusal::kernel, "emulation by residues"),
                             Field(&Refusal::reason, HasSubstr("native speed")))));
}

TEST(EmulationPlanner, ThreePartsStandByWhereTheirIdleLaunchesCostNextToNothing) {
  const auto stand_by = Contains(HasSubstr("guard: take wgmma.f32-three-parts"));
  EXPECT_THAT(square_plan(Element::f32, 8192, 8192).steps, stand_by);
  EXPECT_THAT(square_plan(Element::c32, 8192, 8192).steps, stand_by);
  EXPECT_THAT(square_plan(Element::f32, 2048, 2048).steps, testing::Not(stand_by));
  EXPECT_THAT(square_plan(Element::f64, 8192, 8192).steps, testing::Not(stand_by));
}

TEST(EmulationPlanner, StandardNeverNarrowsHoweverLooseALongSumsBoundIs) {
  EXPECT_EQ(square_plan(Element::f32, 4096, 1 << 20).products, 3);
}

TEST(EmulationPlanner, ATighterToleranceClimbsTheLadder) {
  std::vector<int> products;
  double seconds = 0;
  for (const double bound : {0.5, 1e-2, 1e-4, 1e-7, 1e-9, 1e-11}) {
    const Plan chosen = square_plan(Element::f64, 8192, 8192, {.accuracy = tolerance(bound)});
    EXPECT_LE(chosen.error_bound.relative, bound);
    EXPECT_GT(chosen.predicted_seconds, seconds) << bound;
    seconds = chosen.predicted_seconds;
    products.push_back(chosen.products);
  }
  EXPECT_THAT(products, testing::ElementsAre(1, 1, 3, 10, 11, 13));
  EXPECT_THAT(square_plan(Element::f64, 8192, 8192, {.accuracy = tolerance(0.5)}).instruction,
              HasSubstr("e4m3"));
}

TEST(EmulationPlanner, PanelsKeepToTwiceTheSizeOfTheMatricesOrToTheLimit) {
  for (const Element element : {Element::bf16, Element::f32, Element::f64, Element::c64}) {
    for (const Accuracy& accuracy : {standard, reproducible}) {
      for (const std::int64_t side : {1000, 16384}) {
        EXPECT_LE(square_plan(element, side, side, {.accuracy = accuracy}).workspace_bytes,
                  6 * side * side * size_bytes(element));
        constexpr std::size_t limit = 5 << 20;
        EXPECT_LE(
            square_plan(element, side, side, {.accuracy = accuracy, .workspace = {.bytes = limit}})
                .workspace_bytes,
            limit);
      }
    }
  }
  EXPECT_EQ(square_plan(Element::f64, 8192, 8192, {.workspace = {.bytes = 0}}).emulation,
            Emulation::off);
  EXPECT_THAT(
      [] {
        square_plan(Element::f64, 8192, 8192,
                    {.accuracy = reproducible, .workspace = {.bytes = 4096}});
      },
      is_refused("smallest panels need more than the workspace limit of 4096"));
}

TEST(EmulationPlanner, AMethodThatCannotKeepThePromiseIsRefused) {
  EXPECT_THAT([] { square_plan(Element::f64, 512, 512, {.emulation = Emulation::parts}); },
              is_refused("could err by"));
  EXPECT_THAT([] { square_plan(Element::f32, 512, 16, {.emulation = Emulation::parts}); },
              is_refused("could err by"));
  EXPECT_THAT(
      [] {
        square_plan(Element::f32, 512, 512,
                    {.accuracy = pedantic, .emulation = Emulation::residues});
      },
      is_refused("pedantic allows no emulation"));
  EXPECT_THAT(
      [] {
        square_plan(Element::f32, 512, 512,
                    {.accuracy = reproducible, .emulation = Emulation::parts});
      },
      is_refused("differ between devices"));
  EXPECT_EQ(
      square_plan(Element::f32, 512, 512, {.accuracy = reproducible, .emulation = Emulation::off})
          .emulation,
      Emulation::residues);
}

}  // namespace
}  // namespace polygemm::test
