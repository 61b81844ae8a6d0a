#include <array>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::StartsWith;

struct Question {
  Element a = Element::bf16;
  Element b = a;
  std::int64_t m = 4096;
  std::int64_t n = 4096;
  std::int64_t k = 4096;
  Element output = Element::f32;
};

/// Plans a product of dense K-major operands, for an H100 unless the options name a target.
Plan ask(const Question& q, Options options = {}) {
  if (options.target.empty()) options.target = "h100";
  return plan(Queue::host(), described(q.a, q.m, q.k), transposed(described(q.b, q.n, q.k)),
              described(q.output, q.m, q.n), options);
}

TEST(Planner, AlignedKMajorOperandsNeedNoWorkspace) {
  for (const Element element : {Element::f16, Element::bf16, Element::e4m3, Element::e5m2,
                                Element::i8, Element::u8, Element::f32, Element::f64}) {
    for (const char* target : {"h100", "sm_90a", "host"}) {
      Options options{.target = target, .emulation = Emulation::off};
      // A square of doubles takes stream-K if it may.
      if (element == Element::f64) options.kernel = ask({element}, options).kernel + "/1";
      const Plan chosen = ask({element}, options);
      EXPECT_EQ(chosen.workspace_bytes, 0) << name(element);
      EXPECT_THAT(chosen.steps, ElementsAre(StartsWith("multiply")));
    }
  }
  EXPECT_EQ(ask({Element::f32}, {.operands = tf32}).workspace_bytes, 0);
}

TEST(Planner, OddShapesArePackedForTheTensorCores) {
  const Plan chosen = ask({.a = Element::i8, .m = 4095, .n = 4097, .k = 4093});
  EXPECT_THAT(chosen.steps, testing::IsSupersetOf({StartsWith("pack A"), StartsWith("pack B"),
                                                   StartsWith("multiply")}));
  EXPECT_THAT(chosen.instruction, StartsWith("wgmma.mma_async"));
  EXPECT_GE(chosen.workspace_bytes, (4095 + 4097) * 4093);
  EXPECT_LT(chosen.tile_efficiency, 1);
}

TEST(Planner, OnlySomeElementsAreReadAcrossK) {
  const auto plan_for = [](Element element) {
    const ConstMatrix left = transposed(described(element, 4096, 4096));
    return plan(Queue::host(), left, left, transposed(described(Element::f32, 4096, 4096)),
                {.target = "h100", .emulation = Emulation::off});
  };
  EXPECT_EQ(plan_for(Element::bf16).workspace_bytes, 0);
  EXPECT_THAT(plan_for(Element::f64).steps, testing::Not(Contains(StartsWith("pack"))));
  EXPECT_EQ(plan_for(Element::e4m3).workspace_bytes, 4096 * 4096);
}

TEST(Planner, Fp8IsPromotedUnlessFast) {
  const Plan promoted = ask({Element::e4m3, Element::e5m2});
  EXPECT_THAT(promoted.kernel, StartsWith("wgmma.fp8."));
  EXPECT_THAT(promoted.instruction, testing::EndsWith("k32.f32.e4m3.e5m2"));
  EXPECT_THAT(promoted.refused, Contains(Field(&Refusal::reason, HasSubstr("never promoted"))));
  const Plan unpromoted = ask({Element::e4m3}, {.accuracy = fast});
  EXPECT_THAT(unpromoted.kernel, StartsWith("wgmma.fp8-fast."));
  EXPECT_GT(unpromoted.error_bound.relative, 10 * promoted.error_bound.relative);
}

TEST(Planner, AToleranceTakesTheCheapestRouteWithinIt) {
  const Plan widened = ask({Element::e4m3}, {.accuracy = tolerance(1e-3)});
  EXPECT_THAT(widened.instruction, HasSubstr("f16"));
  EXPECT_LE(widened.error_bound.relative, 1e-3);
  EXPECT_THAT([] { ask({}, {.accuracy = tolerance(1e-9)}); }, is_refused("exceeds the tolerance"));
  EXPECT_EQ(ask({.a = Element::f32, .output = Element::f64},
                {.accuracy = tolerance(1e-9), .backend = "systolic", .target = "host"})
                .kernel,
            "systolic.f64");
}

