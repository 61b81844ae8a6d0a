// What every backend must do apart from its kernels: take every format, use workspaces, serve
// threads.
#include <array>
#include <cmath>
#include <limits>

#include <vector>

#include "tests/support/on_device.hpp"
#include "verify/conformance.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::read;
using verify::TestMatrix;

TEST_P(OnDevice, MultipliesEveryFormat) {
  for (const verify::Check& check : verify::format_checks())
    EXPECT_NO_THROW(check.run(planned(*machine))) << check.name;
}

TEST_P(OnDevice, AnInfinityIsNotQuantizedAway) {
  verify::Trial trial{.m = 4, .n = 8, .k = 16, .data = verify::Data::random};
  trial.a = {
      .stored = f32, .named = i8.per_row(), .values = [](std::int64_t row, std::int64_t col) {
        return row + col == 0 ? std::numeric_limits<double>::infinity() : 1;
      }};
  EXPECT_TRUE(std::isnan(run(planned(*machine), trial).first_element));
}

TEST_P(OnDevice, ScalesReachBeyondTheRangeOfF32Values) {
  verify::Trial trial{.m = 1, .n = 1, .k = 1, .data = verify::Data::random, .output = Element::f64};
  trial.a = {.stored = f64, .named = e4m3.per_row(), .values = [](std::int64_t, std::int64_t) {
               return 1e40;
             }};
  trial.b.values = [](std::int64_t, std::int64_t) { return 1; };
  EXPECT_NEAR(run(planned(*machine), trial).first_element, 1e40, 1e34);
}

TEST_P(OnDevice, TheCallersWorkspaceIsUsedAndNotExceeded) {
  verify::Subject subject = planned(*machine);
  subject.call = [&](const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                     Scalar beta, const ConstMatrix& c, const Matrix& d, Options options) {
    const std::size_t bytes = plan(queue, a, b, d, options).workspace_bytes;
    TestMatrix workspace(*machine, {Element::u8, 1, static_cast<std::int64_t>(bytes)});
    options.workspace = {workspace.on_machine().data, bytes};
    gemm(queue, alpha, a, b, beta, c, d, options);
    EXPECT_FALSE(workspace.unchanged());
    EXPECT_TRUE(workspace.guards_intact());
  };
  run(subject, {.m = 50,
                .n = 33,
                .k = 77,
                .data = verify::Data::random,
                .a = {.stored = f32, .named = e4m3.per_row()},
                .b = {.stored = f64, .named = e5m2}});
}

TEST_P(OnDevice, OperandsOfDifferentKindsAreWidenedExactly) {
  const std::vector formats{f16, bf16, e4m3, e5m2.per_row(), e4m3fnuz, i8.per_tensor(),
                            u8,  e2m1, i4};
  for (const Format& a : formats) {
    for (const Format& b : formats) {
      EXPECT_NO_THROW(run(planned(*machine), {.m = 20,
                                              .n = 24,
                                              .k = 40,
                                              .data = verify::Data::random,
                                              .a = {.stored = a},
                                              .b = {.stored = b}}));
    }
  }
}

/// Each code meets a one alone, so the product is its value, whatever the device has instead.
TEST_P(OnDevice, EveryCodeOfAByteMeansTheSame) {
  for (const Format& format : {e4m3, e5m2, e4m3fnuz, e5m2fnuz, i8, u8}) {
    const auto value_of = [&](std::int64_t row, std::int64_t col) {
      const auto code = static_cast<std::uint8_t>(row + col);
      return read(ConstMatrix{&code, format.element, 1, 1}, 0, 0, 0);
    };
    const auto one = [](std::int64_t /*row*/, std::int64_t /*col*/) { return 1; };
    EXPECT_NO_THROW(run(planned(*machine), {.m = 256,
                                            .n = 1,
                                            .k = 1,
                                            .a = {.stored = format, .values = value_of},
                                            .b = {.stored = format, .values = one}}));
    EXPECT_NO_THROW(run(planned(*machine), {.m = 1,
                                            .n = 256,
                                            .k = 1,
                                            .a = {.stored = format, .values = one},
                                            .b = {.stored = format, .values = value_of}}));
  }
}

