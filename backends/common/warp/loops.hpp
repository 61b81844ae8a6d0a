// Chooses the main loop for a block shape: direct, tiled, gathering or grouped.
#pragma once

#include <type_traits>

#include "backends/common/warp/direct.hpp"
#include "backends/common/warp/gather_staging.hpp"
#include "backends/common/warp/group_loop.hpp"
#include "backends/common/warp/loop.hpp"

namespace polygemm::warp {

template <class Atom, BlockShape Shape, class Staging>
using PlainLoop = std::conditional_t<Shape.is_direct(), DirectLoop<Atom, Shape>,
                                     TileLoop<Geometry<Atom, Shape>, Staging>>;

template <class Atom, BlockShape Shape>
using GatheringLoop = PlainLoop<Atom, Shape, GatherStaging<Geometry<Atom, Shape>>>;

/// `Staging` is the vendor's.
template <class Atom, BlockShape Shape, class Staging = void>
using LoopFor = std::conditional_t<
    Shape.takes_groups(), GroupLoop<GatheringLoop<Atom, Shape>, Shape>,
    std::conditional_t<Shape.access == Access::gathered, GatheringLoop<Atom, Shape>,
                       PlainLoop<Atom, Shape, Staging>>>;

}  // namespace polygemm::warp
