#include <fmt/format.h>

#include <algorithm>

#include "cli/arguments.hpp"
#include "cli/files/shapes.hpp"
#include "verify/machine.hpp"

namespace polygemm::cli {
namespace {

/// A dense rows x K operand that is already in `format`.
Operand panel(const Format& format, std::int64_t rows, std::int64_t k, std::int64_t batch) {
  Operand operand = preferred_layout(format, rows, k, batch);
  if (format.sparse()) return operand;
  operand.values.row_stride = k;
  operand.values.batch_stride = rows * k;
  return operand;
}

/// Planning needs no device, so a named kernel or backend stands for its first target when absent.
std::string implied_target(const Choices& choices) {
  const Inventory found = inventory();
  if (std::ranges::count(found.emulators, choices.backend, &DeviceInfo::backend) > 0) return "";
  std::string first;
  for (const KernelInfo& kernel : found.kernels) {
    const bool named = choices.kernel.empty() ? kernel.backend == choices.backend
                                              : kernel.name == kernel_name_of(choices);
    if (!named) continue;
    if (verify::device_for(found.devices, kernel) != nullptr) return "";
    if (first.empty()) first = kernel.targets.front();
  }
  return first;
}

}  // namespace

int run_plan(const PlanArguments& arguments, const Choices& choices) {
  const perf::Shape shape = parse_shape(arguments.shape);
  Options options = options_of(choices);
  if (options.target.empty()) options.target = implied_target(choices);
  options.backend = options.target.empty() ? device_of(choices).backend : choices.backend;
  const Format a = parse_format(choices.a_format);
  const Format b = parse_format(choices.b_format);
  const ConstMatrix d{nullptr, output_of(choices, a, b), shape.m,          shape.n, shape.n,
                      1,       arguments.batch,          shape.m * shape.n};
  const Plan chosen = plan(Queue::host(), panel(a, shape.m, shape.k, arguments.batch),
                           transposed(panel(b, shape.n, shape.k, arguments.batch)), d, options);
  if (choices.json) {
    print(to_json(chosen));
  } else {
    fmt::print("{}", chosen.explain());
  }
  return success;
}

}  // namespace polygemm::cli
