#include "cli/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <string_view>

#include "interop/files/bad_input.hpp"
#include "polygemm/result_type.hpp"
#include "verify/machine.hpp"

namespace polygemm::cli {

Options options_of(const Choices& choices) {
  Options options{
      .target = choices.target, .kernel = choices.kernel, .after_selftest = choices.after_selftest};
  if (!choices.a_format.empty()) options.a_format = parse_format(choices.a_format);
  if (!choices.b_format.empty()) options.b_format = parse_format(choices.b_format);
  if (!choices.accuracy.empty()) options.accuracy = parse_accuracy(choices.accuracy);
  if (!choices.emulation.empty()) options.emulation = parse_emulation(choices.emulation);
  if (!choices.scale_rule.empty() && choices.scale_rule != "floor" && choices.scale_rule != "up") {
    bad_input("--scale-rule is '{}'; use floor or up", choices.scale_rule);
  }
  options.rounding = {!choices.no_saturate,
                      choices.scale_rule == "up" ? ScaleRule::up : ScaleRule::floor};
  return options;
}

Scalar parse_scalar(const char* flag, const std::string& spelling) {
  char* end = nullptr;
  Scalar number = std::strtod(spelling.c_str(), &end);
  const auto ends_imaginary = [&] {
    return std::string_view(end) == "j" || std::string_view(end) == "i";
  };
  bool is_read = end != spelling.c_str();
  if (ends_imaginary()) {
    number = {0, number.real};
  } else if (*end != '\0') {
    const char* const rest = end;
    number.imag = std::strtod(rest, &end);
    is_read = is_read && (*rest == '+' || *rest == '-') && ends_imaginary();
  }
  if (!is_read) bad_input("{} is '{}'; use a number such as -0.5, or 1+2j", flag, spelling);
  if (!std::isfinite(number.real) || !std::isfinite(number.imag))
    bad_input("{} must be finite", flag);
  return number;
}

std::string kernel_name_of(const Choices& choices) {
  return choices.kernel.substr(0, choices.kernel.find('/'));
}

DeviceInfo device_of(const Choices& choices) {
  const Inventory found = inventory();
  const std::string named = kernel_name_of(choices);
  for (const KernelInfo& kernel : found.kernels) {
    if (named.empty() || !kernel.name.starts_with(named)) continue;
    const bool names_target = kernel.name == named && choices.target.empty();
    if (!choices.backend.empty() && !names_target) continue;
    try {
      return verify::find_device(choices.backend.empty() ? kernel.backend : choices.backend,
                                 choices.target.empty() ? kernel.targets.front() : choices.target);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::device || kernel.name != named) throw;
      bad_input("{}; `gemm --backend systolic` replays the kernel on the CPU", error.what());
    }
  }
  const bool is_a_tpu = choices.backend.empty() && choices.target.starts_with("tpu");
  return verify::find_device(is_a_tpu ? "systolic" : choices.backend, choices.target);
}

bool is_on_the_cpu(const DeviceInfo& device) {
  return device.target == "host" || device.backend == "systolic" ||
         device.backend == "hip-emulated";
}

DeviceInfo timed_device_of(const Choices& choices) {
  DeviceInfo device = device_of(choices);
  if (device.backend == "hip-emulated") {
    bad_input(
        "an emulator's time says nothing about its GPU; `polygemm plan --target {}` predicts that",
        device.target);
  }
  if (is_on_the_cpu(device) && device.target != "host") {
    device.name = fmt::format("{}, modelling {}", verify::find_device("cpu").name, device.target);
  }
  return device;
}

std::optional<Element> named_output(const Choices& choices) {
  if (!choices.out_format.empty()) {
    const Format named = parse_format(choices.out_format);
    for (const Element element : {Element::f32, Element::f16, Element::bf16, Element::f64,
                                  Element::i32, Element::c32, Element::c64}) {
      if (named == Format{element}) return element;
    }
    bad_input("--out-format is '{}'; use f32, f16, bf16, f64, i32, c32 or c64", choices.out_format);
  }
  return std::nullopt;
}

Element output_of(const Choices& choices, const Format& a, const Format& b, std::int64_t k) {
  if (const auto named = named_output(choices)) return *named;
  const ConstMatrix row{nullptr, Element::f32, 1, k};
  return result_element(Queue::host(), 1, row, transposed(row), 0, std::nullopt,
                        {.a_format = a, .b_format = b}, {ResultWidth::of_sums});
}

Json json_number(double value) {
  return std::isfinite(value) ? Json(value) : Json(fmt::format("{}", value));
}

Json json_if_known(double value) { return value > 0 ? Json(value) : Json(); }

Json to_json(const Plan& plan) {
  Json refused = Json::array();
  for (const Refusal& refusal : plan.refused) {
    refused.push_back({{"kernel", refusal.kernel}, {"reason", refusal.reason}});
  }
  Json steps = Json::array();
  for (const PlanStep& step : plan.step_data) {
    steps.push_back({{"kind", to_string(step.kind)},
                     {"matrix", step.matrix != 0 ? Json(std::string(1, step.matrix)) : Json()},
                     {"element", step.element ? Json(name(*step.element)) : Json()},
                     {"count", step.count},
                     {"description", step.description}});
  }
  const ErrorBound& bound = plan.error_bound;
  return {{"backend", plan.backend},
          {"target", plan.target},
          {"kernel", plan.kernel},
          {"instruction", plan.instruction},
          {"evidence", plan.evidence},
          {"locked_kernel", plan.locked_kernel},
          {"a_format", to_string(plan.a_format)},
          {"b_format", to_string(plan.b_format)},
          {"accuracy", to_string(plan.accuracy)},
          {"emulation", to_string(plan.emulation)},
          {"products", plan.products},
          {"steps", plan.steps},
          {"step_data", steps},
          {"warnings", plan.warnings},
          {"refused", refused},
          {"error_bound", bound.relative},
          {"is_normwise", bound.is_normwise},
          {"output_rounding", bound.output_rounding},
          {"sum_underflow", bound.sum_underflow},
          {"output_underflow", bound.output_underflow},
          {"a_flushed_below", bound.a_flushed_below},
          {"b_flushed_below", bound.b_flushed_below},
          {"workspace_bytes", plan.workspace_bytes},
          {"tile_efficiency", plan.tile_efficiency},
          {"wave_efficiency", plan.wave_efficiency},
          {"arithmetic_intensity", plan.arithmetic_intensity},
          {"peak_format", to_string(plan.peak_format)},
          {"peak_tflops", json_if_known(plan.peak / 1e12)},
          {"ridge", json_if_known(plan.ridge)},
          {"limited_by", plan.limited_by_memory ? "memory" : "math"},
          {"predicted_seconds", plan.predicted_seconds}};
}

Json to_json(const DeviceInfo& device) {
  return {{"name", device.name},
          {"backend", device.backend},
          {"target", device.target},
          {"index", device.index},
          {"processors", device.processors},
          {"memory_bytes", device.memory_bytes},
          {"usable", device.usable}};
}

void print(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

}  // namespace polygemm::cli
