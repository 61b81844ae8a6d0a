// NaN and infinity never turn finite or spoil other rows, and finite numbers never stop being so.
#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>
#include <random>
#include <span>
#include <utility>
#include <vector>

#include "tests/support/quantized_result.hpp"
#include "verify/scale_checks.hpp"

namespace polygemm::test {
namespace {

using testing::IsNan;
using verify::infinity;
using verify::Layout;
using verify::read;
using verify::TestMatrix;

/// Every element with every kind of scale.
std::vector<Format> all_real_formats() {
  std::vector<Format> formats = verify::narrow_formats();
  for (const Format& plain : {u8, b1, f16, bf16, tf32, f32}) {
    formats.insert(formats.end(), {plain.per_row(), plain.per_tensor(), plain.per_block(1, 64),
                                   plain.per_block(32, 32, ScaleEncoding::e8m0)});
  }
  formats.insert(formats.end(), {u8, e2m1.per_block(32, 32, ScaleEncoding::e8m0),
                                 e5m2.per_block(32, 32, ScaleEncoding::e8m0),
                                 Format{Element::e4m3, ScaleEncoding::ue5m3, {16, 16}, true}});
  return formats;
}

/// Ordinary numbers with a few others planted among them, all from one seed.
class PlantedValues {
 public:
  PlantedValues(std::uint64_t seed, std::int64_t rows, std::int64_t cols)
      : engine_(seed), rows_(rows), cols_(cols) {}

  std::uint64_t below(std::uint64_t count) { return engine_() % count; }

  void plant(double value) { planted_[{below(rows_), below(cols_)}] = value; }
  void plant_non_finite() {
    for (const double value : {verify::nan, infinity, -infinity}) plant(value);
  }
  /// The largest numbers of `element`, some a little below them, and the least.
  void plant_extremes(Element element) {
    const double largest = verify::largest_value(element);
    for (int count = 0; count < 4; ++count) {
      const double share = 1 - static_cast<double>(below(200)) / 1024 * (count / 2 == 0 ? 0 : 1);
      plant((count % 2 == 0 ? share : -share) * largest);
    }
    plant(verify::least_normal(element) / 64);
  }

  /// With `finite_only`, zeros take the places of NaNs and infinities.
  [[nodiscard]] TestMatrix::Values values(bool finite_only = false) const {
    return [planted = planted_, finite_only](std::int64_t row, std::int64_t col) {
      const auto found = planted.find({row, col});
      if (found == planted.end())
        return static_cast<double>((row * 37 + col * col) % 201 - 100) / 8;
      return finite_only && !std::isfinite(found->second) ? 0 : found->second;
    };
  }

 private:
  std::mt19937_64 engine_;
  std::int64_t rows_;
  std::int64_t cols_;
  std::map<std::pair<std::int64_t, std::int64_t>, double> planted_;
};

bool is_row_finite(const ConstMatrix& matrix, std::int64_t row) {
  for (std::int64_t col = 0; col < matrix.cols; ++col) {
    if (!std::isfinite(read(matrix, 0, row, col))) return false;
  }
  return true;
}

/// Quantises and dequantises on one device.
struct RoundTrip {
  const verify::Machine& machine;
  QuantizeOptions options;
  Rotation rotation{};

  /// The numbers that come back in `element`, row by row.
  [[nodiscard]] std::vector<double> of(const TestMatrix& source, const Format& format,
                                       Element element = Element::f32) const {
    const ConstMatrix shape = source.on_machine();
    const Result result(machine, shape, format);
    quantize(machine.queue(), shape, result.on_machine(rotation), options);
    TestMatrix back(machine, {element, shape.rows, shape.cols});
    quantize(machine.queue(), result.on_machine(rotation), back.on_machine(),
             {.backend = options.backend});
    const ConstMatrix numbers = back.download();
    std::vector<double> values(shape.rows * shape.cols);
    for (std::int64_t index = 0; index < std::ssize(values); ++index)
      values[index] = read(numbers, 0, index / shape.cols, index % shape.cols);
    return values;
  }

