// The calls over strided matrices, and the inventory.
#include <algorithm>

#include "core/describe.hpp"
#include "core/epilogue_call.hpp"
#include "core/loader.hpp"
#include "core/product.hpp"
#include "core/text.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

using core::Placement;

/// No kernel writes these.
bool is_fp8(Element element) { return size_bytes(element) == 1 && !is_integer(element); }

bool has_kernels(std::string_view backend, std::string_view architecture) {
  return std::ranges::any_of(core::kernel_table(), [&](const core::KernelRow& kernel) {
    return kernel.backend == backend && kernel.architecture == architecture;
  });
}

void list_devices(const core::Backend& backend, std::string_view backend_name, Inventory& result) {
  int index = 0;
  for (const core::Device& device : backend.devices()) {
    const core::Target* target = core::match_target(device.name, device.architecture);
    const bool usable = has_kernels(backend_name, device.architecture);
    result.devices.push_back({device.name, std::string(backend_name),
                              target != nullptr ? std::string(target->name) : device.architecture,
                              index++, device.processors, device.memory_bytes, usable});
  }
}

void list_emulated_targets(const core::GpuModule& module, Inventory& result) {
  const core::Target& usual = core::find_target(module.emulated_target);
  const auto first = std::ssize(result.emulators);
  for (const core::Target& target : core::catalogue()) {
    if (target.backend != usual.backend) continue;
    result.emulators.insert(
        target == usual ? result.emulators.begin() + first : result.emulators.end(),
        {core::text("emulated ", target.name), std::string(module.backend),
         std::string(target.name), 0, target.rates.processors, 0, true});
  }
}

void list_host(Inventory& result) {
  const std::string absence = core::cpu_backend().absence();
  if (absence.empty()) {
    list_devices(core::cpu_backend(), core::cpu_name, result);
  } else {
    result.notes.push_back(
        core::text("there is no BLAS, so the systolic backend serves for cpu: ", absence));
  }
  list_devices(core::systolic_backend(), core::systolic_name, result);
  for (const core::Target& target : core::catalogue().subspan(1)) {
    if (!has_kernels(core::systolic_name, target.architecture)) continue;
    result.emulators.push_back({core::text("modelled ", target.name),
                                std::string(core::systolic_name), std::string(target.name), 0,
                                result.devices.back().processors, 0, true});
  }
}

}  // namespace

void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const Matrix& d, const Options& options) {
  if (is_fp8(d.element)) return gemm(queue, alpha, a, b, beta, c, MutableOperand(d), options);
  const core::Problem problem{alpha, a, b, beta, c, d};
  if (options.epilogue == EpilogueOptions{}) return core::run_product(queue, problem, options);
  core::run_with_epilogue(queue, problem, nullptr, options);
}

void gemm(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
          const ConstMatrix& c, const MutableOperand& d, const Options& options,
          const QuantizeOptions& quantizing) {
  const core::QuantizedOutput output{d, quantizing};
  core::run_with_epilogue(queue, {alpha, a, b, beta, c, d.values}, &output, options);
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const ConstMatrix& d,
          const Options& options) {
  const core::Problem problem{1, a, b, 0, {}, core::as_output(d)};
  if (is_fp8(d.element)) return plan(queue, a, b, MutableOperand(problem.d), options);
  if (options.epilogue == EpilogueOptions{}) return core::plan_product(queue, problem, options);
  return core::plan_with_epilogue(queue, problem, nullptr, options);
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const MutableOperand& d,
          const Options& options) {
  const core::QuantizedOutput output{d, {}};
  return core::plan_with_epilogue(queue, {1, a, b, 0, {}, d.values}, &output, options);
}

void wait(const Queue& queue) {
  const Placement placement(queue, {});
  if (placement.gpu() != nullptr) placement.gpu()->wait(placement.queue());
}

Inventory inventory() {
  Inventory result;
  for (const core::GpuModule& module : core::gpu_modules()) {
    const core::LoadedModule& loaded = core::load(module);
    if (loaded.backend == nullptr) {
      result.notes.push_back(loaded.failure);
      continue;
    }
    if (module.is_emulator()) {
      list_emulated_targets(module, result);
      continue;
    }
    try {
      list_devices(*loaded.backend, module.backend, result);
    } catch (const Error& error) {
      result.notes.emplace_back(error.what());
    }
  }
  list_host(result);
  for (const core::KernelRow& kernel : core::kernel_table()) {
    result.kernels.push_back(core::describe(kernel));
  }
  return result;
}

const char* version() { return POLYGEMM_VERSION; }

}  // namespace polygemm
