// Widens elements of a byte or less at memory speed, folding in any one-byte scales. It gives the
// values of the sweeps wherever those are exact. The products need no rounding, so their codes are
// taken from FP32's top bits.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/pieces.hpp"
#include "backends/common/passes/runs.hpp"
#include "backends/common/passes/warp_team.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/sweeps/widen.hpp"

namespace polygemm::common {

template <Element From, Element To>
class RunWidener {
  static constexpr int bits = size_bits(From);
  static constexpr int exponent_bits = detail::traits(From).exponent_bits;
  static constexpr int run = widened_run(To);
  static constexpr int run_bytes = run * bits / 8;
  static constexpr int words = ceil_div(run_bytes, 4);
  static constexpr int at_once = widened_runs_at_once;
  static constexpr bool gives_bytes = size_bytes(To) == 1;
  static constexpr bool may_shift = To == Element::e5m2 || To == Element::bf16;
  /// Gives FP32's exponent field the bias of a destination of one byte.
  static constexpr int rebias = gives_bytes ? detail::traits(To).bias - 127 : 0;
  static constexpr std::uint32_t least_special = From == Element::e4m3   ? 0x7f
                                                 : From == Element::e5m2 ? 0x7c
                                                                         : 0;

 public:
  POLYGEMM_DEVICE explicit RunWidener(const WidenRuns& plan) : plan_(plan), step_(plan.step) {}

  POLYGEMM_DEVICE void run_pieces(std::uint32_t block, std::uint32_t blocks) const {
    constexpr int warps = pass_threads / simt::lanes;
    POLYGEMM_UNROLL_BY(1)
    for (std::uint32_t piece = block * warps + simt::warp(); piece < plan_.pieces;
         piece += blocks * warps)
      run_piece(piece);
  }

 private:
  struct Run {
    std::uint32_t word[words];
  };

  /// One lane's part of a piece of a row.
  struct Piece {
    const std::uint8_t* from;
    const std::uint8_t* scales;
    std::int64_t scale_stride;
    std::uint8_t* to;
    int runs_left;  ///< Runs in the row from this lane's first one on.
  };

  [[nodiscard]] POLYGEMM_DEVICE bool lacks_scales() const {
    return To != Element::e5m2 && step_.blocks.data == nullptr;
  }

  /// The piece's row, counted through all matrices, and where that starts.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t line_of(std::uint32_t piece) const {
    return piece / plan_.pieces_per_row;
  }
  [[nodiscard]] POLYGEMM_DEVICE Position start_of(std::uint32_t piece) const {
    const auto rows = static_cast<std::uint32_t>(step_.codes.rows);
    return {line_of(piece) / rows, line_of(piece) % rows, 0};
  }

  [[nodiscard]] POLYGEMM_DEVICE int scales_per_row() const {
    return (static_cast<int>(step_.codes.cols - 1) / run >> plan_.block_bits) + 1;
  }

  [[nodiscard]] POLYGEMM_DEVICE Piece own_part_of(std::uint32_t piece) const {
    const Position start = start_of(piece);
    const int first =
        static_cast<int>(piece % plan_.pieces_per_row) * at_once * simt::lanes + simt::lane();
    const auto* from = static_cast<const std::uint8_t*>(step_.codes.data) +
                       offset_of(step_.codes, start) * bits / 8;
    // Absent scales are loaded from a valid dummy address and then replaced, so that no load waits
    // on a branch.
    const auto* scales = lacks_scales() ? from
                                        : static_cast<const std::uint8_t*>(step_.blocks.data) +
                                              offset_of(step_.blocks, start);

    auto* to = static_cast<std::uint8_t*>(step_.destination.data) +
               offset_of(step_.destination, start) * size_bytes(To);
    // A block of scales is never longer than one run per lane, so a lane's scales are evenly
    // spaced.
    return {from + std::int64_t{first} * run_bytes,
            scales + (first >> plan_.block_bits) * step_.blocks.col_stride,
            (simt::lanes >> plan_.block_bits) * step_.blocks.col_stride,
            to + std::int64_t{first} * chunk_bytes, plan_.runs - first};
  }