TEST_P(OnDevice, AStoredInfinitySurvivesWidening) {
  const std::array<std::uint8_t, 2> infinity_and_one{0x7c, 0x3c};
  const ConstMatrix a{infinity_and_one.data(), Element::e5m2, 1, 1};
  const ConstMatrix b{&infinity_and_one[1], Element::e5m2, 1, 1};
  for (const Accuracy& accuracy : {standard, pedantic}) {
    float d = 0;
    gemm(Queue::host(), 1, a, b, 0, row_major(&d, 1, 1),
         {.accuracy = accuracy, .backend = device.backend, .target = device.target});
    EXPECT_EQ(d, std::numeric_limits<float>::infinity());
  }
}

TEST_P(OnDevice, PedanticKeepsSubnormals) {
  verify::Subject subject = planned(*machine);
  subject.kernel.accuracy = pedantic;
  for (const Format& format : {f16, bf16, tf32, f32}) {
    const auto tiny = [&](std::int64_t row, std::int64_t /*col*/) {
      return verify::least_normal(format.element) / 64 * static_cast<double>(row + 1);
    };
    EXPECT_NO_THROW(run(subject, {.m = 9,
                                  .n = 8,
                                  .k = 20,
                                  .a = {.stored = format, .values = tiny},
                                  .b = {.stored = format}}));
  }
}

TEST_P(OnDevice, UnsignedBytesAreExactAtAnyLength) {
  const auto large = [](std::int64_t row, std::int64_t col) {
    return static_cast<double>(255 - (row + col) % 3);
  };
  for (const Element output : {Element::i32, Element::f64}) {
    EXPECT_NO_THROW(run(planned(*machine), {.m = 2,
                                            .n = 3,
                                            .k = 40001,
                                            .a = {.stored = u8, .values = large},
                                            .b = {.stored = u8, .values = large},
                                            .output = output}));
  }
}

TEST_P(OnDevice, EachConversionIsPackedAlongKAndAcrossIt) {
  for (const Format& stored : {f64, f32, bf16, e4m3}) {
    for (const Format& named : {f64, tf32, f16, bf16, e4m3, i8}) {
      EXPECT_NO_THROW(run(planned(*machine), {.m = 40,
                                              .n = 72,
                                              .k = 136,
                                              .data = verify::Data::random,
                                              .a = {.stored = stored, .named = named},
                                              .b = {.stored = stored, .named = named}}));
    }
  }
}

TEST_P(OnDevice, LongUnalignedRowsArePackedWhole) {
  for (const std::int64_t k : {1023, 1025, 1031, 2049, 2056, 4111}) {
    for (const Format& format : {bf16, i8}) {
      EXPECT_NO_THROW(run(planned(*machine), {.m = 17,
                                              .n = 9,
                                              .k = k,
                                              .a = {.stored = format},
                                              .b = {.stored = format, .layout = Layout::left},
                                              .spacing = verify::Spacing::tight}));
    }
  }
}

TEST_P(OnDevice, FastF32StaysWithinItsBound) {
  verify::Subject subject = planned(*machine);
  subject.kernel.accuracy = fast;
  for (const verify::Spacing spacing : {verify::Spacing::aligned, verify::Spacing::shifted}) {
    EXPECT_NO_THROW(run(subject, {.m = 40,
                                  .n = 24,
                                  .k = 3,
                                  .data = verify::Data::random,
                                  .a = {.stored = f32},
                                  .b = {.stored = f32, .layout = Layout::left},
                                  .spacing = spacing}));
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, OnDevice,
                         testing::Values("cpu", "systolic", "tpu", "sm_90", "cuda", "hip", "gfx90a",
                                         "gfx942", "gfx950"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace polygemm::test
