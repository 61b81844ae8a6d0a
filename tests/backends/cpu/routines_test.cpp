// Complex products and products with a vector on the `cpu` backend. These tests run on OpenBLAS,
// and on both builds of careless_blas.cpp.
#include <dlfcn.h>
#include <sys/mman.h>

#include <array>
#include <cfenv>
#include <cmath>
#include <complex>
#include <vector>

#include "tests/support/support.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {
namespace {

using verify::Data;
using verify::Layout;
using verify::Trial;
using Shape = std::array<std::int64_t, 3>;
using Z = std::complex<double>;

constexpr std::array small_shapes{Shape{13, 9, 21}, Shape{37, 1, 21}, Shape{1, 37, 21},
                                  Shape{1, 1, 21}, Shape{5, 1, 1}};

Trial trial_of(const Format& format, const Shape& shape) {
  return {.m = shape[0],
          .n = shape[1],
          .k = shape[2],
          .a = {.stored = format},
          .b = {.stored = format},
          .output = format.element};
}

verify::TestMatrix::Values constant(double value) {
  return [value](auto... /*place*/) { return value; };
}

class Routines : public testing::Test {
 protected:
  void SetUp() override {
    if (verify::find_device("cpu").backend == "cpu") return;
    ASSERT_EQ(std::getenv("POLYGEMM_BLAS"), nullptr) << "the named BLAS did not load";
    GTEST_SKIP() << "needs a BLAS";
  }

  void check(const Trial& trial) const {
    KernelInfo any;
    any.elements = {Element::bf16};
    EXPECT_NO_THROW(run({*machine_, any, "cpu"}, trial));
  }

  void check_in_each_layout(Trial trial) const {
    for (const int bits : {0, 1, 2, 3, 4, 5, 6, 7}) {
      const auto layout = [&](int bit) { return (bits & bit) != 0 ? Layout::left : Layout::right; };
      trial.a.layout = layout(1);
      trial.b.layout = layout(2);
      trial.d_layout = layout(4);
      check(trial);
    }
  }

 private:
  std::unique_ptr<verify::Machine> machine_ = verify::open_machine(verify::find_device("cpu"));
};

TEST_F(Routines, EachProductGoesToItsOwnIfTheBlasHasIt) {
  const char* const named = std::getenv("POLYGEMM_BLAS");
  void* const blas = named == nullptr ? nullptr : dlopen(named, RTLD_NOW);
  void* const last_routine = blas == nullptr ? nullptr : dlsym(blas, "last_routine");
  if (last_routine == nullptr) GTEST_SKIP() << "needs a BLAS that tells what was called";
  for (const Format& format : {f32, f64, c32, c64}) {
    for (const auto& [shape, routine] :
         {std::pair{Shape{5, 4, 3}, is_complex(format.element) ? "complex gemm" : "real gemm"},
          {{5, 1, 3}, "gemv"},
          {{1, 4, 3}, "gemv"},
          {{1, 1, 3}, "dot"}}) {
      check(trial_of(format, shape));
      EXPECT_STREQ(reinterpret_cast<const char* (*)()>(last_routine)(),
                   dlsym(blas, "cblas_zgemm") != nullptr ? routine : "real gemm");
    }
  }
}

TEST_F(Routines, OnlyComplexOperandsThatABlasCannotReadArePacked) {
  const auto plan_of = [](const ConstMatrix& a, Element b) {
    return plan(Queue::host(), a, described(b, 300, 200), described(b, 400, 200),
                {.backend = "cpu"});
  };
  for (const auto& [element, instruction] :
       {std::pair{Element::c32, "cblas_cgemm"}, {Element::c64, "cblas_zgemm"}}) {
    const Plan chosen = plan_of(described(element, 400, 300), element);
    EXPECT_EQ(chosen.instruction, instruction);
    EXPECT_EQ(chosen.workspace_bytes, 0);
  }
  const Plan embedded = plan_of({nullptr, Element::c64, 400, 300, 600, 2}, Element::c64);
  EXPECT_EQ(embedded.instruction, "cblas_dgemm");
  EXPECT_EQ(plan_of(described(Element::c32, 400, 300), Element::c64).instruction, "cblas_dgemm");
  const ErrorBound bound = plan_of(described(Element::c64, 400, 300), Element::c64).error_bound;
  EXPECT_EQ(bound.relative, embedded.error_bound.relative);
  EXPECT_EQ(bound.sum_underflow, embedded.error_bound.sum_underflow);
}

TEST_F(Routines, TakeEveryLayoutConjugationAndFactor) {
  for (const Format& format : {f32, f64, c32, c64}) {
    const double turn = is_complex(format.element) ? 1 : 0;
    for (const Shape& shape : small_shapes) {
      for (int index = 0; index < 16; ++index) {
        Trial trial = trial_of(format, shape);
        trial.a.is_conjugated = turn != 0 && index % 2 == 1;
        trial.b.is_conjugated = turn != 0 && index / 2 % 2 == 1;
        trial.alpha = std::array<Scalar, 4>{1, 1, {-2, turn}, {1, turn}}.at(index / 4);
        trial.beta = std::array<Scalar, 4>{0, 1, 0, {1 - turn, 3 * turn}}.at(index / 4);
        trial.batch = 1 + index % 3;
        trial.spacing = static_cast<verify::Spacing>(index % 3);
        trial.data = index % 5 == 0 ? Data::random : Data::exact;
        check_in_each_layout(trial);
      }
    }
  }
}

TEST_F(Routines, TakeAnyCAndD) {
  for (const Format& format : {c32, c64}) {
    for (const Shape& shape : small_shapes) {
      for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
        Trial trial = trial_of(format, shape);
        trial.alpha = {2, -1};
        trial.beta = {3, 2};
        trial.c_layout = layout;
        check(trial);
        trial.c_element = format == c32 ? Element::c64 : Element::c32;
        check(trial);
        trial.output = *trial.c_element;
        check(trial);
        trial = trial_of(format, shape);
        trial.d_layout = layout;
        check(trial);
      }
    }
  }
}

