// The Hopper kernels for lists of matrices, as their descriptors and their code both know them.
#pragma once

#include <array>

#include "backends/cuda/wgmma/table.hpp"

namespace polygemm::wgmma::listed {

inline constexpr std::array families{Family::f16, Family::bf16, Family::fp8, Family::fp8_blocks};
inline constexpr int tile_n = 256;

/// The length of both rings: that of the stages, and that of the jobs.
inline constexpr int slots = 4;

/// A thread block has a tensor map for each operand of each job. Those of all blocks follow the
/// counter of tickets, which takes the room of one.
inline constexpr int map_bytes = 128;
inline constexpr int maps_per_block = 2 * slots;
inline constexpr int scratch_bytes_per_block = (maps_per_block + 1) * map_bytes;

}  // namespace polygemm::wgmma::listed
