// Prints what the table declares of each kernel, for tools/amd_code to hold the code to.
#include <iostream>

#include "backends/hip/skinny/table.hpp"
#include "backends/hip/strided/table.hpp"
#include "backends/hip/symbols.hpp"
#include "backends/hip/wave/table.hpp"

namespace {

using namespace polygemm;

std::string modifier(const std::string& label, Element element) {
  return element == Element::e5m2 ? label + "1" : element == Element::e2m1 ? label + "4" : "";
}

/// The matrix instructions in a kernel's code.
int products_of(const warp::Instance& instance, const wave::InstructionShape& shape) {
  const warp::BlockShape& block = instance.shape;
  const int tile_k = 8 * warp::tile_k_bytes / size_bits(instance.a.element);
  // A `MatrixStream` has its own copy of the loop for each of three outputs, and for the rest.
  // Each of the three also has one for half of a tile's K.
  const bool streams =
      block.tiles_per_block() > 1 && !block.takes_groups() && instance.a.element != Element::f64;
  const int half_copies = streams ? 2 * 5 + 3 : 2;
  return half_copies * (block.m / shape.side) * (block.n / shape.side) * (tile_k / shape.depth) /
         (2 * block.warps_m * block.warps_n);
}

void print_complex_kernel(const wave::Architecture& architecture, int index) {
  const strided::Entry& entry = strided::amd::entries.at(index);
  const core::StridedShape& shape = entry.shape;
  const int instance = strided::amd::instruction_for(architecture, entry.sums);
  const auto [side, depth, cycles] = wave::families.at(wave::instances.at(instance).family).shape;
  const int bytes = size_bytes(entry.second);
  // The last iterations have a copy of the loop.
  const int products =
      2 * 4 * (shape.rows / side) * (shape.cols / side) * (core::tiled_line_bytes / bytes / depth);
  std::cout << "strided," << hip::strided_symbol(index) << ',' << architecture.name << ','
            << architecture.registers << ',' << architecture.lds_bytes << ',' << entry.family << '.'
            << name(entry.second) << '.' << 2 * shape.rows << 'x' << 2 * shape.cols << '.'
            << architecture.name << ",any layout," << wave::mnemonic_of(instance) << ",," << cycles
            << ',' << products << ',' << shape.threads / architecture.lanes << ','
            << shape.per_processor << ',' << 4 * shape.rows * shape.cols << ',' << bytes << ",1\n";
}

void print_skinny_kernel(int index) {
  const skinny::amd::Instance& instance = skinny::amd::instances.at(index);
  const wave::Architecture& architecture = instance.family().architecture;
  const warp::BlockShape& block = instance.block;
  std::cout << "skinny," << hip::skinny_symbol(index) << ',' << architecture.name << ','
            << architecture.registers << ',' << architecture.lds_bytes << ',' << instance.name()
            << ",bf16 x " << instance.weights_name << ',' << instance.family().instruction << ",,"
            << instance.family().shape.cycles << ',' << instance.products() << ',' << block.warps()
            << ',' << block.per_processor << ',' << block.m * block.n << ",2,1\n";
}

}  // namespace

int main() {
  std::cout
      << "part,symbol,architecture,registers,lds_bytes,name,operands,mnemonic,modifiers,cycles,"
         "products,waves,per_processor,outputs,output_bytes,has_pace\n";
  for (int index = 0; index < std::ssize(wave::instances); ++index) {
    const warp::Instance& instance = wave::instances[index];
    const wave::Family& family = wave::families[instance.family];
    const wave::Architecture& architecture = family.architecture;
    const warp::BlockShape& block = instance.shape;
    const Element a = instance.a.element;
    const Element b = instance.b.element;
    const bool has_formats = std::string_view(family.instruction).ends_with("f8f6f4");
    // The usual result of narrow floats is bf16.
    const int output_bytes = a == Element::f64 ? 8 : is_integer(a) || size_bytes(a) == 4 ? 4 : 2;
    std::cout << "wave," << hip::multiply_symbol(index) << ',' << architecture.name << ','
              << architecture.registers << ',' << architecture.lds_bytes << ','
              << wave::name_of(instance) << ',' << name(a)
              << (instance.a_is_mn_major ? " MN x " : " x ") << name(b)
              << (instance.b_is_mn_major ? " MN," : ",") << wave::mnemonic_of(index) << ','
              << (has_formats ? modifier(" cbsz:", b) + modifier(" blgp:", a) : "") << ','
              << family.shape.cycles << ','
              << (family.is_fma() ? 0 : products_of(instance, family.shape)) << ',' << block.warps()
              << ',' << block.per_processor << ',' << block.m * block.n << ',' << output_bytes
              << ',' << wave::has_pace(instance) << '\n';
  }
  for (const wave::Architecture& architecture : wave::architectures) {
    for (int index = 0; index < std::ssize(strided::amd::entries); ++index) {
      const strided::Entry& entry = strided::amd::entries.at(index);
      if (entry.shape.loop == core::StridedLoop::tiled && strided::amd::has(architecture, entry))
        print_complex_kernel(architecture, index);
    }
  }
  for (int index = 0; index < std::ssize(skinny::amd::instances); ++index)
    print_skinny_kernel(index);
}