TEST_F(Routines, TakeVectorsWithAStrideAndInNarrowFormats) {
  for (const Format& format : {f32, c64, bf16, i8, mxfp8}) {
    for (const Shape& shape : {Shape{70, 1, 1500}, {1, 70, 1500}, {1, 1, 1500}}) {
      Trial trial = trial_of(format, shape);
      trial.output = format == c64 ? Element::c64 : Element::f32;
      check(trial);
      trial.beta = 1;
      (shape[0] == 1 ? trial.a : trial.b).layout = trial.d_layout = Layout::strided;
      check(trial);
    }
  }
}

/// Each extent in turn is longer than a block, a tile of the real GEMM or one call's vector.
TEST_F(Routines, MeetWithoutASeam) {
  constexpr std::int64_t long_side = (1 << 18) + 70;
  for (const Shape& shape : {Shape{2100, 40, 3},
                             {3, 2100, 5},
                             {5, 3, 600},
                             {long_side, 1, 2},
                             {1, long_side, 2},
                             {2, 1, long_side},
                             {1, 1, long_side}}) {
    for (const Format& format : {f64, c64}) {
      Trial trial = trial_of(format, shape);
      trial.samples_per_axis = 100;
      trial.b.layout = Layout::left;
      trial.a.is_conjugated = format == c64;
      check(trial);
      trial.beta = 2;
      std::swap(trial.a.is_conjugated, trial.b.is_conjugated);
      check(trial);
    }
  }
}

TEST_F(Routines, AZeroInAVectorHidesNoNanOrInfinity) {
  for (const Format& format : {f32, f64, c32, c64}) {
    for (const double special : {std::nan(""), HUGE_VAL}) {
      Trial trial = trial_of(format, {37, 1, 21});
      trial.a.values = [=](std::int64_t row, std::int64_t col) {
        return row == 36 && col == 7 ? special : 1;
      };
      trial.b.values = [](std::int64_t row, std::int64_t /*col*/) { return row == 7 ? 0 : 1; };
      check_in_each_layout(trial);
    }
  }
}

TEST_F(Routines, AnInfinityInOnePartDoesNotMakeTheOtherNan) {
  const std::array a{Z{HUGE_VAL, 1}, Z{1, 1}, Z{1, 2}, Z{3, 4}};
  const std::array b{Z{1, 1}, Z{2, -1}, Z{1, 0}, Z{0, 1}};
  for (const auto& [m, n] : {std::pair{2, 2}, {2, 1}, {1, 2}, {1, 1}}) {
    std::array<Z, 4> d{};
    gemm(Queue::host(), 1, row_major(a.data(), m, 2), row_major(b.data(), 2, n, 2), 0,
         row_major(d.data(), m, n));
    EXPECT_EQ(d[0], Z(HUGE_VAL, HUGE_VAL));
    if (m == 2) {
      EXPECT_EQ(d.at(n), Z(2, 7));
    }
    d[0] = {HUGE_VAL, 1};
    gemm(Queue::host(), 1, row_major(b.data(), m, 2), row_major(b.data(), 2, n, 2), 2,
         row_major(d.data(), m, n));
    EXPECT_EQ(d[0], Z(HUGE_VAL, 3));
  }
}

