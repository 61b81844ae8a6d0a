// Describes the strided kernels of each generation to the planner.
#include "backends/common/strided/descriptors.hpp"

#include <vector>

#include "backends/cuda/generations.hpp"
#include "backends/cuda/strided/table.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::strided::nvidia {

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (const mma::Generation& generation : mma::generations) {
    const common::FmaTarget target = mma::fma_target_of(generation);
    const core::CostTable& costs = core::costs_of(generation.architecture).table;
    const double rate = costs["mma.f64_rate"];
    const int sm = generation.sm;
    for (int index = 0; index < std::ssize(entries); ++index) {
      const Entry& entry = entries.at(index);
      const Unit unit = unit_of(entry);
      if (unit == Unit::fma) descriptors.push_back(descriptor_of(target, entry, index));
      if (unit == Unit::mma_halves && sm >= 80) {
        descriptors.push_back(descriptor_of(target, entry, index,
                                            "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
                                            costs["mma.f16_rate"]));
        descriptors.back().arithmetic =
            core::arithmetic_of(generation.architecture, entry.first, "mma.sync");
      }
      // The other generations have few FP64 tensor cores, or none.
      if (unit == Unit::mma_m16 && (sm == 90 || sm == 100)) {
        descriptors.push_back(descriptor_of(
            target, entry, index, "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64", rate));
      }
      if (unit == Unit::mma_m8 && (sm == 80 || sm == 90)) {
        descriptors.push_back(descriptor_of(target, entry, index,
                                            "mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64",
                                            sm == 90 ? rate / 2 : rate));
        descriptors.back().is_only_by_name = sm == 90;
      }
    }
  }
}

}  // namespace polygemm::strided::nvidia
