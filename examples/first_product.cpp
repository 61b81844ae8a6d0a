// Multiplies two matrices in three ways, and prints the speed and the error of each.
#include <Kokkos_Core.hpp>
#include <Kokkos_Random.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <polygemm/polygemm.hpp>

namespace pg = polygemm;
using Space = Kokkos::DefaultExecutionSpace;
using Matrix = Kokkos::View<float**, Space>;

namespace {

/// Of the first row of C, against a sum in double.
double relative_error(const Matrix& a, const Matrix& b, const Matrix& c) {
  const auto host_a = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), a);
  const auto host_b = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), b);
  const auto host_c = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), c);
  double error = 0;
  double size = 0;
  for (int col = 0; col < c.extent_int(1); ++col) {
    double exact = 0;
    for (int k = 0; k < a.extent_int(1); ++k) exact += double{host_a(0, k)} * host_b(k, col);
    error = std::hypot(error, host_c(0, col) - exact);
    size = std::hypot(size, exact);
  }
  return error / size;
}

void multiply(const char* label, const Matrix& a, const Matrix& b, const pg::Options& options) {
  const Space space;
  const Matrix c("C", a.extent(0), b.extent(1));
  // The first call loads the kernels, so only the second is timed.
  pg::gemm(space, 1.0, a, b, 0.0, c, options);
  space.fence();
  const Kokkos::Timer timer;
  pg::gemm(space, 1.0, a, b, 0.0, c, options);
  space.fence();
  const double milliseconds = 1e3 * timer.seconds();
  std::printf("%-8s %9.3f ms   error %.1e   %s\n", label, milliseconds, relative_error(a, b, c),
              pg::plan(space, a, b, c, options).kernel.c_str());
}

}  // namespace

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  const long n = argc > 1 ? std::strtol(argv[1], nullptr, 10) : 4096;
  if (n < 1) {
    std::fputs("usage: first_product [ORDER]\n", stderr);
    return 2;
  }
  try {
    const Matrix a("A", n, n);
    const Matrix b("B", n, n);
    const Kokkos::Random_XorShift64_Pool<Space> random(1);
    Kokkos::fill_random(a, random, -1.0F, 1.0F);
    Kokkos::fill_random(b, random, -1.0F, 1.0F);

    multiply("native", a, b, {.emulation = pg::Emulation::off});
    multiply("default", a, b, {});
    multiply("bf16", a, b, {.operands = pg::bf16});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
