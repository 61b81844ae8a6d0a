// What the backends on the CPU do in panels: their codecs, their edges and their memory.
#include <sys/resource.h>

#include <bit>
#include <cmath>
#include <numeric>
#include <vector>

#include "backends/common/host/codecs.hpp"
#include "tests/support/support.hpp"
#include "verify/scale_checks.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {
namespace {

using verify::Data;
using verify::Layout;
using verify::Trial;

bool are_alike(double first, double second) {
  return std::bit_cast<std::uint64_t>(first) == std::bit_cast<std::uint64_t>(second) ||
         (std::isnan(first) && std::isnan(second));
}

/// Every FP16 and BF16 number, and what lies on and beside each tie above it.
std::vector<double> testing_points() {
  std::vector<double> points{1e300, -1e300, 1e-300, 0x1.ffffffp127, 0x1p-150, 0x1.8p-149};
  for (const Element element : {Element::f16, Element::bf16}) {
    for (std::uint32_t code = 0; code < 0x10000; ++code) {
      const double tie =
          (detail::decode(element, code) + detail::decode(element, (code + 1) & 0xffff)) / 2;
      points.insert(points.end(), {detail::decode(element, code), tie, std::nextafter(tie, 0),
                                   std::nextafter(tie, 2 * tie)});
    }
  }
  return points;
}

TEST(HostCodecs, RoundAsTheDefinitionDoes) {
  const std::vector<double> points = testing_points();
  for (int index = 0; index <= static_cast<int>(Element::i4); ++index) {
    const auto element = static_cast<Element>(index);
    for (const bool saturates : {false, true}) {
      std::vector<double> rounded = points;
      host::round(element, saturates, rounded);
      for (std::size_t i = 0; i < points.size(); ++i) {
        ASSERT_TRUE(are_alike(
            rounded[i], detail::decode(element, detail::encode(element, points[i], saturates))))
            << name(element) << " " << points[i] << " became " << rounded[i];
      }
    }
  }
}

TEST(HostCodecs, StoreAndLoadSixteenBitsAsTheDefinitionDoes) {
  const std::vector<double> points = testing_points();
  for (const Element element : {Element::f16, Element::bf16}) {
    std::vector<double> values = points;
    std::vector<std::uint16_t> codes(points.size());
    const Matrix matrix{codes.data(), element, 1, std::ssize(codes), 0, 1};
    host::encode(values, matrix, {});
    host::decode(matrix, {}, std::span(values));
    for (std::size_t i = 0; i < points.size(); ++i) {
      ASSERT_EQ(codes[i], detail::encode(element, points[i])) << name(element) << " " << points[i];
      ASSERT_TRUE(are_alike(values[i], detail::decode(element, codes[i])))
          << name(element) << " " << codes[i];
    }
  }
}

class Panels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (verify::find_device(GetParam()).backend != GetParam()) GTEST_SKIP() << "needs a BLAS";
  }
  [[nodiscard]] verify::Subject subject() const {
    KernelInfo any;
    any.elements = {Element::bf16};
    return {*machine, any, GetParam()};
  }

  std::unique_ptr<verify::Machine> machine = verify::open_machine(verify::find_device("cpu"));
};

/// Each extent in turn is longer than the largest panel.
TEST_P(Panels, MeetWithoutASeam) {
  const std::vector<std::pair<Format, Format>> pairs{
      {f32, f32}, {f64, f64}, {bf16, f32},    {f64, f16},
      {u8, u8},   {i8, i4},   {mxfp6, mxfp4}, {e4m3.per_row(), e4m3.per_block(3, 7)}};
  for (const auto& [m, n, k] : {std::array{4200, 70, 9}, {5, 4200, 40}, {70, 70, 2700}}) {
    for (const auto& [a, b] : pairs) {
      for (const Layout layout : {Layout::right, Layout::left}) {
        run(subject(), {.m = m,
                        .n = n,
                        .k = k,
                        .alpha = layout == Layout::left ? -2.0 : 1.0,
                        .beta = 3,
                        .a = {.stored = a, .layout = layout},
                        .b = {.stored = b, .layout = layout},
                        .output = a == f64 ? Element::f64 : Element::f32,
                        .samples_per_axis = 100});
      }
    }
  }
}

TEST_P(Panels, KeepIntegersExactWhereFp32CouldNot) {
  for (const auto& [format, base] : {std::pair{u8, 255.0}, {i8, -126.0}}) {
    Trial trial{.m = 70, .n = 70, .k = 5001, .output = Element::f64, .samples_per_axis = 20};
    trial.a.stored = trial.b.stored = format;
    trial.a.values = trial.b.values = [base](std::int64_t row, std::int64_t col) {
      return base - static_cast<double>(row * col % 3);
    };
    run(subject(), trial);
  }
}

