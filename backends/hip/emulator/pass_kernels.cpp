#include <array>
#include <utility>

#include "backends/common/passes/kernels.hpp"
#include "backends/hip/emulator/kernels.hpp"

namespace polygemm::emulator {

Launch pass_launch(int index, int blocks, const common::PassArguments& arguments) {
  static constexpr auto bodies = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{&common::PassKernel<Index>::run...};
  }(std::make_integer_sequence<int, common::passes.size()>());
  return {"", blocks, common::pass_threads, common::shared_bytes_of(common::passes.at(index)),
          [&arguments, body = bodies.at(index)] { body(arguments, {}); }};
}

}  // namespace polygemm::emulator
