// The steps that find, apply and move scales. As in steps.hpp, K runs along the rows.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/arguments.hpp"
#include "polygemm/quantize.hpp"

namespace polygemm::core {

/// How a pack spells a number for a kernel that has no element like it.
enum class Recoding : std::uint8_t {
  none,
  halved,  ///< For an element whose bias is one more. The epilogue doubles the sum again.
  /// A tf32 as `tf32_parts` neighbouring bf16, whose products with those of the other side sum to
  /// the exact product.
  first_in_parts,
  second_in_parts,
};
inline constexpr int tf32_parts = 4;

POLYGEMM_HD constexpr bool is_in_parts(Recoding recoding) {
  return recoding == Recoding::first_in_parts || recoding == Recoding::second_in_parts;
}

/// Divides `source` by `divisors`, rounds to `rounding`, and stores that in the destination's
/// element, which holds it exactly unless the plan narrows the operand.
struct PackStep {
  ScaledMatrix source;
  RowScales divisors;
  Element rounding;
  Matrix destination;
  Recoding recoding = Recoding::none;
  Predicate predicate{};
};

/// Searches each row of `source` for its largest magnitude, and writes what follows from that to
/// `scales`. Except for marks, `scales` is FP32, and rows x 1 or 1 x 1 for each matrix.
struct ScaleStep {
  enum class Goal : std::uint8_t {
    scales,          ///< Those that fit the source to `element`.
    largest_finite,  ///< Raises each entry to the largest finite magnitude that it covers.
    largest,         ///< The same with infinities, and with NaN on top.
    marks,           ///< Fills the row of `scales` for each row that holds a NaN or an infinity.
  };

  Source source;
  Element element;
  Matrix scales;
  Goal goal = Goal::scales;
  std::uint64_t mark = 0;          ///< The code that a marked row is filled with.
  std::int32_t rows_per_mark = 1;  ///< Of the source, or `Block::whole`.
};

/// How the scale of a block follows from its largest magnitude.
struct ScaleChoice {
  ScaleRule rule = ScaleRule::floor;
  bool in_powers_of_two = false;  ///< Whatever the encoding, as for elements wider than a byte.
  int top_exponent = 0;           ///< Where a power of two puts the largest magnitude.
  float largest = 0;              ///< Of an element under a scale of one.
};

/// Rounds `source` over `scales` to the element of `codes`. On the host, these may be null if only
/// the scales are wanted.
struct QuantizeStep {
  Source source;
  Matrix codes;
  BlockScales scales{};
  void* found_scales =
      nullptr;  ///< The same memory, if the step chooses them. Otherwise they are FP32.
  ScaleChoice choice{};
  RowScales
      tensor_largest{};  ///< Each matrix's largest finite magnitude, for two levels of scales.
  float* seen_largest = nullptr;  ///< Raised to the source's largest finite magnitude.
  bool saturates = true;
  bool is_stochastic = false;
  std::uint64_t seed = 0;
  /// A number that passes the element's largest by no more than this share of it is stored as that
  /// largest, even where the element does not saturate.
  double leeway = 0;
};

/// Multiplies codes by their block scales, into a wider element. That is exact while the exponent
/// of an E8M0 scale is within the window, or its elements are zero.
struct WidenStep {
  ConstMatrix codes;
  BlockScales blocks;
  Matrix destination;
  /// If set, each row's top scale is moved to the top of the window, and what is left goes here.
  Matrix row_scales{};
  int least_exponent = 0;
  int most_exponent = 0;
  std::uint64_t* guard = nullptr;  ///< Set to `alarm` if the result is not exact.
  std::uint64_t alarm = 0;
  Predicate predicate{};
};

/// Both operands together, which can spare a launch. A side that is empty does nothing.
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

/// Sets every entry of `scales` from the history, then makes room in that for this call.
struct HistoryStep {
  DelayedScaling delayed;
  Element element;
  Matrix scales;
};

/// Compares a result with its source in rounds, so that the sums have one order everywhere. The
/// first round reads the matrices, and each later one merges `parts`.
struct TallyStep {
  Source source;
  Source result;
  const Statistics* parts = nullptr;
  std::int64_t part_count = 0;
  Statistics* tallies = nullptr;
  std::int64_t count = 0;
};

/// Writes a `rows` x `cols` grid of scales, each equal to that of its block's first element in a
/// panel of `panel_rows` x `depth`. Those beyond the panel are `padding`. Strides step over tiles.
struct CopyScalesStep {
  BlockScales from;
  ScaleTiling from_tiling{};
  Matrix to;
  ScaleTiling to_tiling{};
  Block block;
  ScaleEncoding encoding;
  std::int64_t panel_rows;
  std::int64_t depth;
  double padding = 1;
};

}  // namespace polygemm::core
