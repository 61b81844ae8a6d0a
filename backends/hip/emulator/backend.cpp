// The `hip-emulated` module: AMD's kernels, run on host memory by the wave emulator.
#include "core/steps/backend.hpp"

#include <cstdio>
#include <new>

#include "backends/common/passes/launches.hpp"
#include "backends/common/strided/launch.hpp"
#include "backends/hip/emulator/bounds.hpp"
#include "backends/hip/emulator/kernels.hpp"
#include "backends/hip/emulator/layout.hpp"
#include "backends/hip/emulator/routine_kernels.hpp"
#include "backends/hip/wave/table.hpp"
#include "core/base/log.hpp"
#include "core/base/text.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::emulator {
namespace {

constexpr std::align_val_t workspace_alignment{256};

/// So few that small products have both whole rounds of tiles and a partial one.
constexpr core::Chiplets chiplets{3, 5};

Report multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                const Queue& queue) {
  const bool is_skinny = kernel.is(core::KernelKind::weight_only);
  const int instance =
      is_skinny ? kernel.variant : warp::instance_for(wave::instances, kernel.variant, step);
  const auto launch_of = is_skinny ? skinny_launch : multiply_launch;
  Report report;
  warp::for_each_launch(kernel, step, chiplets, [&](int blocks, const warp::Arguments& arguments) {
    report += run(launch_of(instance, blocks, arguments), bounds_of(kernel, step), queue);
  });
  return report;
}

Report multiply_strided(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                        const Queue& queue) {
  // So few that each block of a small product takes several tiles.
  constexpr int most_blocks = 5;
  const strided::Launch prepared(kernel.strided, kernel.arithmetic.accumulator, step, most_blocks);
  const strided::Arguments arguments = prepared.arguments_for(step);
  return run(strided_launch(kernel.architecture, kernel.variant, prepared.blocks(), arguments),
             bounds_of(kernel, step), queue);
}

common::PassLauncher pass_launcher(const Bounds& bounds, const Queue& queue) {
  return {wave_lanes, [=](int index, int blocks, const common::PassArguments& arguments) {
            run(pass_launch(index, blocks, arguments), bounds, queue);
          }};
}

class EmulatedBackend final : public core::Backend {
 public:
  [[nodiscard]] std::span<const core::Device> devices() const override { return {}; }

  [[nodiscard]] void* allocate(std::size_t bytes, const Queue& /*queue*/) const override {
    if (void* data = ::operator new(bytes, workspace_alignment, std::nothrow)) return data;
    throw Error(ErrorCode::memory, core::text("the emulator cannot allocate ", bytes, " bytes"));
  }
  void release(void* data, const Queue& /*queue*/) const noexcept override {
    ::operator delete(data, workspace_alignment);
  }

  void run(const core::Step& step, const Queue& queue) const override {
    common::launch_passes(step, pass_launcher(bounds_of(step), queue));
  }

  void run_routine_step(const core::RoutineStep& step, const Queue& queue) const override {
    // So few that a small panel has far rows, and a small product gets large tiles.
    constexpr int processors = 2;
    const auto launch = [&](int index, routines::Grid grid, const routines::Arguments& arguments) {
      (grid.is_cooperative ? run_at_once : emulator::run)(
          routine_launch(index, grid.blocks, arguments), bounds_of(step), queue);
    };
    routines::launch_step(step, {processors, launch});
  }

  [[nodiscard]] core::Launch bind(const core::KernelDescriptor& kernel,
                                  const core::MultiplyStep& /*step*/,
                                  const Queue& queue) const override {
    return [&kernel, queue](const core::MultiplyStep& step) {
      if (kernel.is(core::KernelKind::shallow))
        return common::bind_shallow(kernel, pass_launcher(bounds_of(kernel, step), queue))(step);
      const Report report =
          (kernel.is(core::KernelKind::strided) ? multiply_strided : multiply)(kernel, step, queue);
      if (!core::logs()) return;
      std::fputs(core::text("emulated     ", report.lds_instructions, " LDS instructions, ",
                            report.conflict_cycles, " cycles of bank conflicts\n")
                     .c_str(),
                 stderr);
    };
  }
};

}  // namespace
}  // namespace polygemm::emulator

extern "C" __attribute__((visibility("default"))) const polygemm::core::Backend*
polygemm_backend() {
  static const auto* const backend = new polygemm::emulator::EmulatedBackend();
  return backend;
}
