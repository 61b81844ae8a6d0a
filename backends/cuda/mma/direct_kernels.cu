// Instantiates the direct-loop kernels for the generations in POLYGEMM_REACH (see table.hpp).
#include <type_traits>

#include "backends/common/warp/loops.hpp"
#include "backends/cuda/mma/chunk_atoms.cuh"
#include "backends/cuda/mma/multiply.hpp"
#include "backends/cuda/mma/table.hpp"
#include "backends/cuda/mma/unit.cuh"

namespace polygemm::mma {
namespace {

template <int Index, Element A = instances[Index].a.element>
using AtomOf = std::conditional_t<A == Element::f64, DoubleChunkAtom,
                                  NarrowChunkAtom<A, instances[Index].b.element>>;

template <int Index>
struct Kernel : warp::LoopFor<AtomOf<Index>, instances[Index].shape> {};

const cuda::Built<Unit> unit(Unit{&kernel_in<Kernel, true>});

}  // namespace
}  // namespace polygemm::mma
