// What every FP32 form of `FusedPostOps` needs on a GPU: its biases, and its amax.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/simt.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::common {

/// The code of a bias of f32, f16 or bf16, or zero if there is no bias. Widening it is a step of
/// its own, so that nothing waits for the load until then.
POLYGEMM_DEVICE std::uint32_t bias_code_at(const ConstMatrix& bias, int batch, int index) {
  if (bias.cols == 0) return 0;
  const bool is_wide = bias.element == Element::f32;
  const std::byte* const place = static_cast<const std::byte*>(bias.data) +
                                 (core::offset_of(bias, {batch, index, 0}) << (is_wide ? 2 : 1));
  return is_wide ? core::load_global<std::uint32_t>(place, 0)
                 : core::load_global<std::uint16_t>(place, 0);
}

/// For f32, f16 or bf16. A narrow code lies in the low half.
POLYGEMM_DEVICE float widened(Element element, std::uint32_t code) {
  return element == Element::f16
             ? simt::from_f16(static_cast<std::uint16_t>(code))
             : detail::bit_cast<float>(code << (element == Element::bf16 ? 16 : 0));
}

/// `bits` are those of `core::amax_bits`. The amax may be null.
POLYGEMM_DEVICE void raise_amax(float* amax, std::uint32_t bits) {
  if (amax != nullptr) simt::raise_to(reinterpret_cast<std::uint32_t*>(amax), bits);
}

/// The same with one atomic for the warp, all of whose lanes must call it.
POLYGEMM_DEVICE void raise_amax_together(float* amax, std::uint32_t bits) {
  if (amax == nullptr) return;
  for (int distance = simt::lanes / 2; distance > 0; distance /= 2)
    bits = core::greater(bits, simt::shuffle_xor(bits, distance));
  if (simt::lane() == 0) raise_amax(amax, bits);
}

}  // namespace polygemm::common
