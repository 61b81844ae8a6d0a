#pragma once

#include <array>
#include <utility>

#include "backends/cuda/mma/table.hpp"

namespace polygemm::mma {

/// Compiles `Unit::kernel<Index>()` for every instance, and gives that of one.
template <class Unit>
const void* kernel_in(int instance) {
  static const auto kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{Unit::template kernel<Index>()...};
  }(std::make_integer_sequence<int, instances.size()>());
  return kernels.at(instance);
}

}  // namespace polygemm::mma
