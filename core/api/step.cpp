// The entry point that takes a call through systolic arrays, cycle by cycle.
#include "core/api/dispatch.hpp"
#include "core/base/float_environment.hpp"
#include "core/base/overlap.hpp"
#include "core/operands/call_validation.hpp"
#include "core/targets/array_timing.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::systolic {

std::int64_t step(const Queue& queue, const Chip& chip, Scalar alpha, const Operand& a,
                  const Operand& b, Scalar beta, const ConstMatrix& c, const Matrix& d,
                  const Options& options, const Progress& progress) {
  const core::DefaultFloatEnvironment environment;
  core::validate_chip(chip);
  if (!options.backend.empty() && options.backend != core::systolic_name)
    core::throw_invalid_argument("backend ", options.backend,
                                 " cannot step; leave it out, or name systolic");
  Options on_systolic = options;
  on_systolic.backend = core::systolic_name;
  const core::Call call{{alpha, a, b, beta, c, d}, options.epilogue};
  core::validate_call(call, options);
  if (core::is_empty(d) && !call.has_post_ops()) return 0;
  core::validate_call_memory(call, options.workspace);
  core::Placement placement(queue, on_systolic);
  if (!placement.target().stand_in.empty()) {
    core::throw_unsupported(
        "kernel ", options.kernel,
        " takes K in its own order, which an array cannot; replay it without stepping");
  }
  const Plan planned = core::plan_of_call(queue, call, on_systolic);
  if (planned.emulation != Emulation::off || is_complex(d.element)) {
    core::throw_unsupported(
        "an array steps through plain real products only; run complex, reproducible and emulated "
        "ones without stepping");
  }
  // An array has no sparse instructions, so it gets dense copies.
  const auto dense = [](Format format) {
    format.sparsity = Sparsity::dense;
    return format;
  };
  std::int64_t cycles = 0;
  const auto backend = core::stepping_backend(chip, dense(planned.a_format),
                                              dense(planned.b_format), progress, cycles);
  placement.substitute(*backend);
  core::run_placed(queue, placement, call, on_systolic);
  return cycles;
}

}  // namespace polygemm::systolic
