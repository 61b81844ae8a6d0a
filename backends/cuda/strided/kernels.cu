// Instantiates the strided kernels of the `Unit` in POLYGEMM_UNIT.
#include <array>
#include <type_traits>
#include <utility>

#include "backends/common/strided/kernel.hpp"
#include "backends/cuda/built.hpp"
#include "backends/cuda/strided/atoms.cuh"
#include "backends/cuda/strided/table.hpp"

namespace polygemm::strided::nvidia {
namespace {

constexpr Unit unit = Unit::POLYGEMM_UNIT;

template <Element E, Element Sums>
using AtomOf = std::conditional_t<
    unit == Unit::fma, FmaAtom<RealOf<Sums>>,
    std::conditional_t<unit == Unit::mma_halves, HalfAtom<E>, MmaAtom<unit == Unit::mma_m16>>>;

/// The tests find kernels in the disassembly by this name.
template <int Index>
struct StridedKernel : Kernel<entries[Index].first, entries[Index].second, entries[Index].shape,
                              AtomOf<entries[Index].second, entries[Index].sums>> {};

template <int Index>
const void* function_if_own() {
  if constexpr (unit_of(entries[Index]) == unit) {
    return reinterpret_cast<const void*>(
        cuda::entry<StridedKernel<Index>, StridedKernel<Index>::per_processor>);
  } else {
    return nullptr;
  }
}

const void* function_of(int index) {
  static const auto functions = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{function_if_own<Index>()...};
  }(std::make_integer_sequence<int, entries.size()>());
  return functions.at(index);
}

const cuda::Built<Compiled> compiled(Compiled{&function_of});

}  // namespace
}  // namespace polygemm::strided::nvidia
