// A registry of the parts of the module that only some architectures have. Each part that the build
// includes adds itself as the module loads, so that no other source need know which they are.
#pragma once

#include <string_view>
#include <vector>

#include "backends/cuda/runtime.hpp"
#include "core/base/lifetime.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/launch.hpp"

namespace polygemm::cuda {

template <class Part>
struct Built {
  explicit Built(const Part& part) noexcept { all().push_back(part); }

  static std::vector<Part>& all() {
    static auto& parts = core::immortal(std::vector<Part>());
    return parts;
  }
};

/// Launches the kernels whose names start with `prefix`, on operands that meet their `Feed`.
struct Binder {
  std::string_view prefix;
  core::Launch (*bind)(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                       const Stream& stream);
};

}  // namespace polygemm::cuda
