// Every kernel of the architecture in POLYGEMM_ARCHITECTURE, compiled to one code object. The host
// finds them by the names that symbols.hpp spells.
#include <utility>

#include "backends/common/passes/kernels.hpp"
#include "backends/hip/mfma/kernel.hpp"

namespace polygemm::hip {

template <class Kernel>
POLYGEMM_DEVICE void run_with_lds(const typename Kernel::Arguments& arguments) {
  if constexpr (Kernel::shared_bytes > 0) {
    __shared__ __attribute__((aligned(256))) std::byte lds[Kernel::shared_bytes];
    Kernel::run(arguments, {lds});
  } else {
    Kernel::run(arguments, {nullptr});
  }
}

template <int Index>
__global__ void __launch_bounds__(common::pass_threads) pass(common::PassArguments arguments) {
  run_with_lds<common::PassKernel<Index>>(arguments);
}

// HIP's second bound counts waves on each of a processor's four SIMDs.
template <int Index>
__global__ void __launch_bounds__(mfma::Kernel<Index>::threads,
                                  (mfma::Kernel<Index>::per_processor *
                                   mfma::Kernel<Index>::threads / (4 * simt::lanes)))
    multiply(warp::Arguments arguments) {
  run_with_lds<mfma::Kernel<Index>>(arguments);
}

template <int Index>
void use_multiply() {
  constexpr mfma::Architecture own = mfma::families[mfma::instances[Index].family].architecture;

  if constexpr (own.name == mfma::POLYGEMM_ARCHITECTURE.name) (void)&multiply<Index>;
}

// Nothing calls this, but a kernel is compiled only if host code names it.
void use_kernels() {
  []<int... Index>(std::integer_sequence<int, Index...>) {
    ((void)&pass<Index>, ...);
  }(std::make_integer_sequence<int, common::passes.size()>());

  []<int... Index>(std::integer_sequence<int, Index...>) {
    (use_multiply<Index>(), ...);
  }(std::make_integer_sequence<int, mfma::instances.size()>());
}

}  // namespace polygemm::hip
