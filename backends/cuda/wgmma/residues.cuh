// The epilogue of a product of residues, which stores each sum modulo the modulus of its matrix.
// With a short K the tensor cores wait for it, so it takes four quick instructions for a sum where
// `core::Reducer` takes slower ones. The residues are the same.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "backends/cuda/wgmma/output.cuh"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::wgmma {

/// A sum's two halves are first folded into a congruent number below 2^23. Read as a float, that is
/// a subnormal number, on which FP32 instructions divide exactly by rounding toward zero.
class FoldingReducer {
 public:
  __device__ FoldingReducer(const core::Moduli& used, int matrix)
      : constants_(constants_of(used.first + matrix / used.matrices_each)) {}

  /// The residues of two sums, in the two low bytes.
  [[nodiscard]] __device__ __forceinline__ std::uint16_t of_pair(std::uint32_t first,
                                                                 std::uint32_t second) const {
    return static_cast<std::uint16_t>(
        __float_as_uint(__fmaf_rn(residue_of(second), 256, residue_of(first))));
  }

 private:
  static constexpr int half_range = 1 << 15;

  struct alignas(16) Constants {
    int weights;  ///< Of the low half and of the high one, as signed bytes.
    int offset;   ///< It keeps the folded number positive, and makes up for the low half's sign.
    float reciprocal;  ///< Rounded up, so that a multiple of the modulus has its whole quotient.
    float minus_modulus;
  };

  static __device__ __forceinline__ Constants constants_of(int index) {
    static constexpr auto table = [] {
      std::array<Constants, core::moduli.size()> all{};
      for (std::size_t i = 0; i < all.size(); ++i) {
        const int modulus = core::moduli[i];
        const int weight = (2 * half_range + modulus / 2) % modulus - modulus / 2;
        // The reciprocal is a whole number of 24 bits over this.
        const std::int64_t steps = modulus > 128 ? std::int64_t{1} << 31 : 1 << 30;
        all[i] = {1 | (weight & 0xff) << 8, half_range + core::round_up(126 * half_range, modulus),
                  static_cast<float>(core::ceil_div(steps, modulus)) / static_cast<float>(steps),
                  -static_cast<float>(modulus)};
      }
      return all;
    }();
    return table[index];
  }

  [[nodiscard]] __device__ __forceinline__ float residue_of(std::uint32_t sum) const {
    const float folded = __int_as_float(
        __dp2a_lo(static_cast<int>(sum ^ half_range), constants_.weights, constants_.offset));
    return __fmaf_rn(__fmul_rz(folded, constants_.reciprocal), constants_.minus_modulus, folded);
  }

  Constants constants_;
};

/// `corner` is where the warp's rows start in D.
template <int Count>
__device__ __forceinline__ void store_residues(const Arguments& arguments, Corner corner,
                                               const FoldingReducer& reducer,
                                               const std::uint32_t (&sums)[Count],
                                               WarpOutput<0>& output) {
  constexpr int strips = 2 * Count / swizzle_bytes;
  output.begin_tile(corner);
  if (corner.row >= arguments.epilogue.d.rows) return;
#pragma unroll
  for (int strip = 0; strip < strips; ++strip) {
    StripWords words;
#pragma unroll
    for (int word = 0; word < strip_words; ++word) {
      const std::uint32_t* const four = sums + 4 * (strip_words * strip + word);
      words[word] = reducer.of_pair(four[0], four[1]) |
                    std::uint32_t{reducer.of_pair(four[2], four[3])} << 16;
    }
    output.put<std::uint8_t, strips>(words, strip);
  }
}

}  // namespace polygemm::wgmma
