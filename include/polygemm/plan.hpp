#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "polygemm/format.hpp"
#include "polygemm/options.hpp"

namespace polygemm {

/// Barring overflow, every element of D differs from the exact result by at most
///
///     relative * (|alpha| |A| |B| + |beta| |C|) + output_rounding * |exact|
///       + sum_underflow * |alpha * scale of A * scale of B| + output_underflow
///
/// where |A| and |B| count a subnormal element as its format's least normal number, and the scales
/// of the last line are those per tensor or per row. For complex numbers, |x| is the modulus.
///
/// The accuracy `fast` lets some hardware flush subnormal inputs. Any term whose element of A is
/// smaller than `a_flushed_below`, or of B than `b_flushed_below`, before scaling, may then be lost
/// as well. Both are zero at every other accuracy.
struct ErrorBound {
  double relative = 0;
  double output_rounding = 0;
  double sum_underflow = 0;
  double output_underflow = 0;
  double a_flushed_below = 0;
  double b_flushed_below = 0;
};

struct Refusal {
  std::string kernel;
  std::string reason;
};

/// What a call would do. Its times come from the cost model and are predictions.
struct Plan {
  std::string backend;
  std::string target;
  std::string kernel;
  std::string instruction;
  std::string evidence;
  std::string locked_kernel{};  ///< One that it would choose if `polygemm selftest` had passed it.
  Format a_format;              ///< The formats whose exact product the result is judged against.
  Format b_format;
  Rounding rounding;
  Accuracy accuracy;
  Emulation emulation = Emulation::off;  ///< The method that it takes, and never `automatic`.
  int products = 1;  ///< That the kernel runs for each one asked for, on well-scaled data.
  std::vector<std::string> steps;
  std::vector<std::string> warnings;
  std::vector<Refusal> refused;
  ErrorBound error_bound;
  std::size_t workspace_bytes = 0;
  double tile_efficiency = 1;  ///< The share of the tiles' volume that lies inside the problem.
  double wave_efficiency = 1;  ///< The share of processors that are busy, over all waves.
  double arithmetic_intensity = 0;  ///< Operations per byte that must cross the memory bus.
  Format peak_format{};  ///< What the kernel multiplies, or the operands' element if it emulates.
  double peak = 0;   ///< The catalogue's for that, in operations per second; zero if it has none.
  double ridge = 0;  ///< The intensity at which the memory's bandwidth would sustain that peak.
  bool limited_by_memory = false;
  double predicted_seconds = 0;

  [[nodiscard]] std::string explain() const;
};

}  // namespace polygemm
