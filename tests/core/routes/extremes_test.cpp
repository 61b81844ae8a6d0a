// Scales far from one, and subnormal elements, with the planner's choice of kernel. The conformance
// suite puts the same questions to each kernel.
#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "tests/support/on_device.hpp"
#include "verify/exact_number.hpp"
#include "verify/range_checks.hpp"

namespace polygemm::test {
namespace {

using verify::TestMatrix;
using verify::Trial;

constexpr unsigned draws = 12;  // For each format.

unsigned first_seed() { return static_cast<unsigned>(setting("POLYGEMM_TEST_SEED", 0)); }

std::vector<std::pair<Format, Format>> scaled_pairs() {
  std::vector<std::pair<Format, Format>> pairs;
  for (const Format& format :
       {e4m3.per_tensor(), e5m2.per_row(), i8.per_row(), f16.per_row(), bf16.per_tensor(),
        f32.per_row(), e4m3.per_block(1, 128), e5m2.per_block(1, 128), i4.per_block(1, 64),
        e4m3.per_block(1, 128, ScaleEncoding::e8m0), mxfp8, mxfp8_e5m2, mxfp4, mxint8, nvfp4})
    pairs.emplace_back(format, format);
  pairs.insert(pairs.end(), {{e4m3.per_block(1, 128), e4m3.per_block(128, 128)},
                             {e4m3.per_row(), e4m3.per_block(128, 128)},
                             {e4m3.per_tensor(), mxfp4},
                             {bf16.per_row(), mxfp4},
                             {bf16.per_row(), nvfp4},
                             {f16.per_row(), i4.per_block(1, 128)},
                             {nvfp4, mxfp8}});
  return pairs;
}

TEST_P(OnDevice, ScalesOfAnySizeGiveAResultThatIsInRange) {
  verify::Subject subject = planned(*machine);
  unsigned seed = first_seed();
  for (const auto& [a, b] : scaled_pairs()) {
    for (unsigned draw = 0; draw < draws; ++draw, ++seed) {
      subject.kernel.accuracy = draw % 4 == 3 && size_bytes(a.element) == 0 ? fast : standard;
      EXPECT_NO_THROW(run(subject, verify::with_extreme_scales(a, b, seed))) << "seed " << seed;
    }
  }
}

TEST_P(OnDevice, LargeScalesDoNoHarmWhereTheirTermsAreZeroOrCancel) {
  for (const Format& format : {e4m3.per_block(1, 128), e4m3.per_block(128, 128),
                               i8.per_block(1, 64), mxfp8, mxfp4, mxint8}) {
    EXPECT_NO_THROW(run(planned(*machine), verify::with_large_scales_apart(format, format)));
    EXPECT_NO_THROW(run(planned(*machine), verify::with_large_terms_that_cancel(format, format)));
  }
}

TEST_P(OnDevice, QuantizedBlocksOfExtremeSizeKeepTheirProduct) {
  const auto dot = [&](const Format& format, std::array<double, 2> a, std::array<double, 2> b) {
    Trial trial{.m = 1, .n = 1, .k = 2, .data = verify::Data::random};
    trial.a = {.stored = f32, .named = format};
    trial.b = trial.a;
    trial.a.values = [=](std::int64_t /*row*/, std::int64_t k) { return a.at(k); };
    trial.b.values = [=](std::int64_t k, std::int64_t /*col*/) { return b.at(k); };
    return run(planned(*machine), trial).first_element;
  };
  EXPECT_EQ(dot(e4m3.per_block(1, 128), {1e22, 0}, {0, 1e22}), 0);
  EXPECT_NEAR(dot(e5m2.per_block(1, 128), {1e-18, 1e-18}, {1e-18, 1e-18}), 2e-36, 1e-41);
}

/// The loop in double must multiply the rounded operand too, and not the stored one.
TEST_P(OnDevice, AnOperandIsRoundedWhateverTheOthersScales) {
  for (const Format& named : {e4m3.per_row(), bf16}) {
    Trial trial{.m = 5, .n = 9, .k = 160, .data = verify::Data::random, .output = Element::f64};
    trial.a = {.stored = f32, .named = named};
    trial.b = {.stored = e4m3.per_block(1, 128, ScaleEncoding::e8m0), .scale = 0x1p-118};
    EXPECT_NO_THROW(run(planned(*machine), trial));
  }
}

/// A launch that is remembered for one alpha must not serve another that needs a guard.
TEST_P(OnDevice, ATinyAlphaAfterAnOrdinaryOneRescuesLargeScales) {
  const Format format = e4m3.per_block(128, 128);
  for (const auto& [alpha, scale] : {std::pair{0.5, 1.0}, {0x1p-100, 0x1p80}}) {
    Trial trial{.m = 16, .n = 16, .k = 128, .alpha = alpha};
    trial.a.stored = trial.b.stored = format;
    trial.a.scale = trial.b.scale = scale;
    EXPECT_NO_THROW(run(planned(*machine), trial));
  }
}

TEST_P(OnDevice, FactorsNeedNotFitAFloat) {
  const auto tiny = [](std::int64_t row, std::int64_t col) {
    return std::ldexp(static_cast<double>(row - col), -120);
  };
  for (const Format& format : {e4m3.per_row(), bf16.per_row(), i8.per_tensor()}) {
    Trial trial{.m = 9, .n = 12, .k = 40, .alpha = 0x1p200, .beta = 0x1p130, .c_values = tiny};
    trial.a.stored = trial.b.stored = format;
    trial.a.scale = trial.b.scale = 0x1p-95;
    EXPECT_NO_THROW(run(planned(*machine), trial));
    // Twice this alpha, as gfx942 takes it for halved elements, is beyond a double too.
    trial.alpha = 0x1p1023;
    trial.beta = 0;
    trial.output = Element::f64;
    EXPECT_NO_THROW(run(planned(*machine), trial));
  }
}

TEST_P(OnDevice, OnlyFastMayLoseASubnormalElement) {
  verify::Subject subject = planned(*machine);
  unsigned seed = first_seed();
  for (const Format& format : {f16, bf16, tf32, f32, e5m2, e5m2fnuz, e4m3}) {
    for (unsigned draw = 0; draw < draws; ++draw, ++seed) {
      subject.kernel.accuracy = draw % 3 == 2 && format != f32 ? tolerance(0.01) : standard;
      const Element stored = draw % 4 == 3 ? Element::f32 : format.element;
      EXPECT_NO_THROW(run(subject, verify::with_one_subnormal(format.element, stored, seed)))
          << "seed " << seed;
    }
  }
}

TEST_P(OnDevice, SubnormalHalvesTimesLargeOnesAreNotZero) {
  for (const Format& named : {f16, f16.two_of_four()}) {
    Trial trial{.m = 32, .n = 32, .k = 32, .data = verify::Data::random};
    trial.a = {.stored = f16, .named = named, .values = [](auto... /*place*/) { return 3e-5; }};
    trial.b = {.stored = f16, .values = [](auto... /*place*/) { return 1000; }};
    EXPECT_NEAR(run(planned(*machine), trial).first_element, named.sparse() ? 0.4797 : 0.9594,
                2e-4);
  }
}

TEST_P(OnDevice, ProductsBelowTheNormalRangeAddUpToANormalResult) {
  for (const Format& format : {bf16, tf32, mxfp8}) {
    Trial trial{.m = 70, .n = 70, .k = 128};
    const bool is_scaled = format.scaled();
    trial.a = {.stored = format,
               .values = [=](auto... /*place*/) { return is_scaled ? 1 : 0x1p-64; },
               .scales = [](auto... /*place*/) { return 0x1p-64; }};
    trial.b = trial.a;
    EXPECT_EQ(run(planned(*machine), trial).first_element, 0x1p-121);
  }
}

TEST_P(OnDevice, ListedProductsKeepSubnormals) {
  constexpr std::int64_t side = 32;
  const auto upload = [&](const auto& entry) {
    verify::Memory memory = machine->allocate(sizeof entry);
    machine->copy(memory.get(), static_cast<const void*>(&entry), sizeof entry);
    return memory;
  };
  for (const Element element : {Element::f16, Element::bf16}) {
    const double subnormal = verify::least_normal(element) / 8;
    const TestMatrix a(*machine, {element, side, side}, [=](auto...) { return subnormal; });
    const TestMatrix b(*machine, {element, side, side}, [](auto...) { return 1024; });
    TestMatrix grouped(*machine, {Element::f32, side, side});
    TestMatrix pointed(*machine, {Element::f32, side, side});
    const auto strided = []<class Void>(const BasicMatrix<Void>& matrix) {
      return Strided<Void>{matrix.data, matrix.row_stride, matrix.col_stride};
    };
    const verify::Memory group =
        upload(Group<void>{side, side, side, strided(ConstMatrix(a.on_machine())),
                           strided(ConstMatrix(b.on_machine())), strided(grouped.on_machine())});
    const Options options = planned(*machine).options();
    gemm(machine->queue(), 1, Groups{group.get(), 1, element, Element::f32}, 0, options);

    Matrix shape = pointed.on_machine();
    const verify::Memory pointer = upload(std::exchange(shape.data, nullptr));
    gemm(machine->queue(), 1, ConstBatch(a.on_machine()), ConstBatch(b.on_machine()), 0,
         Batch(reinterpret_cast<void* const*>(pointer.get()), shape), options);
    for (TestMatrix* result : {&grouped, &pointed})
      EXPECT_EQ(verify::read(result->download(), 0, 31, 7), side * 1024 * subnormal);
  }
}

}  // namespace
}  // namespace polygemm::test
