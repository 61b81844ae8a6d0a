// Puts kernels and routes into the words of the public interface.
#pragma once

#include "core/routes/planner.hpp"
#include "polygemm/inventory.hpp"

namespace polygemm::core {

Plan describe(const Request& request, const Choice& choice);
KernelInfo describe(const KernelDescriptor& kernel);

}  // namespace polygemm::core
