// Instantiates the shared passes.
#include <array>
#include <utility>

#include "backends/common/passes/kernels.hpp"
#include "backends/cuda/passes.hpp"

namespace polygemm::cuda {
namespace {

template <int... Index>
auto kernels_of(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{reinterpret_cast<const void*>(entry<common::PassKernel<Index>, 2>)...};
}

}  // namespace

common::PassLauncher pass_launcher_on(const Stream& stream) {
  static const auto kernels = kernels_of(std::make_integer_sequence<int, common::passes.size()>());
  return {simt::lanes, [stream](int index, int blocks, const common::PassArguments& arguments) {
            const int shared_bytes = common::shared_bytes_of(common::passes.at(index));
            launch(kernels.at(index), {blocks, common::pass_threads, shared_bytes}, stream,
                   &arguments);
          }};
}

}  // namespace polygemm::cuda
