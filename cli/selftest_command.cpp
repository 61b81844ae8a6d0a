#include <fmt/format.h>

#include <algorithm>

#include "cli/arguments.hpp"
#include "cli/bad_input.hpp"
#include "cli/progress.hpp"
#include "verify/conformance.hpp"

namespace polygemm::cli {
namespace {

std::vector<std::string> failures_of(const verify::Subject& subject,
                                     std::span<const verify::Check> checks) {
  std::vector<std::string> failures;
  for (const verify::Check& check : checks) {
    const Progress progress(fmt::format("{} {}", subject.kernel.name, check.name));
    try {
      check.run(subject);
    } catch (const std::runtime_error& error) {
      failures.push_back(fmt::format("{}: {}", check.name, error.what()));
    }
  }
  return failures;
}

bool report(const std::string& subject, const std::vector<std::string>& failures) {
  fmt::print("{:32}{}\n", subject, failures.empty() ? "passed" : "FAILED");
  for (const std::string& failure : failures) fmt::print("  {}\n", failure);
  return failures.empty();
}

}  // namespace

int run_selftest(const Choices& choices) {
  const DeviceInfo device = device_of(choices);
  const auto machine = verify::open_machine(device);
  // Two targets are of one kind if they get the same kernel.
  const Matrix one_by_one{nullptr, Element::bf16, 1, 1, 1, 1};
  const std::string emulator = is_on_the_cpu(device) ? device.backend : "";
  if ((emulator.empty() || emulator == "cpu") && !choices.target.empty()) {
    const auto kernel_for = [&](const Options& options) {
      return plan(machine->queue(), one_by_one, one_by_one, one_by_one, options).kernel;
    };
    if (kernel_for({.target = choices.target}) != kernel_for({})) {
      bad_input("target {} was named, but the device is {} ({})", choices.target, device.name,
                device.target);
    }
  }
  int tested = 0;
  int failed = 0;
  for (const KernelInfo& kernel : inventory().kernels) {
    if (verify::device_for({device}, kernel) == nullptr ||
        !kernel.name.starts_with(choices.kernel)) {
      continue;
    }
    ++tested;
    failed +=
        report(kernel.name, failures_of({*machine, kernel, emulator}, verify::conformance_checks()))
            ? 0
            : 1;
  }
  if (tested == 0)
    bad_input("no kernel for {} has a name that starts with '{}'", device.name, choices.kernel);
  KernelInfo planned;
  planned.elements = {Element::bf16};
  const bool formats_pass =
      !choices.kernel.empty() ||
      report("every format",
             failures_of({*machine, planned, emulator, device.target}, verify::format_checks()));
  fmt::print("{} of {} kernels passed all {} checks on {}\n", tested - failed, tested,
             verify::conformance_checks().size(), device.name);
  return failed == 0 && formats_pass ? success : failed_check;
}

}  // namespace polygemm::cli
