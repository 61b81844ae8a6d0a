// Describes a strided kernel to the planner.
#pragma once

#include <string>

#include "backends/common/strided/table.hpp"
#include "backends/descriptors.hpp"

namespace polygemm::strided {

/// `variant` is the entry's place in its vendor's table. `rate` is that of `instruction`, in
/// operations per processor and cycle.
core::KernelDescriptor descriptor_of(const common::FmaTarget& target, const Entry& entry,
                                     int variant, std::string instruction, double rate);

/// The same for an entry that uses plain FMA.
core::KernelDescriptor descriptor_of(const common::FmaTarget& target, const Entry& entry,
                                     int variant);

}  // namespace polygemm::strided
