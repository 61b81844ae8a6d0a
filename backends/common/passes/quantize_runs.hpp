// Quantises 16-bit, FP32 and FP64 sources to a byte or less, at memory speed and with the codes
// that the sweeps would give. runs.hpp defines runs, patches and turns.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/division.hpp"
#include "backends/common/passes/table.hpp"

namespace polygemm::common {

/// Each thread loads all its runs of a patch at once, into shared memory that only it reads.
template <int Index>
class RunQuantizer {
  using Job = QuantizeRuns::Job;
  static constexpr int source_bytes = passes[Index].reader.code_bytes;
  static constexpr bool is_stacked = passes[Index].reader.method == Reader::Method::folded;
  static constexpr Element known_element = passes[Index].reader.rounding;
  static constexpr ScaleEncoding known_encoding = passes[Index].scales;
  static constexpr int run = quantized_run;
  static constexpr int chunks = run * source_bytes / chunk_bytes;
  static constexpr int turns = quantized_turns(source_bytes);
  using Real = std::conditional_t<source_bytes == 8, double, float>;
  /// The bits of a magnitude. As integers they order it, with NaN highest.
  using Key = CodeOfSize<sizeof(Real)>;

 public:
  POLYGEMM_DEVICE RunQuantizer(const QuantizeRuns& plan, simt::Shared shared)
      : plan_(plan), step_(plan.step), source_(plan.step.source.matrix.values), shared_(shared) {
    const std::uint32_t band = simt::block_index() / plan.patches_across;
    const int across = simt::thread_index() & ((1 << plan.across_bits) - 1);
    batch_ = band / plan.patches_down;
    patch_ = static_cast<int>(band % plan.patches_down);
    run_ = static_cast<int>(simt::block_index() % plan.patches_across << plan.across_bits) + across;
    length_ = greater(lesser(static_cast<int>(source_.cols) - run_ * run, run), 0);
    first_row_ = patch_ * plan.patch_rows;
    end_row_ = lesser(first_row_ + plan.patch_rows, static_cast<int>(source_.rows));
  }

  POLYGEMM_DEVICE void run_patch() const {
    const int rows_per_load = turns * rows_at_once();
    const bool is_tall = job() == Job::tall_blocks;
    Key largest = 0;
    Key own_top = 0;
    if (is_tall || job() == Job::find_largest) {
      POLYGEMM_UNROLL_BY(1)
      for (int top = first_row_; top < end_row_; top += rows_per_load) {
        load(top);
        POLYGEMM_UNROLL_BY(1)
        for (int turn = 0; turn < turns; ++turn) {
          const Key of_run = largest_of(run_of(turn));
          own_top = greater(own_top, of_run);
          largest = greater(largest, counted(turn, of_run));
        }
      }
      largest = largest_in_block(largest);
    }
    if (job() == Job::find_largest) {
      return raise(static_cast<float*>(step_.found_scales) + batch_ * step_.scales.batch_stride,
                   largest);
    }
    POLYGEMM_UNROLL_BY(1)
    for (int top = first_row_; top < end_row_; top += rows_per_load) {
      if (!is_tall || plan_.patch_rows > rows_per_load) load(top);
      largest = greater(largest, round_turns(top, largest, own_top));
    }
    if (step_.seen_largest != nullptr) raise(step_.seen_largest, largest_in_block(largest));
  }

 private:
  static POLYGEMM_DEVICE float as_float(std::uint32_t bits) {
    return detail::bit_cast<float>(bits);
  }

  [[nodiscard]] POLYGEMM_DEVICE Job job() const { return is_stacked ? Job::row_blocks : plan_.job; }
  [[nodiscard]] POLYGEMM_DEVICE bool is_f16() const {
    return !is_stacked && source_bytes == 2 && source_.element == Element::f16;
  }
  [[nodiscard]] POLYGEMM_DEVICE ScaleEncoding encoding() const {
    return is_stacked ? known_encoding : step_.scales.encoding;
  }
  [[nodiscard]] POLYGEMM_DEVICE int bits() const {
    return is_stacked ? size_bits(known_element) : plan_.bits;
  }

  /// This does not test `length_`, because ptxas 13.0 miscompiles its comparison with its own upper
  /// limit.
  [[nodiscard]] POLYGEMM_DEVICE bool is_whole() const { return run_ < plan_.whole_runs; }