  POLYGEMM_DEVICE void run_piece(std::uint32_t piece) const {
    const Piece own = own_part_of(piece);
    Run loaded[at_once] = {};
    std::uint32_t codes[at_once] = {};
    POLYGEMM_UNROLL
    for (int i = 0; i < at_once; ++i) {
      if (i * simt::lanes >= own.runs_left) continue;
      loaded[i] = load(own.from + i * simt::lanes * run_bytes);
      codes[i] = load_global<std::uint8_t>(own.scales, i * own.scale_stride);
    }
    if (lacks_scales()) {
      POLYGEMM_UNROLL
      for (std::uint32_t& code : codes) code = detail::e8m0_bias;
    }
    Shift shift;
    const bool finds_shift = may_shift && plan_.finds_shifts;
    if (finds_shift) {
      shift = shift_for(step_.shifts, span_of_scales<WarpTeam>(blocks_as_e8m0(), start_of(piece),
                                                               scales_per_row()));
    } else if (may_shift) {
      shift.bits = recorded_shift(step_.shifts, line_of(piece));
    }
    const bool needs_elements = finds_shift && !is_ordinary(shift);
    shift.excess = {};  // Either it is zero already, or it is found again below.
    const bool is_done = !needs_elements && widen_quickly(own, loaded, codes, shift.bits);
    // What follows works its addresses out again, since the registers could not hold them too.
    const auto again = [piece] {
      return static_cast<std::uint32_t>(simt::anew(static_cast<int>(piece)));
    };
    if (needs_elements) {
      ConstMatrix elements = step_.codes;
      elements.element = From;
      shift = shift_for(step_.shifts,
                        span_of_numbers<WarpTeam>(elements, blocks_as_e8m0(), start_of(again()),
                                                  scales_per_row(), true));
    }
    if (finds_shift && simt::lane() == 0 && again() % plan_.pieces_per_row == 0) {
      record(step_.shifts, line_of(again()), shift);
      report(step_.shifts, shift.excess);
    }
    if (!is_done) widen_carefully(own_part_of(again()), shift.bits);
  }

  /// Only E8M0 scales are shifted, and saying so spares the code for the others.
  [[nodiscard]] POLYGEMM_DEVICE BlockScales blocks_as_e8m0() const {
    BlockScales blocks = step_.blocks;
    blocks.encoding = ScaleEncoding::e8m0;
    return blocks;
  }

  /// The fast path. It returns false if it met a special code or a scale outside the window, and
  /// the piece must then be redone.
  [[nodiscard]] POLYGEMM_DEVICE bool widen_quickly(const Piece& own, const Run (&loaded)[at_once],
                                                   const std::uint32_t (&codes)[at_once],
                                                   int shift) const {
    const bool is_e8m0 = step_.blocks.encoding == ScaleEncoding::e8m0;
    const int code_of_one = detail::e8m0_bias - step_.blocks.exponent_offset + shift;
    const Binades& exact = step_.shifts.rule.exact;
    const int least = is_e8m0 ? greater(code_of_one + exact.least, 0) : 0;
    const int most = is_e8m0 ? lesser(code_of_one + exact.most, 0xfe)
                     : step_.blocks.encoding == ScaleEncoding::ue4m3 ? 0x7e
                                                                     : 0xfe;
    // One integer multiply-add and one FP32 multiply decode either kind of scale.
    const std::uint32_t unit = is_e8m0 ? 1U << 23 : 1U << 20;
    const std::uint32_t base =
        is_e8m0 ? static_cast<std::uint32_t>(127 + rebias - code_of_one) << 23 : 0;
    const float gain = is_e8m0 ? 1 : plan_.scale.gain();
    std::uint32_t farthest = 0;
    std::uint32_t carries = 0;
    POLYGEMM_UNROLL
    for (int i = 0; i < at_once; ++i) {
      float values[run];
      POLYGEMM_UNROLL
      for (int j = 0; j < run; ++j) values[j] = element_of(loaded[i], j);
      carries |= special_carries(loaded[i]);
      const simt::Chunk chunk = narrowed(values, as_float(codes[i] * unit + base) * gain);
      if (i * simt::lanes >= own.runs_left) continue;
      farthest = greater(farthest, codes[i] - least);
      store_global(own.to, i * simt::lanes, chunk);
    }
    const auto width = static_cast<std::uint32_t>(most - least);
    return least <= most && farthest <= width && (carries & 0x80808080) == 0;
  }

  POLYGEMM_DEVICE void widen_carefully(const Piece& own, int shift) const {
    POLYGEMM_UNROLL_BY(1)
    for (int i = 0; i < at_once && i * simt::lanes < own.runs_left; ++i) {
      const Run loaded = load(own.from + i * simt::lanes * run_bytes);
      const int code = lacks_scales() ? detail::e8m0_bias
                                      : load_global<std::uint8_t>(own.scales, i * own.scale_stride);
      float values[run];
      POLYGEMM_UNROLL
      for (int j = 0; j < run; ++j) values[j] = with_specials(loaded, j);
      store_global(own.to, i * simt::lanes, narrowed(values, scale_for(code, shift)));
    }
  }

  static POLYGEMM_DEVICE float as_float(std::uint32_t word) {
    return detail::bit_cast<float>(word);
  }
  static POLYGEMM_DEVICE std::uint32_t as_bits(float value) {
    return detail::bit_cast<std::uint32_t>(value);
  }
  static POLYGEMM_DEVICE float power_of_two(int exponent) {
    return as_float(static_cast<std::uint32_t>(exponent + 127) << 23);
  }

