// The kernel of each instance, for a GPU and for the emulator alike.
#pragma once

#include "backends/common/warp/loop.hpp"
#include "backends/hip/mfma/atom.hpp"
#include "backends/hip/mfma/staging.hpp"

namespace polygemm::mfma {

template <int Index>
using GeometryOf = warp::Geometry<Atom<Instruction<Index>>, instances[Index].shape>;

template <int Index>
using Kernel = warp::TileLoop<GeometryOf<Index>, RegisterStaging<GeometryOf<Index>>>;

}  // namespace polygemm::mfma