  [[nodiscard]] POLYGEMM_DEVICE int own_row() const {
    return simt::thread_index() >> plan_.across_bits;
  }
  [[nodiscard]] POLYGEMM_DEVICE int rows_at_once() const {
    return pass_threads >> plan_.across_bits;
  }
  [[nodiscard]] static POLYGEMM_DEVICE int slot_of(int turn, int chunk) {
    return ((turn * chunks + chunk) * pass_threads + simt::thread_index()) * chunk_bytes;
  }

  /// What lies outside the matrix reads as zero.
  POLYGEMM_DEVICE void load(int top) const {
    using Code = CodeOfSize<source_bytes>;
    const int row = top + own_row();
    const Code* from = static_cast<const Code*>(source_.data) +
                       offset_of(source_, {batch_, row, std::int64_t{run_} * run});
    const std::int64_t per_turn = rows_at_once() * source_.row_stride;
    if (plan_.loads_chunks && is_whole() && row + (turns - 1) * rows_at_once() < end_row_) {
      simt::Chunk loaded[turns * chunks];
      POLYGEMM_UNROLL
      for (int i = 0; i < turns * chunks; ++i)
        loaded[i] = load_global<simt::Chunk>(from + i / chunks * per_turn, i % chunks);
      POLYGEMM_UNROLL
      for (int i = 0; i < turns * chunks; ++i)
        shared_.store(slot_of(i / chunks, i % chunks), loaded[i]);
      return;
    }
    constexpr int per_chunk = run / chunks;
    POLYGEMM_UNROLL_BY(1)
    for (int turn = 0; turn < turns; ++turn, from += per_turn) {
      const int length = row + turn * rows_at_once() < end_row_ ? length_ : 0;
      simt::Chunk loaded[chunks] = {};
      const Code* next = from;
      POLYGEMM_UNROLL
      for (int i = 0; i < run; ++i, next += source_.col_stride) {
        const std::uint64_t code = i < length ? load_global<Code>(next, 0) : 0;
        loaded[i / per_chunk][i % per_chunk * source_bytes / 4] |= static_cast<std::uint32_t>(code)
                                                                   << i * source_bytes % 4 * 8;
        if constexpr (source_bytes == 8)
          loaded[i / per_chunk][i % per_chunk * 2 + 1] = static_cast<std::uint32_t>(code >> 32);
      }
      POLYGEMM_UNROLL
      for (int i = 0; i < chunks; ++i) shared_.store(slot_of(turn, i), loaded[i]);
    }
  }

  struct Run {
    std::uint32_t words[4 * chunks];
  };

  [[nodiscard]] POLYGEMM_DEVICE Run run_of(int turn) const {
    Run held;
    POLYGEMM_UNROLL
    for (int index = 0; index < chunks; ++index) {
      auto chunk = shared_.load<simt::Chunk>(slot_of(turn, index));
      POLYGEMM_UNROLL
      for (int i = 0; i < 4; ++i) held.words[4 * index + i] = chunk[i];
    }
    return held;
  }

  static POLYGEMM_DEVICE double double_of(const Run& held, int index) {
    return detail::bit_cast<double>(std::uint64_t{held.words[2 * index + 1]} << 32 |
                                    held.words[2 * index]);
  }

  [[nodiscard]] POLYGEMM_DEVICE Key largest_of(const Run& held) const {
    if constexpr (source_bytes == 8) {
      Key key = 0;
      POLYGEMM_UNROLL
      for (int i = 0; i < run; ++i) key = greater(key, magnitude_key(double_of(held, i)));
      return key;
    }
    std::uint32_t largest = 0;
    POLYGEMM_UNROLL
    for (const std::uint32_t word : held.words) {
      largest = source_bytes == 4 ? greater(largest, word & 0x7fffffff)
                                  : greater_halves(largest, word & 0x7fff7fff);
    }
    if constexpr (source_bytes == 4) return largest;
    const std::uint32_t code = greater(largest >> 16, largest & 0xffff);
    if (!is_f16()) return code << 16;
    return detail::bit_cast<std::uint32_t>(simt::from_f16(static_cast<std::uint16_t>(code))) &
           0x7fffffff;
  }

