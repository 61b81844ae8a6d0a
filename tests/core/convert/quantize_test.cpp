// Every backend's quantiser against the oracle's, and so against each other.
#include <array>
#include <bit>
#include <cmath>
#include <random>
#include <vector>

#include "tests/support/quantized_result.hpp"
#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"
#include "verify/scale_checks.hpp"

namespace polygemm::test {
namespace {

using verify::infinity;
using verify::Layout;
using verify::read;
using verify::read_code;
using verify::Spacing;
using verify::TestMatrix;

/// Rows of very different sizes, one of zeros, and values few enough in their bits to meet ties.
TestMatrix::Values awkward_values(bool with_extremes, bool with_specials = false) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): failures must repeat.
  const std::mt19937 seeded(3);
  return [=, engine = seeded, normal = std::normal_distribution<double>()](
             std::int64_t row, std::int64_t col) mutable {
    if (with_specials && row == 3 && col % 50 == 7)
      return col < 50 ? std::nan("") : col < 100 ? infinity : -infinity;
    constexpr std::array exponents{0, -9, 11, 0, -130, -118, 120, 3, -20};
    const int exponent =
        with_extremes ? exponents.at(row % exponents.size()) : static_cast<int>(row % 12);
    const double value = row % 2 == 0 ? normal(engine) : static_cast<double>(engine() % 57) - 28;
    return row == 7 ? 0 : std::ldexp(value, exponent);
  };
}

TEST_P(OnDevice, EachConversionToBytesFillsUnalignedRows) {
  for (const Element from : {Element::bf16, Element::f32}) {
    for (const Format& format : {e4m3.per_row(), i8.per_row()}) {
      TestMatrix source(*machine, {from, 19, 165}, awkward_values(false));
      Result result(*machine, source.original(), format, Layout::right, Spacing::shifted);
      quantize(machine->queue(), source.on_machine(), result.on_machine(), on(device, emulated));
      expect_documented(source.original(), result.download());
    }
  }
}

TEST_P(OnDevice, QuantizerGivesTheDocumentedScalesAndCodes) {
  SKIP_SECOND_EMULATORS();
  std::vector<Format> formats = verify::narrow_formats();
  for (const Format& plain : {u8, b1, f16, bf16, tf32}) {
    formats.insert(formats.end(), {plain.per_row(), plain.per_tensor(), plain.per_block(1, 64),
                                   plain.per_block(32, 32, ScaleEncoding::e8m0)});
  }
  int turn = 0;
  for (const Format& format : formats) {
    for (const Element from : {Element::bf16, Element::f32, Element::f16, Element::f64}) {
      ++turn;
      const Rounding rounding{turn % 7 != 0, turn % 3 == 0 ? ScaleRule::up : ScaleRule::floor};
      const Layout layout = turn % 5 == 0 ? Layout::left : Layout::right;
      const bool is_extreme = turn % 9 < 4;
      const bool takes_specials = verify::can_report_non_finite(format);
      // The extremes overflow FP16.
      TestMatrix source(
          *machine,
          {from, format.block.rows > 4 ? 131 : 19, turn % 11 == 0 ? 1100 : 165, 2, layout},
          awkward_values(is_extreme && (takes_specials || from != Element::f16),
                         is_extreme && takes_specials));
      Result result(*machine, source.original(), format,
                    turn % 13 == 0 ? Layout::left : Layout::right,
                    turn % 17 == 0 ? Spacing::shifted : Spacing::aligned);
      quantize(machine->queue(), source.on_machine(), result.on_machine(),
               on(device, emulated, {.rounding = rounding}));
      if (format != Format{from}) expect_documented(source.original(), result.download(), rounding);
    }
  }
}

TEST_P(OnDevice, QuantizerRoundsEveryBf16UnderAnyScale) {
  SKIP_SECOND_EMULATORS();
  // Each row has one largest value, and all the fractions of four binades below it.
  const auto values = [](std::int64_t row, std::int64_t col) {
    const auto fraction = [](std::int64_t steps) {
      return 1 + static_cast<double>(steps % 128) / 128;
    };
    return col == 0 ? 2 * fraction(row)
                    : std::ldexp(fraction(col), static_cast<int>(-col / 128 - row / 128 * 11));
  };
  TestMatrix source(*machine, {Element::bf16, 256, 512}, values);
  for (const Format& plain : {e4m3, e5m2, e4m3fnuz, e2m3, e2m1, i8}) {
    Result result(*machine, source.original(), plain.per_block(1, 512));
    quantize(machine->queue(), source.on_machine(), result.on_machine(), on(device, emulated));
    expect_documented(source.original(), result.download());
  }
}

