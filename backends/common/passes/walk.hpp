// How the warps of a pass share its pieces. The grid is capped, so each may take several.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/pieces.hpp"
#include "backends/common/simt.hpp"

namespace polygemm::common {

template <class Body>
POLYGEMM_DEVICE void for_each_piece(const Pieces& pieces, const Body& body) {
  constexpr std::int64_t warps = pass_threads / simt::lanes;
  for (std::int64_t index = simt::block_index() * warps + simt::warp(); index < pieces.count;
       index += simt::block_count() * warps) {
    body(pieces.at(index));
  }
}

}  // namespace polygemm::common