  /// The largest magnitude in a run that counts toward its scale. That is `largest`, unless it is a
  /// NaN or an infinity that must be ignored.
  [[nodiscard]] POLYGEMM_DEVICE Key counted(int turn, Key largest) const {
    const bool counts_all = is_stacked ? !detail::has_nan(known_element) : plan_.counts_non_finite;
    if (counts_all || is_finite(detail::bit_cast<Real>(largest))) return largest;
    Run finite = run_of(turn);
    // Only a NaN or an infinity has all of these bits, which lie in the last word of a number.
    const std::uint32_t exponent = source_bytes == 8 ? 0x7ff00000
                                   : is_f16()        ? 0x7c000000
                                                     : infinite_f32_bits;
    POLYGEMM_UNROLL
    for (int i = 0; i < 4 * chunks; ++i) {
      const std::uint32_t word = finite.words[source_bytes == 8 ? i | 1 : i];
      if ((word & exponent) == exponent) finite.words[i] &= source_bytes == 2 ? 0xffff : 0;
      if (source_bytes == 2 && (word << 16 & exponent) == exponent) finite.words[i] &= 0xffff0000;
    }
    return largest_of(finite);
  }

  static POLYGEMM_DEVICE std::uint32_t greater_halves(std::uint32_t first, std::uint32_t second) {
#ifdef __CUDA_ARCH__
    return __vmaxu2(first, second);
#else
    return (greater(first, second) & 0xffff0000) | greater(first & 0xffff, second & 0xffff);
#endif
  }

