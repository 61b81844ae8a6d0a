// The steps that keep block scales of any size within the range of an FP32 kernel.
//
// Each row of an operand gets a *shift*: a power of two that is taken out of its block scales, and
// that the epilogue puts back as a row scale. What then matters is only how far the scales of one
// row spread. A row that spreads beyond its share of the range has an *excess*, which does no harm
// as long as the row that it meets has as much to spare. Where it has not, a `RepairStep` computes
// that element of D in double.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/multiply.hpp"

namespace polygemm::core {

/// The scales from 2^least to 2^most.
struct Binades {
  int least = 0;
  int most = 0;
};

/// By how many binades some rows, once shifted, pass the spare end of their share. Each member is
/// the largest among those rows, so ordinary rows have all zeros.
struct alignas(4) Excess {
  enum State : std::uint8_t { usual, lowered, unfit };

  std::uint8_t below_in_a = 0;
  std::uint8_t below_in_b = 0;
  std::uint8_t above = 0;
  /// A row is `lowered` if its shift made it smaller, and `unfit` if no shift makes it exact.
  std::uint8_t state = usual;
};

/// Says which excesses the sums of a product can bear.
struct ExcessLimit {
  /// Whether both operands have wide block scales. If only one has, no excess is borne.
  bool is_shared = false;
  /// Whether underflow matters even in rows that were not lowered. Otherwise it loses no more than
  /// it would without the shifts.
  bool is_strict = false;
  int below = 0;  ///< The most that the excesses of A and B may add up to.
};

/// Where the block scales of one operand's rows should lie.
struct ShiftRule {
  Binades exact;  ///< The kernel cannot take any other scale.
  /// A shift is the least that brings a row in here. If none does, it serves the largest scale.
  Binades aimed;
  Binades spare;  ///< A row in here has no excess.
  ExcessLimit limit;
  bool is_of_a = false;
};

/// Where the rows of both operands report. No word needs clearing, as with a `Predicate`.
struct ShiftReport {
  /// The excess of all rows together, under the low half of `alarm` as a tag.
  std::uint64_t* excess = nullptr;
  std::uint64_t* verdict = nullptr;  ///< Set to `alarm` if some element of D could be wrong.
  /// If set, any excess goes here instead, and a `PartnerCheck` then gives the verdict.
  std::uint64_t* doubt = nullptr;
  std::uint64_t* shifted = nullptr;  ///< Set to `alarm` if any row has a shift.
  std::uint64_t alarm = 0;
};

/// The shifts of one operand. Both arrays have an entry for each row of each of its matrices.
struct RowShifts {
  ShiftRule rule{};
  float* scales = nullptr;  ///< If null, the rows are only checked, and every shift is zero.
  Excess* excesses = nullptr;
  ShiftReport report{};

  [[nodiscard]] POLYGEMM_HD bool is_used() const { return report.verdict != nullptr; }
};

/// Copies scales to another layout, block size or encoding. Each scale of `to` is the one that
/// `from` has for the first element of its block, in an operand of `operand_rows` x `depth`. Scales
/// beyond the operand are `padding`. Strides step over whole tiles.
struct CopyScalesStep {
  BlockScales from;
  ScaleTiling from_tiling{};
  Matrix to;
  ScaleTiling to_tiling{};
  Block block;
  ScaleEncoding encoding;
  std::int64_t operand_rows;
  std::int64_t depth;
  double padding = 1;
};

/// Finds the shifts of both operands. A side whose shifts are unused is skipped.
struct ShiftRowsStep {
  struct Side {
    ConstMatrix codes{};
    BlockScales blocks{};
    RowShifts shifts{};
    CopyScalesStep copy{};  ///< If it has a destination, that gets the shifted scales.
  };

  std::array<Side, 2> sides;
  Predicate predicate{};
};

/// An operand without wide block scales is taken to have numbers in this range, as every narrow
/// element has under every narrow scale.
inline constexpr Binades narrow_numbers{-40, 33};

/// Elements with FP32's exponent may lie anywhere. So a shifted row that meets them counts its
/// excess from this many binades inside its share, which is more than they could ever need.
inline constexpr int spare_for_wide_numbers = 192;

/// Looks for a finite number that is too large or too small for the shifted rows that it meets.
struct PartnerCheck {
  ConstMatrix values{};  ///< Of bf16, tf32 or f32.
  ShiftReport report{};
};

/// Computes elements of D in double: those whose row and column have more excess than `limit`
/// allows, or all of them if neither side lists its excesses.
struct RepairStep {
  struct Side {
    const Excess* excesses = nullptr;
    std::int64_t batch_stride = 0;
  };

  ExactStep product;
  Side of_rows{};
  Side of_cols{};
  ExcessLimit limit{};
};

}  // namespace polygemm::core
