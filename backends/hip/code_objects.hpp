// The compiled kernels, which are embedded in the module and given to a device when it first needs
// them.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "backends/hip/runtime.hpp"

namespace polygemm::hip {

/// The code objects that each architecture has. Only those with MFMA have kernels in the last.
enum class CodeObject : std::uint8_t { wave, passes, strided, routines, skinny };

/// `device` must be the selected one. Throws if this build has no code for its architecture.
hipFunction_t find_kernel(int device, std::string_view architecture, CodeObject object,
                          const std::string& name);

}  // namespace polygemm::hip
