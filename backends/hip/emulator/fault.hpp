// How the emulator stops a faulty kernel.
#pragma once

#include "core/base/text.hpp"

namespace polygemm::emulator {

/// Reports what a kernel did wrong, which ends its launch.
template <class... Parts>
[[noreturn]] __attribute__((noinline, cold)) void fault(const Parts&... parts) {
  throw Error(ErrorCode::device, core::text(parts...));
}

}  // namespace polygemm::emulator