TEST(Planner, MixedOperandsAreWidenedAndNeverNarrowed) {
  EXPECT_THAT(ask({Element::f16, Element::bf16}).kernel, StartsWith("wgmma.tf32."));
  EXPECT_THAT(ask({Element::bf16, Element::i8}).instruction, testing::EndsWith("bf16.bf16"));
  EXPECT_THAT(ask({Element::e4m3, Element::f16}).kernel, StartsWith("wgmma.f16."));
}

TEST(Planner, F32BecomesTf32OnlyWhenAllowed) {
  EXPECT_THAT(ask({Element::f32}, {.emulation = Emulation::off}).instruction,
              testing::AnyOf("fma.rn.f32", HasSubstr(".f64")));
  const Plan narrowed = ask({Element::f32}, {.accuracy = fast});
  EXPECT_GT(narrowed.error_bound.relative, 2 * 0x1p-11);
  EXPECT_THAT(narrowed.warnings, ElementsAre(HasSubstr("narrowed")));
}

TEST(Planner, EachGpuUsesItsOwnInstruction) {
  const auto instruction = [](const char* target, Element element) {
    return ask({element}, {.target = target, .emulation = Emulation::off}).instruction;
  };
  EXPECT_THAT(instruction("a100", Element::bf16), StartsWith("mma.sync.aligned.m16n8k16"));
  EXPECT_THAT(instruction("a100", Element::f64), StartsWith("mma.sync.aligned.m8n8k4"));
  EXPECT_THAT(instruction("l40s", Element::e4m3), HasSubstr("e4m3.e4m3"));
  EXPECT_THAT(instruction("h100", Element::f64), StartsWith("mma.sync.aligned.m16n8"));
  EXPECT_EQ(instruction("mi250x", Element::bf16), "v_mfma_f32_16x16x16bf16_1k");
  EXPECT_EQ(instruction("mi300x", Element::tf32), "v_mfma_f32_16x16x8_xf32");
  EXPECT_EQ(instruction("mi355x", Element::bf16), "v_mfma_f32_16x16x32_bf16");
  EXPECT_EQ(instruction("mi355x", Element::e5m2), "v_mfma_f32_16x16x128_f8f6f4");
  EXPECT_EQ(ask({}, {.target = "a100"}).evidence, "sibling");
  EXPECT_EQ(ask({}, {.target = "gfx942"}).evidence, "emulated");
}

TEST(Planner, AFormatWithoutAnInstructionIsRecodedExactly) {
  const auto first_step = [](const char* target, Element element) {
    return ask({element}, {.target = target}).steps.front();
  };
  EXPECT_THAT(first_step("mi300x", Element::e4m3), HasSubstr("halve exactly to e4m3fnuz"));
  EXPECT_THAT(first_step("mi300x", Element::e5m2), HasSubstr("widen to f16"));
  // In f16 its subnormals would stay subnormal, and be flushed.
  EXPECT_THAT(first_step("mi250x", Element::e5m2), HasSubstr("widen to bf16"));
  EXPECT_THAT(first_step("h100", Element::e4m3fnuz), HasSubstr("widen to f16"));
  EXPECT_THAT(first_step("mi355x", Element::tf32), HasSubstr("split into 4 bf16 parts"));
}

Plan ask_stored(const Format& a, const Format& b, Options options = {}, std::int64_t m = 8192) {
  if (options.target.empty()) options.target = "h100";
  return plan(Queue::host(), preferred_layout(a, m, 8192),
              transposed(preferred_layout(b, 8192, 8192)), described(Element::bf16, m, 8192),
              options);
}

/// All that a route takes if it reads its operands in place, and only checks their scales.
constexpr std::size_t guard_bytes = 256;

