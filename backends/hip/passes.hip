// The passes, compiled to one code object for each architecture. The host finds them by the names
// that symbols.hpp spells.
#include <utility>

#include "backends/common/passes/kernels.hpp"
#include "backends/hip/run_with_lds.hip.hpp"

namespace polygemm::hip {

template <int Index>
__global__ void __launch_bounds__(common::pass_threads) pass(common::PassArguments arguments) {
  run_with_lds<common::PassKernel<Index>>(arguments);
}

// Nothing calls this, but a kernel is compiled only if host code names it.
void use_passes() {
  []<int... Index>(std::integer_sequence<int, Index...>) {
    ((void)&pass<Index>, ...);
  }(std::make_integer_sequence<int, common::passes.size()>());
}

}  // namespace polygemm::hip
