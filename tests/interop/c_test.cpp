// The C interface. Its example is built as C.
#include <array>
#include <complex>
#include <memory>
#include <vector>

#include "polygemm/polygemm.h"
#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

auto new_context() {
  polygemm_context* context = nullptr;
  EXPECT_EQ(polygemm_create(&context), POLYGEMM_SUCCESS);
  return std::unique_ptr<polygemm_context, decltype(&polygemm_destroy)>(context, polygemm_destroy);
}

TEST(C, MultipliesComplexNumbersWithASeparateC) {
  using Complex = std::complex<double>;
  const std::array<Complex, 2> x{{{1, 2}, {3, -1}}};
  const Complex c(5, 0);
  Complex d;
  const polygemm_matrix b = polygemm_col_major(x.data(), POLYGEMM_C64, 2, 1, 0);
  polygemm_matrix a = b;
  a.is_transposed = a.is_conjugated = 1;
  const polygemm_matrix from = polygemm_row_major(&c, POLYGEMM_C64, 1, 1, 0);
  const polygemm_matrix to = polygemm_row_major(&d, POLYGEMM_C64, 1, 1, 0);
  const std::array alpha{0.0, 1.0};
  const std::array beta{2.0, 0.0};
  ASSERT_EQ(polygemm_gemm_complex(nullptr, alpha.data(), &a, &b, beta.data(), &from, &to),
            POLYGEMM_SUCCESS);
  EXPECT_EQ(d, Complex(10, 15));
}

TEST(C, AContextKeepsItsQueue) {
  const auto context = new_context();
  const float three = 3;
  float square = 0;
  const polygemm_matrix a = polygemm_row_major(&three, POLYGEMM_F32, 1, 1, 0);
  const polygemm_matrix d = polygemm_row_major(&square, POLYGEMM_F32, 1, 1, 0);
  // Either there is no GPU, or it cannot reach this memory.
  ASSERT_EQ(polygemm_set_queue(context.get(), POLYGEMM_CUDA, nullptr, -1), POLYGEMM_SUCCESS);
  EXPECT_NE(polygemm_gemm(context.get(), 1, &a, &a, 0, nullptr, &d), POLYGEMM_SUCCESS);
  ASSERT_EQ(polygemm_set_queue(context.get(), POLYGEMM_HOST, nullptr, -1), POLYGEMM_SUCCESS);
  EXPECT_EQ(polygemm_gemm(context.get(), 1, &a, &a, 0, nullptr, &d), POLYGEMM_SUCCESS);
  EXPECT_EQ(square, 9);
  EXPECT_STREQ(polygemm_version(), version());
}

TEST(C, QuantizesOnceAndMultipliesByTheTranspose) {
  std::vector<float> weights(2 * 64, 3);
  std::fill(weights.begin() + 96, weights.end(), 48);
  std::array<std::uint8_t, 64> codes{};
  std::array<std::uint8_t, 4> scale_codes{};
  const polygemm_matrix source = polygemm_row_major(weights.data(), POLYGEMM_F32, 2, 64, 0);
  const polygemm_matrix scales = polygemm_row_major(scale_codes.data(), POLYGEMM_U8, 2, 2, 0);
  polygemm_matrix b = polygemm_row_major(codes.data(), POLYGEMM_E2M1, 2, 64, 0);
  b.format = "mxfp4";
  b.scales = &scales;
  ASSERT_EQ(polygemm_quantize(nullptr, &source, &b), POLYGEMM_SUCCESS) << polygemm_last_error();
  EXPECT_THAT(scale_codes, ElementsAre(126, 126, 126, 130));

  b.is_transposed = 1;
  std::array<float, 2> sums{};
  const polygemm_matrix a = polygemm_row_major(weights.data(), POLYGEMM_F32, 1, 64, 0);
  const polygemm_matrix d = polygemm_row_major(sums.data(), POLYGEMM_F32, 1, 2, 0);
  ASSERT_EQ(polygemm_gemm(nullptr, 1, &a, &b, 0, nullptr, &d), POLYGEMM_SUCCESS);
  EXPECT_THAT(sums, ElementsAre(64 * 9, 32 * 9 + 32 * 144));
}

