// The strided kernel of each entry, for a GPU and for the emulator alike.
#pragma once

#include <type_traits>

#include "backends/common/strided/fma_atom.hpp"
#include "backends/common/strided/kernel.hpp"
#include "backends/hip/strided/complex_loop.hpp"
#include "backends/hip/strided/table.hpp"
#include "backends/hip/wave/atom.hpp"

namespace polygemm::strided::amd {

/// The atom (see backends/common/strided/fitted_loop.hpp) of a 16 x 16 x 4 MFMA. It gets B as its
/// first operand, so that neighbouring lanes hold neighbouring rows of D.
template <class Mfma>
struct MfmaAtom {
  using Real = typename Mfma::Sum;
  using Value = Real;  ///< 16-bit elements are widened, which no architecture flushes.
  static constexpr int rows = Mfma::side;
  static constexpr int cols = Mfma::side;
  static constexpr int terms = Mfma::depth;
  static constexpr int a_count = 1;
  static constexpr int b_count = 1;
  static constexpr int a_step = 0;
  static constexpr int b_step = 0;
  static constexpr int sum_count = Mfma::sum_count;
  /// The groups of 16 lanes take turns along a row, by so many sums.
  static constexpr int run = wave::Atom<Mfma>::run;

  static POLYGEMM_DEVICE Place a_place() {
    // Addresses that were kept from stage to stage would not fit the registers of a complex kernel.
    const int lane = simt::anew(simt::lane());
    return {lane % rows, lane / rows};
  }
  static POLYGEMM_DEVICE Place b_place() { return a_place(); }
  static POLYGEMM_DEVICE Place sum_place() { return mfma_place(); }
  static POLYGEMM_DEVICE constexpr Place sum_offset(int index) {
    return {0, run == 1 ? index * wave::Atom<Mfma>::groups : index};
  }

  static POLYGEMM_DEVICE void multiply(Real (&sums)[sum_count], const Real (&a)[1],
                                       const Real (&b)[1]) {
    using Operand = typename Mfma::Operand;
    typename Mfma::Sums registers{sums[0], sums[1], sums[2], sums[3]};
    simt::mfma<Mfma>(__builtin_bit_cast(Operand, b[0]), __builtin_bit_cast(Operand, a[0]),
                     registers);
    POLYGEMM_UNROLL
    for (int index = 0; index < sum_count; ++index) sums[index] = registers[index];
  }

 private:
  static POLYGEMM_DEVICE Place mfma_place() {
    const warp::Place place = wave::Atom<Mfma>::place_of(0);
    return {place.row, place.col};
  }
};

/// `Instruction` is an index into `wave::instances`, which only a kernel of MFMA uses.
template <int Index, int Instruction>
using AtomOf = std::conditional_t<
    uses_mfma(entries[Index]), MfmaAtom<wave::Instruction<Instruction>>,
    FmaAtom<std::conditional_t<entries[Index].sums == Element::f64, double, float>>>;

template <int Index, int Instruction>
using StridedKernel = std::conditional_t<
    entries[Index].shape.loop == core::StridedLoop::tiled,
    ComplexLoop<entries[Index].second, AtomOf<Index, Instruction>, entries[Index].shape>,
    Kernel<entries[Index].first, entries[Index].second, entries[Index].shape,
           AtomOf<Index, Instruction>>>;

/// The other loops are the same on every architecture.
constexpr int instruction_of(int index, const wave::Architecture& architecture) {
  const Entry& entry = entries[index];
  return uses_mfma(entry) ? instruction_for(architecture, entry.sums) : 0;
}

}  // namespace polygemm::strided::amd
