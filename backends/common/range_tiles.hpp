// Numbers the tiles of one range of groups (see group_ranges.hpp). Each lane counts those of one
// group, so all lanes of a warp call these functions together.
#pragma once

#include <cstdint>

#include "backends/common/group_ranges.hpp"
#include "backends/common/simt.hpp"

namespace polygemm::common {

class RangeTiles {
 public:
  struct Found {
    std::uint32_t group;  ///< Within the range.
    std::uint32_t tile;
  };

  /// The group whose tiles this lane counts.
  static POLYGEMM_DEVICE std::uint32_t own_group() { return simt::lane() % groups_per_range; }

  RangeTiles() = default;
  POLYGEMM_DEVICE explicit RangeTiles(std::uint32_t own_tiles)
      : count_(own_tiles), own_tiles_(own_tiles) {
    POLYGEMM_UNROLL
    for (int distance = 1; distance < groups_per_range; distance *= 2) {
      const std::uint64_t others = simt::shuffle_xor(count_, distance);
      if ((own_group() & distance) != 0) before_own_ += others;
      count_ += others;
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE std::uint64_t count() const { return count_; }

  [[nodiscard]] POLYGEMM_DEVICE Found find(std::uint64_t turn) const {
    const std::uint64_t tile = turn - before_own_;
    std::uint64_t both = tile < own_tiles_ ? tile * groups_per_range + own_group() : 0;
    POLYGEMM_UNROLL
    for (int distance = 1; distance < groups_per_range; distance *= 2)
      both |= simt::shuffle_xor(both, distance);
    return {static_cast<std::uint32_t>(both % groups_per_range),
            static_cast<std::uint32_t>(both / groups_per_range)};
  }

 private:
  std::uint64_t count_ = 0;
  std::uint64_t before_own_ = 0;
  std::uint32_t own_tiles_ = 0;
};

}  // namespace polygemm::common
