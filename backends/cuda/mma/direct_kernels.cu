// Instantiates the direct kernels whose instructions arrived with the generation in
// POLYGEMM_LEAST_SM.
#include <array>
#include <type_traits>
#include <utility>

#include "backends/common/warp/direct.hpp"
#include "backends/cuda/mma/chunk_atoms.cuh"
#include "backends/cuda/mma/multiply.hpp"
#include "backends/cuda/mma/table.hpp"

namespace polygemm::mma {
namespace {

template <int Index>
const void* kernel_if_compiled_here() {
  constexpr warp::Instance instance = instances[Index];
  if constexpr (instance.shape.is_direct() &&
                families[instance.family].least_sm == POLYGEMM_LEAST_SM) {
    using Atom = std::conditional_t<instance.a.element == Element::f64, DoubleChunkAtom,
                                    NarrowChunkAtom<instance.a.element, instance.b.element>>;
    using Loop = warp::DirectLoop<Atom, instance.shape>;
    return reinterpret_cast<const void*>(cuda::entry<Loop, Loop::per_processor>);
  } else {
    return nullptr;
  }
}

template <int... Index>
auto kernels_of(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{kernel_if_compiled_here<Index>()...};
}

}  // namespace

template <>
const void* direct_kernel_of<POLYGEMM_LEAST_SM>(int instance) {
  static const auto kernels = kernels_of(std::make_integer_sequence<int, instances.size()>());
  return kernels.at(instance);
}

}  // namespace polygemm::mma
