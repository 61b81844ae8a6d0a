// The steps that find scales, apply them and convert between formats. As in arguments.hpp, every
// operand is rows x K.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/arguments.hpp"
#include "core/steps/row_shift_steps.hpp"
#include "polygemm/quantize.hpp"

namespace polygemm::core {

/// How a pack represents a number for a kernel that has no matching element type.
enum class Recoding : std::uint8_t {
  none,
  /// Halved, for an element whose exponent bias is one more. The epilogue doubles the sum.
  halved,
  /// A tf32 becomes `tf32_parts` consecutive bf16. Their products with the other operand's parts
  /// sum to the exact tf32 product.
  first_in_parts,
  second_in_parts,
};
inline constexpr int tf32_parts = 4;

POLYGEMM_HD constexpr bool is_in_parts(Recoding recoding) {
  return recoding == Recoding::first_in_parts || recoding == Recoding::second_in_parts;
}

/// Copies an operand into the layout and element that a kernel reads. It divides `source` by
/// `divisors`, rounds to `rounding`, and stores that in the destination's element, which holds it
/// exactly unless the plan narrows the operand.
struct PackStep {
  ScaledMatrix source;
  RowScales divisors;
  Element rounding;
  Matrix destination;
  Recoding recoding = Recoding::none;
  Predicate predicate{};
};

/// Finds the largest magnitude in each row of `source`, and updates `scales` as `goal` says. Unless
/// the goal is `marks`, `scales` is FP32, and rows x 1 or 1 x 1 for each matrix.
struct ScaleStep {
  enum class Goal : std::uint8_t {
    scales,          ///< Finds the scales that fit the source into the range of `element`.
    largest_finite,  ///< Raises each entry to the largest finite magnitude that it covers.
    largest,         ///< Like `largest_finite`, but infinities count, and a NaN beats everything.
    marks,           ///< Fills the row of `scales` for each row that holds a NaN or an infinity.
  };

  Source source;
  Element element;
  Matrix scales;
  Goal goal = Goal::scales;
  std::uint64_t mark = 0;  ///< The code that a marked row is filled with.
  /// Rows of the source that share a row of `scales`, or `Block::whole`.
  std::int32_t rows_per_mark = 1;
};

/// How the scale of a block follows from its largest magnitude.
struct ScaleChoice {
  ScaleRule rule = ScaleRule::floor;
  /// The scale is a power of two in any encoding, as for elements wider than a byte.
  bool in_powers_of_two = false;
  /// The exponent that a power-of-two scale gives the block's largest magnitude.
  int top_exponent = 0;
  float largest = 0;  ///< The largest value of an element under a scale of one.
};

/// Divides `source` by `scales` and rounds it to the element of `codes`. On the host, `codes` may
/// be null if only the scales are wanted.
struct QuantizeStep {
  Source source;
  Matrix codes;
  BlockScales scales{};
  /// The memory of `scales`, if the step finds them. Otherwise they are given, in FP32.
  void* found_scales = nullptr;
  ScaleChoice choice{};
  RowScales
      tensor_largest{};  ///< Each matrix's largest finite magnitude, for two levels of scales.
  float* seen_largest = nullptr;  ///< Raised to the source's largest finite magnitude.
  bool saturates = true;
  bool is_stochastic = false;
  std::uint64_t seed = 0;
  /// A number that exceeds the element's largest value by at most this fraction is stored as that
  /// value, even where the element does not saturate.
  double leeway = 0;
};

/// Multiplies codes by their block scales, into a wider element. It finds and takes out the rows'
/// shifts, if those are used. The result is exact in every row that is not `Excess::unfit`.
struct WidenStep {
  ConstMatrix codes;
  BlockScales blocks;
  Matrix destination;
  RowShifts shifts{};
  Predicate predicate{};
};

/// Widens both operands in one step, which can save a launch. An empty side is skipped.
struct WidenBothStep {
  std::array<WidenStep, 2> sides;
};

struct FillStep {
  Matrix matrix;
  double value = 0;
};

/// Turns the largest magnitude of each matrix, in place, into its tensor scale.
struct TensorScaleStep {
  Matrix scales;
  ScaleEncoding block_encoding;
  float largest_element;
};

/// Delayed scaling: sets every entry of `scales` from the history of largest magnitudes, then
/// shifts the history to make room for this call's.
struct HistoryStep {
  DelayedScaling delayed;
  Element element;
  Matrix scales;
};

/// Gathers statistics of how a quantised result differs from its source. It reduces in rounds, so
/// that every backend adds in the same order. The first round reads the matrices, and each later
/// one merges the `parts` that the last one left.
struct TallyStep {
  Source source;
  Source result;
  const Statistics* parts = nullptr;
  std::int64_t part_count = 0;
  Statistics* tallies = nullptr;
  std::int64_t count = 0;
};

}  // namespace polygemm::core
