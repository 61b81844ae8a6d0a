// Each source that instantiates kernels is built once for each POLYGEMM_REACH, as a `Unit`.
#pragma once

#include <array>
#include <utility>

#include "backends/cuda/built.hpp"
#include "backends/cuda/mma/multiply.hpp"
#include "backends/cuda/mma/table.hpp"
#include "backends/cuda/simt.cuh"

namespace polygemm::mma {

template <template <int> class Kernel, bool Direct, int Index>
const void* kernel_if_own() {
  if constexpr (families[instances[Index].family].reach == reaches::POLYGEMM_REACH &&
                instances[Index].shape.is_direct() == Direct) {
    return reinterpret_cast<const void*>(cuda::entry<Kernel<Index>, Kernel<Index>::per_processor>);
  } else {
    return nullptr;
  }
}

/// Compiles `Kernel<Index>` for each of the unit's instances, and returns the entry point of one.
/// The tests find kernels in the disassembly by the name `Kernel`.
template <template <int> class Kernel, bool Direct>
const void* kernel_in(int instance) {
  static const auto kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{kernel_if_own<Kernel, Direct, Index>()...};
  }(std::make_integer_sequence<int, instances.size()>());
  return kernels.at(instance);
}

}  // namespace polygemm::mma