TEST_P(OnDevice, QuantizerKeepsTheKnownEdgeCases) {
  SKIP_SECOND_EMULATORS();
  const auto first_codes = [&](Element from, double value, const Format& format,
                               ScaleRule rule = ScaleRule::floor) {
    TestMatrix source(*machine, {from, 1, 32},
                      [&](std::int64_t, std::int64_t col) { return col == 0 ? value : 0; });
    // The oracle's writer drops the sign of a zero.
    const auto single = static_cast<float>(value);
    machine->copy(source.on_machine().data,
                  from == Element::f64 ? static_cast<const void*>(&value) : &single,
                  size_bytes(from));
    Result result(*machine, source.original(), format);
    quantize(machine->queue(), source.on_machine(), result.on_machine(),
             on(device, emulated, {.rounding = {.scale_rule = rule}}));
    const Operand stored = result.download();
    return std::tuple{read_code(stored.values, 0, 0, 0),
                      format.scaled() ? read_code(stored.scales, 0, 0, 0) : 0,
                      verify::stored_factors(stored, 0, 0, 0).value()};
  };
  for (const Element from : {Element::f32, Element::f64}) {
    EXPECT_EQ(first_codes(from, -0.0, e4m3fnuz), std::tuple(0, 0, 0));
    EXPECT_EQ(first_codes(from, -0x1p-12, e4m3fnuz), std::tuple(0, 0, 0));
    EXPECT_EQ(first_codes(from, 500, mxfp8), std::tuple(0x7e, 127, 448));
    EXPECT_EQ(first_codes(from, 500, mxfp8, ScaleRule::up), std::tuple(0x78, 128, 512));
    EXPECT_EQ(first_codes(from, 0, mxfp4), std::tuple(0, 0, 0));
    EXPECT_EQ(first_codes(from, 1.5, mxint8), std::tuple(96, 127, 1.5));
  }
  // Through f32 this would land on the tie, and go down to even.
  EXPECT_EQ(first_codes(Element::f64, 1.0625 + 0x1p-40, e4m3), std::tuple(0x39, 0, 1.125));
}

TEST_P(OnDevice, QuantizerTakesEitherAxisAndAnyScaledSource) {
  SKIP_SECOND_EMULATORS();
  TestMatrix source(*machine, {Element::f32, 70, 45}, awkward_values(false));
  const QuantizeOptions options = on(device, emulated);
  for (const Format& format : {nvfp4, e4m3.per_row(), i4.per_block(2, 8)}) {
    // Quantise down the columns, and then that result along its rows.
    Result first(*machine, transposed(source.original()), format);
    quantize(machine->queue(), source.on_machine(), transposed(first.on_machine()), options);
    expect_documented(transposed(source.original()), first.download());
    TestMatrix plain(*machine, {Element::f64, 70, 45});
    quantize(machine->queue(), transposed(first.on_machine()), plain.on_machine(), options);
    const ConstMatrix numbers = plain.download();
    EXPECT_EQ(read(numbers, 0, 69, 43),
              verify::stored_factors(first.download(), 0, 43, 69).value());
    Result second(*machine, numbers, format);
    quantize(machine->queue(), transposed(first.on_machine()), second.on_machine(), options);
    expect_documented(numbers, second.download());
  }
}

TEST_P(OnDevice, PreparingCopiesCodesAndScales) {
  SKIP_SECOND_EMULATORS();
  TestMatrix source(*machine, {Element::f32, 9, 75}, awkward_values(false));
  for (const Format& format : {nvfp4, mxfp6, e4m3.per_block(4, 16)}) {
    const Result awkward(*machine, source.original(), format, Layout::left, Spacing::shifted);
    Result prepared(*machine, source.original(), format);
    quantize(machine->queue(), source.on_machine(), awkward.on_machine(), on(device, emulated));
    quantize(machine->queue(), awkward.on_machine(), prepared.on_machine(), on(device, emulated));
    expect_documented(source.original(), prepared.download());
  }
}

