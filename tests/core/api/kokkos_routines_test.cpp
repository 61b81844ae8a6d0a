// The routines other than GEMM over views, under their own signatures and those of Kokkos Kernels.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

#include "polygemm/kokkos_blas.hpp"
#include "polygemm/polygemm.hpp"

namespace {

namespace pg = polygemm;
using Space = Kokkos::DefaultExecutionSpace;
using Complex = Kokkos::complex<double>;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pointwise;
using testing::ThrowsMessage;

template <class T = double>
using Columns = Kokkos::View<T**, Kokkos::LayoutLeft>;

/// `values` are listed row by row.
template <class T = double>
Columns<T> matrix(int rows, const std::vector<T>& values) {
  const int cols = static_cast<int>(values.size()) / rows;
  const Columns<T> view("matrix", rows, cols);
  const auto host = Kokkos::create_mirror_view(view);
  for (int i = 0; i < rows * cols; ++i) host(i / cols, i % cols) = values[i];
  Kokkos::deep_copy(view, host);
  return view;
}

template <class T>
std::vector<T> listed(const Columns<T>& view) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  const int cols = host.extent_int(1);
  std::vector<T> values(host.size());
  for (int i = 0; i < host.extent_int(0) * cols; ++i) values[i] = host(i / cols, i % cols);
  return values;
}

template <class T>
std::vector<T> listed(const Kokkos::View<T*>& view) {
  const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
  return {host.data(), host.data() + host.size()};
}

auto are_near(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-14), values); }

TEST(RoutinesOnViews, TakeConstTransposedAndPartialViews) {
  const Columns<const double> a = matrix(3, {1, 2, 3, 4, 5, 6});
  const auto c = matrix(3, {1, 1, 1, 1, 1, 1, 1, 1, 1});
  pg::syrk(Space(), pg::Triangle::upper, pg::Transpose::none, 1, pg::transposed(a), 2,
           Kokkos::subview(c, std::pair(1, 3), std::pair(0, 2)));
  EXPECT_THAT(listed(c), ElementsAre(1, 1, 1, 37, 46, 1, 1, 58, 1));

  const auto z = matrix<Complex>(1, {{1, 2}, {3, 0}});
  const Columns<Complex> norm("norm", 1, 1);
  pg::herk(Space(), pg::Triangle::lower, pg::Transpose::none, 1, z, 0, norm);
  EXPECT_THAT(listed(norm), ElementsAre(Complex(14, 0)));
}

TEST(RoutinesOnViews, TakeAViewOfRankOneAsAColumn) {
  const auto a = matrix(2, {1, 3, 7, 1});
  const auto rows = matrix(2, {1, 2.7, 0, 0});
  const Kokkos::View<std::int64_t*> pivots("pivots", 2);
  const pg::Outcome outcome =
      pg::gesv_mixed(Space(), a, pivots, Kokkos::subview(rows, 0, Kokkos::ALL),
                     Kokkos::subview(rows, 1, Kokkos::ALL));
  EXPECT_THAT(listed(rows), are_near({1, 2.7, 0.355, 0.215}));
  EXPECT_THAT(listed(pivots), ElementsAre(2, 2));
  EXPECT_GT(outcome.refinements, 0);
  EXPECT_FALSE(outcome.fell_back);
}

TEST(RoutinesOnViews, RefusePivotsThatAreTooFewOrHaveGaps) {
  const auto a = matrix(2, {1, 3, 7, 1});
  const Columns<int> table("table", 2, 2);
  EXPECT_THAT([&] { pg::getrf(Space(), a, Kokkos::subview(table, 0, Kokkos::ALL)); },
              ThrowsMessage<pg::Error>(HasSubstr("has gaps")));
  EXPECT_THAT([&] { pg::getrf(Space(), a, Kokkos::View<int*>("pivots", 1)); },
              ThrowsMessage<pg::Error>(HasSubstr("there are 1 pivots")));
  EXPECT_THAT(listed(a), ElementsAre(1, 3, 7, 1));
}

TEST(KokkosKernels, MultipliesAndSolvesByATriangle) {
  const auto a = matrix(2, {2, 3, 5, 4});
  const auto b = matrix(2, {1, 2, 3, 4});
  pg::blas::trmm("L", "U", "T", "N", 2, a, b);
  EXPECT_THAT(listed(b), ElementsAre(4, 8, 30, 44));
  pg::blas::trsm("right", "lower", "n", "unit", 0.5, a, b);
  EXPECT_THAT(listed(b), ElementsAre(-18, 4, -95, 22));
  EXPECT_THAT([&] { pg::blas::trsm(Space(), "L", "L", "H", "N", 1, a, b); },
              ThrowsMessage<pg::Error>(HasSubstr("trans is 'H'; use N, T or C")));
}

TEST(KokkosKernels, SolvesByCholesky) {
  const auto a = matrix(2, {4, 2, 99, 10});
  const auto b = matrix(2, {8, 22});
  pg::lapack::potrf("U", a);
  EXPECT_THAT(listed(a), are_near({2, 1, 99, 3}));
  pg::lapack::potrs("U", Columns<const double>(a), b);
  EXPECT_THAT(listed(b), are_near({1, 2}));
  EXPECT_THAT([&] { pg::lapack::potrf("L", a); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not positive definite: its pivot 2")));
}

TEST(KokkosKernels, SolvesByLu) {
  const Kokkos::View<int*> pivots("pivots", 2);
  const Kokkos::View<int*> info("info", 1);
  const auto singular = [] { return matrix(2, {1, 2, 2, 4}); };
  pg::lapack::getrf(singular(), pivots, info);
  EXPECT_THAT(listed(info), ElementsAre(2));

  const auto a = matrix(2, {1, 3, 2, 4});
  const auto b = matrix(2, {7, 10});
  pg::lapack::gesv(a, Kokkos::subview(b, Kokkos::ALL, 0), pivots);
  EXPECT_THAT(listed(a), are_near({2, 4, 0.5, 1}));
  EXPECT_THAT(listed(b), are_near({1, 2}));
  pg::lapack::getrs("T", a, Kokkos::View<const int*>(pivots), b, info);
  EXPECT_THAT(listed(b), are_near({0, 0.5}));
  EXPECT_THAT(listed(info), ElementsAre(0));

  EXPECT_THAT([&] { pg::lapack::gesv(singular(), b, pivots); },
              ThrowsMessage<std::runtime_error>(HasSubstr("A is singular")));
  EXPECT_THROW(pg::lapack::gesv(a, b, Kokkos::View<int*>()), pg::Error);
  EXPECT_THROW(pg::lapack::getrf(a, pivots, Kokkos::View<int*>()), pg::Error);
}

}  // namespace
