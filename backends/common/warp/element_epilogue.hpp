// The fast epilogue for single accumulators: alpha, scales, beta C and the rounding to D. It works
// in the accumulators' precision, or in FP32 if they are integers.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/common/simt.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::warp {

template <class T, int Count>
struct alignas(sizeof(T) * Count) Vector {
  T items[Count];
};

/// `E` is the element of D, and of C if that is read.
template <Element E>
struct ElementEpilogue {
  using Code = core::CodeOfSize<size_bytes(E)>;
  using Factor = std::conditional_t<E == Element::f64, double, float>;

  /// Stands for a C that is not read. Adding it changes no number, not even a zero.
  static constexpr Code negative_zero = Code{1} << (8 * sizeof(Code) - 1);

  const core::Epilogue& epilogue;

  [[nodiscard]] POLYGEMM_DEVICE Factor factor_of(float row_scale, float col_scale) const {
    const auto alpha = static_cast<Factor>(epilogue.alpha);
    if constexpr (E == Element::f64) return alpha * (static_cast<double>(row_scale) * col_scale);
    // A subnormal intermediate would lose bits, so return zero, which `is_usable` rejects.
    return core::is_normal(alpha * row_scale) ? alpha * row_scale * col_scale : 0;
  }

  static POLYGEMM_DEVICE bool is_usable(Factor factor) {
    return E == Element::i32 || core::is_normal(factor);
  }

  template <class Sum>
  [[nodiscard]] POLYGEMM_DEVICE Code code_of(Sum sum, Factor factor) const {
    if constexpr (E == Element::i32) {
      return code_of(sum, factor, 0);
    } else {
      return narrowed(factor * static_cast<Factor>(sum));
    }
  }

  template <class Sum>
  [[nodiscard]] POLYGEMM_DEVICE Code code_of(Sum sum, Factor factor, Code c) const {
    if constexpr (E == Element::i32) {
      return core::wrap_to_32_bits(epilogue.alpha) * static_cast<std::uint32_t>(sum) +
             core::wrap_to_32_bits(epilogue.beta) * c;
    } else {
      return narrowed(value_of(sum, factor, c));
    }
  }

  /// The result is not dereferenced if beta is zero, when C may be null.
  [[nodiscard]] POLYGEMM_DEVICE const Code* c_at(core::Position at) const {
    return static_cast<const Code*>(epilogue.c.data) + core::offset_of(epilogue.c, at);
  }
  [[nodiscard]] POLYGEMM_DEVICE Code* d_at(core::Position at) const {
    return static_cast<Code*>(epilogue.d.data) + core::offset_of(epilogue.d, at);
  }

  template <class Sum>
  POLYGEMM_DEVICE void finish(const Code* c, Code* d, Sum sum, Factor factor) const {
    const Code code = epilogue.beta == 0 ? negative_zero : core::load_global<Code>(c, 0);
    core::store_global(d, 0, code_of(sum, factor, code));
  }
  template <class Sum>
  POLYGEMM_DEVICE void finish(core::Position at, Sum sum, Factor factor) const {
    finish(c_at(at), d_at(at), sum, factor);
  }

  /// Like `finish`, for adjacent sums of a row. C and D must be floating-point, and aligned.
  template <class Sum, int Count>
  POLYGEMM_DEVICE void finish_vector(const Code* c, Code* d, const Sum (&sums)[Count],
                                     Factor factor) const {
    using Codes = Vector<Code, Count>;
    // Compilers split the store of a vector of narrow codes, but not that of the same bytes as
    // words.
    using Words = std::conditional_t<sizeof(Codes) == 8, std::uint64_t, simt::Chunk>;
    Vector<Factor, Count> values;
    if (epilogue.beta == 0) {
      POLYGEMM_UNROLL
      for (int i = 0; i < Count; ++i) values.items[i] = factor * sums[i];
    } else {
      const auto codes = detail::bit_cast<Codes>(core::load_global<Words>(c, 0));
      POLYGEMM_UNROLL
      for (int i = 0; i < Count; ++i) values.items[i] = value_of(sums[i], factor, codes.items[i]);
    }
    if constexpr (sizeof(Code) == 2) {
      Vector<std::uint32_t, Count / 2> pairs;
      POLYGEMM_UNROLL
      for (int i = 0; i < Count; i += 2)
        pairs.items[i / 2] =
            simt::to_half_pair<E == Element::f16>(values.items[i], values.items[i + 1]);
      core::store_global(d, 0, detail::bit_cast<Words>(pairs));
    } else {
      core::store_global(d, 0, detail::bit_cast<Words>(values));
    }
  }

  static POLYGEMM_DEVICE Factor widened(Code code) {
    if constexpr (E == Element::f16) {
      return simt::from_f16(code);
    } else if constexpr (E == Element::bf16) {
      return detail::bit_cast<float>(std::uint32_t{code} << 16);
    } else {
      return detail::bit_cast<Factor>(code);
    }
  }

 private:
  template <class Sum>
  [[nodiscard]] POLYGEMM_DEVICE Factor value_of(Sum sum, Factor factor, Code c) const {
    if constexpr (E == Element::f64) {
      return fma(factor, sum, epilogue.beta * widened(c));
    } else {
      return fmaf(factor, static_cast<float>(sum), static_cast<float>(epilogue.beta) * widened(c));
    }
  }

  static POLYGEMM_DEVICE Code narrowed(Factor value) {
    if constexpr (sizeof(Code) == 2) {
      return E == Element::f16 ? simt::to_f16(value) : simt::to_bf16(value);
    } else {
      return detail::bit_cast<Code>(value);
    }
  }
};

}  // namespace polygemm::warp
