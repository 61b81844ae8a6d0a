// FP32 by three BF16 parts, which takes the data that two parts refuse. Hopper has a kernel for
// them, and other devices take their products in runs.
#include <limits>

#include "tests/support/emulated_products.hpp"
#include "tests/support/real_matrices.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::Trial;

class ThreePartsOnDevice : public OnDevice {
 protected:
  void SetUp() override {
    OnDevice::SetUp();
    if (!IsSkipped() && device.backend == "cuda" && !has_three_parts(device))
      GTEST_SKIP() << "needs sm_90";
  }

  [[nodiscard]] verify::Subject with_kernel(const std::string& name, Emulation emulation) const {
    verify::Subject subject = with(planned(*machine), standard, emulation);
    subject.kernel.name = name;
    return subject;
  }
  [[nodiscard]] verify::Subject alone() const {
    return with_kernel("wgmma.f32-three-parts.128x128.c2", Emulation::parts);
  }
  [[nodiscard]] verify::Subject after_two_parts() const {
    return with_kernel("wgmma.f32-parts.128x128", Emulation::parts);
  }
  /// One chain of multiply-adds in FP32.
  [[nodiscard]] verify::Subject native() const {
    return with_kernel("fma.f32.64x64.sm90/1", Emulation::off);
  }

  void expect_to_pass_for_native(const Trial& trial) const {
    const double allowed = std::max(2 * run(native(), trial).worst_error, 0x1p-24);
    const EmulationCounts counts =
        counted([&] { EXPECT_LE(run(after_two_parts(), trial).worst_error, allowed); });
    EXPECT_EQ(counts[EmulationOutcome::emulated].products, 1U) << counts.explain();
  }
};

Trial trial_of(std::int64_t m, std::int64_t n, std::int64_t k, Values a, Values b) {
  return {.m = m,
          .n = n,
          .k = k,
          .data = verify::Data::random,
          .a = {.stored = f32, .values = std::move(a)},
          .b = {.stored = f32, .layout = Layout::left, .values = std::move(b)}};
}

/// Each row has `width` numbers, and those of some rows lie in two steps of the kernel.
Values band_of(std::int64_t width, int binades = 2) {
  return [=](std::int64_t row, std::int64_t col) {
    return col >= row && col < row + width ? scattered(1, binades)(row, col) : 0;
  };
}

TEST_P(ThreePartsOnDevice, EmulateEveryFamilyOfMatricesAndPassForNative) {
  constexpr std::int64_t lattice = 9;
  constexpr std::int64_t k = lattice * lattice * lattice;
  constexpr std::int64_t side = 57;
  constexpr std::int64_t step = (k - 1) / (side - 1);
  for (const MatrixFamily& family : matrix_families(lattice, setting("POLYGEMM_TEST_SEED", 0))) {
    SCOPED_TRACE(family.name);
    expect_to_pass_for_native(trial_of(
        side, side, k,
        [&](std::int64_t row, std::int64_t col) { return family.a(row * step, col); },
        [&](std::int64_t row, std::int64_t col) { return family.b(row, col * step); }));
  }
}

TEST_P(ThreePartsOnDevice, PassForNativeInTheShortestSumsThatTheyTake) {
  for (const int binades : {1, 4, 16}) {
    SCOPED_TRACE(binades);
    Trial trial = trial_of(128, 128, 256, band_of(3, binades), scattered(2, binades));
    trial.samples_per_axis = 128;
    expect_to_pass_for_native(trial);
  }
}

