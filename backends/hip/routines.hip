// The kernels of the routines, compiled to one code object for each architecture. The host finds
// them by the names that symbols.hpp spells.
#include <utility>

#include "backends/common/routines/kernels.hpp"
#include "backends/hip/run_with_lds.hip.hpp"

namespace polygemm::hip {

template <int Index>
__global__ void __launch_bounds__(routines::block_threads) routine(routines::Arguments arguments) {
  run_with_lds<routines::Kernel<Index>>(arguments);
}

// Nothing calls this, but a kernel is compiled only if host code names it.
void use_routines() {
  []<int... Index>(std::integer_sequence<int, Index...>) {
    ((void)&routine<Index>, ...);
  }(std::make_integer_sequence<int, routines::entries.size()>());
}

}  // namespace polygemm::hip
