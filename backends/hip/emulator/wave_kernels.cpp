#include <array>
#include <utility>

#include "backends/hip/emulator/compiled.hpp"
#include "backends/hip/emulator/kernels.hpp"
#include "backends/hip/wave/kernel.hpp"

namespace polygemm::emulator {

namespace {

template <int Index>
constexpr Compiled compiled() {
  if constexpr (wave::families[wave::instances[Index].family].architecture.lanes == simt::lanes) {
    using Kernel = wave::Kernel<Index>;
    return {Kernel::threads, Kernel::shared_bytes, &Kernel::run};
  } else {
    return {};
  }
}

}  // namespace

Launch multiply_launch(int instance, int blocks, const warp::Arguments& arguments) {
  static constexpr auto kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{compiled<Index>()...};
  }(std::make_integer_sequence<int, wave::instances.size()>());
  return kernels.at(instance).launch(
      wave::families.at(wave::instances.at(instance).family).architecture.name, blocks, arguments);
}

}  // namespace polygemm::emulator