TEST(Planner, HopperAppliesF32BlockScalesAsItPromotes) {
  const Plan squares = ask_stored(e4m3.per_block(1, 128), e4m3.per_block(128, 128));
  EXPECT_THAT(squares.kernel, StartsWith("wgmma.fp8-blocks."));
  EXPECT_EQ(squares.workspace_bytes, guard_bytes);
  EXPECT_THAT(ask_stored(e4m3.per_block(1, 128), e5m2.per_block(1, 128)).kernel,
              StartsWith("wgmma.fp8-rows."));
  EXPECT_THAT(ask_stored(f16, i4.per_block(1, 128)).kernel, StartsWith("wgmma.f16-rows."));
  EXPECT_THAT(ask_stored(i8, e4m3.per_block(128, 128)).kernel, StartsWith("wgmma.bf16-blocks."));
  EXPECT_THAT(ask_stored(e4m3.per_block(1, 24), e4m3).warnings, ElementsAre(HasSubstr("f64")));
}

TEST(Planner, HopperReadsNarrowWeightsAndTheirScalesInPlace) {
  const auto widens_in_registers = Contains(HasSubstr("widening the weights in registers"));
  for (const Format& format : {mxfp4, nvfp4, mxfp8, i4.per_block(1, 128), i4.per_block(1, 32),
                               i8.per_block(1, 256), i8.per_block(1, 64), i8.per_row(),
                               e4m3.per_row(), e4m3.per_block(128, 128), e5m2.per_tensor()}) {
    for (const std::int64_t rows : {1, 16, 32, 100, 4096}) {
      SCOPED_TRACE(to_string(format) + " by " + std::to_string(rows));
      const Plan lean = ask_stored(bf16, format, {.workspace = {nullptr, 0}}, rows);
      EXPECT_THAT(lean.steps, widens_in_registers);
      EXPECT_THAT(lean.kernel, StartsWith(rows > 32 ? "wgmma-weights." : ""));
      if (rows <= 100) {
        EXPECT_THAT(
            ask_stored(bf16, format, {}, rows).steps,
            testing::AllOf(widens_in_registers, testing::Not(Contains(StartsWith("pack")))));
      }
    }
  }
}

TEST(Planner, ManyRowsDoNotLoadTheWeightsAgainForEachFew) {
  for (const char* target : {"a100", "l40s", "rtx4090", "rtx5090", "h200", "b200"}) {
    EXPECT_THAT(ask_stored(bf16, mxfp4, {.target = target}, 8192).kernel,
                testing::Not(StartsWith("skinny")))
        << target;
  }
}

TEST(Planner, HopperHasThreeRoutesForMx) {
  for (const Format& format : {mxfp8, mxfp6, mxfp4, mxint8, nvfp4}) {
    const Plan widened = ask_stored(format, format);
    EXPECT_THAT(widened.kernel, StartsWith("wgmma.bf16."));
    EXPECT_EQ(widened.steps.back().starts_with("guard"), format != nvfp4);
  }
  const Plan folded = ask_stored(mxfp4, mxfp4, {.accuracy = fast});
  EXPECT_THAT(folded.instruction, testing::EndsWith("e5m2.e5m2"));
  EXPECT_THAT(folded.steps, Contains(HasSubstr("take wgmma.bf16.")));
  // Folding these would round them again.
  EXPECT_THAT(ask_stored(mxfp8, nvfp4, {.accuracy = fast}).kernel, StartsWith("wgmma.bf16."));
}

TEST(Planner, AmdAppliesBlockScalesInItsLoops) {
  for (const Format& format : {mxfp8, mxfp6, mxfp4}) {
    EXPECT_EQ(ask_stored(format, format, {.target = "mi355x"}).instruction,
              "v_mfma_scale_f32_16x16x128_f8f6f4");
  }
  // Only the scales are copied, into tiles.
  EXPECT_EQ(
      ask_stored(mxfp4, mxfp4, {.workspace = {.bytes = 5 << 20}, .target = "mi355x"}).instruction,
      "v_mfma_scale_f32_16x16x128_f8f6f4");
  EXPECT_THAT(
      ask_stored(e4m3.per_block(1, 128), e4m3.per_block(128, 128), {.target = "mi300x"}).kernel,
      StartsWith("mfma.fp8-blocks."));
}