TEST_P(Panels, ApplyAlphaOnlyToWholeSums) {
  Trial trial{.m = 64, .n = 64, .k = 2048, .alpha = 1e37, .samples_per_axis = 8};
  trial.a = {.stored = f32, .values = [](std::int64_t, std::int64_t) { return 1; }};
  trial.b = {.stored = f32,
             .values = [](std::int64_t row, std::int64_t) { return row < 1024 ? 1 : -1; }};
  run(subject(), trial);
}

TEST_P(Panels, LeaveFp32ForScalesThatItCannotFold) {
  for (const double scale : {1e37, 1e-37}) {
    Trial trial{.m = 5, .n = 9, .k = 256, .data = Data::random, .output = Element::f64};
    trial.a = {.stored = e4m3.per_block(1, 128), .values = [](std::int64_t, std::int64_t col) {
                 return col % 2 == 0 ? 416 : 0x1.8p-8;
               }};
    trial.a.scales = [=](std::int64_t, std::int64_t) { return scale; };
    trial.b.values = [=](std::int64_t row, std::int64_t) {
      return (row % 2 == 0) == (scale > 1) ? 1 / scale : 0;
    };
    run(subject(), trial);
  }
}

TEST_P(Panels, RoundOnTheWayInAsTheQuantizerDoes) {
  constexpr std::int64_t rows = 7;
  constexpr std::int64_t k = 1100;
  std::vector<float> source(rows * k);
  for (std::size_t i = 0; i < source.size(); ++i)
    source[i] = std::sin(static_cast<float>(i * i)) * static_cast<float>(1 + i % 900);
  std::vector<double> identity(k * k);
  for (std::int64_t i = 0; i < k; ++i) identity[i * (k + 1)] = 1;
  for (const Format& format : verify::narrow_formats()) {
    MutableOperand stored = preferred_layout(format, rows, k);
    std::vector<verify::Memory> memory;
    for (Matrix* matrix : {&stored.values, &stored.scales, &stored.tensor_scale}) {
      if (span_bytes(*matrix) > 0)
        matrix->data = memory.emplace_back(machine->allocate(span_bytes(*matrix))).get();
    }
    quantize(Queue::host(), row_major(source.data(), rows, k), stored);
    const auto product_of = [&](const Operand& a) {
      std::vector<double> d(rows * k);
      gemm(Queue::host(), 1, a, row_major(identity.data(), k, k), 0, row_major(d.data(), rows, k),
           {.a_format = format, .backend = GetParam()});
      return d;
    };
    EXPECT_TRUE(product_of(row_major(source.data(), rows, k)) == product_of(stored))
        << to_string(format);
  }
}

TEST_P(Panels, NeedNoWorkspaceButForScalesThatTheyFind) {
  constexpr std::int64_t side = 16384;
  const auto workspace = [&](const Format& stored, const Format& used) {
    const Operand operand = preferred_layout(stored, side, side);
    return plan(Queue::host(), operand, transposed(operand), described(Element::f32, side, side),
                {.operands = used, .backend = GetParam()})
        .workspace_bytes;
  };
  for (const Format& format : verify::narrow_formats())
    EXPECT_EQ(workspace(format, format), 0) << to_string(format);
  EXPECT_EQ(workspace(f32, bf16), 0);
  EXPECT_EQ(workspace(f32, e4m3.per_row()), 2 * side * sizeof(float));
  EXPECT_EQ(workspace(f32, mxfp4), 2 * side * side / 32);
}

/// With strides of zero the operands take no memory, where a decoded copy would take 2 GiB.
TEST_P(Panels, BoundTheMemory) {
  constexpr std::int64_t rows = 4096;
  constexpr std::int64_t k = 1 << 17;
  const auto peak_mib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss >> 10;
  };
  const std::vector<std::uint16_t> ones(k, 0x3f80);
  std::vector<float> d(rows);
  const auto before = peak_mib();
  gemm(Queue::host(), 1, ConstMatrix{ones.data(), Element::bf16, rows, k, 0, 1},
       ConstMatrix{ones.data(), Element::bf16, k, 1, 1, 0}, 0, row_major(d.data(), rows, 1),
       {.backend = GetParam()});
  EXPECT_LT(peak_mib() - before, 200);
  EXPECT_THAT(d, testing::Each(k));
}

INSTANTIATE_TEST_SUITE_P(Backends, Panels, testing::Values("cpu", "systolic"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace polygemm::test
