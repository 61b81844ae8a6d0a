// Solves A x = b to FP64 accuracy from an LU factorisation in mixed precision, as HPL-MxP does.
//
//   solver [ORDER | FILE.mtx] [f16 | bf16 | f64]...
//
// It exits with 1 if a solution misses that accuracy, and with 2 on bad input.
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <numeric>
#include <polygemm/matrix_market.hpp>
#include <stdexcept>
#include <string>
#include <vector>

#include "inverse.hpp"
#include "refinement.hpp"

namespace solver {
namespace {

namespace pg = polygemm;

/// Uniform numbers from -0.5 to 0.5, with one of size sqrt(n) in each row and column. Those keep it
/// well conditioned, and lie scattered, so that nearly every pivot exchanges rows.
Matrix<double> made_up(int order) {
  const Matrix<double> a(Kokkos::view_alloc("a", Kokkos::WithoutInitializing), order, order);
  std::int64_t step = order * std::int64_t{618} / 1000;
  while (std::gcd(step, order) != 1) ++step;
  const double large = std::sqrt(order);
  const std::int64_t count = std::int64_t{order} * order;
  Kokkos::parallel_for(
      "make up", Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>(0, count),
      KOKKOS_LAMBDA(std::int64_t index) {
        auto bits = static_cast<std::uint64_t>(index);
        for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0xd6e8feb86659fd93 + 1;
        const std::int64_t row = index / order;
        const std::int64_t col = index % order;
        a(row, col) = static_cast<double>(bits >> 11) * 0x1p-53 - 0.5 +
                      (col == (row * step + 1) % order ? large : 0);
      });
  return a;
}

Matrix<double> read(const std::string& path) {
  const pg::DenseMatrix file = pg::read_matrix_market(path);
  if (file.is_complex || file.rows != file.cols || file.rows == 0)
    throw std::invalid_argument("'" + path + "' must hold a real square matrix that is not empty");
  if (!std::ranges::all_of(file.values, [](double value) { return std::isfinite(value); }))
    throw std::invalid_argument("'" + path + "' holds an infinity or a NaN");
  const Matrix<double> a("a", file.rows, file.cols);
  Kokkos::deep_copy(a, Kokkos::View<const double**, Kokkos::LayoutRight, Kokkos::HostSpace>(
                           file.values.data(), file.rows, file.cols));
  return a;
}

Matrix<double> matrix_named(const std::string& name) {
  if (name.find_first_not_of("-0123456789") != std::string::npos) return read(name);
  int order = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), order);
  if (error != std::errc{} || *end != '\0' || order < 1 || order > 1'000'000)
    throw std::invalid_argument("the order is '" + name + "', but must be from 1 to 1000000");
  return made_up(order);
}

struct Outcome {
  Solution solution;
  bool is_singular;
  double update_seconds;
  double seconds;
};

template <class Real>
Outcome solve_in(const Matrix<double>& a, const Vector& b, const pg::Options& trailing,
                 const pg::Options& inner) {
  Kokkos::fence();
  const Kokkos::Timer timer;
  const Vector norms = row_norms(a);
  const ApproximateInverse<Real> inverse(a, norms, trailing, inner);
  const Solution solution = refine(a, largest(norms), b, inverse);
  return {solution, inverse.is_singular(), inverse.update_seconds(), timer.seconds()};
}

/// For the right-hand side that has ones as its solution.
Outcome solve(const Matrix<double>& a, const std::string& format) {
  const Span all(0, a.extent_int(0));
  const Vector ones("ones", all.second);
  const Vector b("b", all.second);
  Kokkos::deep_copy(ones, 1);
  multiply_add(b, 1, a, all, all, ones, 0, ones);
  if (format == "f64") return solve_in<double>(a, b, {}, {});
  // A scale for each row keeps FP16 in range, and BF16 has the range of the floats.
  return solve_in<float>(a, b, {.operands = format == "f16" ? pg::f16.per_row() : pg::bf16},
                         {.accuracy = pg::fast});
}

bool report(const std::string& format, const Outcome& outcome) {
  const Solution& solution = outcome.solution;
  const bool has_converged = !outcome.is_singular && solution.error < accepted_error;
  std::printf("%-8s%12.3f%10.3f%13d%16.3g  %s\n", format.c_str(), outcome.update_seconds,
              outcome.seconds, solution.corrections, solution.error,
              has_converged         ? "converged"
              : outcome.is_singular ? "FAILED: the matrix is singular in this precision"
                                    : "FAILED: the refinement did not converge");
  return has_converged;
}

int run(std::vector<std::string> arguments) {
  if (arguments.empty()) arguments = {"1024"};
  if (arguments.size() == 1) arguments.insert(arguments.end(), {"f16", "bf16", "f64"});
  std::vector formats(arguments.begin() + 1, arguments.end());
  for (std::string& format : formats) {
    format = pg::to_string(pg::parse_format(format));
    if (format != "f16" && format != "bf16" && format != "f64")
      throw std::invalid_argument("the format is '" + format + "'; use f16, bf16 or f64");
  }
  const Matrix<double> a = matrix_named(arguments.front());
  std::printf("Order %d, measured in %s\n%-8s%12s%10s%13s%16s\n", a.extent_int(0), Space::name(),
              "updates", "updates, s", "whole, s", "corrections", "backward error");
  bool have_converged = true;
  for (const std::string& format : formats) {
    // A small problem first keeps the loading of kernels out of the times.
    solve(made_up(std::max(a.extent_int(0) / 12, 1)), format);
    have_converged = report(format, solve(a, format)) && have_converged;
  }
  return have_converged ? 0 : 1;
}

}  // namespace
}  // namespace solver

int main(int argc, char** argv) {
  const Kokkos::ScopeGuard kokkos(argc, argv);
  try {
    return solver::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "solver: %s\n", error.what());
    return 2;
  }
}
