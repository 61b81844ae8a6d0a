// The interface over views, in Kokkos's default execution space.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <complex>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "polygemm/kokkos_blas.hpp"
#include "polygemm/polygemm.hpp"

namespace {

namespace pg = polygemm;
using Space = Kokkos::DefaultExecutionSpace;
using Kokkos::ALL;

template <class T, class Layout = Kokkos::LayoutRight>
using Matrix = Kokkos::View<T**, Layout, Space>;

double pattern(int row, int col) { return (row * 7 + col * 3) % 5 - 2; }

double product(int row, int col, int depth) {
  double sum = 0;
  for (int k = 0; k < depth; ++k) sum += pattern(row, k) * pattern(k, col);
  return sum;
}

template <class View>
auto on_host(const View& view) {
  return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
}

template <class T, class Layout = Kokkos::LayoutRight, class Values = decltype(&pattern)>
Matrix<T, Layout> filled(int rows, int cols, Values values = pattern) {
  const Matrix<T, Layout> view("matrix", rows, cols);
  const auto host = Kokkos::create_mirror_view(view);
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; ++col) host(row, col) = static_cast<T>(values(row, col));
  }
  Kokkos::deep_copy(view, host);
  return view;
}

template <class View, class Expected>
void expect_values(const View& view, const Expected& expected, double tolerance = 0) {
  const auto host = on_host(view);
  for (int row = 0; row < host.extent_int(0); ++row) {
    for (int col = 0; col < host.extent_int(1); ++col) {
      ASSERT_NEAR(host(row, col), expected(row, col), tolerance) << row << ", " << col;
    }
  }
}

template <class T, class ALayout, class BLayout, class CLayout>
void multiply_layouts() {
  const auto c = filled<float, CLayout>(19, 23);
  const Matrix<const T, ALayout> a = filled<T, ALayout>(19, 31);
  pg::gemm(Space(), 2, a, filled<T, BLayout>(31, 23), -1, c);
  expect_values(c, [](int row, int col) { return 2 * product(row, col, 31) - pattern(row, col); });
}

TEST(Views, OfEveryLayoutAndNarrowType) {
  using Left = Kokkos::LayoutLeft;
  using Right = Kokkos::LayoutRight;
  multiply_layouts<pg::BFloat16, Left, Left, Left>();
  multiply_layouts<pg::Half, Right, Right, Right>();
  multiply_layouts<pg::E4M3, Left, Right, Right>();
  multiply_layouts<pg::E5M2, Left, Right, Right>();
  multiply_layouts<pg::E4M3Fnuz, Left, Right, Right>();
  multiply_layouts<pg::E5M2Fnuz, Left, Right, Right>();
  multiply_layouts<std::int8_t, Right, Left, Left>();
}

TEST(Views, TakeAnEpilogueAndAQuantisedOutput) {
  const auto a = filled<pg::BFloat16>(19, 31);
  const auto b = filled<pg::BFloat16>(31, 64);
  const auto bias = Kokkos::subview(filled<float>(64, 3), ALL, 2);
  const Kokkos::View<double, Space> alpha("alpha");
  Kokkos::deep_copy(alpha, 0.5);
  const pg::Options options{
      .epilogue = {.alpha = alpha, .col_bias = bias, .activation = pg::Activation::relu}};
  const auto expected = [](int row, int col) {
    return std::max(product(row, col, 31) + pattern(col, 2), 0.0);
  };
  const Matrix<float, Kokkos::LayoutLeft> d("d", 19, 64);
  pg::gemm(Space(), 2, a, b, 0, d, options);
  expect_values(d, expected);

  const auto narrow = pg::allocate(Space(), pg::f16.per_row(), 19, 64);
  EXPECT_THAT(pg::plan(Space(), a, b, narrow).steps,
              testing::Contains(testing::StartsWith("quantize D")));
  pg::gemm(Space(), 2, a, b, narrow, options);
  Kokkos::deep_copy(d, -1);
  pg::dequantize(Space(), narrow, d);
  expect_values(d, expected);
}

