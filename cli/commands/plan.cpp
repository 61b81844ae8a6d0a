#include <fmt/format.h>

#include <algorithm>

#include "cli/advice.hpp"
#include "cli/arguments.hpp"
#include "cli/files/shapes.hpp"
#include "verify/machine.hpp"

namespace polygemm::cli {
namespace {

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
  perf::Shape shape = parse_shape(arguments.shape);
  shape.batch = arguments.batch;
  Options options = options_of(choices);
  if (options.target.empty()) options.target = implied_target(choices);
  options.backend = options.target.empty() ? device_of(choices).backend : choices.backend;
  const Format a = parse_format(choices.a_format);
  const Format b = parse_format(choices.b_format);
  const Question question{shape, a, b, output_of(choices, a, b, shape.k), options};
  const Plan chosen = question.plan();
  const std::vector<Advice> advice = advice_for(question, chosen);
  if (!choices.json) {
    // The refusals are many, and come last.
    std::string lines = chosen.explain();
    std::string own;
    for (const Advice& each : advice) own += fmt::format("{:13}{}\n", "advice", each.words);
    fmt::print("{}", lines.insert(std::min(lines.find("\nrefused"), lines.size() - 1) + 1, own));
    return success;
  }
  Json json = to_json(chosen);
  json["advice"] = Json::array();
  for (const auto& [words, its, seconds] : advice) {
    json["advice"].push_back({{"text", words},
                              {"shape", fmt::format("{}x{}x{}", its.m, its.n, its.k)},
                              {"batch", its.batch},
                              {"predicted_seconds", seconds}});
  }
  print(json);
  return success;
}

}  // namespace polygemm::cli
