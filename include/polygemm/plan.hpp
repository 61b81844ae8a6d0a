#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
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
///
/// If the bound `is_normwise`, the 2-norm of the element's row of |A|, times that of its column of
/// |B|, stands in place of |A| |B|. Only a normwise accuracy allows that.
struct ErrorBound {
  double relative = 0;
  double output_rounding = 0;
  double sum_underflow = 0;
  double output_underflow = 0;
  double a_flushed_below = 0;
  double b_flushed_below = 0;
  bool is_normwise = false;
};

struct Refusal {
  std::string kernel;
  std::string reason;
};

/// One step of a plan, for programs to read. Its description may be reworded in any release.
struct PlanStep {
  // The values are part of the binary interface: add at the end.
  enum class Kind : std::uint8_t {
    offload,          ///< Copies `count` blocks of D, with their operands, to a GPU and back.
    gather,           ///< Copies a batch by pointers to a strided one, `count` matrices at a time.
    each_group,       ///< Takes each group as a product of its own.
    expand,           ///< Makes a dense copy of a 2:4 operand.
    prune,            ///< Makes a 2:4 copy of a dense operand.
    check_finite,     ///< Looks for NaN and infinity in an operand that is rounded.
    quantize,         ///< Rounds a whole matrix to `element`.
    find_scales,      ///< Finds the scales for a rounding that a later step makes.
    pack,             ///< Copies values for the kernel, as `element`.
    pack_metadata,    ///< The same for block scales or 2:4 positions.
    embed,            ///< Treats a complex product as a real one.
    row_statistics,   ///< Measures the rows of A and the columns of B, for an emulation.
    multiply,         ///< Runs the kernel.
    scaled_multiply,  ///< Runs a kernel that applies block scales in its loop.
    split_k_reduction,  ///< Adds the sums of `count` splits of K.
    combine,            ///< Makes D from an emulation's sums, or from C alone.
    subnormal_guard,    ///< Takes another kernel if this one would flush a number.
    guard,              ///< Takes a slower route if the data does not suit this one.
    post_ops,           ///< Applies the epilogue in `count` passes, so 0 if it is fused.
    tuned,              ///< Says that the tuning file chose the kernel.
    stack,              ///< Takes the `count` matrices of a batch that share an operand as one.
    routine,            ///< Builds a routine other than GEMM from `count` products.
  };

  Kind kind;
  std::string description;
  char matrix = 0;  ///< 'A', 'B' or 'D', if the step is for one of them.
  std::optional<Element> element{};
  std::int64_t count = 1;

  friend bool operator==(const PlanStep&, const PlanStep&) = default;
};

/// The enumerator's name.
std::string to_string(PlanStep::Kind kind);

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
  std::vector<std::string> steps;  ///< The descriptions of `step_data`.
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
  std::vector<PlanStep> step_data{};

  [[nodiscard]] std::string explain() const;
};

}  // namespace polygemm
