// Instantiates and launches the skinny kernels.
#include <array>
#include <utility>

#include "backends/cuda/built.hpp"
#include "backends/cuda/skinny/kernel.cuh"
#include "core/steps/balanced_tiles.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::skinny {
namespace {

template <int... Index>
auto kernels_of(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{
      reinterpret_cast<const void*>(cuda::entry<Kernel<Index>, instances[Index].per_processor>)...};
}

core::Launch bind(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  static const auto kernels = kernels_of(std::make_integer_sequence<int, instances.size()>());
  const Instance& instance = instances.at(kernel.variant);
  const void* function = kernels.at(kernel.variant);
  const core::Epilogue& epilogue = step.epilogue;

  const auto down = static_cast<std::uint32_t>(core::ceil_div(step.a.rows, instance.rows));
  const int cols =
      core::balanced_cols(step.b.rows, instance.cols(), epilogue.d.batch * down, stream.processors);
  const auto across = static_cast<std::uint32_t>(core::ceil_div(step.b.rows, cols));
  const bool in_double = !core::factors_fit_f32(epilogue) ||
                         (epilogue.beta != 0 && epilogue.c.element != epilogue.d.element);
  const cuda::Geometry geometry{epilogue.d.batch * down * across, instance.warps() * simt::lanes,
                                instance.shared_bytes()};
  cuda::allow_shared_memory(function, geometry.shared_bytes);
  return [=](const core::MultiplyStep& now) {
    const Arguments arguments{now, cols, down, across, in_double};
    cuda::launch(function, geometry, stream, &arguments);
  };
}

const cuda::Built<cuda::Binder> binder({prefix, bind});

}  // namespace
}  // namespace polygemm::skinny