TEST(C, PlansWithTheOptionsOfItsContext) {
  const auto context = new_context();
  const polygemm_matrix x = polygemm_row_major(nullptr, POLYGEMM_F64, 8192, 8192, 0);
  polygemm_summary summary{};
  const auto plan_with = [&](const char* name, const char* value) {
    EXPECT_EQ(polygemm_set_option(context.get(), name, value), POLYGEMM_SUCCESS);
    EXPECT_EQ(polygemm_plan(context.get(), &x, &x, &x, &summary), POLYGEMM_SUCCESS);
    return std::string(summary.explanation);
  };
  EXPECT_THAT(plan_with("target", "h100"), HasSubstr("emulated by residues"));
  EXPECT_EQ(polygemm_set_workspace(context.get(), nullptr, 1 << 29), POLYGEMM_SUCCESS);
  EXPECT_THAT(plan_with("operands", "bf16"), HasSubstr("bf16 x bf16"));
  EXPECT_THAT(plan_with("operands", "float32"), HasSubstr("f32 x f32"));
  EXPECT_THAT(plan_with("operands", "torch.bfloat16"), HasSubstr("bf16 x bf16"));
  EXPECT_THAT(plan_with("operands", nullptr), HasSubstr("f64 x f64"));
  EXPECT_LE(summary.workspace_bytes, 1 << 29);
}

TEST(C, CountsWhatANormwiseAccuracyEmulates) {
  const auto context = new_context();
  ASSERT_EQ(polygemm_set_option(context.get(), "accuracy", "normwise:1e-14"), POLYGEMM_SUCCESS);
  std::vector<double> x(600, 0.5);
  x[0] = HUGE_VAL;
  std::vector<double> y(4);
  const polygemm_matrix a = polygemm_row_major(x.data(), POLYGEMM_F64, 2, 300, 0);
  const polygemm_matrix b = polygemm_col_major(x.data(), POLYGEMM_F64, 300, 2, 0);
  const polygemm_matrix d = polygemm_row_major(y.data(), POLYGEMM_F64, 2, 2, 0);
  polygemm_count_emulation(1);
  EXPECT_EQ(polygemm_gemm(context.get(), 1, &a, &b, 0, nullptr, &d), POLYGEMM_SUCCESS);
  polygemm_count_emulation(0);
  EXPECT_THAT(y, testing::ElementsAre(HUGE_VAL, HUGE_VAL, HUGE_VAL, 75));
  polygemm_counts counts;
  ASSERT_EQ(polygemm_emulation_counts(&counts), POLYGEMM_SUCCESS);
  EXPECT_THAT(counts.products, testing::ElementsAre(1, 0, 0, 0, 0));
  EXPECT_THAT(counts.elements, testing::ElementsAre(1, 0, 3, 0, 0));
  EXPECT_EQ(polygemm_emulation_counts(nullptr), POLYGEMM_INVALID_ARGUMENT);
}

TEST(C, GivesAStatusAndACauseAndLeavesTheOutput) {
  const auto context = new_context();
  const std::vector<float> x(4, 1);
  std::vector<float> y(4, 7);
  const polygemm_matrix d = polygemm_row_major(y.data(), POLYGEMM_F32, 2, 2, 0);
  polygemm_matrix a = polygemm_row_major(x.data(), POLYGEMM_F32, 2, 2, 0);
  const auto expect = [](polygemm_status status, polygemm_status expected, const char* words) {
    EXPECT_EQ(status, expected);
    EXPECT_THAT(polygemm_last_error(), HasSubstr(words));
  };
  const auto multiply = [&](const polygemm_matrix* b) {
    return polygemm_gemm(context.get(), 1, &a, b, 0, nullptr, &d);
  };
  expect(multiply(nullptr), POLYGEMM_INVALID_ARGUMENT, "B is NULL");
  expect(polygemm_set_option(context.get(), "speed", "1"), POLYGEMM_INVALID_ARGUMENT, "no option");
  expect(polygemm_set_option(nullptr, "kernel", ""), POLYGEMM_INVALID_ARGUMENT, "context is NULL");
  expect(polygemm_set_option(context.get(), "saturate", "1"), POLYGEMM_INVALID_ARGUMENT,
         "on or off");
  polygemm_set_option(context.get(), "accuracy", "1e-30");
  expect(multiply(&a), POLYGEMM_UNSUPPORTED, "tolerance");
  a.scales = &a;
  expect(multiply(&a), POLYGEMM_INVALID_ARGUMENT, "no format");
  a.element = 99;
  expect(multiply(&a), POLYGEMM_INVALID_ARGUMENT, "element 99");
  EXPECT_THAT(y, Each(7));
}

}  // namespace
}  // namespace polygemm::test
