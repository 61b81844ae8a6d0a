// Checks ScaLAPACK's pdgemm, LU and Cholesky on a row of ranks. It knows nothing of polygemm.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming, readability-named-parameter): ScaLAPACK has no header.
extern "C" {
void Cblacs_pinfo(int*, int*);
void Cblacs_get(int, int, int*);
void Cblacs_gridinit(int*, const char*, int, int);
void Cblacs_exit(int);
void pdgemm_(const char*, const char*, const int*, const int*, const int*, const double*,
             const double*, const int*, const int*, const int*, const double*, const int*,
             const int*, const int*, const double*, double*, const int*, const int*, const int*);
void pdgesv_(const int*, const int*, double*, const int*, const int*, const int*, int*, double*,
             const int*, const int*, const int*, int*);
void pdposv_(const char*, const int*, const int*, double*, const int*, const int*, const int*,
             double*, const int*, const int*, const int*, int*);
}
// NOLINTEND(readability-identifier-naming, readability-named-parameter)

namespace {

/// Small integers.
double entry(int row, int col) {
  const unsigned mixed = (static_cast<unsigned>(row) * 2654435761U + col) * 2246822519U;
  return static_cast<double>((mixed ^ mixed >> 15) * 3266489917U >> 28) - 7;
}

/// It is positive definite up to an order of a few thousand.
double symmetric_entry(int row, int col) {
  return row == col ? 1000 : entry(std::min(row, col), std::max(row, col)) - 0.5;
}

double solution(int row, int col) { return (row + 3 * col) % 7 - 3; }

/// Each rank has whole columns, dealt out in blocks.
struct Distributed {
  Distributed(int context, int rank, int ranks, int side, double (*value)(int, int))
      : order(side), description{1, context, side, side, side / 6, side / 6, 0, 0, side} {
    for (int col = 0; col < order; ++col) {
      if (col / description[5] % ranks != rank) continue;
      cols.push_back(col);
      for (int row = 0; row < order; ++row) numbers.push_back(value(row, col));
    }
  }

  /// Over every few columns. It is NaN if any difference is.
  template <class Expected>
  [[nodiscard]] double worst_difference(const Expected& expected) const {
    double worst = 0;
    for (std::size_t own = 0; own < cols.size(); own += 1 + order / 64) {
      for (int row = 0; row < order; ++row) {
        const double difference = std::abs(numbers[own * order + row] - expected(row, cols[own]));
        if (std::isnan(difference)) return difference;
        worst = std::max(worst, difference);
      }
    }
    return worst;
  }

  int order;
  std::array<int, 9> description;
  std::vector<int> cols;
  std::vector<double> numbers;
};

}  // namespace

int main(int argc, char** argv) {
  const int order = argc > 1 ? static_cast<int>(std::strtol(argv[1], nullptr, 10)) : 200;
  int rank = 0;
  int ranks = 0;
  int context = 0;
  Cblacs_pinfo(&rank, &ranks);
  Cblacs_get(-1, 0, &context);
  Cblacs_gridinit(&context, "Row", 1, ranks);

  Distributed a(context, rank, ranks, order, entry);
  const Distributed x(context, rank, ranks, order, solution);
  Distributed b(context, rank, ranks, order, entry);
  const int first = 1;
  const double one = 1;
  const double zero = 0;
  pdgemm_("N", "N", &order, &order, &order, &one, a.numbers.data(), &first, &first,
          a.description.data(), x.numbers.data(), &first, &first, x.description.data(), &zero,
          b.numbers.data(), &first, &first, b.description.data());
  const double product_error = b.worst_difference([&](int row, int col) {
    double sum = 0;
    for (int k = 0; k < order; ++k) sum += entry(row, k) * solution(k, col);
    return sum;
  });

  std::vector<int> pivots(2 * static_cast<std::size_t>(order));
  int info = 0;
  pdgesv_(&order, &order, a.numbers.data(), &first, &first, a.description.data(), pivots.data(),
          b.numbers.data(), &first, &first, b.description.data(), &info);
  const double solve_error = b.worst_difference(solution);

  Distributed definite(context, rank, ranks, order, symmetric_entry);
  pdgemm_("N", "N", &order, &order, &order, &one, definite.numbers.data(), &first, &first,
          definite.description.data(), x.numbers.data(), &first, &first, x.description.data(),
          &zero, b.numbers.data(), &first, &first, b.description.data());
  int cholesky_info = 0;
  pdposv_("L", &order, &order, definite.numbers.data(), &first, &first, definite.description.data(),
          b.numbers.data(), &first, &first, b.description.data(), &cholesky_info);
  const double cholesky_error = b.worst_difference(solution);
  std::printf("rank %d: pdgemm errs by %g, pdgesv by %g, and pdposv by %g\n", rank, product_error,
              solve_error, cholesky_error);
  Cblacs_exit(0);
  const bool has_solved =
      info == 0 && cholesky_info == 0 && solve_error < 1e-8 && cholesky_error < 1e-8;
  return product_error == 0 && has_solved ? 0 : 1;
}
