// The arguments of the two passes that quantise and widen block formats at memory speed. In both, a
// lane works in FP32 on *runs*: consecutive elements along K that share a scale.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/pieces.hpp"
#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::common {

/// Rounds FP32 magnitudes to a float of a byte or less, by adding a number whose last bit is one
/// unit of the result.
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

  /// The factor that turns a code into its value, once its fields are aligned with FP32's.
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

/// The bytes that a thread block loads at once, which is 128 x 128 elements of a 16-bit source.
inline constexpr int quantized_patch_bytes = 32 << 10;
POLYGEMM_HD constexpr int quantized_turns(int source_bytes) {
  return quantized_patch_bytes / (pass_threads * quantized_run * source_bytes);
}

/// A thread block takes a *patch* of the matrix, several rows at a time in *turns*. In each turn,
/// adjacent threads take adjacent runs of a row, `1 << across_bits` to a row.
struct QuantizeRuns {
  enum class Job : std::uint8_t {
    /// Writes each matrix's largest magnitude to `step.found_scales`, and rounds nothing.
    find_largest,
    given_scales,
    row_blocks,   ///< Each block of scales is one row high, and lies on adjacent lanes.
    tall_blocks,  ///< Each block of scales is a whole patch.
  };

  core::QuantizeStep step;
  Job job;
  int across_bits;
  int block_bits;  ///< A block of scales is `1 << block_bits` runs deep.
  int patch_rows;
  std::uint32_t patches_across;
  std::uint32_t patches_down;
  bool loads_chunks;
  int whole_runs;       ///< The number of complete runs in a row.
  int lanes_per_block;  ///< The lanes that share a scale.
  int bits;
  std::int64_t code_bytes_per_turn;
  std::int64_t scales_per_turn;
  NarrowFloat scale;
  bool counts_non_finite;  ///< Whether NaN and infinity count as largest magnitudes.
  std::uint32_t nan_code;
  std::uint32_t infinity_code;  ///< The code of +infinity, or zero if the element has no NaN.
  /// The bits of an FP32 number that a floating-point element keeps, or zero for an integer.
  std::uint32_t element_bits_in_f32;
};

/// A warp takes a piece of a row at a time, and each lane this many runs of it.
inline constexpr int widened_runs_at_once = 8;

/// The widening of one operand.
struct WidenRuns {
  core::WidenStep step;
  int runs;  ///< The number of complete runs in a row.
  std::uint32_t pieces_per_row;
  std::uint32_t pieces;
  int block_bits;
  NarrowFloat scale;
  /// Each piece finds its row's shift. Otherwise an earlier pass has recorded it.
  bool finds_shifts;
};

/// One launch widens both operands if it can. Otherwise the second gets no thread blocks.
struct WidenRunsOfTwo {
  WidenRuns sides[2];
  std::uint32_t first_blocks;
};

/// The length of a run, which widens to one 16-byte chunk.
POLYGEMM_HD constexpr int widened_run(Element to) { return chunk_bytes / size_bytes(to); }

}  // namespace polygemm::common