/// Every mixed product has the sign of its term, so their truncation adds up.
TEST_P(ThreePartsOnDevice, PassForNativeInALongSumOfPositiveTerms) {
  const auto positive = [](std::uint64_t seed) {
    return [=](std::int64_t row, std::int64_t col) {
      return std::max(scattered(seed)(row, col), 0.0);
    };
  };
  expect_to_pass_for_native(trial_of(4, 8, 100'003, positive(1), positive(2)));
}

TEST_P(ThreePartsOnDevice, GiveAnyNumberBackFromAProductWithTheIdentity) {
  const Values a = [](std::int64_t row, std::int64_t col) {
    return std::ldexp(scattered(1)(row, col), 60 - static_cast<int>(row + 9 * col));
  };
  const Values identity = [](std::int64_t row, std::int64_t col) { return row == col ? 1 : 0; };
  const RealProduct product{Element::f32, 9, 24, 300, a, identity};
  std::vector<std::uint64_t> codes;
  EXPECT_EQ(
      counted([&] { codes = codes_of(after_two_parts(), product); })[EmulationOutcome::emulated]
          .products,
      1U);
  for (std::int64_t i = 0; i < product.m * product.n; ++i) {
    EXPECT_EQ(verify::value_of_code(Element::f32, codes[i]),
              static_cast<float>(a(i / product.n, i % product.n)));
  }
}

/// The nearest bf16 of the large number is 2^24, to which FP32 could not add a one.
TEST_P(ThreePartsOnDevice, KeepIntegersExactUpToTheLastOneThatFits) {
  const Values a = [](std::int64_t row, std::int64_t col) {
    return col == row ? 0x1p24 - 100 : col < 100 ? 1 : 0;
  };
  const Values ones = [](std::int64_t, std::int64_t) { return 1; };
  for (const std::uint64_t code : codes_of(alone(), {Element::f32, 40, 3, 300, a, ones}))
    EXPECT_EQ(verify::value_of_code(Element::f32, code), 0x1p24 - 1);
}

TEST_P(ThreePartsOnDevice, LeaveTheRestToTheNativeKernel) {
  using enum EmulationOutcome;
  const auto expect = [&](EmulationOutcome outcome, const Values& a, const Values& b) {
    for (const verify::Subject& subject : {alone(), after_two_parts()}) {
      const EmulationCounts counts = counted([&] { run(subject, trial_of(5, 9, 300, a, b)); });
      EXPECT_EQ(counts[outcome].products, 1U) << counts.explain();
    }
  };
  expect(EmulationOutcome::emulated, with_one(band_of(9), 2, 3, 0x1p66), scattered(2));
  expect(out_of_range, with_one(band_of(9), 2, 3, 0x1p90), scattered(2));
  expect(out_of_range, with_one(band_of(9), 2, 3, 0x1p110),
         [](std::int64_t row, std::int64_t col) { return 0x1p-100 * scattered(2)(row, col); });
  expect(out_of_range, band_of(9), with_one(scattered(2), 299, 8, -HUGE_VAL));
  expect(out_of_range, with_one(band_of(9), 4, 0, std::numeric_limits<double>::quiet_NaN()),
         band_of(0));
  expect(native_better, band_of(1), scattered(2));
  expect(native_better, band_of(2), scattered(2));
}

TEST_P(ThreePartsOnDevice, TakeEveryLayoutFactorBatchAndBlock) {
  for (const Format& format : {f32, c32}) {
    for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
      Trial trial = trial_of(37, 41, 1043, one_after_another(1, 60), one_after_another(2, 60));
      trial.a.stored = trial.b.stored = format;
      trial.output = format.element;
      trial.a.layout = trial.b.layout = trial.d_layout = layout;
      trial.batch = 2;
      trial.alpha = format == c32 && layout == Layout::left ? Scalar{0.3, -2} : Scalar{-0.7};
      trial.beta = layout == Layout::right ? 1 : 1.3;
      const verify::Outcome wanted = run(alone(), trial);
      verify::Subject subject = after_two_parts();
      EXPECT_EQ(run(subject, trial).bytes, wanted.bytes);
      subject.workspace_limit_bytes = 600'000;
      EXPECT_EQ(run(subject, trial).bytes, wanted.bytes);
    }
  }
}

/// `OnRealMatricesEmulationErrsAtMostTwiceAsMuchAsTheNativeProduct` judges their errors.
TEST_P(OnDevice, PartsTakeEveryFamilyOfMatrices) {
  constexpr std::int64_t lattice = 9;
  constexpr std::int64_t k = lattice * lattice * lattice;
  for (const MatrixFamily& family : matrix_families(lattice, setting("POLYGEMM_TEST_SEED", 0))) {
    Trial trial = trial_of(
        8, 8, k, [&](std::int64_t row, std::int64_t col) { return family.a(row * 104, col); },
        [&](std::int64_t row, std::int64_t col) { return family.b(row, col * 104); });
    trial.beta = 0.5;
    const EmulationCounts counts =
        counted([&] { run(with(planned(*machine), standard, Emulation::parts), trial); });
    EXPECT_EQ(counts[EmulationOutcome::emulated].products, 1U)
        << family.name << ": " << counts.explain();
  }
}

INSTANTIATE_TEST_SUITE_P(Hopper, ThreePartsOnDevice, testing::Values("sm_90", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace polygemm::test
