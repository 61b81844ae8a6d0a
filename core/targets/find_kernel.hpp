// Looks up a kernel's descriptor by name.
#pragma once

#include <algorithm>
#include <string_view>

#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::core {

/// Null if the table has no kernel of that name, which "/" and a count of splits may follow.
inline const KernelDescriptor* find_kernel(std::string_view spelling) {
  if (spelling.empty()) return nullptr;
  const auto descriptor = std::ranges::find(kernel_table(), spelling.substr(0, spelling.find('/')),
                                            &KernelDescriptor::name);
  return descriptor == kernel_table().end() ? nullptr : &*descriptor;
}

}  // namespace polygemm::core
