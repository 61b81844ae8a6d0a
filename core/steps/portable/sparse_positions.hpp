// Makes the padding of 2:4 position metadata valid for the sparse matrix instructions.
#pragma once

#include <cstdint>

#include "polygemm/detail/portability.hpp"

namespace polygemm::core {

/// A word of 2:4 positions is padded with zeros, for which the instructions are undefined. This
/// turns such pairs into the positions 0 and 1, and leaves valid pairs unchanged.
POLYGEMM_HD constexpr std::uint32_t with_sound_padding(std::uint32_t positions) {
  return positions | (~(positions | positions >> 1) & 0x44444444U);
}

}  // namespace polygemm::core
