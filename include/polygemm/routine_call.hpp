// One call of a routine other than GEMM, as data. routines.hpp has a function for each routine.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>

#include "polygemm/matrix.hpp"
#include "polygemm/options.hpp"
#include "polygemm/plan.hpp"
#include "polygemm/queue.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm {

// The values are part of the binary interface: add at the end.
enum class Routine : std::uint8_t {
  syrk,
  herk,
  syr2k,
  her2k,
  symm,
  hemm,
  trmm,
  trsm,
  potrf,
  potrs,
  posv,
  getrf,
  getrs,
  gesv,
  posv_mixed,
  gesv_mixed,
};

/// The enumerator's name.
std::string to_string(Routine routine);

/// Where the square matrix A stands in a product.
enum class Side : std::uint8_t { left, right };
/// The half of a square matrix that is stored, with its diagonal. The other is never touched.
enum class Triangle : std::uint8_t { lower, upper };
enum class Transpose : std::uint8_t { none, transpose, adjoint };
/// A unit diagonal is taken to hold ones, whatever is stored there.
enum class Diagonal : std::uint8_t { stored, unit };

/// LAPACK's `ipiv`, in the queue's memory: row i was exchanged with row `data[i]`, counted from 1.
struct Pivots {
  const void* data = nullptr;
  int bytes_each = sizeof(std::int32_t);
  std::int64_t count = -1;  ///< Checked against the matrix, unless it is negative.

  constexpr Pivots() = default;
  template <std::signed_integral Integer>
  constexpr Pivots(const Integer* first, std::int64_t size = -1)
      : data(first), bytes_each(sizeof(Integer)), count(size) {}

  friend constexpr bool operator==(const Pivots&, const Pivots&) = default;
};

/// The matrices have the names that BLAS and LAPACK give them, and the routine writes the same ones
/// as there. The X of a mixed solve is `c`. What a routine does not take is ignored.
struct RoutineCall {
  Routine routine = Routine::syrk;
  Side side = Side::left;
  Triangle triangle = Triangle::lower;
  Transpose transpose = Transpose::none;
  Diagonal diagonal = Diagonal::stored;
  Scalar alpha = 1;
  ConstMatrix a{};
  ConstMatrix b{};
  Scalar beta = 0;
  ConstMatrix c{};
  Pivots pivots{};

  friend constexpr bool operator==(const RoutineCall&, const RoutineCall&) = default;
};

struct Outcome {
  /// As in LAPACK: zero, or the first column, counted from 1, whose pivot is zero or not positive.
  std::int64_t info = 0;
  int refinements = 0;     ///< The corrections that a mixed solve made.
  bool fell_back = false;  ///< A mixed solve gave up, and factorised A itself in FP64.

  friend constexpr bool operator==(const Outcome&, const Outcome&) = default;
};

/// A routine that factorises waits for the queue, to learn its `info`. The others do not.
Outcome run_routine(const Queue& queue, const RoutineCall& call, const Options& options = {});

/// Says what `run_routine` would do, or throws its refusal. The kernel and the error bound are
/// those of its largest product. No element is read, and a null pointer stands for an aligned one.
Plan plan_routine(const Queue& queue, const RoutineCall& call, const Options& options = {});

}  // namespace polygemm
