// An entry in a table of kernels that take the warp-level arguments.
#pragma once

#include <string_view>

#include "backends/common/simt.hpp"
#include "backends/common/warp/arguments.hpp"
#include "backends/hip/emulator/launch.hpp"

namespace polygemm::emulator {

struct Compiled {
  int threads;
  int shared_bytes;
  void (*body)(const warp::Arguments&, simt::Shared);

  /// The launch holds a reference to `arguments`.
  [[nodiscard]] Launch launch(std::string_view architecture, int blocks,
                              const warp::Arguments& arguments) const {
    return {architecture, blocks, threads, shared_bytes,
            [&arguments, own = body] { own(arguments, {}); }};
  }
};

}  // namespace polygemm::emulator