/// The first rows of `c`, and the rest, with a K of 5 and of 31.
void multiply_in_groups(const Matrix<double>& a, const Matrix<double>& b, const Matrix<double>& c) {
  const Kokkos::View<pg::Group<double>*, Space> list("groups", 3);
  Kokkos::parallel_for(
      2, KOKKOS_LAMBDA(int index) {
        list(2 * index) = {.m = index == 0 ? 4 : 15,
                           .n = 23,
                           .k = index == 0 ? 5 : 31,
                           .a = {&a(4 * index, 0), 31, 1},
                           .b = {b.data(), 23, 1},
                           .c = {&c(4 * index, 0), 23, 1}};
      });
  pg::Options options;
  const std::string target = pg::plan(Space(), a, b, c).target;
  for (const pg::KernelInfo& kernel : pg::inventory().kernels) {
    if (kernel.takes_groups && kernel.elements.front() == pg::Element::f64 &&
        std::ranges::count(kernel.targets, target) > 0)
      options.kernel = kernel.name;
  }
  EXPECT_EQ(pg::plan(Space(), pg::groups(list), options).a_format, pg::f64);
  pg::gemm(Space(), 1, pg::groups(list), 0, options);
  Space().fence();
}

TEST(Views, MayListGroupsOrPointers) {
  const auto a = filled<double>(19, 31);
  const auto b = filled<double>(31, 23);
  const Matrix<double> c("c", 19, 23);
  multiply_in_groups(a, b, c);
  expect_values(c, [](int row, int col) { return product(row, col, row < 4 ? 5 : 31); });

  // Rows 0 and 1 of A go to rows 1 and 0 of C.
  const std::array<double*, 4> rows{a.data(), a.data() + 31, c.data() + 23, c.data()};
  const auto memory = Kokkos::create_mirror_view_and_copy(
      Space(), Kokkos::View<const char*, Kokkos::HostSpace>(
                   reinterpret_cast<const char*>(rows.data()), sizeof rows));
  const auto* const list = reinterpret_cast<double* const*>(memory.data());
  const auto from = pg::by_pointers(list, 2, {1, 31, 0, 1});
  const auto to = pg::by_pointers(list + 2, 2, {1, 23, 0, 1});
  EXPECT_EQ(pg::plan(Space(), from, b, to).a_format, pg::f64);
  pg::gemm(Space(), 1, from, b, 0, to);
  expect_values(Kokkos::subview(c, std::pair(0, 2), ALL),
                [](int row, int col) { return product(1 - row, col, 31); });
}

/// Each team takes its own rows, through its scratch memory. Returns how many were refused.
template <pg::Cores Using, class T, class Output>
int multiply_in_teams(const Matrix<T>& a, const Matrix<T>& b_turned, const Matrix<Output>& c) {
  using Policy = Kokkos::TeamPolicy<Space>;
  using Scratch = Kokkos::View<Output**, Space::scratch_memory_space, Kokkos::MemoryUnmanaged>;
  constexpr int rows = 19;
  const int cols = c.extent_int(1);
  int refused = 0;
  Kokkos::parallel_reduce(
      Policy(c.extent_int(0) / rows, Kokkos::AUTO)
          .set_scratch_size(0, Kokkos::PerTeam(Scratch::shmem_size(rows, cols))),
      KOKKOS_LAMBDA(const Policy::member_type& team, int& count) {
        const Kokkos::pair own(rows * team.league_rank(), rows * (team.league_rank() + 1));
        const auto own_a = Kokkos::subview(a, own, Kokkos::ALL());
        const Scratch scratch(team.team_scratch(0), rows, cols);
        if (!pg::team_gemm<Using>(team, 1.0F, own_a, pg::transposed(b_turned), 0.0F, scratch) ||
            !pg::team_gemm<Using>(team, 2.0F, own_a, pg::transposed(b_turned), -1.0F,
                                  Kokkos::subview(c, own, Kokkos::ALL()))) {
          count += team.team_rank() == 0 ? 1 : 0;
          return;
        }
        Kokkos::parallel_for(Kokkos::TeamThreadRange(team, rows * cols), [&](int index) {
          c(own.first + index / cols, index % cols) += scratch(index / cols, index % cols);
        });
      },
      refused);
  return refused;
}

