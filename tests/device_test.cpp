// What every backend must do apart from its kernels: quantise, use workspaces, serve threads.
#include <cmath>
#include <future>
#include <limits>
#include <random>
#include <vector>

#include "tests/support.hpp"
#include "verify/exact_number.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::read;
using verify::TestMatrix;

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      device = verify::find_device(GetParam());
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    machine = verify::open_machine(device);
  }

  /// Leaves the choice of kernel to the planner.
  static verify::Subject planned(const verify::Machine& on) {
    KernelInfo any;
    any.elements = {Element::bf16};
    return {on, any};
  }

  DeviceInfo device;
  std::unique_ptr<verify::Machine> machine;
};

void expect_quantized(const ConstMatrix& source, const Format& format, const ConstMatrix& codes,
                      const ConstMatrix& scales) {
  const std::int64_t rows_per_scale = source.rows / scales.rows;
  for (std::int64_t index = 0; index < source.batch * scales.rows; ++index) {
    const std::int64_t batch = index / scales.rows;
    const std::int64_t first = index % scales.rows;
    const auto at = [&](const ConstMatrix& matrix, std::int64_t i) {
      return read(matrix, batch, first + i / source.cols, i % source.cols);
    };
    double largest = 0;
    for (std::int64_t i = 0; i < rows_per_scale * source.cols; ++i)
      largest = std::max(largest, std::abs(at(source, i)));
    const double scale = verify::scale_for(format.element, largest);
    ASSERT_EQ(read(scales, batch, first, 0), scale);
    for (std::int64_t i = 0; i < rows_per_scale * source.cols; ++i) {
      ASSERT_EQ(at(codes, i), verify::rounded(format.element, at(source, i) / scale));
    }
  }
}

TEST_P(OnDevice, QuantizerGivesTheDocumentedScalesAndCodes) {
  constexpr std::int64_t rows = 67;
  std::mt19937 engine(3);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  std::normal_distribution<double> normal;
  const auto values = [&](std::int64_t row, std::int64_t /*col*/) {
    return row == 5 ? 0 : std::ldexp(normal(engine), static_cast<int>(row % 40) - 20);
  };
  for (const Layout layout : {Layout::right, Layout::left}) {
    for (const Format& plain : {e4m3, e5m2, i8, u8, f16, bf16, tf32}) {
      for (const Format& format : {plain.per_row(), plain.per_tensor()}) {
        SCOPED_TRACE(to_string(format));
        const std::int64_t cols = plain == e4m3 ? 2100 : 131;
        TestMatrix source(*machine, {Element::f32, rows, cols, 2, layout}, values);
        TestMatrix codes(*machine,
                         {format.element, rows, cols, 2, Layout::right, verify::Spacing::shifted});
        TestMatrix scales(*machine, {Element::f32, format.block.rows == 1 ? rows : 1, 1, 2});
        quantize(machine->queue(), source.on_machine(), format, codes.on_machine(),
                 scales.on_machine());
        expect_quantized(source.original(), format, codes.download(), scales.download());
        EXPECT_TRUE(codes.guards_intact() && scales.guards_intact());
      }
    }
  }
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
  subject.call = [&](const Queue& queue, double alpha, const Operand& a, const Operand& b,
                     double beta, const ConstMatrix& c, const Matrix& d, Options options) {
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
      const auto operand = [](const Format& format) {
        return verify::TrialOperand{.stored = size_bytes(format.element) == 0 ? f32 : format,
                                    .named = format};
      };
      EXPECT_NO_THROW(run(planned(*machine), {.m = 20,
                                              .n = 24,
                                              .k = 40,
                                              .data = verify::Data::random,
                                              .a = operand(a),
                                              .b = operand(b)}));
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

TEST_P(OnDevice, HostMatricesCanBeStagedThroughIt) {
  const auto host = verify::open_machine(verify::find_device("cpu"));
  verify::Subject subject = planned(*host);
  subject.backend = device.backend;
  for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
    for (const verify::Spacing spacing : {verify::Spacing::aligned, verify::Spacing::tight}) {
      EXPECT_NO_THROW(run(subject, {.m = 70,
                                    .n = 33,
                                    .k = 50,
                                    .batch = 2,
                                    .beta = 2,
                                    .a = {.stored = e4m3.per_row(), .layout = layout},
                                    .b = {.stored = e5m2.per_tensor(), .serves_whole_batch = true},
                                    .d_layout = layout,
                                    .spacing = spacing}));
    }
  }
  EXPECT_NO_THROW(run(subject, {.m = 9, .n = 8, .k = 0, .beta = 2}));
}

TEST_P(OnDevice, ThreadsMayCallAtOnce) {
  std::vector<std::future<void>> threads(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads[thread] = std::async(std::launch::async, [&, thread] {
      const auto own = verify::open_machine(device);
      // More shapes than a thread's cache of plans holds.
      for (int k = 1; k < 80; ++k)
        run(planned(*own), {.m = 9 + thread, .n = 8, .k = k, .spacing = verify::Spacing::tight});
    });
  }
  for (auto& thread : threads) EXPECT_NO_THROW(thread.get());
}

INSTANTIATE_TEST_SUITE_P(Backends, OnDevice, testing::Values("systolic", "cuda"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace polygemm::test
