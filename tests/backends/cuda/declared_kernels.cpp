// Prints the instruction that each row declares, and a part of its kernel's mangled name, for
// inspect_code.py to hold the code to.
#include <iostream>
#include <string>
#include <vector>

#include "backends/cuda/mma/table.hpp"
#include "backends/descriptors.hpp"
#include "core/base/text.hpp"

namespace {

using namespace polygemm;

std::string symbol_of(const core::KernelDescriptor& row, int pair) {
  if (row.is(core::KernelKind::strided)) return core::text("StridedKernelILi", row.variant, "E");
  if (row.name.starts_with("wgmma-weights"))
    return core::text("weights_kernelILi", row.variant, "E");
  if (row.name.starts_with("wgmma-groups"))
    return core::text("groups_kernel.*FamilyE", std::to_string(row.variant), "E");
  if (row.name.starts_with("wgmma"))
    return core::text("FamilyE", std::to_string(row.variant), "ELi", row.tile.n, "E");
  if (row.name.starts_with("tcgen05"))
    return is_integer(row.elements.front().element) ? "tcgen05.*KernelIiE" : "tcgen05.*KernelIfE";
  if (row.name.starts_with("skinny")) return core::text("skinny.*KernelILi", row.variant, "E");
  return core::text("3mma.*KernelILi", row.variant + pair, "E");
}

}  // namespace

int main() {
  std::vector<core::KernelDescriptor> rows;
  for (const auto append : {wgmma::append_descriptors, tcgen05::append_descriptors,
                            mma::append_descriptors, skinny::append_descriptors,
                            weights::append_descriptors, strided::nvidia::append_descriptors})
    append(rows);
  std::cout << "name,architecture,symbol,instruction,a,b\n";
  for (const core::KernelDescriptor& row : rows) {
    // One that runs only by name is also listed for its own generation.
    if (row.name.starts_with("shallow") || row.is_only_by_name) continue;
    int pair = 0;
    for (const core::NativeElement& a : row.elements) {
      for (const core::NativeElement& b : row.elements) {
        std::cout << row.name << ',' << row.architecture << ',' << symbol_of(row, pair++) << ','
                  << row.instruction << ',' << a.mnemonic << ',' << b.mnemonic << '\n';
      }
    }
  }
}
