// What the entry points of AMD's passes and MFMA kernels share.
#pragma once

#include <cstddef>

#include "backends/common/simt.hpp"

namespace polygemm::hip {

/// Runs a kernel's body with the LDS that it declares.
template <class Kernel>
POLYGEMM_DEVICE void run_with_lds(const typename Kernel::Arguments& arguments) {
  if constexpr (Kernel::shared_bytes > 0) {
    __shared__ __attribute__((aligned(256))) std::byte lds[Kernel::shared_bytes];
    Kernel::run(arguments, {lds});
  } else {
    Kernel::run(arguments, {nullptr});
  }
}

}  // namespace polygemm::hip
