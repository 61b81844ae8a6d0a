// The way of a call: validate, place, plan, execute.
#include <algorithm>
#include <cstdio>

#include <list>
#include <utility>

#include "core/describe.hpp"
#include "core/error_bound.hpp"
#include "core/execute.hpp"
#include "core/first_use.hpp"
#include "core/lifetime.hpp"
#include "core/loader.hpp"
#include "core/log.hpp"
#include "core/overlap.hpp"
#include "core/planner.hpp"
#include "core/recent_calls.hpp"
#include "core/staging/pipeline.hpp"
#include "core/text.hpp"
#include "core/tuned_routes.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

using core::Choice;
using core::Placement;
using core::Problem;
using core::Request;
using core::Route;

Choice choose_route_on(const Placement& placement, const Request& request) {
  return core::tuned_or_planned_route(placement, request, [&](const core::KernelRow& kernel) {
    return core::first_use_failure(placement, kernel);
  });
}

/// Each thread keeps its most recent routes, so that planning takes no lock.
const Route& cached_route(const Placement& placement, const Request& request) {
  constexpr std::size_t capacity = 64;
  using Entry = std::pair<Request, Route>;
  auto& recent = core::per_thread<std::list<Entry>>();
  const auto entry = std::ranges::find(recent, request, &Entry::first);
  if (entry != recent.end()) {
    recent.splice(recent.begin(), recent, entry);
  } else {
    recent.emplace_front(request, choose_route_on(placement, request).route);
    if (recent.size() > capacity) recent.pop_back();
  }
  return recent.front().second;
}

void log_plan(const Request& request, Choice choice) {
  choice.refused.clear();
  const std::string message =
      core::text("polygemm: ", request.m(), "x", request.n(), "x", request.k(), ", batch ",
                 request.batch, "\n", core::describe(request, choice).explain());
  std::fputs(message.c_str(), stderr);
}

Request placed_request(const Placement& placement, const Problem& problem, const Options& options) {
  Request request = core::request_of(problem, options, placement.target());
  if (placement.gpu() != nullptr) request.device = placement.queue().device;
  return request;
}

void multiply_staged(const Placement& placement, const Problem& host, const Options& options) {
  const core::Cut cut(placement, host, options);
  // Any refusal comes before any work.
  for (const Problem& sample : cut.samples()) {
    const Request request = placed_request(placement, sample, cut.options());
    cached_route(placement, request);
    if (core::logs()) log_plan(request, choose_route_on(placement, request));
  }
  core::run_staged(placement, cut, host.alpha != 0, [&](const Problem& panel) {
    const Request request = placed_request(placement, panel, cut.options());
    core::execute(placement, panel, request, cached_route(placement, request), nullptr);
  });
}

Plan plan_on(const Placement& placement, const Problem& problem, const Options& options) {
  const Request request = placed_request(placement, problem, options);
  cached_route(placement, request);
  return core::describe(request, choose_route_on(placement, request));
}

/// The plan of the largest panel, with the bound, the memory and the time of them all.
Plan plan_staged(const Placement& placement, const Problem& host, const Options& options) {
  const core::Cut cut(placement, host, options);
  const std::vector<Problem> samples = cut.samples();
  Plan whole = plan_on(placement, samples.front(), cut.options());
  whole.predicted_seconds = 0;
  for (const Problem& sample : samples) {
    const Route& route = cached_route(placement, placed_request(placement, sample, cut.options()));
    core::widen(whole.error_bound, route.bound);
    whole.workspace_bytes = std::max(whole.workspace_bytes, route.workspace_bytes);
    const auto alike = std::ranges::count(cut.panels(), core::extents_of(sample.d), &Window::size);
    whole.predicted_seconds += static_cast<double>(alike) * route.cost.seconds;
  }
  whole.workspace_bytes += cut.bytes();
  if (cut.bytes() == 0) return whole;
  const std::size_t count = cut.panels().size();
  whole.steps.insert(
      whole.steps.begin(),
      core::text("stage: copy to the GPU and back",
                 count > 1 ? core::text(" in ", count, " panels of ", samples.front().d.rows, "x",
                                        samples.front().d.cols)
                           : "",
                 ", which the predicted time leaves out"));
  return whole;
}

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
  auto& recent_calls = core::per_thread<core::RecentCalls>();
  const Problem problem{alpha, a, b, beta, c, d};
  if (recent_calls.repeat(queue, problem, options)) return;
  core::validate_description(problem, options);
  if (core::is_empty(d)) return;
  core::validate_memory(problem, options.workspace);
  const Placement placement(queue, options);
  placement.require_reachable(problem, options.workspace);
  if (placement.stager() != nullptr) return multiply_staged(placement, problem, options);
  const Request request = placed_request(placement, problem, options);
  // A copy, because the caller's parallel-for may call the library and evict the entry.
  const Route route = cached_route(placement, request);
  if (core::logs()) log_plan(request, choose_route_on(placement, request));
  auto launch = core::execute(placement, problem, request, route, options.workspace.data);
  if (launch && placement.gpu() != nullptr && !core::logs())
    recent_calls.remember(queue, problem, options, placement, std::move(*launch));
}

Plan plan(const Queue& queue, const Operand& a, const Operand& b, const ConstMatrix& d,
          const Options& options) {
  // Only the address is used.
  const Matrix output{const_cast<void*>(d.data),
                      d.element,
                      d.rows,
                      d.cols,
                      d.row_stride,
                      d.col_stride,
                      d.batch,
                      d.batch_stride};
  const Problem problem{1, a, b, 0, {}, output};
  core::validate_description(problem, options);
  if (!options.target.empty()) {
    const Request request = core::request_of(problem, options, core::named_target(options));
    return core::describe(request, core::choose_route(request));
  }
  const Placement placement(queue, options);
  return (placement.stager() != nullptr ? plan_staged : plan_on)(placement, problem, options);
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
