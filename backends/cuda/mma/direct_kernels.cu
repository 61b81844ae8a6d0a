// Instantiates the direct kernels whose instructions arrived with the generation in
// POLYGEMM_LEAST_SM.
#include <type_traits>

#include "backends/common/warp/loops.hpp"
#include "backends/cuda/mma/chunk_atoms.cuh"
#include "backends/cuda/mma/lookup.hpp"
#include "backends/cuda/mma/multiply.hpp"
#include "backends/cuda/mma/table.hpp"

namespace polygemm::mma {
namespace {

struct CompiledHere {
  template <int Index>
  static const void* kernel() {
    constexpr warp::Instance instance = instances[Index];
    if constexpr (instance.shape.is_direct() &&
                  families[instance.family].least_sm == POLYGEMM_LEAST_SM) {
      using Atom = std::conditional_t<instance.a.element == Element::f64, DoubleChunkAtom,
                                      NarrowChunkAtom<instance.a.element, instance.b.element>>;
      using Loop = warp::LoopFor<Atom, instance.shape>;
      return reinterpret_cast<const void*>(cuda::entry<Loop, Loop::per_processor>);
    } else {
      return nullptr;
    }
  }
};

}  // namespace

template <>
const void* direct_kernel_of<POLYGEMM_LEAST_SM>(int instance) {
  return kernel_in<CompiledHere>(instance);
}

}  // namespace polygemm::mma
