// Instantiates the shared kernels of the routines.

#include <array>
#include <utility>

#include "backends/common/routines/kernels.hpp"
#include "backends/cuda/routines.hpp"
#include "backends/cuda/strided/atoms.cuh"

#ifdef __CUDA_ARCH__
template <class Value>
struct polygemm::routines::TensorCores {
  static POLYGEMM_DEVICE void add_four_terms(Value* sums, const double (&a)[2], double b) {
    double own[4] = {sums[0].part[0], sums[1].part[0], sums[2].part[0], sums[3].part[0]};
    strided::MmaAtom<(__CUDA_ARCH__ >= 900)>::multiply(own, a, {b});
    POLYGEMM_UNROLL
    for (int index = 0; index < 4; ++index) sums[index].part[0] = own[index];
  }
};
#endif

namespace polygemm::cuda {
namespace {

struct Compiled {
  const void* function;
  int shared_bytes;
};

constexpr int least_blocks(const routines::Entry& entry) {
  using Kind = routines::Entry::Kind;
  if (entry.kind == Kind::combine) return 4;
  const bool is_large =
      entry.element == Element::c64 && (entry.kind == Kind::multiply || entry.kind == Kind::solve);
  return entry.kind == Kind::cholesky || entry.kind == Kind::panel || is_large ? 1 : 2;
}

template <int... Index>
auto routine_kernels(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{
      Compiled{reinterpret_cast<const void*>(
                   entry<routines::Kernel<Index>, least_blocks(routines::entries[Index])>),
               routines::Kernel<Index>::shared_bytes}...};
}

}  // namespace

routines::Launcher routine_launcher_on(const Stream& stream) {
  static const auto kernels =
      routine_kernels(std::make_integer_sequence<int, routines::entries.size()>());
  return {stream.processors,
          [stream](int index, routines::Grid grid, const routines::Arguments& arguments) {
            const auto [function, shared_bytes] = kernels.at(index);
            launch(function,
                   {.blocks = grid.blocks,
                    .threads = routines::block_threads,
                    .shared_bytes = shared_bytes,
                    .is_cooperative = grid.is_cooperative},
                   stream, &arguments);
          }};
}

}  // namespace polygemm::cuda