  /// Of a number that has a block of 32 to itself.
  [[nodiscard]] double of(double value, const Format& format,
                          Element element = Element::f32) const {
    const TestMatrix source(machine, {element, 1, 32},
                            [&](std::int64_t, std::int64_t col) { return col == 0 ? value : 0; });
    return of(source, format, element).front();
  }
};

TEST_P(OnDevice, AnInfinityLeavesTheTensorScaleOfOtherRowsAlone) {
  SKIP_SECOND_EMULATORS();
  const TestMatrix source(*machine, {Element::f32, 2, 32}, [](std::int64_t row, std::int64_t col) {
    return row + col == 0 ? infinity : 1e5;
  });
  const std::vector<double> back = RoundTrip{*machine, on(device, emulated)}.of(source, nvfp4);
  EXPECT_THAT(back[0], IsNan());
  EXPECT_THAT(std::span(back).subspan(16), testing::Each(testing::DoubleNear(1e5, 0.02)));
}

TEST_P(OnDevice, OnlyFiniteNumbersSaturate) {
  SKIP_SECOND_EMULATORS();
  const RoundTrip trip{*machine, on(device, emulated)};
  for (const Element from : {Element::bf16, Element::f32, Element::f64}) {
    EXPECT_THAT(trip.of(infinity, e4m3, from), IsNan());
    EXPECT_EQ(trip.of(-infinity, e5m2, from), -infinity);
    EXPECT_EQ(trip.of(verify::largest_value(from), e4m3, from), 448);
    EXPECT_EQ(trip.of(-verify::largest_value(from), i8, from), -128);
    EXPECT_THAT([&] { return trip.of(verify::nan, i8, from); },
                is_rejected("the source has a NaN in row 0, which i8 cannot store"));
  }
}

TEST_P(OnDevice, TheLargestFloatsComeBackFinite) {
  SKIP_SECOND_EMULATORS();
  const RoundTrip trip{*machine, on(device, emulated)};
  EXPECT_EQ(trip.of(-3.4e38, mxint8), -127 * 0x1p121);
  EXPECT_EQ(trip.of(-3.4e38, mxint8, Element::f64), -127 * 0x1p121);
  EXPECT_NEAR(trip.of(FLT_MAX, i8.per_row()), FLT_MAX, FLT_MAX * 0x1p-22);
  EXPECT_EQ(trip.of(-65504, mxint8, Element::f16), -65504);

  // A number that is really too large for its destination still overflows.
  const TestMatrix large(*machine, {Element::f32, 1, 32}, [](auto... /*place*/) { return 1e5; });
  for (const Format& format : {mxint8, mxfp8, nvfp4})
    EXPECT_EQ(trip.of(large, format, Element::f16).front(), infinity) << to_string(format);

  for (const Format& format : {mxint8, mxfp8, mxfp4, i8.per_row(), f16.per_row()}) {
    verify::Trial trial{.m = 1, .n = 1, .k = 1, .data = verify::Data::random};
    trial.a = {
        .stored = f32, .named = format, .values = [](auto... /*place*/) { return -FLT_MAX; }};
    trial.b.values = [](auto... /*place*/) { return 1; };
    trial.rounding.scale_rule = ScaleRule::up;
    EXPECT_TRUE(std::isfinite(run(planned(*machine), trial).first_element)) << to_string(format);
  }
}

TEST_P(OnDevice, EveryFormatMatchesTheOracleOnPlantedNumbers) {
  SKIP_SECOND_EMULATORS();
  std::uint64_t seed = 0;
  for (const Format& format : all_real_formats()) {
    for (const Element from : {Element::bf16, Element::f32, Element::f16, Element::f64}) {
      const std::int64_t rows = format.block.rows > 4 ? format.block.rows + 1 : 5;
      const std::int64_t cols = format.block.rows > 4 ? 40 : 150;
      PlantedValues planted(++seed, rows, cols);
      if (planted.below(4) != 0) planted.plant_extremes(from);
      if (from == Element::f64 && planted.below(2) == 0) planted.plant_extremes(Element::f32);
      planted.plant_non_finite();
      const Layout layout = planted.below(4) == 0 ? Layout::left : Layout::right;
      const auto spacing =
          planted.below(4) == 0 ? verify::Spacing::shifted : verify::Spacing::aligned;
      const Rounding rounding{.scale_rule =
                                  planted.below(2) == 0 ? ScaleRule::up : ScaleRule::floor};
      const QuantizeOptions options = on(device, emulated, {.rounding = rounding});
      SCOPED_TRACE(testing::Message() << "seed " << seed);

      const bool can_report = verify::can_report_non_finite(format);
      TestMatrix source(*machine, {from, rows, cols, 1, layout}, planted.values(!can_report));
      Result result(*machine, source.original(), format, Layout::right, spacing);
      if (!can_report) {
        const TestMatrix refused(*machine, {from, rows, cols, 1, layout}, planted.values());
        EXPECT_THAT(
            [&] { quantize(machine->queue(), refused.on_machine(), result.on_machine(), options); },
            is_rejected("which " + to_string(format) + " cannot store"));
        EXPECT_TRUE(result.unchanged()) << to_string(format);
      }
      quantize(machine->queue(), source.on_machine(), result.on_machine(), options);
      expect_documented(source.original(), result.download(), rounding);
    }
  }
}

/// This needs no oracle, and so covers the options that it lacks.
TEST_P(OnDevice, NonFiniteNumbersChangeNoOtherRow) {
  SKIP_SECOND_EMULATORS();
  constexpr std::int64_t rows = 6;
  constexpr std::int64_t cols = 40;
  std::uint64_t seed = 0;
  for (const Format& format : all_real_formats()) {
    if (!verify::can_report_non_finite(format)) continue;
    PlantedValues planted(++seed, rows, cols);
    planted.plant_non_finite();
    const Element from = seed % 2 == 0 ? Element::bf16 : Element::f32;
    TestMatrix source(*machine, {from, rows, cols}, planted.values());
    RoundTrip trip{*machine, on(device, emulated)};
    if (planted.below(3) == 0) trip.options.stochastic_seed = seed;
    if (planted.below(3) == 0) trip.rotation = {8, seed};
    // A rotation mixes a NaN into its neighbours, which then no longer count toward shared scales.
    const TestMatrix clean(*machine, {from, rows, cols},
                           [&, values = planted.values(true)](std::int64_t row, std::int64_t col) {
                             for (std::int64_t other = col / 8 * 8;
                                  trip.rotation.size > 0 && other < col / 8 * 8 + 8; ++other) {
                               if (!std::isfinite(read(source.original(), 0, row, other)))
                                 return 0.0;
                             }
                             return values(row, col);
                           });
    const std::vector<double> got = trip.of(source, format);
    const std::vector<double> expected = trip.of(clean, format);
    const bool spares_neighbours = verify::stores_nan(format.element) && trip.rotation.size == 0;
    for (std::int64_t index = 0; index < rows * cols; ++index) {
      const auto [row, col] = std::div(index, cols);
      if (!std::isfinite(read(source.original(), 0, row, col))) {
        ASSERT_FALSE(std::isfinite(got[index])) << to_string(format) << " at " << index;
      } else if (spares_neighbours || is_row_finite(source.original(), row)) {
        ASSERT_EQ(got[index], expected[index]) << to_string(format) << " at " << index;
      }
    }
  }
}

TEST_P(OnDevice, ExtremesComeBackFiniteFromEveryScaledFormat) {
  SKIP_SECOND_EMULATORS();
  constexpr std::array sources{Element::f32, Element::bf16, Element::f32, Element::f16};
  std::uint64_t seed = 0;
  for (const Format& format : all_real_formats()) {
    if (!format.scaled()) continue;
    for (const ScaleRule rule : {ScaleRule::floor, ScaleRule::up}) {
      PlantedValues planted(++seed, 3, 40);
      const Element from = sources.at(planted.below(sources.size()));
      planted.plant_extremes(from);
      const TestMatrix source(*machine, {from, 3, 40}, planted.values());
      RoundTrip trip{*machine, on(device, emulated, {.rounding = {.scale_rule = rule}})};
      if (from != Element::f16 && planted.below(3) == 0) trip.options.stochastic_seed = seed;
      EXPECT_THAT(trip.of(source, format, from),
                  testing::Each(testing::Truly([](double value) { return std::isfinite(value); })))
          << name(from) << " through " << to_string(format) << ", seed " << seed;
    }
  }
}

TEST_P(OnDevice, ADelayedScaleKeepsExtremesFiniteAndForgetsInfinities) {
  SKIP_SECOND_EMULATORS();
  constexpr std::array row{1.0 * FLT_MAX, -1.0 * FLT_MAX, 0x1.fp127, -infinity};
  const TestMatrix source(*machine, {Element::f32, 1, 32},
                          [&](std::int64_t, std::int64_t col) { return row.at(col % 4); });
  for (const int margin : {0, 1, 5, 64}) {
    TestMatrix history(*machine, {Element::f32, 1, 2}, [](auto... /*place*/) { return 3e38; });
    const DelayedScaling delayed{static_cast<float*>(history.on_machine().data), 2, margin};
    const RoundTrip trip{*machine, on(device, emulated, {.delayed = delayed})};
    EXPECT_THAT([&] { return trip.of(source, i8.per_tensor()); }, is_rejected("an infinity"));
    EXPECT_TRUE(history.unchanged());
    const std::vector<double> back = trip.of(source, e5m2.per_tensor());
    for (int col = 0; col < 3; ++col) EXPECT_NEAR(back[col], row.at(col), FLT_MAX / 2) << margin;
    EXPECT_EQ(back[3], -infinity);
    EXPECT_EQ(read(history.download(), 0, 0, 0), FLT_MAX);
  }
}

/// The oracle requires the rows and columns that a NaN or an infinity meets not to be finite, and
/// the others to be right.
TEST_P(OnDevice, ProductsShowNonFiniteNumbersThatAreRoundedOnTheWayIn) {
  std::vector<Format> formats = all_real_formats();
  formats.insert(formats.end(), {i8.two_of_four(), e4m3.two_of_four(),
                                 i8.per_tensor().two_of_four(), e4m3.per_tensor().two_of_four()});
  constexpr std::array outputs{Element::f32, Element::bf16, Element::f64};
  std::uint64_t seed = 0;
  for (const Format& format : formats) {
    verify::Trial trial{.m = 7, .n = 6, .k = 40, .data = verify::Data::random};
    PlantedValues a(++seed, trial.m, trial.k);
    PlantedValues b(~seed, trial.k, trial.n);
    // The backends that the CPU imitates are slow, and share their passes with another.
    if (GetParam() != "cpu" && machine->queue().platform == Platform::host && a.below(4) != 0)
      continue;
    a.plant_non_finite();
    b.plant(seed % 2 == 0 ? verify::nan : -infinity);
    trial.a = {.stored = seed % 2 == 0 ? f32 : bf16, .named = format, .values = a.values()};
    trial.b = {.stored = f32, .named = format, .values = b.values()};
    trial.b.layout = a.below(2) == 0 ? Layout::left : Layout::right;
    trial.d_layout = a.below(3) == 0 ? Layout::left : Layout::right;
    trial.output = outputs.at(a.below(outputs.size()));
    trial.batch = a.below(3) == 0 ? 2 : 1;
    trial.b.serves_whole_batch = a.below(2) == 0;
    trial.beta = a.below(3) == 0 ? 1 : 0;
    if (a.below(4) == 0) trial.epilogue.col_bias = Element::f32;
    verify::Subject subject = planned(*machine);
    if (a.below(6) == 0) subject.kernel.accuracy = reproducible;
    EXPECT_NO_THROW(run(subject, trial)) << "seed " << seed;
  }
}

TEST_P(OnDevice, AnIntegerProductRefusesWhatItCannotShow) {
  const TestMatrix ones(*machine, {Element::f32, 4, 4}, [](auto... /*place*/) { return 1; });
  const TestMatrix spoiled(*machine, {Element::f32, 4, 4}, [](std::int64_t row, std::int64_t col) {
    return row == 1 && col == 2 ? infinity : 1;
  });
  TestMatrix d(*machine, {Element::i32, 4, 4});
  Options options = planned(*machine).options();
  options.operands = i8;
  const auto product_of = [&](const TestMatrix& a, const TestMatrix& b) {
    return [&] {
      gemm(machine->queue(), 1, a.on_machine(), b.on_machine(), 0, d.on_machine(), options);
    };
  };
  EXPECT_THAT(product_of(spoiled, ones), is_rejected("A has an infinity in row 1"));
  EXPECT_THAT(product_of(ones, spoiled), is_rejected("B has an infinity in column 2"));
  EXPECT_TRUE(d.unchanged());
  product_of(ones, ones)();
  EXPECT_EQ(read(d.download(), 0, 3, 3), 4);
}

TEST_P(OnDevice, AQuantisedOutputKeepsAnInfinityInItsRow) {
  const TestMatrix a(*machine, {Element::bf16, 2, 1},
                     [](std::int64_t row, std::int64_t) { return row == 0 ? infinity : 896; });
  const TestMatrix b(*machine, {Element::bf16, 1, 32}, [](auto... /*place*/) { return 1; });
  const auto multiply_into = [&](const Result& d) {
    gemm(machine->queue(), 1, a.on_machine(), b.on_machine(), 0, {}, d.on_machine(),
         planned(*machine).options());
  };
  const ConstMatrix shape = described(Element::f32, 2, 32);
  for (const Format& format : {e4m3, e5m2, e4m3.per_tensor(), mxfp8, nvfp4, i8.per_row()}) {
    Result d(*machine, shape, format);
    multiply_into(d);
    const Operand stored = d.download();
    EXPECT_FALSE(std::isfinite(verify::stored_factors(stored, 0, 0, 5).value()))
        << to_string(format);
    EXPECT_NEAR(verify::stored_factors(stored, 0, 1, 5).value(), format == e4m3 ? 448 : 896, 1e-3)
        << to_string(format);
  }
  Result d(*machine, shape, i8.per_tensor());
  EXPECT_THAT([&] { multiply_into(d); }, is_rejected("an infinity in row 0"));
  EXPECT_TRUE(d.unchanged());
}

}  // namespace
}  // namespace polygemm::test
