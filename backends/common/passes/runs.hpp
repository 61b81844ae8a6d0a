// The plans of the two passes that keep pace with memory on block formats. In both, a lane takes
// runs of neighbours along K that share a scale, and works on them in FP32.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/pieces.hpp"
#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::common {

/// Rounds magnitudes in FP32 to a float of a byte or less, by adding a number whose last bit is the
/// unit of the result's.
class NarrowFloat {
 public:
  POLYGEMM_HD explicit NarrowFloat(const detail::ElementTraits& element)
      : largest_(static_cast<float>(detail::SmallFloat(element).largest())),
        least_normal_bits_(static_cast<std::uint32_t>(128 - element.bias) << 23),
        dropped_bits_(23 - element.fraction_bits) {}

  [[nodiscard]] POLYGEMM_HD float largest() const { return largest_; }

  /// The low 23 bits hold the saturated code plus `offset()`.
  [[nodiscard]] POLYGEMM_HD std::uint32_t offset_code_of(float magnitude) const {
    using detail::bit_cast;
    const float clamped = fminf(magnitude, largest_);
    const std::uint32_t binade =
        greater(bit_cast<std::uint32_t>(clamped) & infinite_f32_bits, least_normal_bits_);
    const float sum =
        fmaf(bit_cast<float>(binade), bit_cast<float>((127 + dropped_bits_) << 23), clamped);
    return bit_cast<std::uint32_t>(sum) + (binade >> dropped_bits_);
  }
  [[nodiscard]] POLYGEMM_HD std::uint32_t offset() const {
    return least_normal_bits_ >> dropped_bits_;
  }
  [[nodiscard]] POLYGEMM_HD std::uint32_t code_of(float magnitude) const {
    return (offset_code_of(magnitude) - offset()) & 0xff;
  }

  /// Turns a code, whose fraction is moved to where FP32's starts, into its value.
  [[nodiscard]] POLYGEMM_HD float gain() const {
    return detail::bit_cast<float>((126U << 23) + least_normal_bits_);
  }
  [[nodiscard]] POLYGEMM_HD float magnitude_of(std::uint32_t code) const {
    return detail::bit_cast<float>(code << dropped_bits_) * gain();
  }

 private:
  float largest_;
  std::uint32_t least_normal_bits_;
  std::uint32_t dropped_bits_;
};

inline constexpr int quantized_run = 16;

/// What a block loads at once, which is a square of 128 for a 16-bit source.
inline constexpr int quantized_patch_bytes = 32 << 10;
POLYGEMM_HD constexpr int quantized_turns(int source_bytes) {
  return quantized_patch_bytes / (pass_threads * quantized_run * source_bytes);
}

/// A block of threads takes a patch of the matrix in turns. In each, neighbouring threads take
/// neighbouring runs of a row, `1 << across_bits` to a row.
struct QuantizeRuns {
  enum class Job : std::uint8_t {
    find_largest,  ///< Of each matrix, into `step.found_scales`. Nothing is rounded.
    given_scales,
    row_blocks,   ///< A block's runs are on neighbouring lanes.
    tall_blocks,  ///< A block is the patch.
  };

  core::QuantizeStep step;
  Job job;
  int across_bits;
  int block_bits;  ///< A block is this power of two of runs deep.
  int patch_rows;
  std::uint32_t patches_across;
  std::uint32_t patches_down;
  bool loads_chunks;
  int whole_runs;       ///< In a row.
  int lanes_per_block;  ///< That must agree on a scale.
  int bits;
  std::int64_t code_bytes_per_turn;
  std::int64_t scales_per_turn;
  NarrowFloat scale;
  bool counts_non_finite;  ///< In its search for largest magnitudes.
  std::uint32_t nan_code;
  std::uint32_t infinity_code;  ///< Of a positive one, or zero if the element has no NaN.
  /// The bits of an FP32 number that a floating-point element keeps, or zero for an integer.
  std::uint32_t element_bits_in_f32;
};

/// A warp takes a piece of a row at a time, and each lane this many runs of it.
inline constexpr int widened_runs_at_once = 8;

/// Of one operand.
struct WidenRuns {
  core::WidenStep step;
  int runs;  ///< Whole ones in a row.
  std::uint32_t pieces_per_row;
  std::uint32_t pieces;
  int block_bits;
  NarrowFloat scale;
};

/// One launch takes both operands if it can. The second has no blocks otherwise.
struct WidenRunsOfTwo {
  WidenRuns sides[2];
  std::uint32_t first_blocks;
};

/// Each run becomes one chunk.
POLYGEMM_HD constexpr int widened_run(Element to) { return chunk_bytes / size_bytes(to); }

}  // namespace polygemm::common