TEST_P(OnDevice, StochasticRoundingIsUnbiasedAndFollowsItsSeed) {
  SKIP_SECOND_EMULATORS();
  constexpr std::int64_t count = 1 << 14;
  const auto host = verify::open_machine(verify::find_device("cpu"));
  const auto rounded_with = [&](const verify::Machine& where, std::uint64_t seed) {
    TestMatrix source(where, {Element::f32, 4, count / 4},
                      [](std::int64_t, std::int64_t) { return -2.25; });
    Result result(where, source.original(), e2m1);
    quantize(where.queue(), source.on_machine(), result.on_machine(),
             on(device, emulated && &where != host.get(), {.stochastic_seed = seed}));
    const Operand stored = result.download();
    std::vector<double> values(count);
    for (std::int64_t i = 0; i < count; ++i) values[i] = read(stored.values, 0, i % 4, i / 4);
    return values;
  };
  const std::vector<double> values = rounded_with(*machine, 1);
  EXPECT_THAT(values, testing::Each(testing::AnyOf(-2, -3)));
  // Four standard deviations of the count.
  EXPECT_NEAR(std::ranges::count(values, -3), count / 4.0, 4 * std::sqrt(count * 3.0 / 16));
  EXPECT_EQ(values, rounded_with(*host, 1));
  EXPECT_NE(values, rounded_with(*machine, 2));
}

TEST_P(OnDevice, StatisticsCountWhatWasLost) {
  SKIP_SECOND_EMULATORS();
  const auto values = [](std::int64_t row, std::int64_t col) {
    constexpr std::array kinds{7.5, 0.125, 1.25, 4.0};
    return row == 299 && col < 32 ? infinity : kinds.at(col % 4);
  };
  TestMatrix source(*machine, {Element::f32, 300, 96}, values);
  const Result result(*machine, source.original(), mxfp4);
  const verify::Memory memory = machine->allocate(sizeof(Statistics));
  quantize(machine->queue(), source.on_machine(), result.on_machine(),
           on(device, emulated, {.statistics = reinterpret_cast<Statistics*>(memory.get())}));
  Statistics statistics;
  machine->copy(&statistics, memory.get(), sizeof statistics);
  constexpr std::int64_t groups = (300 * 96 - 32) / 4;
  EXPECT_EQ(std::tuple(statistics.clipped, statistics.zeroed, statistics.not_finite),
            std::tuple(groups, groups, 32));
  EXPECT_EQ(statistics.largest, 7.5);
  EXPECT_EQ(statistics.squared_error, groups * (1.5 * 1.5 + 0.125 * 0.125 + 0.25 * 0.25));
  EXPECT_EQ(statistics.squared_source, groups * (7.5 * 7.5 + 0.125 * 0.125 + 1.25 * 1.25 + 16));
}

TEST_P(OnDevice, DelayedScalingUsesTheHistoryAndItsMargin) {
  SKIP_SECOND_EMULATORS();
  for (const Element from : {Element::bf16, Element::f64}) {
    TestMatrix history(*machine, {Element::f32, 1, 2},
                       [](std::int64_t, std::int64_t) { return 0; });
    const DelayedScaling delayed{static_cast<float*>(history.on_machine().data), 2, 1};
    struct Call {
      double largest;
      double scale;
      double stored;
    };
    for (const auto& [largest, scale, stored] : {Call{56, 1, 56},
                                                 {896, 0.25, 112},
                                                 {infinity, 4, verify::nan},
                                                 {7, 4, 7},
                                                 {1, 0.03125, 1}}) {
      TestMatrix source(*machine, {from, 40, 70, 2},
                        [peak = largest](std::int64_t row, std::int64_t col) {
                          return row == 33 && col == 69 ? -peak : 0.5;
                        });
      Result result(*machine, source.original(), e4m3.per_tensor());
      quantize(machine->queue(), source.on_machine(), result.on_machine(),
               on(device, emulated, {.delayed = delayed}));
      const verify::Factors factors = verify::stored_factors(result.download(), 1, 33, 69);
      EXPECT_EQ(factors.outer_scale, scale);
      EXPECT_PRED2(same, factors.value(), -stored);
      EXPECT_EQ(read(history.download(), 0, 0, 0), largest == infinity ? 0.5 : largest);
    }
    EXPECT_TRUE(history.guards_intact());
  }
}

