// Instantiates the shared passes.

#include <array>
#include <utility>

#include "backends/common/passes/kernels.hpp"
#include "backends/cuda/passes.hpp"

namespace polygemm::cuda {
namespace {

/// The thread blocks that each processor must hold. The passes that work on runs need several, so
/// that some compute while others wait for memory.
constexpr int least_blocks(const common::Pass& pass) {
  using Kind = common::Pass::Kind;
  const auto is_sweep = [&](int index) { return pass.kind == Kind::sweep && pass.sweep == index; };
  // On other generations these would spill.
#if __CUDA_ARCH__ < 750
  if (pass.reads_rows() || pass.kind == Kind::shallow) return 2;
#endif
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ != 900
  if (is_sweep(core::index_of_sweep<core::Reconstruct<core::ResidueForm::plain>>())) return 2;
  if (is_sweep(core::index_of_sweep<core::Reconstruct<core::ResidueForm::by_2m>>())) return 1;
  if (pass.kind == Kind::widen_runs)
    return __CUDA_ARCH__ >= 800 && pass.reader.to == Element::bf16 ? 3 : 2;
#endif
  if (is_sweep(core::index_of_sweep<core::FindResidues<core::ResidueForm::plain>>()) ||
      is_sweep(core::index_of_sweep<core::SplitIntoParts>()))
    return 4;
  if (pass.kind == Kind::row_statistics || pass.kind == Kind::split_k_reduction ||
      pass.kind == Kind::split_k_post_ops || pass.kind == Kind::shallow ||
      pass.kind == Kind::shift_rows ||
      is_sweep(core::index_of_sweep<core::FindResidues<core::ResidueForm::by_2m>>()) ||
      is_sweep(core::index_of_sweep<core::SplitIntoThreeParts<true>>()) ||
      is_sweep(core::index_of_sweep<core::Reconstruct<core::ResidueForm::plain>>()))
    return 3;
  if (pass.kind == Kind::widen_runs && size_bits(pass.reader.from) == 6)
    return pass.reader.to == Element::bf16 ? 3 : 2;
  // The others need more registers than that would leave them.
  const bool fits = pass.kind == Kind::quantize_runs
                        ? pass.reader.code_bytes < 8
                        : pass.kind == Kind::widen_runs &&
                              (pass.reader.to == Element::bf16 ||
                               pass.reader == common::widening(Element::e2m1, Element::e5m2));
  return fits ? 4 : 2;
}

/// The launch bound differs by generation, so it cannot be a template argument of `entry`.
template <int Index>
__global__ void __launch_bounds__(common::pass_threads, least_blocks(common::passes[Index]))
    pass_entry(const __grid_constant__ common::PassArguments arguments) {
  extern __shared__ __align__(1024) std::byte block_memory[];
  wait_for_earlier_kernels();
  common::PassKernel<Index>::run(arguments, simt::Shared{block_memory});
}

template <int... Index>
auto kernels_of(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{reinterpret_cast<const void*>(pass_entry<Index>)...};
}

}  // namespace

common::PassLauncher pass_launcher_on(const Stream& stream) {
  static const auto kernels = kernels_of(std::make_integer_sequence<int, common::passes.size()>());
  return {simt::lanes, [stream](int index, int blocks, const common::PassArguments& arguments) {
            const int shared_bytes = common::shared_bytes_of(common::passes.at(index));
            launch(kernels.at(index), {blocks, common::pass_threads, shared_bytes}, stream,
                   &arguments);
          }};
}

}  // namespace polygemm::cuda
