// What staging host matrices through a backend must do, on a real GPU or on the mock runtime.
#pragma once

#include "tests/support/support.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {

inline void check_staging(const std::string& backend) {
  using verify::Layout;
  const auto host = verify::open_machine(verify::find_device("systolic"));
  KernelInfo any;
  any.elements = {Element::bf16};
  const verify::Subject subject{*host, any, backend};
  verify::Subject limited = subject;
  limited.workspace_limit_bytes = 24000;
  limited.call = [](const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                    Scalar beta, const ConstMatrix& c, const Matrix& d, const Options& options) {
    const Plan chosen = plan(queue, a, b, d, options);
    EXPECT_LE(chosen.workspace_bytes, options.workspace.bytes);
    if (options.backend == "cuda" || options.backend == "hip") {
      EXPECT_THAT(chosen.steps.front(), testing::HasSubstr("panels of"));
    }
    gemm(queue, alpha, a, b, beta, c, d, options);
  };
  for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
    for (const verify::Spacing spacing : {verify::Spacing::aligned, verify::Spacing::tight}) {
      verify::Trial trial{.m = 45,
                          .n = 33,
                          .k = 20,
                          .batch = 2,
                          .beta = 2,
                          .a = {.stored = e4m3.per_row(), .layout = layout},
                          .b = {.stored = e5m2.per_tensor(), .serves_whole_batch = true},
                          .d_layout = layout,
                          .spacing = spacing};
      EXPECT_NO_THROW(run(subject, trial));
      trial.a.stored = f32;
      trial.b.stored = f16;
      trial.b.serves_whole_batch = spacing == verify::Spacing::tight;
      EXPECT_NO_THROW(run(limited, trial));
    }
  }
  // Packed weights travel whole, while the other operand streams past them.
  EXPECT_NO_THROW(
      run(limited, {.m = 150, .n = 16, .k = 32, .a = {.stored = bf16}, .b = {.stored = mxfp4}}));
  EXPECT_NO_THROW(run(subject, {.m = 9, .n = 8, .k = 0, .beta = 2}));
  EXPECT_NO_THROW(run(limited, {.m = 90, .n = 80, .k = 4, .alpha = 0, .beta = 2}));
}

}  // namespace polygemm::test