template <pg::Cores Using, class T, class Output>
void expect_teams_exact() {
  const auto b_turned = filled<T>(23, 31, [](int n, int k) { return pattern(k, n); });
  const auto c = filled<Output>(57, 23);
  EXPECT_EQ((multiply_in_teams<Using, T>(filled<T>(57, 30), b_turned, c)), 3);
  EXPECT_EQ((multiply_in_teams<Using, T>(filled<T>(57, 31), b_turned, c)), 0);
  expect_values(c, [](int row, int col) { return 3 * product(row, col, 31) - pattern(row, col); });
}

TEST(Teams, MultiplyInsideAKernel) {
  expect_teams_exact<pg::Cores::matrix, double, double>();
  expect_teams_exact<pg::Cores::matrix, pg::BFloat16, float>();
  expect_teams_exact<pg::Cores::ordinary, std::int8_t, float>();
}

/// A team of one thread takes another loop, so a serial Kokkos reaches this one only directly.
template <int Side>
void expect_squares_exact(bool goes_down) {
  using Policy = Kokkos::TeamPolicy<Space>;
  const auto a = filled<double>(7, 9);
  const auto b = filled<double>(9, 5);
  const auto c = filled<double>(7, 5);
  Kokkos::parallel_for(
      Policy(1, Kokkos::AUTO), KOKKOS_LAMBDA(const Policy::member_type& team) {
        pg::detail::sum_in_squares<Side, double>(
            team, {7, 5, 9}, goes_down, a, b,
            [&](int row, int col, double sum) { c(row, col) += sum; });
      });
  expect_values(c, [](int row, int col) { return product(row, col, 9) + pattern(row, col); });
}

TEST(Teams, OfManyThreadsFinishEachElementOnce) {
  for (const bool goes_down : {false, true}) {
    expect_squares_exact<1>(goes_down);
    expect_squares_exact<2>(goes_down);
  }
}

TEST(Views, MayBeBlocksOfOneMatrix) {
  constexpr int panel = 8;
  const auto whole = filled<double, Kokkos::LayoutLeft>(30, 30);
  const std::pair first(0, panel);
  const std::pair rest(panel, 30);
  pg::gemm(Space(), -1, Kokkos::subview(whole, rest, first), Kokkos::subview(whole, first, rest), 1,
           Kokkos::subview(whole, rest, rest), {.operands = pg::bf16});
  expect_values(whole, [](int row, int col) {
    return pattern(row, col) - (row >= panel && col >= panel ? product(row, col, panel) : 0);
  });
}

TEST(Views, OfRankThreeAreABatch) {
  const Kokkos::View<float***, Kokkos::LayoutLeft, Space> a("a", 3, 5, 7);
  const Kokkos::View<float***, Kokkos::LayoutLeft, Space> d("d", 3, 5, 4);
  const auto host_a = Kokkos::create_mirror_view(a);
  for (int i = 0; i < 3 * 5 * 7; ++i) {
    host_a(i % 3, i / 3 % 5, i / 15) = static_cast<float>((i % 3 + 1) * pattern(i / 3 % 5, i / 15));
  }
  Kokkos::deep_copy(a, host_a);
  const auto b = filled<float>(7, 4);
  pg::gemm(Space(), 1, a, b, 0, d, {.operands = pg::tf32});
  // A slice of such a view has no unit stride.
  pg::gemm(Space(), 1, Kokkos::subview(a, 0, ALL, ALL), b, 1, Kokkos::subview(d, 2, ALL, ALL),
           {.operands = pg::f16});
  const auto host_d = on_host(d);
  for (int i = 0; i < 3 * 5 * 4; ++i) {
    const int batch = i % 3;
    EXPECT_EQ(host_d(batch, i / 3 % 5, i / 15),
              (batch == 2 ? 4 : batch + 1) * product(i / 3 % 5, i / 15, 7));
  }
}

