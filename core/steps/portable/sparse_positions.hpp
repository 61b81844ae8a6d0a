#pragma once

#include <cstdint>

#include "polygemm/detail/portability.hpp"

namespace polygemm::core {

/// A word of 2:4 positions is padded with zeros, for which the instructions are not defined. This
/// makes those the places 0 and 1, and leaves sound ones as they are.
POLYGEMM_HD constexpr std::uint32_t with_sound_padding(std::uint32_t positions) {
  return positions | (~(positions | positions >> 1) & 0x44444444U);
}

}  // namespace polygemm::core
