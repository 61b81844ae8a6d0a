// The kernel of each instance, for a GPU and for the emulator alike.
#pragma once

#include <type_traits>

#include "backends/common/warp/loops.hpp"
#include "backends/hip/mfma/atom.hpp"
#include "backends/hip/mfma/scaling.hpp"

namespace polygemm::mfma {

template <int Index>
using GeometryOf = warp::Geometry<Atom<Instruction<Index>>, instances[Index].shape>;

template <int Index, ScaleEncoding Scales = families[instances[Index].family].scales>
using StagingOf = std::conditional_t<
    Scales == ScaleEncoding::none, RegisterStaging<GeometryOf<Index>>,
    std::conditional_t<
        Scales == ScaleEncoding::f32,
        PromotingStaging<GeometryOf<Index>, families[instances[Index].family].columns_share_scales>,
        MxStaging<GeometryOf<Index>, Instruction<Index>>>>;

template <int Index>
using Kernel = warp::LoopFor<Atom<Instruction<Index>>, instances[Index].shape, StagingOf<Index>>;

}  // namespace polygemm::mfma
