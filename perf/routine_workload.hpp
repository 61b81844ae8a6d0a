// The matrices on which a routine is timed, and the check of its result.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "verify/machine.hpp"

namespace polygemm::perf {

struct RoutineCase {
  Routine routine = Routine::syrk;
  Element element = Element::f64;
  std::int64_t n = 0;      ///< The side of the square matrix.
  std::int64_t other = 1;  ///< The rank of an update, or the other side of B.
  Side side = Side::left;
  Triangle triangle = Triangle::lower;
  Transpose transpose = Transpose::none;
  Diagonal diagonal = Diagonal::stored;
  double beta = 0;
};

std::string to_string(const RoutineCase& own);

/// Reads ROUTINE:ELEMENT:N[xOTHER], or draws the cases of ROUTINE:COUNT.
std::vector<RoutineCase> routine_cases(const std::string& spelling, std::mt19937_64& engine);

/// Column-major matrices of normal numbers. One that is solved with by substitution or by Cholesky
/// gets a diagonal that makes it well-conditioned.
class RoutineWorkload {
 public:
  /// Drawing billions of numbers would take far longer than the routine. So the columns are
  /// stretches of one pool, which overlap at different shifts.
  struct Drawing {
    std::vector<std::byte> pool;
    std::vector<std::int64_t> starts;
    std::vector<std::byte> diagonal;  ///< Empty unless it is drawn apart.
  };

  RoutineWorkload(const verify::Machine& machine, const RoutineCase& own, std::uint64_t seed);

  [[nodiscard]] const RoutineCall& call() const { return call_; }
  [[nodiscard]] bool can_repeat() const { return call_.routine <= Routine::trsm; }

  /// Restores the inputs, and returns the device's seconds for each of so many calls.
  [[nodiscard]] double time(const std::function<void()>& run, int calls) const;

  /// After one call, the residual on a random vector, as a share of what rounding may leave.
  [[nodiscard]] double error_share() const;

 private:
  struct Stored {
    ConstMatrix matrix;
    Drawing drawing;
    bool is_written = false;
    verify::Memory original{nullptr, nullptr};
    verify::Memory current{nullptr, nullptr};
  };

  void fill(Stored& stored) const;

  const verify::Machine& machine_;
  RoutineCall call_;
  std::array<Stored, 3> stored_;
  verify::Memory pivots_;
};

}  // namespace polygemm::perf