TEST_F(Routines, ALargeDWithAShortKTakesAnyFactorAndValue) {
  for (const Format& format : {c32, c64}) {
    Trial trial = trial_of(format, {260, 257, 3});
    trial.samples_per_axis = 30;
    trial.batch = 2;
    trial.alpha = -0.5;
    trial.b.is_conjugated = trial.b.serves_whole_batch = true;
    // The last row and column are always among the samples.
    const auto ending_in = [](double real, double imaginary, std::int64_t last_row) {
      return [=, is_real = false](std::int64_t row, std::int64_t /*col*/) mutable {
        is_real = !is_real;
        return row != last_row ? 1 : is_real ? real : imaginary;
      };
    };
    trial.c_values = ending_in(HUGE_VAL, 1, 259);
    for (const double beta : {0, 1, -3}) {
      trial.beta = beta;
      check_in_each_layout(trial);
    }
    trial.c_values = {};
    trial.a.values = ending_in(HUGE_VAL, 1, 259);
    trial.b.values = constant(1);
    check_in_each_layout(trial);
    // Only the real part of these sums overflows.
    const double large = format == c32 ? 0x1p100 : 0x1p600;
    trial.a.values = ending_in(large, 0, 259);
    trial.b.values = ending_in(large, 0, 2);
    trial.data = Data::random;
    check(trial);
  }
}

TEST_F(Routines, ApplyAlphaOnlyToWholeSums) {
  for (const Format& format : {f32, c32}) {
    for (const Shape& shape : {Shape{9, 7, 2048}, {9, 1, 2048}, {1, 1, 2048}}) {
      Trial trial = trial_of(format, shape);
      trial.alpha = 1e37;
      trial.a.values = constant(1);
      trial.b.values = [](std::int64_t row, std::int64_t /*col*/) { return row < 1024 ? 1 : -1; };
      check_in_each_layout(trial);
      // Either operand would underflow if it were scaled first.
      trial.alpha = 0.25;
      trial.a.values = constant(0x1p100);
      trial.b.values = constant(0x1p-149);
      check_in_each_layout(trial);
    }
  }
}

TEST_F(Routines, TakeRowsTooFarApartForAnInt) {
  constexpr std::int64_t stride = std::int64_t{1} << 31;
  using C = std::complex<float>;
  // Only the used pages are ever touched.
  const std::size_t bytes = (stride + 4) * sizeof(C);
  void* const far = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (far == MAP_FAILED) GTEST_SKIP() << "needs 16 GiB of addresses";
  C* const a = static_cast<C*>(far);
  C* const d = a + 2;
  a[0] = {1, 2};
  a[stride + 1] = {3, 4};
  for (const int n : {2, 1}) {
    d[0] = d[stride] = 0;
    const std::array b{C{0, 1}, C{0, 1}, C{2, 0}, C{2, 0}};
    gemm(Queue::host(), 1, row_major(a, 2, 2, stride), row_major(b.data(), 2, n, 2), 0,
         row_major(d, 2, n, stride));
    EXPECT_EQ(d[n - 1], C(-2, 1));
    EXPECT_EQ(d[stride + n - 1], C(6, 8));
  }
  munmap(far, bytes);
}

TEST_F(Routines, AMatrixTimesItsAdjointIsExactlyHermitian) {
  constexpr std::int64_t k = 131;
  for (const std::int64_t side : {1, 23}) {
    std::vector<Z> a(side * k);
    for (std::size_t i = 0; i < a.size(); ++i) a[i] = {std::sin(i * i), std::cos(3 * i)};
    std::vector<Z> d(side * side);
    for (const double beta : {0.0, 0.3}) {
      gemm(Queue::host(), 0.7, row_major(a.data(), side, k), adjoint(row_major(a.data(), side, k)),
           beta, row_major(d.data(), side, side));
      for (std::int64_t i = 0; i < side * side; ++i)
        ASSERT_EQ(d[i], std::conj(d[i % side * side + i / side]));
    }
  }
}

/// Exits with zero if the product rounds to nearest, although OpenBLAS's threads began by rounding
/// upward. It stops them for a fork, and starts them again when it is asked to.
[[noreturn]] void multiply_on_odd_threads(void* openblas, const Shape& shape) {
  std::fesetround(FE_UPWARD);
  reinterpret_cast<void (*)(int)>(dlsym(openblas, "openblas_set_num_threads"))(2);
  std::fesetround(FE_TONEAREST);
  const auto [m, n, k] = shape;
  constexpr float factor = 1 + 0x1p-20F;
  std::vector<std::complex<float>> a(m * k);
  for (std::int64_t row = 0; row < m; ++row) a[row * k + k - 1] = factor;
  const std::vector<std::complex<float>> b(k * n, factor);
  std::vector<std::complex<float>> d(m * n);
  gemm(Queue::host(), 1, row_major(a.data(), m, k), row_major(b.data(), k, n), 0,
       row_major(d.data(), m, n));
  std::_Exit(std::ranges::count(d, std::complex(factor * factor)) == m * n ? 0 : 1);
}

/// OpenBLAS spreads these over its threads, though not a real GEMM of as many terms.
TEST(RoutinesDeathTest, SmallProductsIgnoreTheEnvironmentOfTheBlasThreads) {
  void* const openblas = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  if (openblas == nullptr) GTEST_SKIP() << "needs OpenBLAS";
  GTEST_FLAG_SET(death_test_style, "fast");
  for (const Shape& shape : {Shape{33, 32, 32}, {64, 1, 64}})
    EXPECT_EXIT(multiply_on_odd_threads(openblas, shape), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace polygemm::test