  POLYGEMM_DEVICE void unpack(const Run& held, RunValues& values) const {
    if (is_f16()) {
      POLYGEMM_UNROLL
      for (int i = 0; i < run; ++i)
        values[i] = simt::from_f16(static_cast<std::uint16_t>(held.words[i / 2] >> i % 2 * 16));
      return;
    }
    POLYGEMM_UNROLL
    for (int i = 0; i < run; ++i) {
      const std::uint32_t word = held.words[i * source_bytes / 4];
      values[i] = as_float(source_bytes == 4 ? word : i % 2 == 0 ? word << 16 : word & 0xffff0000);
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE Key largest_in_block(Key largest) const {
    POLYGEMM_UNROLL
    for (int distance = simt::lanes / 2; distance > 0; distance /= 2)
      largest = greater(largest, simt::shuffle_xor(largest, distance));
    if (simt::lane() == 0) shared_.store(quantized_patch_bytes + 8 * simt::warp(), largest);
    simt::barrier();
    POLYGEMM_UNROLL
    for (int warp = 0; warp < pass_threads / simt::lanes; ++warp) {
      largest = greater(largest, shared_.load<Key>(quantized_patch_bytes + 8 * warp));
    }
    return largest;
  }

  static POLYGEMM_DEVICE void raise(float* word, Key largest) {
    if (simt::thread_index() != 0) return;
    simt::raise_to(
        reinterpret_cast<std::uint32_t*>(word),
        detail::bit_cast<std::uint32_t>(as_f32_magnitude(detail::bit_cast<Real>(largest))));
  }

  /// Rounds and stores the thread's runs, and returns their largest magnitude that counts toward a
  /// scale. For a tall block, the search is already done: `of_patch` is the block's largest that
  /// counts, and `own_top` the thread's largest including NaN and infinity.
  [[nodiscard]] POLYGEMM_DEVICE Key round_turns(int top, Key of_patch, Key own_top) const {
    const core::BlockScales& scales = step_.scales;
    const bool is_tall = job() == Job::tall_blocks;
    const bool leads = (run_ & ((1 << plan_.block_bits) - 1)) == 0;
    FractionalScales fractional;
    if (has_fraction(encoding())) {
      fractional = {plan_.scale.largest(), step_.choice.largest, tensor_largest_of(step_, batch_)};
    }
    int row = top + own_row();
    auto* to = static_cast<std::uint8_t*>(step_.codes.data) +
               (offset_of(step_.codes, {batch_, row, std::int64_t{run_} * run}) * bits() >> 3);
    std::int64_t scale_offset =
        offset_of(scales, {batch_, is_tall ? patch_ : row, run_ >> plan_.block_bits});
    Key of_thread = 0;
    Division division;
    POLYGEMM_UNROLL_BY(1)
    for (int turn = 0; turn < turns; ++turn) {
      const Run held = run_of(turn);
      const Key of_run = is_tall ? own_top : largest_of(held);
      Key largest = is_tall ? of_patch : counted(turn, of_run);
      of_thread = greater(of_thread, largest);
      POLYGEMM_UNROLL
      for (int distance = 1; distance < 32; distance *= 2) {
        if (distance < plan_.lanes_per_block) {
          largest = greater(largest, simt::shuffle_xor(largest, distance));
        }
      }
      if (row < end_row_ && length_ > 0) {
        if (job() == Job::given_scales) {
          if (scales.data != nullptr)
            division = Division::by(load_global<float>(scales.data, scale_offset));
        } else if (!is_tall || turn == 0) {
          division = choose(detail::bit_cast<Real>(largest), fractional, scale_offset,
                            leads && (!is_tall || row == first_row_));
        }
        store(to, held, division, of_run);
      }
      row += rows_at_once();
      to += plan_.code_bytes_per_turn;
      scale_offset += plan_.scales_per_turn;
    }
    return of_thread;
  }

  [[nodiscard]] POLYGEMM_DEVICE Division choose(Real largest, const FractionalScales& fractional,
                                                std::int64_t offset, bool stores) const {
    const core::BlockScales& scales = step_.scales;
    core::ScaleChoice choice = step_.choice;
    choice.in_powers_of_two = false;
    if (encoding() == ScaleEncoding::f32) {
      const float scale = f32_scale(choice, largest);
      if (stores) store_global(step_.found_scales, offset, scale);
      return Division::by(scale);
    }
    std::uint32_t code = 0;
    Division division;
    if (encoding() == ScaleEncoding::e8m0) {
      code = e8m0_scale(choice, largest);
      division.gain = as_float(code == detail::e8m0_nan ? nan_f32_bits
                               : code < 254             ? (254 - code) << 23
                                                        : 0x400000);
      division.factor = as_float(
          static_cast<std::uint32_t>(
              127 - (is_stacked && known_element != Element::i8 ? 0 : scales.exponent_offset))
          << 23);
    } else {
      const float ideal = fractional.ideal_scale(largest);
      code = plan_.scale.code_of(ideal);
      if (choice.rule == ScaleRule::up &&
          plan_.scale.magnitude_of(code) < fminf(ideal, plan_.scale.largest()))
        ++code;
      // This is the only multiplication, so the gain need not be a power of two.
      division.gain = fractional.factor_for(is_nan(ideal) ? ideal : plan_.scale.magnitude_of(code));
      if (is_nan(ideal)) code = encoding() == ScaleEncoding::ue4m3 ? 0x7f : 0xff;
    }
    if (stores) store_global(step_.found_scales, offset, static_cast<std::uint8_t>(code));
    return division;
  }

  /// Bit i is set if number i of a run is NaN, and bit `run + i` if it is infinite.
  using Specials = std::uint32_t;
  static constexpr Specials all_nans = (1U << run) - 1;

  /// Finds the NaNs and infinities, and does to the other values what `kept_finite` does. `values`
  /// have been divided if the source is FP64, and otherwise not yet.
  [[nodiscard]] POLYGEMM_DEVICE Specials treat_extremes(const Run& held, const Division& division,
                                                        RunValues& values) const {
    const float end = division.end_of_f32();
    const std::uint32_t kept_bits = plan_.element_bits_in_f32;
    const float last =
        kept_bits == 0 ? floorf(end) : as_float(detail::bit_cast<std::uint32_t>(end) & kept_bits);
    // ue4m3 and ue5m3 scales already keep every code within FP32. The limit of an undivided value
    // need only be close enough to round to the last code.
    const float limit = has_fraction(encoding()) ? largest_f32
                        : source_bytes == 8      ? last
                                                 : largest_f32 * (last / end);
    Specials specials = 0;
    POLYGEMM_UNROLL
    for (int i = 0; i < run; ++i) {
      const Real magnitude = [&] {
        if constexpr (source_bytes == 8) {
          return fabs(double_of(held, i));
        } else {
          return fabsf(values[i]);
        }
      }();
      if (magnitude <= largest_f32)
        values[i] = copysignf(fminf(fabsf(values[i]), limit), values[i]);
      if (!is_finite(magnitude)) specials |= (is_nan(magnitude) ? 1U : 1U << run) << i;
    }
    return specials;
  }

  POLYGEMM_DEVICE void store(std::uint8_t* to, const Run& held, const Division& division,
                             Key largest) const {
    RunValues values;
    Specials specials = is_nan(division.gain) || is_nan(division.factor) ? all_nans : 0;
    if constexpr (source_bytes == 8) {
      POLYGEMM_UNROLL
      for (int i = 0; i < run; ++i)
        values[i] = division.apply(double_of(held, i), has_fraction(encoding()));
    } else {
      unpack(held, values);
    }
    if (!(detail::bit_cast<Real>(largest) < near_f32_end))
      specials |= treat_extremes(held, division, values);
    if constexpr (source_bytes < 8) division.apply(values, largest);
    using enum Element;
    const Element element = is_stacked ? known_element : step_.codes.element;
    if (bits() == 4)
      return store_codes<4>(
          to, element == e2m1 ? narrow_codes<e2m1>(values) : narrow_codes<i4>(values), specials);
    if (bits() == 6)
      return store_codes<6>(
          to, element == e3m2 ? narrow_codes<e3m2>(values) : narrow_codes<e2m3>(values), specials);
    simt::Chunk packed;
    switch (element) {
      case e4m3: packed = narrow_codes<e4m3>(values); break;
      case e5m2: packed = narrow_codes<e5m2>(values); break;
      case e4m3fnuz: packed = narrow_codes<e4m3fnuz>(values); break;
      case e5m2fnuz: packed = narrow_codes<e5m2fnuz>(values); break;
      case i8: packed = narrow_codes<i8>(values); break;
      default: packed = narrow_codes<u8>(values);
    }
    store_codes<8>(to, packed, specials);
  }

  template <int Bits>
  POLYGEMM_DEVICE void store_codes(std::uint8_t* to, simt::Chunk packed, Specials specials) const {
    if (specials != 0) {
      if (Bits == 8 && plan_.infinity_code != 0) {
        // An infinity has saturated, so its code has the right sign.
        POLYGEMM_UNROLL
        for (int i = 0; i < 4; ++i) {
          // The product moves each of four bits to the bottom of a byte.
          const std::uint32_t ones = (specials >> (run + 4 * i) & 0xf) * 0x00204081 & 0x01010101;
          packed[i] = (packed[i] & ~(ones * 0x7f)) | ones * plan_.infinity_code;
        }
      }
      simt::Chunk mask{};
      POLYGEMM_UNROLL
      for (int i = 0; i < run; ++i)
        put_code<Bits>(mask, i * Bits, (specials >> i & 1) * ((1U << Bits) - 1));
      // Narrower elements have no NaN, and store zero.
      const std::uint32_t nan_codes = plan_.nan_code * 0x01010101;
      POLYGEMM_UNROLL
      for (int i = 0; i < 4; ++i) packed[i] = (packed[i] & ~mask[i]) | (nan_codes & mask[i]);
    }
    if (!is_whole()) {
      POLYGEMM_UNROLL
      for (int byte = 0; byte < run * Bits / 8; ++byte) {
        if (8 * byte < length_ * Bits)
          store_global(to, byte, static_cast<std::uint8_t>(packed[byte / 4] >> byte % 4 * 8));
      }
    } else if constexpr (Bits == 8) {
      store_global(to, 0, packed);
    } else if constexpr (Bits == 4) {
      store_global(to, 0, std::uint64_t{packed[1]} << 32 | packed[0]);
    } else {
      POLYGEMM_UNROLL
      for (int i = 0; i < 3; ++i) store_global<std::uint32_t>(to, i, packed[i]);
    }
  }

  const QuantizeRuns& plan_;
  const core::QuantizeStep& step_;
  const ConstMatrix& source_;
  simt::Shared shared_;
  std::int64_t batch_;
  int patch_;
  int run_;     ///< The index of the thread's run along a row.
  int length_;  ///< The length of its runs, which is less at the end of K.
  int first_row_;
  int end_row_;
};

}  // namespace polygemm::common
