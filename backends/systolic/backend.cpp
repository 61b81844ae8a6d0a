// The `systolic` backend, and the call that has it step instead.
#include "backends/common/host/backend.hpp"

#include "backends/systolic/multiply.hpp"
#include "core/base/float_environment.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/routes/execute.hpp"
#include "core/routes/planner.hpp"
#include "core/targets/array_timing.hpp"

namespace polygemm {
namespace systolic {
namespace {

class SystolicBackend final : public host::HostBackend {
  void multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                const Queue& queue) const override {
    if (kernel.is(core::KernelKind::decoding)) return multiply_functionally(kernel, step, queue);
    replay(kernel, step, queue);
  }
};

class SteppingBackend final : public host::HostBackend {
 public:
  SteppingBackend(const Stepping& stepping, std::int64_t& cycles)
      : stepping_(stepping), cycles_(cycles) {}

 private:
  void multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                const Queue& queue) const override {
    cycles_ += multiply_by_steps(kernel, step, queue, stepping_);
  }

  Stepping stepping_;
  std::int64_t& cycles_;
};

}  // namespace

std::int64_t step(const Queue& queue, const Chip& chip, Scalar alpha, const Operand& a,
                  const Operand& b, Scalar beta, const ConstMatrix& c, const Matrix& d,
                  const Options& options, const Progress& progress) {
  const core::DefaultFloatEnvironment environment;
  core::validate_chip(chip);
  if (!options.backend.empty() && options.backend != core::systolic_name) {
    core::throw_invalid_argument("backend ", options.backend,
                                 " cannot step; leave it out, or name systolic");
  }
  Options on_systolic = options;
  on_systolic.backend = core::systolic_name;
  const core::Problem problem{alpha, a, b, beta, c, d};
  core::validate_description(problem, options);
  if (core::is_empty(d)) return 0;
  core::validate_memory(problem, options.workspace);
  core::Placement placement(queue, on_systolic);
  placement.require_reachable(problem, options.workspace);
  if (!placement.target().stand_in.empty()) {
    core::throw_unsupported(
        "kernel ", options.kernel,
        " takes K in its own order, which an array cannot; replay it without stepping");
  }
  const core::Request request = core::request_of(problem, options, placement.target());
  std::int64_t cycles = 0;
  const SteppingBackend backend({chip, request.a.used, request.b.used, progress}, cycles);
  placement.substitute(backend);
  const core::Candidate route = core::choose_route(request).route;
  if (route.scheme)
    core::throw_unsupported(
        "an array steps through plain real products only; run complex, reproducible and emulated "
        "ones without stepping");
  core::execute(placement, problem, request, route, options.workspace.data);
  return cycles;
}

}  // namespace systolic

const core::Backend& core::systolic_backend() {
  static const auto* const backend = new systolic::SystolicBackend();
  return *backend;
}

}  // namespace polygemm