TEST(Planner, OnlyFastMayFlushAndItsBoundSaysSo) {
  const Plan flushing = ask({Element::f16}, {.accuracy = fast, .target = "mi250x"});
  EXPECT_EQ(flushing.error_bound.a_flushed_below, 0x1p-14);
  EXPECT_GE(flushing.error_bound.sum_underflow, 4096 * 0x1p-126);
  EXPECT_THAT(flushing.warnings, ElementsAre(HasSubstr("flushed")));
  EXPECT_EQ(flushing.workspace_bytes, 0);
  for (const Accuracy& accuracy : {standard, tolerance(0.01), pedantic}) {
    for (const Element element : {Element::f16, Element::bf16, Element::tf32}) {
      for (const char* target : {"mi250x", "mi300x", "mi355x"}) {
        const Plan keeping = ask({element}, {.accuracy = accuracy, .target = target});
        EXPECT_EQ(keeping.error_bound.a_flushed_below, 0) << keeping.kernel;
        EXPECT_EQ(keeping.error_bound.b_flushed_below, 0) << keeping.kernel;
      }
    }
  }
}

TEST(Planner, AKernelThatFlushesIsGuardedAndItsFallbackNeedsNoCopies) {
  const Plan guarded = ask({}, {.target = "mi250x"});
  EXPECT_THAT(guarded.kernel, StartsWith("mfma.bf16."));
  EXPECT_THAT(guarded.steps,
              ElementsAre(StartsWith("multiply"), HasSubstr("take mfma.bf16-wide.")));
  EXPECT_EQ(guarded.workspace_bytes, 256);
  EXPECT_LT(guarded.error_bound.sum_underflow, 0x1p-126);
  EXPECT_THAT(ask({}, {.workspace = {.bytes = 0}, .target = "mi250x"}).kernel,
              StartsWith("mfma.bf16-wide."));
  // Widened to 16 bits, FP8 has no number that is small enough.
  EXPECT_THAT(ask({Element::e4m3}, {.target = "mi250x"}).steps.back(), StartsWith("multiply"));
}

TEST(Planner, BlockScalesAreGuardedOnlyWhereTheKernelOrItsSumsNeedIt) {
  const Format by_rows = e4m3.per_block(1, 128);
  const Format squares = e4m3.per_block(128, 128);
  const Plan usual = ask_stored(e4m3, squares);
  EXPECT_THAT(usual.steps.back(), StartsWith("multiply"));
  EXPECT_LT(usual.error_bound.sum_underflow, 0x1p-124);
  EXPECT_THAT(ask_stored(e4m3.per_row(), squares).steps.back(), StartsWith("guard"));
  EXPECT_THAT(ask_stored(by_rows, squares).steps.back(), StartsWith("guard"));
}

TEST(Planner, TheRouteDoesNotDependOnWhereAlignedMatricesLie) {
  alignas(32) static const std::array<float, 8> memory{};
  for (const std::int64_t k : {1056, 1064}) {
    const auto planned_at = [&](const float* data) {
      const ConstMatrix a = row_major(data, 105, k);
      return plan(Queue::host(), a, transposed(a), described(Element::f32, 105, 105),
                  {.accuracy = fast, .target = "h100"});
    };
    EXPECT_EQ(planned_at(memory.data()).predicted_seconds,
              planned_at(&memory[4]).predicted_seconds);
  }
}

