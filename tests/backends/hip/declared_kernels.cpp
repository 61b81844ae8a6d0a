// Prints what the table declares of each MFMA kernel, for inspect_code.py to hold the code to.
#include <iostream>

#include "backends/hip/mfma/table.hpp"
#include "backends/hip/symbols.hpp"

int main() {
  using namespace polygemm;
  const auto modifier = [](const std::string& label, Element element) {
    return element == Element::e5m2 ? label + "1" : element == Element::e2m1 ? label + "4" : "";
  };
  std::cout
      << "symbol,architecture,name,mnemonic,cycles,products,waves,per_processor,loop,modifiers\n";
  for (int index = 0; index < std::ssize(mfma::instances); ++index) {
    const warp::Instance& instance = mfma::instances[index];
    const mfma::Family& family = mfma::families[instance.family];
    const warp::BlockShape& block = instance.shape;
    const auto [side, depth, cycles] = family.shape;
    const int waves = block.warps();
    const int tile_k = 8 * warp::tile_k_bytes / size_bits(instance.a.element);
    // A `MatrixStream` has its own copy of the loop for each of three outputs, and for the rest.
    // Each of the three also has one for half of a tile's K.
    const bool streams =
        block.tiles_per_block() > 1 && !block.takes_groups() && instance.a.element != Element::f64;
    const int half_copies = streams ? 2 * 5 + 3 : 2;
    std::cout << hip::multiply_symbol(index) << ',' << family.architecture.name << ','
              << name(instance.a.element) << " x " << name(instance.b.element) << ' ' << block.m
              << 'x' << block.n << ',' << mfma::mnemonic_of(index) << ',' << cycles << ','
              << half_copies * (block.m / side) * (block.n / side) * (tile_k / depth) /
                     (2 * block.warps_m * block.warps_n)
              << ',' << waves << ',' << block.per_processor << ','
              << (block.takes_any_operand() || family.is_sparse() ? "gathering," : "tile,")
              << (depth == 64 ? modifier(" cbsz:", instance.b.element) +
                                    modifier(" blgp:", instance.a.element)
                              : "")
              << '\n';
  }
}