template <class Complex>
void multiply_by_adjoint(const pg::Options& options) {
  const auto number = [](int row, int col) {
    return std::complex(pattern(row, col), pattern(col, row + 1));
  };
  const auto stored = [&](int row, int col) {
    return Complex(number(row, col).real(), number(row, col).imag());
  };
  const auto a = filled<Complex, Kokkos::LayoutLeft>(9, 5, stored);
  const auto c = filled<Complex>(5, 5, stored);
  pg::gemm(Space(), Complex(0, 2), pg::adjoint(a), a, -1, c, options);
  const auto host = on_host(c);
  for (int i = 0; i < 25; ++i) {
    std::complex<double> sum;
    for (int k = 0; k < 9; ++k) sum += std::conj(number(k, i / 5)) * number(k, i % 5);
    const Complex result = host(i / 5, i % 5);
    EXPECT_EQ(std::complex<double>(result.real(), result.imag()),
              std::complex(0.0, 2.0) * sum - number(i / 5, i % 5));
  }
}

TEST(Views, MayBeComplexAndConjugated) {
  multiply_by_adjoint<Kokkos::complex<double>>({});
  multiply_by_adjoint<Kokkos::complex<float>>({.accuracy = pg::reproducible});
}

template <class T>
void multiply_as_kokkos_kernels() {
  const auto as_float = [](int row, int col) { return static_cast<float>(pattern(row, col)); };
  const auto a = filled<T>(7, 5, [&](int k, int line) { return as_float(line, k); });
  const auto b = filled<T, Kokkos::LayoutLeft>(7, 6, as_float);
  const auto c = filled<T>(5, 6, as_float);
  pg::blas::gemm("T", "n", T(2.0F), a, b, T(-1.0F), c);
  pg::blas::gemm(Space(), "C", "N", T(1.0F), a, b, T(1.0F), c);
  const auto host = on_host(c);
  for (int i = 0; i < 5 * 6; ++i) {
    EXPECT_EQ(static_cast<float>(host(i / 6, i % 6)),
              3 * product(i / 6, i % 6, 7) - pattern(i / 6, i % 6));
  }
  EXPECT_THROW(pg::blas::gemm("X", "N", T(1.0F), a, b, T(1.0F), c), pg::Error);
}

TEST(Views, TakeTheCallOfKokkosKernels) {
  multiply_as_kokkos_kernels<double>();
  multiply_as_kokkos_kernels<Kokkos::Experimental::half_t>();
#ifdef KOKKOS_BHALF_T_IS_FLOAT
  multiply_as_kokkos_kernels<Kokkos::Experimental::bhalf_t>();
#endif
  using Complex = Kokkos::complex<double>;
  const auto z = filled<Complex>(3, 1, [](int, int) { return Complex(1, 2); });
  const Matrix<Complex> norm("norm", 1, 1);
  pg::blas::gemm("C", "N", 1, z, z, 0, norm);
  EXPECT_EQ(on_host(norm)(0, 0), Complex(15, 0));
}

TEST(Views, CanBeQuantizedOnceAndTransposed) {
  const auto stored_by_output = [](int n, int k) { return (n + 1) * pattern(k, n); };
  const auto weights =
      pg::quantize(Space(), filled<float>(12, 40, stored_by_output), pg::e4m3.per_row());
  const auto x = pg::quantize(Space(), filled<double>(9, 40), pg::f16.per_tensor());
  const Matrix<float> y("y", 12, 9);
  pg::gemm(Space(), 1, x, pg::transposed(weights), 0, pg::transposed(y));
  expect_values(y, [](int n, int m) { return (n + 1) * product(m, n, 40); }, 1e-3);
  EXPECT_FLOAT_EQ(on_host(weights.scales)(0, 2, 0), 6.0F / 448);
  EXPECT_THROW(pg::gemm(Space(), 1, filled<pg::Half>(9, 12), weights, 0, Matrix<float>("d", 9, 40)),
               pg::Error);
  EXPECT_THROW(pg::quantize(Space(), y, pg::c32), pg::Error);
}