  static POLYGEMM_DEVICE Run load(const std::uint8_t* from) {
    constexpr int unit_bytes = lesser(run_bytes & -run_bytes, 8);
    Run loaded{};
    POLYGEMM_UNROLL
    for (int byte = 0; byte < run_bytes; byte += unit_bytes) {
      const auto unit = load_global<CodeOfSize<unit_bytes>>(from + byte, 0);
      loaded.word[byte / 4] |= static_cast<std::uint32_t>(unit) << byte % 4 * 8;
      if constexpr (unit_bytes == 8)
        loaded.word[byte / 4 + 1] = static_cast<std::uint32_t>(std::uint64_t{unit} >> 32);
    }
    return loaded;
  }

  [[nodiscard]] POLYGEMM_DEVICE float scale_for(int code, int shift) const {
    const ScaleEncoding encoding = step_.blocks.encoding;
    if (encoding == ScaleEncoding::e8m0) {
      // Outside the window, only zeros and NaNs need come out right.
      const int exponent = code - detail::e8m0_bias + step_.blocks.exponent_offset - shift + rebias;
      return code == detail::e8m0_nan ? as_float(nan_f32_bits)
                                      : power_of_two(lesser(greater(exponent, -127), 127));
    }
    const int sign = encoding == ScaleEncoding::ue4m3 ? 0x80 : 0x100;
    const float magnitude = plan_.scale.magnitude_of(code & (sign - 1));
    return (code & (sign - 1)) == sign - 1 ? as_float(nan_f32_bits)
           : code >= sign                  ? -magnitude
                                           : magnitude;
  }

  /// Shifts code `index` to the top of a word. The lower bits are garbage.
  static POLYGEMM_DEVICE std::uint32_t raised(const Run& loaded, int index) {
    const int word = index * bits / 32;
    const int end = index * bits % 32 + bits;
    if (end <= 32) return loaded.word[word] << (32 - end);
    return loaded.word[word] >> (end - 32) | loaded.word[lesser(word + 1, words - 1)] << (64 - end);
  }

  /// Decodes an element, correctly unless it is a NaN or an infinity.
  static POLYGEMM_DEVICE float element_of(const Run& loaded, int index) {
    const auto code = static_cast<std::int32_t>(raised(loaded, index));
    if constexpr (is_integer(From)) {
      return as_float(static_cast<std::uint32_t>((code >> (32 - bits)) + 0x4b400000)) - 0x1.8p23F;
    } else {
      constexpr std::uint32_t fields = ((1U << (bits - 1)) - 1)
                                       << (23 - detail::traits(From).fraction_bits);
      return as_float(static_cast<std::uint32_t>(code >> (8 - exponent_bits)) &
                      (0x80000000 | fields)) *
             power_of_two(127 - detail::traits(From).bias);
    }
  }

  /// The top bit of a byte is set if an element there is infinite or NaN.
  static POLYGEMM_DEVICE std::uint32_t special_carries(const Run& loaded) {
    std::uint32_t carries = 0;
    POLYGEMM_UNROLL
    for (const std::uint32_t word : loaded.word)
      carries |= (word & 0x7f7f7f7f) + (0x80 - least_special) * 0x01010101;
    return least_special == 0 ? 0 : carries;
  }

  static POLYGEMM_DEVICE float with_specials(const Run& loaded, int index) {
    const float value = element_of(loaded, index);
    const std::uint32_t magnitude = raised(loaded, index) >> 24 & 0x7f;
    if (least_special == 0 || magnitude + 1 <= least_special) return value;
    return copysignf(as_float(magnitude == 0x7c ? infinite_f32_bits : nan_f32_bits), value);
  }

  static POLYGEMM_DEVICE std::uint32_t tops_of(float low, float high) {
#ifdef __CUDA_ARCH__
    return __byte_perm(as_bits(low), as_bits(high), 0x7632);
#else
    return as_bits(low) >> 16 | (as_bits(high) & 0xffff0000);
#endif
  }

  static POLYGEMM_DEVICE simt::Chunk narrowed(float (&values)[run], float scale) {
    POLYGEMM_UNROLL
    for (float& value : values) value *= scale;
    simt::Chunk chunk{};
    POLYGEMM_UNROLL
    for (int i = 0; i < 4; ++i) {
      if constexpr (gives_bytes) {
        const auto bytes_of = [](std::uint32_t tops) {
          return (tops << (8 - detail::traits(To).exponent_bits) & 0x7f007f00) |
                 (tops & 0x80008000);
        };
        chunk[i] = bytes_of(tops_of(values[4 * i], values[4 * i + 2])) >> 8 |
                   bytes_of(tops_of(values[4 * i + 1], values[4 * i + 3]));
      } else if constexpr (To == Element::f16) {
        chunk[i] = simt::to_f16(values[2 * i]) | std::uint32_t{simt::to_f16(values[2 * i + 1])}
                                                     << 16;
      } else {
        chunk[i] = tops_of(values[2 * i], values[2 * i + 1]);
      }
    }
    return chunk;
  }

  const WidenRuns& plan_;
  const core::WidenStep& step_;
};

}  // namespace polygemm::common
