// The descriptors of `tcgen05.mma` and `tcgen05.cp`, with the fields that the PTX manual gives
// them.
#pragma once

#include <cstdint>

#include "backends/cuda/tcgen05/table.hpp"

namespace polygemm::tcgen05 {

/// Of a K-major matrix in shared memory, whose groups of eight rows are `group_bytes` apart.
POLYGEMM_HD constexpr std::uint64_t matrix_descriptor(std::uint32_t address, int group_bytes,
                                                      std::uint64_t swizzle) {
  constexpr std::uint64_t version = 1;
  return (address & 0x3ffff) / 16 | static_cast<std::uint64_t>(group_bytes / 16) << 32 |
         version << 46 | swizzle << 61;
}

POLYGEMM_HD constexpr std::uint64_t codes_descriptor(std::uint32_t address) {
  constexpr std::uint64_t swizzle_128 = 2;
  return matrix_descriptor(address, 8 * tile_k_bytes, swizzle_128);
}

/// A tile of scales is copied as 32 plain rows of 16 bytes.
POLYGEMM_HD constexpr std::uint64_t scales_descriptor(std::uint32_t address) {
  return matrix_descriptor(address, 8 * 16, 0);
}

constexpr std::uint32_t format_code(Kind kind, Element element) {
  using enum Element;
  switch (element) {
    case bf16:
    case i8:
    case e5m2: return 1;
    case f32:
    case tf32: return 2;
    case e2m3: return 3;
    case e3m2: return 4;
    case e2m1: return kind == Kind::mxf4 || kind == Kind::mxf4nvf4 ? 1 : 5;
    default: return 0;
  }
}

/// For dense K-major operands. A kind with scales leaves its sums' format implied.
constexpr std::uint32_t instruction_descriptor(Form form, Element a, Element b) {
  const bool is_scaled = scales_per_step(form.kind) > 0;
  const std::uint32_t sums = is_scaled ? 0 : form.kind == Kind::i8 ? 2 : 1;
  const std::uint32_t has_e8m0 = is_scaled && form.kind != Kind::mxf4nvf4 ? 1 : 0;
  return sums << 4 | format_code(form.kind, a) << 7 | format_code(form.kind, b) << 10 |
         form.tile_n / 8 << 17 | has_e8m0 << 23 | tile_m / 16 << 24;
}

/// Selects, for both operands, the first byte to use of each word of scales.
POLYGEMM_HD constexpr std::uint32_t with_scale_byte(std::uint32_t descriptor, std::uint32_t byte) {
  return descriptor | byte << 4 | byte << 29;
}

}  // namespace polygemm::tcgen05
