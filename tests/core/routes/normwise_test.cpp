// The normwise accuracies: their bound holds on any data, and no spread of magnitudes stops them.
#include "tests/support/emulated_products.hpp"
#include "tests/support/real_matrices.hpp"

namespace polygemm::test {
namespace {

struct InNorms {
  Element element;
  Accuracy accuracy;
  Emulation emulation;

  [[nodiscard]] std::string name() const {
    return polygemm::name(element) + (" " + to_string(accuracy)) + " " + to_string(emulation);
  }

  [[nodiscard]] verify::Trial trial(std::int64_t m, std::int64_t n, std::int64_t k) const {
    verify::Trial trial{.m = m, .n = n, .k = k, .data = verify::Data::random, .output = element};
    trial.a.stored = trial.b.stored = Format{element};
    return trial;
  }
};

/// No native kernel keeps the first two, so even a small product is emulated for them.
const std::array every_normwise_way{InNorms{Element::f64, normwise(1e-14), Emulation::automatic},
                                    InNorms{Element::c64, normwise(1e-14), Emulation::automatic},
                                    InNorms{Element::f64, normwise(), Emulation::residues},
                                    InNorms{Element::f32, normwise(), Emulation::parts},
                                    InNorms{Element::f32, normwise(), Emulation::residues},
                                    InNorms{Element::f64, normwise(1e-2), Emulation::parts}};

/// Runs the trial, which must keep its bound.
EmulationCounts counts_of(const verify::Subject& subject, const verify::Trial& trial) {
  return counted([&] { EXPECT_NO_THROW(run(subject, trial)); });
}

TEST_P(OnDevice, ANormwiseAccuracyEmulatesEveryFamilyOfMatrices) {
  constexpr std::int64_t lattice = 9;
  constexpr std::int64_t k = lattice * lattice * lattice;
  constexpr std::int64_t side = 8;
  constexpr std::int64_t step = (k - 1) / (side - 1);
  static const auto families = matrix_families(lattice, setting("POLYGEMM_TEST_SEED", 0));
  for (std::size_t index = 0; index < families.size() * every_normwise_way.size(); ++index) {
    const MatrixFamily& family = families.at(index / every_normwise_way.size());
    const InNorms& way = every_normwise_way.at(index % every_normwise_way.size());
    if (emulated && index % 7 != 0) continue;
    SCOPED_TRACE(family.name + ", " + way.name());
    verify::Trial trial = way.trial(side, side, k);
    trial.a.values = [&](std::int64_t row, std::int64_t col) { return family.a(row * step, col); };
    trial.b.values = [&](std::int64_t row, std::int64_t col) { return family.b(row, col * step); };
    const EmulationCounts counts =
        counts_of(with(planned(*machine), way.accuracy, way.emulation), trial);
    EXPECT_EQ(counts[EmulationOutcome::emulated].elements, side * side);
  }
}

TEST_P(OnDevice, ANormwiseAccuracyTakesRowsThatDecayThroughTheSubnormals) {
  for (const InNorms& way : every_normwise_way) {
    SCOPED_TRACE(way.name());
    verify::Trial trial = way.trial(5, 6, 700);
    const int least = std::ilogb(verify::least_normal(component_of(way.element)));
    trial.a.values = [=](std::int64_t row, std::int64_t col) {
      return std::ldexp(scattered(1)(row, col), static_cast<int>(col * (least - 60) / 700));
    };
    // Even the geometric mean of these is subnormal.
    trial.b.values = [=](std::int64_t row, std::int64_t col) {
      return std::ldexp(scattered(2)(row, col), row == 3 * col ? -least / 1000 : least - 9);
    };
    const EmulationCounts counts =
        counts_of(with(planned(*machine), way.accuracy, way.emulation), trial);
    EXPECT_EQ(counts[EmulationOutcome::emulated].elements, 30);
  }
}

/// Every number but the first rounds to zero, and all that is lost has one sign.
TEST_P(OnDevice, ANormwiseBoundHoldsWhereEveryRoundingAddsUp) {
  const InNorms way{Element::f64, normwise(1e-7), Emulation::residues};
  double worst = 0;
  for (int exponent = -36; exponent < -24; ++exponent) {
    verify::Trial trial = way.trial(1, 1, 1024);
    trial.a.values = with_one([=](auto, auto) { return std::ldexp(0.99, exponent); }, 0, 0, 1);
    trial.b.values = [](auto, auto) { return 1; };
    worst = std::max(worst,
                     run(with(planned(*machine), way.accuracy, way.emulation), trial).worst_error);
  }
  EXPECT_LE(worst, way.accuracy.tolerance);
  EXPECT_GT(worst, way.accuracy.tolerance / 100) << "the data no longer comes near the bound";
}

TEST_P(OnDevice, ANormwiseAccuracyKeepsWhatIsNotFiniteToItsOwnRows) {
  for (const InNorms& way : every_normwise_way) {
    SCOPED_TRACE(way.name());
    verify::Trial trial = way.trial(5, 6, 700);
    trial.beta = 0.5;
    trial.a.values = with_one(scattered(1), 2, 9, NAN);
    trial.b.values = with_one(scattered(2), 8, 4, HUGE_VAL);
    const EmulationCounts counts =
        counts_of(with(planned(*machine), way.accuracy, way.emulation), trial);
    const bool has_fallback = way.emulation != Emulation::automatic;
    EXPECT_EQ(counts[EmulationOutcome::out_of_range].elements, has_fallback ? 30 : 10);
  }
}

TEST_P(OnDevice, NormwiseResiduesTakeRowsOfAnyScale) {
  const InNorms& way = every_normwise_way.front();
  verify::Trial trial = way.trial(5, 5, 300);
  const auto exponent = [](std::int64_t line) { return 499 * static_cast<int>(line - 2); };
  trial.a.values = [=](std::int64_t row, std::int64_t col) {
    return std::ldexp(scattered(1)(row, col), exponent(row));
  };
  trial.b.values = [=](std::int64_t row, std::int64_t col) {
    return std::ldexp(scattered(2)(row, col), std::min(exponent(col), 0));
  };
  const EmulationCounts counts = counts_of(with(planned(*machine), way.accuracy), trial);
  EXPECT_EQ(counts[EmulationOutcome::emulated].elements, 25);
}

TEST(Normwise, IsPlannedWithNoSparesAndSaysSoInItsBound) {
  const auto plan_for = [](Element element, std::int64_t side, Accuracy accuracy,
                           Emulation emulation = Emulation::automatic) {
    const ConstMatrix square = described(element, side, side);
    return plan(Queue::host(), square, transposed(square), square,
                {.accuracy = accuracy, .target = "h100", .emulation = emulation});
  };
  const Plan strict = plan_for(Element::f64, 8192, normwise(1e-14));
  EXPECT_EQ(strict.products, 14);
  EXPECT_TRUE(strict.error_bound.is_normwise);
  EXPECT_LE(strict.error_bound.relative, 1e-14);
  EXPECT_THAT(strict.explain(), testing::HasSubstr("norm(row of A) norm(column of B)"));
  for (const Element element : {Element::f32, Element::f64, Element::c64}) {
    const Plan usual = plan_for(element, 8192, standard);
    const Plan in_norms = plan_for(element, 8192, normwise());
    EXPECT_FALSE(usual.error_bound.is_normwise);
    EXPECT_LE(in_norms.error_bound.relative, usual.error_bound.relative);
    EXPECT_LE(in_norms.predicted_seconds, usual.predicted_seconds);
  }
  // A native product keeps its own, stronger bound.
  EXPECT_FALSE(plan_for(Element::f64, 256, normwise()).error_bound.is_normwise);
  EXPECT_THAT([&] { plan_for(Element::f64, 8192, normwise(1e-14), Emulation::off); },
              is_refused("exceeds the tolerance"));
  EXPECT_THAT([&] { plan_for(Element::f64, 8192, normwise(1e-17)); },
              is_refused("may alone err by more than the tolerance"));
  EXPECT_THAT([&] { plan_for(Element::f64, 8192, {Accuracy::Level::pedantic, 0, true}); },
              is_rejected("can be normwise"));
}

TEST(Normwise, IsSpeltWithOrWithoutATolerance) {
  for (const Accuracy& accuracy : {normwise(), normwise(1e-14), normwise(0.25)})
    EXPECT_EQ(parse_accuracy(to_string(accuracy)), accuracy);
  EXPECT_EQ(parse_accuracy("normwise:1e-14"), normwise(1e-14));
  EXPECT_NE(parse_accuracy("1e-14"), normwise(1e-14));
  for (const char* spelling : {"normwise:", "normwise:0", "normwise:fast", "normwise1e-3"})
    EXPECT_THAT([&] { parse_accuracy(spelling); }, is_rejected("such as normwise:1e-14"));
}

}  // namespace
}  // namespace polygemm::test
