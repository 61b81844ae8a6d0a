// Products that the strided kernels take in place, and batches that stack into one product.
#include <complex>
#include <string>
#include <vector>

#include "tests/support/on_device.hpp"
#include "tests/support/support.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;

Plan plan_on(const char* target, Element element, std::int64_t m, std::int64_t n, std::int64_t k,
             std::int64_t batch = 1) {
  const auto dense = [&](std::int64_t rows, std::int64_t cols) {
    return ConstMatrix{nullptr, element, rows, cols, 1, rows, batch, rows * cols};
  };
  return plan(Queue::host(), 1, dense(m, k), dense(k, n), 0, dense(m, n), {.target = target});
}

bool has_step(const Plan& plan, PlanStep::Kind kind) {
  return std::ranges::count(plan.step_data, kind, &PlanStep::kind) > 0;
}

TEST(StridedPlans, MemoryBoundProductsTakeNoPackOnAnyGpu) {
  for (const char* target : {"v100", "a100", "h100", "b200", "mi250x", "mi300x"}) {
    for (const Element element : {Element::f32, Element::f64, Element::c32, Element::c64}) {
      for (const Plan& chosen :
           {plan_on(target, element, 1, 1, 3'000'001), plan_on(target, element, 9001, 1, 7001),
            plan_on(target, element, 9001, 7, 7001), plan_on(target, element, 5, 7, 3, 100'000)}) {
        EXPECT_FALSE(has_step(chosen, PlanStep::Kind::pack)) << chosen.explain();
        EXPECT_FALSE(has_step(chosen, PlanStep::Kind::embed)) << chosen.explain();
        EXPECT_EQ(chosen.workspace_bytes > 0, has_step(chosen, PlanStep::Kind::split_k_reduction))
            << chosen.explain();
      }
    }
  }
}

TEST(StridedPlans, SixteenBitRowsOfAnOddLengthTakeNoPack) {
  for (const char* target : {"a100", "h100", "b200"}) {
    for (const Element element : {Element::f16, Element::bf16}) {
      for (const Plan& chosen :
           {plan_on(target, element, 83, 77, 225, 2500), plan_on(target, element, 900'001, 27, 27)})
        EXPECT_EQ(chosen.workspace_bytes, 0) << chosen.explain();
    }
  }
}

TEST(StridedPlans, ARealMatrixTimesAComplexOneIsHalfTheWork) {
  const ConstMatrix complex = described(Element::c64, 1536, 1536);
  const auto seconds = [&](const ConstMatrix& a, const ConstMatrix& b) {
    return plan(Queue::host(), a, b, complex, {.target = "h100", .emulation = Emulation::off})
        .predicted_seconds;
  };
  const ConstMatrix real = described(Element::f64, 1536, 1536);
  EXPECT_LT(seconds(real, complex), 0.65 * seconds(complex, complex));
  EXPECT_LT(seconds(complex, real), 0.65 * seconds(complex, complex));
}

TEST(StridedPlans, ABatchWithAContiguousIndexGetsALaneForEachMatrix) {
  constexpr std::int64_t count = 100'000;
  for (const std::int64_t side : {4, 16, 32}) {
    const ConstMatrix each{nullptr, Element::f64, side, side, count, count * side, count, 1};
    EXPECT_THAT(plan(Queue::host(), each, each, each, {.target = "h100"}).kernel,
                testing::StartsWith("interleaved"));
  }
}

TEST(StridedPlans, ComplexNumbersThatAreAlignedOnlyToTheirPartsAreEmbedded) {
  alignas(16) const std::array<double, 3> parts{};
  const ConstMatrix shifted{&parts[1], Element::c64, 4000, 4000, 4000, 1};
  const ConstMatrix vector = described(Element::c64, 4000, 1);
  EXPECT_TRUE(has_step(plan(Queue::host(), shifted, vector, vector, {.target = "h100"}),
                       PlanStep::Kind::embed));
}

TEST(StackedBatches, OnlyRowsThatContinueEachOtherStack) {
  const ConstMatrix b = described(Element::bf16, 512, 512);
  const auto stacks = [&](const ConstMatrix& a, const ConstMatrix& d, const Options& options) {
    return has_step(plan(Queue::host(), a, b, d, options), PlanStep::Kind::stack);
  };
  const ConstMatrix rows = described(Element::bf16, 1, 512).batched(256, 520);
  const ConstMatrix blocks = described(Element::bf16, 4, 512).batched(64, 4 * 512);
  const ConstMatrix apart = described(Element::bf16, 4, 512).batched(64, 5 * 512);
  EXPECT_TRUE(stacks(rows, rows, {.target = "h100"}));
  EXPECT_TRUE(stacks(blocks, blocks, {.a_format = e4m3.per_row(), .target = "h100"}));
  EXPECT_FALSE(stacks(blocks, apart, {.target = "h100"}));
  EXPECT_FALSE(stacks(apart, blocks, {.target = "h100"}));
  // Each matrix must get a scale of its own.
  EXPECT_FALSE(stacks(blocks, blocks, {.a_format = e4m3.per_tensor(), .target = "h100"}));
}

TEST_P(OnDevice, ABatchThatSharesAnOperandGivesEachMatrixItsOwnProduct) {
  for (const Format& format : {f64, bf16, Format{Element::c32}, e4m3.per_row()}) {
    for (const bool shares_b : {true, false}) {
      for (const std::int64_t each : {1, 3}) {
        verify::Trial trial{.m = shares_b ? each : 21, .n = shares_b ? 21 : each, .k = 19};
        trial.batch = 5;
        trial.alpha = 2;
        trial.beta = -1;
        trial.a.stored = trial.b.stored = format;
        trial.output = is_complex(format.element) ? format.element : Element::f64;
        (shares_b ? trial.b : trial.a).serves_whole_batch = true;
        trial.d_layout = shares_b ? Layout::right : Layout::left;
        trial.spacing = verify::Spacing::tight;
        // The second call repeats the launch of the first, on other addresses.
        for (int call = 0; call < 2; ++call) EXPECT_NO_THROW(run(planned(*machine), trial));
      }
    }
  }
}

TEST_P(OnDevice, AProductWithItsOwnAdjointIsHermitianAfterOneThatOnlyLooksTheSame) {
  constexpr std::int64_t side = 9;
  const auto wavy = [](std::int64_t row, std::int64_t col) {
    return std::sin(static_cast<double>(1 + 7 * row + 3 * col * col));
  };
  const verify::TestMatrix x(*machine, {Element::c64, side, 50}, wavy);
  const verify::TestMatrix y(*machine, {Element::c64, side, 50}, wavy);
  const Options options = planned(*machine).options();
  for (const double beta : {0.0, 1.0}) {
    const auto zero = [](auto... /*place*/) { return 0.0; };
    const verify::TestMatrix other(*machine, {Element::c64, side, side}, zero);
    verify::TestMatrix d(*machine, {Element::c64, side, side}, zero);
    const auto multiply = [&](const verify::TestMatrix& second, const Matrix& to) {
      gemm(machine->queue(), 1, x.on_machine(),
           conjugated(Operand(transposed(second.on_machine()))), beta, to, options);
    };
    multiply(y, other.on_machine());
    for (int call = 0; call < 2; ++call) multiply(x, d.on_machine());
    const ConstMatrix result = d.download();
    const auto at = [&](std::int64_t row, std::int64_t col) {
      return static_cast<const std::complex<double>*>(result.data)[row * result.row_stride + col];
    };
    for (std::int64_t index = 0; index < side * side; ++index)
      ASSERT_EQ(at(index / side, index % side), std::conj(at(index % side, index / side)));
  }
}

}  // namespace
}  // namespace polygemm::test
