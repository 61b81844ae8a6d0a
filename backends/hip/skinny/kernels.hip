// The weight-only kernels of the architecture in POLYGEMM_ARCHITECTURE, compiled to one code
// object. The host finds them by the names that ../symbols.hpp spells.
#include <utility>

#include "backends/hip/run_with_lds.hip.hpp"
#include "backends/hip/skinny/kernel.hpp"

namespace polygemm::hip {

// HIP's second bound counts waves on each of a processor's four SIMDs.
template <int Index>
__global__ void __launch_bounds__(skinny::amd::Kernel<Index>::threads,
                                  (skinny::amd::Kernel<Index>::per_processor *
                                   skinny::amd::Kernel<Index>::threads / (4 * simt::lanes)))
    widening(warp::Arguments arguments) {
  run_with_lds<skinny::amd::Kernel<Index>>(arguments);
}

template <int Index>
void use_widening() {
  constexpr wave::Architecture own = skinny::amd::instances[Index].family().architecture;
  if constexpr (own.name == wave::POLYGEMM_ARCHITECTURE.name) (void)&widening<Index>;
}

// Nothing calls this, but a kernel is compiled only if host code names it.
void use_skinny_kernels() {
  []<int... Index>(std::integer_sequence<int, Index...>) {
    (use_widening<Index>(), ...);
  }(std::make_integer_sequence<int, skinny::amd::instances.size()>());
}

}  // namespace polygemm::hip