TEST(Views, CanBeQuantizedToBlocksAlongEitherAxis) {
  const auto x = pg::quantize(Space(), filled<float, Kokkos::LayoutLeft>(9, 300), pg::mxfp6);
  for (const pg::Format& format :
       {pg::mxfp4, pg::mxfp8, pg::mxint8, pg::nvfp4, pg::e4m3.per_block(128, 128)}) {
    const auto weights =
        pg::quantize(Space(), filled<pg::BFloat16>(300, 12), format, {pg::KAxis::down_columns});
    const Matrix<float> y("y", 9, 12);
    pg::gemm(Space(), 1, x, weights, 0, y);
    expect_values(y, [](int row, int col) { return product(row, col, 300); }, 1e-3);
    const Matrix<double> numbers("numbers", 300, 12);
    pg::dequantize(Space(), pg::prepare(Space(), weights), numbers);
    expect_values(numbers, pattern, 1e-6);
  }
  // Its scales have a shape that would fit.
  const auto across = pg::quantize(Space(), filled<float>(4, 4), pg::e4m3.per_block(2, 3));
  EXPECT_THROW(pg::gemm(Space(), 1, across, across, 0, Matrix<float>("d", 4, 4)), pg::Error);
}

TEST(Views, CanBePreparedWithTheirResidues) {
  const auto a = filled<double, Kokkos::LayoutLeft>(9, 300);
  const auto kept_a = pg::prepare(Space(), a, pg::KAxis::along_rows, pg::WithResidues{});
  const auto kept_b =
      pg::prepare(Space(), filled<double>(300, 12), pg::KAxis::down_columns, pg::WithResidues{});
  Kokkos::deep_copy(a, 0);
  for (const pg::Emulation emulation : {pg::Emulation::residues, pg::Emulation::off}) {
    const Matrix<double> y("y", 9, 12);
    pg::gemm(Space(), 1, kept_a, kept_b, 0, y, {.emulation = emulation});
    expect_values(y, [](int row, int col) { return product(row, col, 300); }, 1e-12);
  }
}

TEST(Views, TakePackedCodesAndForeignScales) {
  const auto own = pg::quantize(Space(), filled<float>(6, 64), pg::nvfp4);
  const Matrix<std::uint8_t> scales("scales", 6, 4);
  const auto held = pg::scaled(Kokkos::subview(own.codes, 0, ALL, ALL), scales,
                               Kokkos::subview(own.tensor_scales, 0, ALL, ALL), pg::nvfp4);
  const auto tiled = pg::export_scales(Space(), own, pg::ScaleLayout::blackwell);
  pg::import_scales(Space(), tiled, pg::ScaleLayout::blackwell, held);
  const Matrix<float> y("y", 6, 5);
  pg::gemm(Space(), 1, held, filled<pg::BFloat16>(64, 5), 0, y);
  expect_values(y, [](int row, int col) { return product(row, col, 64); }, 1e-4);
  EXPECT_THROW(pg::import_scales(Space(), scales, pg::ScaleLayout::blackwell, held), pg::Error);
}

TEST(Views, KeepAHistoryAndStatisticsInTheirSpace) {
  const Kokkos::View<float*, Space> history("history", 16);
  const Kokkos::View<pg::Statistics, Space> statistics("statistics");
  const pg::QuantizeOptions options{.delayed = pg::DelayedScaling{history.data(), 16},
                                    .statistics = statistics.data()};
  const auto source =
      filled<float>(5, 40, [](int row, int col) { return 448 * pattern(row, col); });
  const auto codes = pg::quantize(Space(), source, pg::e4m3.per_tensor(), {}, options);
  EXPECT_GT(on_host(statistics)().clipped, 0);
  pg::quantize(Space(), source, codes, options);
  EXPECT_EQ(on_host(codes.scales)(0, 0, 0), 2);
  EXPECT_EQ(on_host(statistics)().relative_error(), 0);
}

