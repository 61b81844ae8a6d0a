// The trailing update of a blocked LU factorisation, A22 -= A21 A12, on blocks of one matrix of
// doubles, with the product taken in narrow formats. Nothing here names a vendor: it runs in
// Kokkos's default execution space, and then in its host space.
#include <Kokkos_Core.hpp>
#include <Kokkos_Random.hpp>
#include <cmath>
#include <cstdio>
#include <polygemm/polygemm.hpp>
#include <utility>

namespace pg = polygemm;

namespace {

constexpr int order = 500;
constexpr int panel = 96;

/// How far `after` lies from the update in double, relative to the size of that update.
template <class HostView>
double relative_error(const HostView& before, const HostView& after) {
  double error = 0;
  double size = 0;
  for (int col = panel; col < order; ++col) {
    for (int row = panel; row < order; ++row) {
      double update = 0;
      for (int k = 0; k < panel; ++k) update += before(row, k) * before(k, col);
      error += std::pow(before(row, col) - update - after(row, col), 2);
      size += update * update;
    }
  }
  return std::sqrt(error / size);
}

template <class Space>
bool update(const Space& space, const pg::Format& format, double expected_error) {
  const Kokkos::View<double**, Kokkos::LayoutLeft, Kokkos::HostSpace> before("before", order,
                                                                             order);
  Kokkos::fill_random(before, Kokkos::Random_XorShift64_Pool<Kokkos::DefaultHostExecutionSpace>(1),
                      -1.0, 1.0);
  const Kokkos::View<double**, Kokkos::LayoutLeft, Space> matrix("matrix", order, order);
  Kokkos::deep_copy(matrix, before);

  const std::pair first(0, panel);
  const std::pair rest(panel, order);
  const auto a21 = Kokkos::subview(matrix, rest, first);
  const auto a12 = Kokkos::subview(matrix, first, rest);
  const auto a22 = Kokkos::subview(matrix, rest, rest);
  const pg::Plan plan = pg::plan(space, a21, a12, a22, {.operands = format});
  pg::gemm(space, -1.0, a21, a12, 1.0, a22, {.operands = format});

  const auto after = Kokkos::create_mirror(before);
  Kokkos::deep_copy(after, matrix);
  const double error = relative_error<decltype(before)>(before, after);
  std::printf("%-7s %-9s %-22s error %.1e\n", Space::name(), pg::to_string(format).c_str(),
              plan.kernel.c_str(), error);
  return error < expected_error;
}

template <class Space>
bool update_in_each_format(const Space& space) {
  return update(space, pg::tf32, 1e-3) && update(space, pg::bf16, 1e-2) &&
         update(space, pg::e4m3.per_row(), 1e-1);
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    const bool accurate = update_in_each_format(Kokkos::DefaultExecutionSpace()) &&
                          update_in_each_format(Kokkos::DefaultHostExecutionSpace());
    return accurate ? 0 : 1;
  } catch (const pg::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 2;
  }
}
