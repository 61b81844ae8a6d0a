// The cost of one LDS instruction. LDS serves a wave in phases, each a fixed set of lanes, and a
// phase takes one more cycle for each further word that it wants from one bank.
#pragma once

#include <array>
#include <string_view>

#include "backends/hip/emulator/layout.hpp"

namespace polygemm::emulator {

struct WaveAccess {
  static constexpr int idle = -1;

  int bytes;  ///< The bytes that each lane accesses, at an offset that is a multiple of them.
  bool writes;
  std::array<int, wave_lanes> offsets;
};

/// The cycles that bank conflicts add, beyond one for each phase.
int conflict_cycles(std::string_view architecture, const WaveAccess& access);

}  // namespace polygemm::emulator