TEST(Views, TakeScalesMadeElsewhereAndASeparateC) {
  const auto by_row = [](int row, int /*col*/) { return row + 1; };
  const auto a =
      pg::scaled(filled<std::int8_t>(6, 16), filled<float>(6, 1, by_row), pg::i8.per_row());
  const auto b = filled<std::int8_t>(16, 5);
  const auto c = filled<float>(6, 5);
  const Matrix<double> d("d", 6, 5);
  EXPECT_EQ(pg::plan(Space(), a, b, d).a_format, pg::i8.per_row());
  pg::gemm(Space(), 1, a, b, 3, c, d);
  expect_values(d, [](int row, int col) {
    return (row + 1) * product(row, col, 16) + 3 * pattern(row, col);
  });
  expect_values(c, pattern);
}

TEST(Views, AreCompressedToTwoOfFourAndMultipliedOnEitherSide) {
  const Space space;
  constexpr int side = 13;
  const auto sparse = [](int row, int col) { return (row + col) % 4 < 2 ? pattern(row, col) : 0; };
  const auto w = filled<float>(side, side, sparse);
  const auto identity = filled<float>(side, side, [](int row, int col) { return row == col; });
  const Matrix<float> d("d", side, side);
  const auto as_a = pg::compress(space, w);
  pg::gemm(space, 1, as_a, identity, 0, d);
  expect_values(d, sparse);
  pg::gemm(space, 1, identity, pg::transposed(as_a), 0, pg::transposed(d));
  expect_values(d, sparse);
  const auto as_b = pg::quantize(space, w, pg::bf16.two_of_four(), {pg::KAxis::down_columns});
  pg::gemm(space, 1, identity, as_b, 0, d);
  expect_values(d, sparse);
  Kokkos::deep_copy(d, 9);
  pg::dequantize(space, as_b, d);
  expect_values(d, sparse);
  EXPECT_THROW(pg::gemm(space, 1, as_b, identity, 0, d), pg::Error);
  EXPECT_THROW(pg::compress(space, filled<float>(side, side)), pg::Error);
}

std::vector<std::string>& events() {
  static std::vector<std::string> seen;
  return seen;
}

TEST(Views, OnTheHostRunInTheCallersSpaceInsideAProfilingRegion) {
  namespace tools = Kokkos::Tools::Experimental;
  const Kokkos::View<float**, Kokkos::HostSpace> a("a", 4, 4);
  const Kokkos::View<float**, Kokkos::HostSpace> d("d", 4, 4);
  tools::set_push_region_callback([](const char* label) { events().emplace_back(label); });
  tools::set_pop_region_callback([] { events().emplace_back("end"); });
  tools::set_begin_parallel_for_callback(
      [](const char* label, std::uint32_t /*device*/, std::uint64_t* /*id*/) {
        events().emplace_back(label);
      });
  pg::gemm(Kokkos::DefaultHostExecutionSpace(), 1, a, a, 0, d);
  EXPECT_THROW(pg::gemm(Kokkos::DefaultHostExecutionSpace(), 1, a, a, 0, a), pg::Error);
  tools::pause_tools();
  EXPECT_THAT(events(), testing::ElementsAre("polygemm::gemm", "polygemm::tiles", "end",
                                             "polygemm::gemm", "end"));
}

TEST(ViewsDeathTest, AProgramMayExitWithOrWithoutFinalizing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // Kokkos's OpenMP backend would warn of its absence.
  setenv("OMP_PROC_BIND", "false", 0);
  const auto multiply_and_exit = [](bool finalizes) {
    {
      const Kokkos::View<float**> a("a", 40, 40);
      const Kokkos::View<float**> d("d", 40, 40);
      pg::gemm(Kokkos::DefaultExecutionSpace(), 1, a, a, 0, d, {.operands = pg::mxfp4});
    }
    if (finalizes) Kokkos::finalize();
    std::exit(0);
  };
  EXPECT_EXIT(multiply_and_exit(true), testing::ExitedWithCode(0), "^$");
  EXPECT_EXIT(multiply_and_exit(false), testing::ExitedWithCode(0), "^$");
}

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  const Kokkos::ScopeGuard kokkos(argc, argv);
  return RUN_ALL_TESTS();
}
