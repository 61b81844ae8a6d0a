// What the planner chooses for AMD's GPUs.
#include <array>
#include <string>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr std::array targets_with_mfma{"mi250x", "mi300x", "mi355x"};

ConstMatrix laid_out(Element element, std::int64_t m, std::int64_t n, bool by_columns) {
  return by_columns ? transposed(described(element, n, m)) : described(element, m, n);
}

Plan k_major_plan(const char* target, const Format& format, std::int64_t m, Element output) {
  constexpr std::int64_t side = 8192;
  const bool is_rounded = format.scaled();
  const Element stored = is_rounded ? Element::f32 : format.element;
  Options options{.target = target};
  if (is_rounded) options.operands = format;
  return plan(Queue::host(), laid_out(stored, m, side, false), laid_out(stored, side, side, true),
              described(output, m, side), options);
}

TEST(AmdPlans, NarrowWeightsAreReadInPlace) {
  constexpr std::int64_t n = 14336;
  constexpr std::int64_t k = 8192;
  for (const char* target : targets_with_mfma) {
    for (const Format& format : {mxfp4, nvfp4, mxfp8, i4.per_block(1, 128), i8.per_block(1, 128),
                                 e4m3.per_row(), e4m3.per_block(128, 128), e5m2.per_tensor()}) {
      SCOPED_TRACE(std::string(target) + " " + to_string(format));
      const auto plan_for = [&](std::int64_t m, const Workspace& workspace) {
        const Operand weights = preferred_layout(format, n, k);
        return plan(Queue::host(), described(Element::bf16, m, k), transposed(weights),
                    described(Element::bf16, m, n), {.workspace = workspace, .target = target});
      };
      for (const std::int64_t m : {1, 16, 64}) {
        const Plan chosen = plan_for(m, {});
        EXPECT_THAT(chosen.kernel, StartsWith("skinny."));
        EXPECT_THAT(chosen.steps, Not(Contains(StartsWith("pack"))));
      }
      EXPECT_THAT(plan_for(1, {.bytes = 0}).kernel, HasSubstr(".16x128."));
      EXPECT_THAT(plan_for(4096, {.bytes = 0}).kernel, HasSubstr(".64x128."));
      // The dense kernels' loops are faster, which repays a pass that widens the weights.
      if (format == mxfp4) {
        EXPECT_THAT(plan_for(16384, {}).kernel, StartsWith("mfma.bf16."));
      }
    }
  }
}

TEST(AmdPlans, EveryBlasLayoutIsReadInPlaceWithNoWorkspace) {
  for (const char* target : targets_with_mfma) {
    for (const Element element :
         {Element::f64, Element::f32, Element::c64, Element::c32, Element::f16, Element::bf16}) {
      for (int layout = 0; layout < 8; ++layout) {
        SCOPED_TRACE(std::string(target) + " " + name(element) + " " + std::to_string(layout));
        const auto plan_with = [&](const Workspace& workspace) {
          // At any other accuracy, gfx90a looks for 16-bit subnormals first.
          return plan(Queue::host(), laid_out(element, 4000, 3002, (layout & 1) != 0),
                      laid_out(element, 3002, 5006, (layout & 2) != 0),
                      laid_out(element, 4000, 5006, (layout & 4) != 0),
                      {.accuracy = size_bytes(element) == 2 ? fast : standard,
                       .workspace = workspace,
                       .target = target,
                       .emulation = Emulation::off});
        };
        const Plan without = plan_with({.bytes = 0});
        EXPECT_EQ(without.workspace_bytes, 0);
        EXPECT_THAT(without.instruction, StartsWith("v_mfma"));
        const Plan usual = plan_with({});
        // Given room, an MI250X is predicted to be faster on a real kernel, which needs a copy.
        if (!is_complex(element) || std::string(target) != "mi250x") {
          EXPECT_THAT(usual.steps, Not(Contains(StartsWith("pack"))));
        }
        // Only stream-K is lost.
        EXPECT_LT(without.predicted_seconds, 1.5 * usual.predicted_seconds);
      }
    }
  }
}

TEST(AmdPlans, Gfx950ReadsLargeColumnMajorFp8InPlace) {
  const ConstMatrix x = laid_out(Element::e4m3, 4096, 4096, true);
  const ConstMatrix d = laid_out(Element::bf16, 4096, 4096, true);
  EXPECT_EQ(plan(Queue::host(), x, x, d, {.target = "mi355x"}).workspace_bytes, 0);
}

TEST(AmdPlans, UnsignedBytesTakeTheInstructionForSignedOnes) {
  for (const char* target : targets_with_mfma) {
    const Plan chosen = k_major_plan(target, u8, 8192, Element::i32);
    EXPECT_THAT(chosen.kernel, StartsWith("mfma.int8.")) << target;
    EXPECT_THAT(chosen.steps, Not(Contains(StartsWith("pack")))) << target;
  }
}

TEST(AmdPlans, BlockScalesNeverFallToDoubles) {
  for (const char* target : targets_with_mfma) {
    for (const Format& format :
         {e4m3.per_block(1, 128), e4m3.per_block(1, 32), i8.per_block(1, 128), mxfp8, mxfp4})
      EXPECT_THAT(k_major_plan(target, format, 8192, Element::f32).kernel, Not(HasSubstr("f64")))
          << target << ' ' << to_string(format);
  }
}

TEST(AmdPlans, SmallMxProductsDoNotFallToDoublesEither) {
  for (const std::int64_t side : {64, 256, 512}) {
    const ConstMatrix x = described(Element::f32, side, side);
    EXPECT_THAT(
        plan(Queue::host(), x, transposed(x), x, {.operands = mxfp8, .target = "mi300x"}).kernel,
        Not(HasSubstr("f64")))
        << side;
  }
}

TEST(AmdPlans, AFewRowsGetALowTile) {
  for (const char* target : targets_with_mfma) {
    EXPECT_THAT(k_major_plan(target, i8, 24, Element::i32).kernel, HasSubstr(".32x128.")) << target;
  }
}

TEST(AmdPlans, EachArchitectureWithWmmaUsesIt) {
  for (const char* target : {"rx7900xtx", "rx9070xt", "mi455x", "mi430x"}) {
    EXPECT_THAT(k_major_plan(target, bf16, 8192, Element::f32).instruction, StartsWith("v_wmma"))
        << target;
  }
  const ConstMatrix x = described(Element::f64, 4096, 4096);
  EXPECT_EQ(
      plan(Queue::host(), x, x, x, {.target = "mi430x", .emulation = Emulation::off}).instruction,
      "v_wmma_f64_16x16x4_f64");
}

}  // namespace
}  // namespace polygemm::test
