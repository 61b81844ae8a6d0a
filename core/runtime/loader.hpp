// Loads GPU backends on first use.
#pragma once

#include <string>

#include "core/steps/backend.hpp"

namespace polygemm::core {

struct LoadedModule {
  const Backend* backend = nullptr;
  std::string failure;  ///< Why `backend` is null.
};

/// `module` is an entry of `gpu_modules()`.
const LoadedModule& load(const GpuModule& module);

/// Whether anything in this process has loaded the module's driver.
bool driver_is_loaded(const GpuModule& module);

}  // namespace polygemm::core
