// Finds the density matrix of an insulator without diagonalising its Hamiltonian, as
// electronic-structure codes do. Each step of the method, SP2, squares a matrix whose elements
// decay exponentially, which only a normwise accuracy lets polygemm emulate.
#include <Kokkos_Core.hpp>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <polygemm/polygemm.hpp>
#include <utility>

namespace pg = polygemm;
using Space = Kokkos::DefaultExecutionSpace;
using Matrix = Kokkos::View<double**, Space>;
using EachElement = Kokkos::MDRangePolicy<Space, Kokkos::Rank<2>>;

// Kokkos's lambdas for a GPU may not be in functions with internal linkage.
// NOLINTBEGIN(misc-use-internal-linkage)

/// The Hamiltonian of a cubic lattice, whose sites attract and repel by turns, mapped so that its
/// eigenvalues lie between 0 and 1. Those of the occupied states, which are half, are the larger.
Matrix first_guess(int side) {
  constexpr double bound_on_energies = 8.5;
  const int n = side * side * side;
  const Matrix x("X", n, n);
  Kokkos::parallel_for(
      EachElement({0, 0}, {n, n}), KOKKOS_LAMBDA(int row, int col) {
        int hops = 0;
        int parity = 0;
        for (int step = 1; step < n; step *= side) {
          hops += std::abs(row / step % side - col / step % side);
          parity += row / step % side;
        }
        const double potential = (parity % 2 == 0 ? 2 : -2) + 0.5 * std::sin(1.0 * row * row);
        const double energy = hops == 0 ? potential : hops == 1 ? -1 : 0;
        x(row, col) = (row == col ? 0.5 : 0) - energy / (2 * bound_on_energies);
      });
  return x;
}

double trace_of(const Matrix& x) {
  double trace = 0;
  Kokkos::parallel_reduce(
      x.extent(0), KOKKOS_LAMBDA(int row, double& sum) { sum += x(row, row); }, trace);
  return trace;
}

/// Drives every eigenvalue to 0 or 1, by X * X where the trace is too large and otherwise by
/// 2 X - X * X. Returns the number of products.
int purify(Matrix& x, Matrix& next, const pg::Options& options) {
  const double occupied = 0.5 * x.extent_int(0);
  constexpr int most_steps = 100;
  // The error falls quadratically in every two steps, so two more reach the rounding error.
  int steps_left = 2;
  int steps = 0;
  for (double trace = trace_of(x); steps < most_steps && steps_left >= 0; ++steps) {
    const bool lowers = trace > occupied;
    pg::gemm(Space(), lowers ? 1 : -1, x, x, lowers ? 0 : 2, x, next, options);
    std::swap(x, next);
    const double before = std::exchange(trace, trace_of(x));
    if (steps > 4 && std::abs(trace - before) < 1e-10 * occupied) --steps_left;
  }
  return steps;
}

/// The Frobenius norm of X * X - X over that of X. A native product would add as much error as it
/// is to measure, so this one is far more accurate.
double idempotency_error(const Matrix& x, const Matrix& scratch) {
  pg::gemm(Space(), 1, x, x, -1, x, scratch, {.accuracy = pg::normwise(1.2e-15)});
  double squares = 0;
  Kokkos::parallel_reduce(
      EachElement({0, 0}, {x.extent_int(0), x.extent_int(1)}),
      KOKKOS_LAMBDA(int row, int col, double& sum) {
        sum += scratch(row, col) * scratch(row, col);
      },
      squares);
  return std::sqrt(squares / trace_of(x));
}

void run(const char* label, int side, const pg::Options& options) {
  Matrix x = first_guess(side);
  Matrix scratch("scratch", x.extent(0), x.extent(1));
  // The first call loads the kernels, and is not timed.
  pg::gemm(Space(), 1, x, x, 0, scratch, options);
  Kokkos::fence();
  const pg::EmulationCounts before = pg::emulation_counts();
  const Kokkos::Timer timer;
  const int steps = purify(x, scratch, options);
  Kokkos::fence();
  const double milliseconds = 1e3 * timer.seconds();
  const pg::EmulationCounts counts = pg::emulation_counts() - before;
  std::printf("%-9s %9.1f ms  %d steps  trace %.6f  idempotency error %.1e\n          %s\n", label,
              milliseconds, steps, trace_of(x), idempotency_error(x, scratch),
              counts.explain().c_str());
}

// NOLINTEND(misc-use-internal-linkage)

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  // A CPU emulates slowly.
  constexpr bool is_on_host = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible != 0;
  const long side = argc > 1 ? std::strtol(argv[1], nullptr, 10) : is_on_host ? 6 : 20;
  if (side < 2 || side > 40 || side % 2 != 0) {
    std::fputs("usage: purification [SIDE], an even number up to 40. X has SIDE cubed rows.\n",
               stderr);
    return 2;
  }
  try {
    pg::count_emulation();
    run("native", static_cast<int>(side), {.emulation = pg::Emulation::off});
    run("standard", static_cast<int>(side), {.accuracy = pg::standard});
    run("normwise", static_cast<int>(side), {.accuracy = pg::normwise(1e-14)});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
