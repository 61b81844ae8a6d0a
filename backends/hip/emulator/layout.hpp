// Where each element of an MFMA instruction's matrices lies in a wave, by AMD's published rules.
// The kernels must never include this: they are tested against it.
#pragma once

namespace polygemm::emulator {

inline constexpr int wave_lanes = 64;

/// `slot` counts elements from the low end of the lane's first register.
struct LaneSlot {
  int lane;
  int slot;
};

/// For row `x` of A, or column `x` of B, at depth `d` of an instruction of `side` and `depth`.
constexpr LaneSlot operand_slot(int side, int depth, int x, int d) {
  constexpr int longest_run = 16;
  const int groups = wave_lanes / side;
  const int per_lane = depth / groups;
  // Only gfx950's deepest instructions give a lane more than one run.
  const int run = per_lane < longest_run ? per_lane : longest_run;
  return {x + side * (d / run % groups), run * (d / (run * groups)) + d % run};
}

constexpr LaneSlot sum_slot(int side, int sum_bits, int row, int col) {
  if (sum_bits == 64) return {col + side * (row % 4), row / 4};
  const int groups = wave_lanes / side;
  return {col + side * (row / 4 % groups), 4 * (row / (4 * groups)) + row % 4};
}

}  // namespace polygemm::emulator
