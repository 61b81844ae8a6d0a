// How a kernel that emulates FP32 by parts reads its operands, and which parts it multiplies.
#pragma once

#include <array>

#include "polygemm/element.hpp"

namespace polygemm::core {

/// A number is stored as several narrow ones, each in its own *slot*. For each step of K, a packed
/// row holds the first slots of `together` terms, then their second slots, and so on. The first
/// slot is the high part. The kernel sums high by high from zero in each step, and adds that in
/// FP32. The *mixed* products are so small that the matrix cores may sum them over many steps.
struct Splitting {
  struct Pair {
    int a_slot;
    int b_slot;
  };

  Element element;
  int slots;
  int together;
  int mixed_count;
  std::array<Pair, 5> mixed;
  /// A matrix core's truncation is biased, so after this many steps the mixed products' sum is
  /// added in FP32 too. Zero stands for all of K.
  int steps_per_fold;
  // These powers of two keep the parts from underflowing, and the kernel divides them out.
  int gain;      ///< Of every part.
  int low_gain;  ///< Of the low parts, on top of that.
};

/// A high and a low part, of rows that have been scaled to the top of f16's range.
inline constexpr Splitting in_two_parts{.element = Element::f16,
                                        .slots = 2,
                                        .together = 32,
                                        .mixed_count = 2,
                                        .mixed = {{{1, 0}, {0, 1}}},
                                        .steps_per_fold = 0,
                                        .gain = 0,
                                        .low_gain = 11};

/// A high, a middle and a low part, whose sum is the number itself. The gain makes the last bit of
/// a subnormal f32 a normal bf16. The high part is cut toward zero, so that no sum of high by high
/// exceeds |A||B|, and integers stay exact. The fourth slot has the nearest bf16 instead. It meets
/// the other operand's low part, which halves the error from the products that are left out.
inline constexpr Splitting in_three_parts{.element = Element::bf16,
                                          .slots = 4,
                                          .together = 16,
                                          .mixed_count = 5,
                                          .mixed = {{{2, 3}, {3, 2}, {1, 1}, {1, 0}, {0, 1}}},
                                          .steps_per_fold = 64,
                                          .gain = 23,
                                          .low_gain = 0};

constexpr Splitting splitting_into(int parts) { return parts == 3 ? in_three_parts : in_two_parts; }

}  // namespace polygemm::core
