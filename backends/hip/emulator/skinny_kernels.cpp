#include <array>
#include <utility>

#include "backends/hip/emulator/compiled.hpp"
#include "backends/hip/emulator/kernels.hpp"
#include "backends/hip/skinny/kernel.hpp"

namespace polygemm::emulator {
namespace {

namespace amd = skinny::amd;

template <int Index>
constexpr Compiled compiled() {
  if constexpr (amd::instances[Index].family().architecture.lanes == simt::lanes) {
    using Kernel = amd::Kernel<Index>;
    return {Kernel::threads, Kernel::shared_bytes, &Kernel::run};
  } else {
    return {};
  }
}

}  // namespace

Launch skinny_launch(int instance, int blocks, const warp::Arguments& arguments) {
  static constexpr auto kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{compiled<Index>()...};
  }(std::make_integer_sequence<int, amd::instances.size()>());
  return kernels.at(instance).launch(amd::instances.at(instance).family().architecture.name, blocks,
                                     arguments);
}

}  // namespace polygemm::emulator
