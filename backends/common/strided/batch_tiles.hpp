// The tiles of one product or of a strided batch, for the fitted loop. Thread blocks take them
// round-robin.
#pragma once

#include <cstdint>

#include "backends/common/simt.hpp"
#include "backends/common/strided/arguments.hpp"

namespace polygemm::strided {

class BatchTiles {
 public:
  static constexpr bool are_listed = false;

  /// Moves to the block's next tile, and returns false if there is none.
  POLYGEMM_DEVICE bool advance(const Arguments& arguments, Work& work) {
    const auto count = static_cast<std::uint32_t>(arguments.tiles.count);
    if (next_ >= count) return false;
    work = work_at(arguments, static_cast<int>(next_));
    next_ += simt::block_count();
    return true;
  }

 private:
  std::uint32_t next_ = simt::block_index();
};

}  // namespace polygemm::strided
