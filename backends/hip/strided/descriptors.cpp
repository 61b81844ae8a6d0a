// Describes the strided kernels of each architecture to the planner.
#include "backends/common/strided/descriptors.hpp"

#include <vector>

#include "backends/hip/strided/table.hpp"

namespace polygemm::strided::amd {

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (const wave::Architecture& architecture : wave::architectures) {
    const common::FmaTarget target = wave::fma_target_of(architecture);
    for (int index = 0; index < std::ssize(entries); ++index) {
      const Entry& entry = entries.at(index);
      if (!has(architecture, entry)) continue;
      if (!uses_mfma(entry)) {
        descriptors.push_back(descriptor_of(target, entry, index));
        continue;
      }
      const int instance = instruction_for(architecture, entry.sums);
      const auto [side, depth, cycles] =
          wave::families.at(wave::instances.at(instance).family).shape;
      descriptors.push_back(descriptor_of(target, entry, index, wave::mnemonic_of(instance),
                                          8.0 * side * side * depth / cycles));
      if (entry.shape.loop == core::StridedLoop::tiled) wave::add_loop_costs(descriptors.back());
    }
  }
}

}  // namespace polygemm::strided::amd