TEST_P(OnDevice, RotationKeepsProductsAndIsUndone) {
  SKIP_SECOND_EMULATORS();
  // Groups whose sizes are squares keep every number exact.
  constexpr std::int64_t depth = 64 + 16 + 4 + 1;
  const auto values = [](std::int64_t row, std::int64_t col) {
    return static_cast<double>((row * 7 + col * col) % 9) - 4;
  };
  TestMatrix source(*machine, {Element::f32, 5, depth}, values);
  Result rotated(*machine, source.original(), f64);
  TestMatrix back(*machine, {Element::f32, 5, depth});
  TestMatrix product(*machine, {Element::f64, 5, 5});
  const MutableOperand operand = rotated.on_machine({64, 9});
  quantize(machine->queue(), source.on_machine(), operand, on(device, emulated));
  quantize(machine->queue(), operand, back.on_machine(), on(device, emulated));
  gemm(machine->queue(), 1, operand, transposed(operand), 0, product.on_machine());
  // A number alone is spread evenly over its group.
  TestMatrix alone(*machine, {Element::f32, 5, depth},
                   [](std::int64_t, std::int64_t col) { return col == 3 ? 8 : 0; });
  quantize(machine->queue(), alone.on_machine(), operand, on(device, emulated));
  const ConstMatrix spread = rotated.download().values;
  for (std::int64_t col = 0; col < depth; ++col)
    ASSERT_EQ(std::abs(read(spread, 0, 0, col)), col < 64 ? 1 : 0);
  const ConstMatrix restored = back.download();
  for (std::int64_t i = 0; i < 5 * depth; ++i)
    ASSERT_EQ(read(restored, 0, i % 5, i / 5), values(i % 5, i / 5));
  const Plan chosen = plan(Queue::host(), source.original(), transposed(source.original()),
                           described(Element::f64, 5, 5));
  EXPECT_TRUE(verify::judge(
                  {1, source.original(), transposed(source.original()), 0, {}, product.download()},
                  chosen, {true})
                  .passed());
  EXPECT_THAT(
      [&] {
        gemm(machine->queue(), 1, operand, transposed(source.on_machine()), 0,
             product.on_machine());
      },
      is_rejected("one rotation"));
}

TEST(Quantizer, LosesNoFiniteValueUnnoticed) {
  const auto statistics_of = [](float value, const Format& format) {
    std::array<std::uint8_t, 2> bytes{};
    Statistics statistics;
    quantize(Queue::host(), row_major(&value, 1, 1),
             {Matrix{bytes.data(), format.element, 1, 1}, format, row_major(&bytes[1], 1, 1)},
             {.rounding = {.saturate = false}, .statistics = &statistics});
    return statistics;
  };
  EXPECT_EQ(statistics_of(500, mxfp8).relative_error(), infinity);
  // Its scale rounds to zero.
  const Statistics tiny = statistics_of(1e-5F, e4m3.per_block(1, 16, ScaleEncoding::ue4m3));
  EXPECT_EQ(std::tuple(tiny.zeroed, tiny.not_finite), std::tuple(1, 0));
}

TEST(Packing, ABWithOneRowKeepsItsPadding) {
  const std::array<float, 2> values{1, -6};
  std::array<std::uint8_t, 32> bytes{};
  MutableOperand result = transposed(preferred_layout(e2m1, 2, 1));
  result.values.data = bytes.data();
  quantize(Queue::host(), row_major(values.data(), 1, 2), result);
  EXPECT_EQ(std::tuple(bytes[0], bytes[16]), std::tuple(2, 15));
}

TEST(Packing, TheLowNibbleIsTheEvenElement) {
  const std::uint8_t byte = 0x71;
  std::array<float, 2> values{};
  dequantize(Queue::host(), ConstMatrix{&byte, Element::e2m1, 1, 2, 2, 1},
             row_major(values.data(), 1, 2));
  EXPECT_THAT(values, testing::ElementsAre(0.5, 6));
}

TEST(Packing, SixBitsFillBytesFromTheLowestUpward) {
  const std::array<float, 4> values{-28, 0.0625, 0, 28};
  std::array<std::uint8_t, 3> bytes{};
  quantize(Queue::host(), row_major(values.data(), 1, 4),
           Matrix{bytes.data(), Element::e3m2, 1, 4, 4, 1});
  EXPECT_THAT(bytes, testing::ElementsAre(0x7f, 0x00, 0x7c));
}

TEST(Packing, APreparedWeightTakesUnderFiveBitsAValue) {
  for (const std::int64_t depth : {64, 768, 2080, 2880, 16384}) {
    const MutableOperand layout = preferred_layout(nvfp4, 100, depth);
    const std::int64_t bytes = 100 * layout.values.row_stride / 2 + span_bytes(layout.scales) +
                               span_bytes(layout.tensor_scale);
    EXPECT_LT(8 * bytes, 5 * 100 * depth) << depth;
  }
}

}  // namespace
}  // namespace polygemm::test
