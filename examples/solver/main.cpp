// Solves A x = b to FP64 accuracy from an LU factorisation in mixed precision, as HPL-MxP does.
//
//   solver [ORDER | FILE.mtx] [f16 | bf16 | f32 | f64]...
//
// It exits with 1 if a solution misses that accuracy, and with 2 on bad input.
#include <Kokkos_Core.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <numeric>
#include <polygemm/matrix_market.hpp>
#include <polygemm/polygemm.hpp>
#include <stdexcept>
#include <string>
#include <vector>

namespace solver {
namespace {

namespace pg = polygemm;
using Space = Kokkos::DefaultExecutionSpace;
using Matrix = Kokkos::View<double**, Kokkos::LayoutRight>;

/// Uniform numbers from -0.5 to 0.5, with one of size sqrt(n) in each row and column. Those keep it
/// well conditioned, and lie scattered, so that nearly every pivot exchanges rows.
Matrix made_up(int order) {
  const Matrix a(Kokkos::view_alloc("a", Kokkos::WithoutInitializing), order, order);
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

Matrix read(const std::string& path) {
  const pg::DenseMatrix file = pg::read_matrix_market(path);
  if (file.is_complex || file.rows != file.cols || file.rows == 0)
    throw std::invalid_argument("'" + path + "' must hold a real square matrix that is not empty");
  if (!std::ranges::all_of(file.values, [](double value) { return std::isfinite(value); }))
    throw std::invalid_argument("'" + path + "' holds an infinity or a NaN");
  const Matrix a("a", file.rows, file.cols);
  Kokkos::deep_copy(a, Kokkos::View<const double**, Kokkos::LayoutRight, Kokkos::HostSpace>(
                           file.values.data(), file.rows, file.cols));
  return a;
}

Matrix matrix_named(const std::string& name) {
  if (name.find_first_not_of("-0123456789") != std::string::npos) return read(name);
  int order = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), order);
  if (error != std::errc{} || *end != '\0' || order < 1 || order > 1'000'000)
    throw std::invalid_argument("the order is '" + name + "', but must be from 1 to 1000000");
  return made_up(order);
}

/// The largest sum of the magnitudes in a row. It is infinite if an element is NaN.
double norm_of(const Matrix& x) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  double norm = 0;
  Kokkos::parallel_reduce(
      "norm", Kokkos::RangePolicy<Space>(0, x.extent_int(0)),
      KOKKOS_LAMBDA(int row, double& most) {
        double sum = 0;
        for (int col = 0; col < x.extent_int(1); ++col)
          sum += x(row, col) < 0 ? -x(row, col) : x(row, col);
        if (!(sum <= most)) most = sum > most ? sum : infinity;
      },
      Kokkos::Max<double>(norm));
  return norm;
}

/// HPL's |b - A x| / (n eps (|A| |x| + |b|)).
double backward_error(const Matrix& a, const Matrix& b, const Matrix& x) {
  const Matrix residual("residual", b.extent(0), 1);
  pg::gemm(Space(), -1, a, x, 1, b, residual);
  const double left = norm_of(residual);
  const double size = norm_of(a);
  // Dividing by the norm first keeps the sum from overflowing.
  return left == 0 ? 0
                   : left / size / (norm_of(x) + norm_of(b) / size) / (a.extent_int(0) * 0x1p-53);
}

struct Result {
  pg::Outcome outcome;
  double seconds = 0;
  double error = 0;
};

/// For the right-hand side that has ones as its solution.
Result solve(const Matrix& a, const std::string& format) {
  const int order = a.extent_int(0);
  const Matrix x("x", order, 1);
  const Matrix b("b", order, 1);
  Kokkos::deep_copy(x, 1);
  pg::gemm(Space(), 1, a, x, 0, b);
  Kokkos::deep_copy(x, b);
  // A factorisation in FP64 overwrites its matrix, and the error is measured on the original.
  const Matrix copy("copy", order, order);
  Kokkos::deep_copy(copy, a);
  const Kokkos::View<int*> pivots("pivots", order);
  // A scale for each row keeps FP16 in range, and BF16 has the range of the floats.
  pg::Options options;
  if (format == "f16") options.operands = pg::f16.per_row();
  if (format == "bf16") options.operands = pg::bf16;

  Result result;
  Kokkos::fence();
  const Kokkos::Timer timer;
  if (format == "f64") {
    result.outcome.info = pg::gesv(Space(), copy, pivots, x);
  } else {
    result.outcome = pg::gesv_mixed(Space(), copy, pivots, b, x, options);
  }
  Kokkos::fence();
  result.seconds = timer.seconds();
  result.error = backward_error(a, b, x);
  return result;
}

bool report(const std::string& format, const Result& result) {
  constexpr double accepted_error = 16;  // As in HPL.
  const pg::Outcome& outcome = result.outcome;
  const bool is_solved = outcome.info == 0 && result.error < accepted_error;
  std::printf("%-8s%10.3f%13d%16.3g  %s\n", format.c_str(), result.seconds, outcome.refinements,
              result.error,
              outcome.info != 0   ? "FAILED: the matrix is singular"
              : !is_solved        ? "FAILED: the error is too large"
              : outcome.fell_back ? "solved, after falling back to FP64"
                                  : "solved");
  return is_solved;
}

int run(std::vector<std::string> arguments) {
  if (arguments.empty()) arguments = {"1024"};
  if (arguments.size() == 1) arguments.insert(arguments.end(), {"f16", "bf16", "f32", "f64"});
  std::vector formats(arguments.begin() + 1, arguments.end());
  for (std::string& format : formats) {
    format = pg::to_string(pg::parse_format(format));
    if (format != "f16" && format != "bf16" && format != "f32" && format != "f64")
      throw std::invalid_argument("the format is '" + format + "'; use f16, bf16, f32 or f64");
  }
  const Matrix a = matrix_named(arguments.front());
  std::printf("Order %d, measured in %s\n%-8s%10s%13s%16s\n", a.extent_int(0), Space::name(),
              "updates", "seconds", "corrections", "backward error");
  bool are_solved = true;
  for (const std::string& format : formats) {
    // A small problem first keeps the loading of kernels out of the times.
    solve(made_up(std::max(a.extent_int(0) / 12, 1)), format);
    are_solved = report(format, solve(a, format)) && are_solved;
  }
  return are_solved ? 0 : 1;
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