TEST(Planner, RowsFarApartCostAnAmdTileItsHeight) {
  const auto seconds = [](std::int64_t stride) {
    const ConstMatrix a{nullptr, Element::bf16, 1 << 16, 4096, stride, 1};
    return plan(Queue::host(), a, transposed(described(Element::bf16, 4096, 4096)),
                described(Element::f32, 1 << 16, 4096),
                {.target = "mi300x", .kernel = "mfma.bf16.128x128.gfx942"})
        .predicted_seconds;
  };
  EXPECT_GT(seconds(std::int64_t{1} << 27), 5 * seconds(4096));
}

TEST(Planner, RefusalsGiveTheReason) {
  EXPECT_THAT([] { ask({}, {.accuracy = pedantic, .kernel = "wgmma.bf16.128x64"}); },
              is_refused("needs IEEE rounding"));
  EXPECT_THAT([] { ask({}, {.accuracy = reproducible, .kernel = "wgmma.bf16.128x64"}); },
              is_refused("integer products must be exact"));
  EXPECT_THAT([] { ask({Element::i32}); }, is_refused("name the format i8, u8 or f64"));
  EXPECT_THAT([] { ask({.m = 2000000000, .n = 2000000, .k = 1}); }, is_refused("tiles; split"));

  EXPECT_THAT([] { ask({}, {.operands = c32}); }, is_rejected("make D c32 or c64"));
  EXPECT_THAT([] { ask({}, {.target = "h1000"}); }, is_rejected("unknown target"));
  EXPECT_THAT([] { ask({}, {.kernel = "best"}); }, is_rejected("no kernel 'best'"));
  EXPECT_THAT([] { ask({}, {.kernel = "systolic.f32"}); }, is_refused("runs on host"));
  EXPECT_THAT([] { ask({}, {.kernel = "wgmma.f16.128x64"}); }, is_refused("cannot hold the bf16"));
  EXPECT_THAT(
      [] {
        ask({.a = Element::i8, .k = 4093},
            {.workspace = {.bytes = 1000}, .kernel = "wgmma.int8.128x64"});
      },
      is_refused("bytes of workspace"));
  EXPECT_THAT([] { ask({.m = std::int64_t{1} << 31}); }, is_refused("split the product"));
}

TEST(Planner, OnlyAnI32OutputMayWrap) {
  Question question{.a = Element::i8, .m = 64, .n = 64, .k = 131056, .output = Element::i32};
  EXPECT_THAT(ask(question).warnings, testing::IsEmpty());
  question.k = 131072;
  EXPECT_THAT(ask(question).warnings, ElementsAre(HasSubstr("wrap")));
  question.output = Element::f32;
  EXPECT_THAT(ask(question).warnings, testing::IsEmpty());
  EXPECT_THAT(ask(question).steps, Contains(StartsWith("combine")));
}

TEST(Planner, SmallProblemsGetSmallTilesAndThinOnesAreLimitedByMemory) {
  EXPECT_THAT(ask({.m = 8192, .n = 8192}).kernel, HasSubstr("128x256"));
  EXPECT_THAT(ask({.m = 512, .n = 512}).kernel, HasSubstr("x64"));
  EXPECT_FALSE(ask({}).limited_by_memory);
  EXPECT_TRUE(ask({.m = 1, .n = 32768}).limited_by_memory);
}

TEST(Planner, WarnsOfAnOutputWithoutUnitStride) {
  const ConstMatrix a = described(Element::bf16, 64, 64);
  const ConstMatrix d{nullptr, Element::f32, 64, 64, 2, 128};
  EXPECT_THAT(plan(Queue::host(), a, a, d, {.target = "h100"}).warnings,
              ElementsAre(HasSubstr("no unit stride")));
}

TEST(Planner, TheExplanationNamesKernelEvidenceAndPrediction) {
  const Plan chosen = ask({});
  for (const std::string& word :
       {chosen.kernel, chosen.instruction, chosen.evidence, std::string("predicted")}) {
    EXPECT_THAT(chosen.explain(), HasSubstr(word));
  }
}

}  // namespace
}  // namespace polygemm::test
