// A plan describes the very tree that runs the call, whatever its factors and its features.
#include <algorithm>
#include <array>
#include <vector>

#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

std::vector<PlanStep::Kind> kinds_of(const Plan& plan) {
  std::vector<PlanStep::Kind> kinds(plan.step_data.size());
  std::ranges::transform(plan.step_data, kinds.begin(), &PlanStep::kind);
  return kinds;
}

TEST_P(OnDevice, ThePlannedWorkspaceIsEnoughForAnyFactors) {
  struct Case {
    Element stored;
    Format a;
    Element output;
    Scalar alpha;
    Scalar beta;
  };
  const Format blocks = e4m3.per_block(1, 128);
  for (const auto& [stored, format, output, alpha, beta] :
       {Case{Element::c32, c32, Element::c32, {1, 2}, 0},
        Case{Element::c64, c64, Element::c64, 1, {0, 1}},
        Case{Element::c64, c64, Element::c64, 0, 2},
        Case{Element::bf16, blocks, Element::f32, 0x1p-40, 1},
        Case{Element::bf16, bf16, Element::bf16, 2, 1},
        Case{Element::bf16, bf16.two_of_four(), Element::f32, 0, 1}}) {
    for (const bool has_bias : {false, true}) {
      const verify::TestMatrix a(*machine, {stored, 40, 136}, one_after_another(1, 1));
      const verify::TestMatrix b(*machine, {stored, 136, 24}, one_after_another(2, 1));
      const verify::TestMatrix c(*machine, {output, 40, 24, 1, verify::Layout::left},
                                 one_after_another(3, 1));
      const verify::TestMatrix bias(*machine, {Element::f32, 24, 1}, one_after_another(4, 1));
      verify::TestMatrix pooled(*machine, {output, 40, 24});
      verify::TestMatrix lent(*machine, {output, 40, 24});
      Options options = planned(*machine).options();
      options.a_format = format;
      if (has_bias) options.epilogue.col_bias = bias.as_vector();
      const Queue queue = machine->queue();
      const std::size_t bytes = plan(queue, alpha, a.on_machine(), b.on_machine(), beta,
                                     c.on_machine(), lent.on_machine(), options)
                                    .workspace_bytes;
      gemm(queue, alpha, a.on_machine(), b.on_machine(), beta, c.on_machine(), pooled.on_machine(),
           options);
      const verify::Memory memory = machine->allocate(bytes + 1);
      options.workspace = {memory.get(), bytes};
      gemm(queue, alpha, a.on_machine(), b.on_machine(), beta, c.on_machine(), lent.on_machine(),
           options);
      pooled.download();
      lent.download();
      EXPECT_EQ(lent.bytes(), pooled.bytes()) << to_string(format) << ", with a bias: " << has_bias;
    }
  }
}

TEST(Tree, APlanFollowsTheFactors) {
  const auto bytes_for = [](Element element, Scalar alpha, Options options) {
    const ConstMatrix a = described(element, 4096, 4096);
    options.target = "h100";
    options.emulation = Emulation::off;
    return plan(Queue::host(), alpha, a, a, 0,
                Matrix{nullptr, is_complex(element) ? element : Element::f32, 4096, 4096, 4096, 1},
                options)
        .workspace_bytes;
  };
  const Options embedded{.kernel = "mma.f64-tma.128x128.sm90"};
  EXPECT_GT(bytes_for(Element::c64, {1, 1}, embedded), bytes_for(Element::c64, 1, embedded));
  const Options blocks{.a_format = bf16, .b_format = e4m3.per_block(128, 128)};
  EXPECT_GT(bytes_for(Element::bf16, 1e-9, blocks), bytes_for(Element::bf16, 1, blocks));
  EXPECT_EQ(bytes_for(Element::bf16, 0, blocks), 0);
}

TEST(Tree, APlanRejectsWhatItsCallWould) {
  const float one = 1;
  const Matrix x{nullptr, Element::f32, 2, 2, 2, 1};
  const Options options{.epilogue = {.beta = ConstVector(&one)}};
  EXPECT_THAT([&] { plan(Queue::host(), 1, x, x, 0, x, options); },
              is_rejected("pass a beta of one"));
  EXPECT_EQ(plan(Queue::host(), x, x, x, options).steps,
            plan(Queue::host(), 1, x, x, 1, x, options).steps);
}

TEST(Tree, AnEmptyResultWithAnEpilogueReadsNoOperand) {
  float amax = 5;
  gemm(Queue::host(), 1, described(Element::f32, 4, 4), described(Element::f32, 4, 0), 0,
       Matrix{nullptr, Element::f32, 4, 0, 0, 1},
       {.a_format = f32.two_of_four(), .epilogue = {.amax = &amax}});
  EXPECT_EQ(amax, 0);
}

TEST(Tree, StepsAreDataFromTheRootToTheKernel) {
  using enum PlanStep::Kind;
  const auto listed = [](std::int64_t rows, std::int64_t cols) {
    return ConstBatch(nullptr, described(Element::bf16, rows, cols).batched(3, 0));
  };
  const Plan chosen =
      plan(Queue::host(), 1, listed(256, 4096), listed(4096, 256), 1, listed(256, 256),
           {.a_format = bf16.two_of_four(),
            .target = "h100",
            .kernel = "wgmma.sp-bf16.128x128/4",
            .epilogue = {.activation = Activation::relu}});
  ASSERT_THAT(kinds_of(chosen),
              testing::ElementsAre(gather, prune, multiply, split_k_reduction, post_ops));
  EXPECT_EQ(chosen.step_data[0].count, 3);
  EXPECT_EQ(chosen.step_data[1].matrix, 'A');
  EXPECT_EQ(chosen.step_data[3].element, Element::f32);
  EXPECT_EQ(chosen.step_data[3].count, 4);
  EXPECT_EQ(chosen.steps.back(), chosen.step_data.back().description);
}

TEST(Tree, AnArrayStepsThroughASparseProductWithABias) {
  const std::array<float, 4> a{1, 5, -6, 2};
  const std::array<float, 4> b{1, 2, 3, 4};
  const float bias = 100;
  float d = 0;
  const std::int64_t cycles =
      systolic::step(Queue::host(), systolic::chip_of("tpu-v4"), 1, row_major(a.data(), 1, 4),
                     row_major(b.data(), 4, 1), 0, {}, row_major(&d, 1, 1),
                     {.a_format = bf16.two_of_four(),
                      .b_format = bf16,
                      .target = "tpu-v4",
                      .epilogue = {.row_bias = ConstVector(&bias)}});
  EXPECT_GT(cycles, 0);
  EXPECT_EQ(d, 5 * 2 - 6 * 3 + 100);
}

}  // namespace
}  // namespace polygemm::test
