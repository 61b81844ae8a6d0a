#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <optional>

#include "cli/arguments.hpp"
#include "cli/files/shapes.hpp"
#include "cli/plots/ladder.hpp"
#include "cli/progress.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/file.hpp"

namespace polygemm::cli {
namespace {

struct Data {
  perf::Fill fill;
  const char* key;
  const char* title;
};

constexpr Data well_scaled{perf::Fill::normal, "well_scaled", "Well scaled: unit normal"};
constexpr Data badly_scaled{perf::Fill::badly_scaled, "badly_scaled",
                            "Badly scaled: (uniform - 0.5) exp(2 normal)"};

perf::Shape shape_of(const LadderArguments& arguments, const DeviceInfo& device) {
  const std::int64_t side = is_on_the_cpu(device) ? 256 : 8192;
  if (arguments.shape.empty()) return {"ladder", side, side, side};
  perf::Shape shape = parse_shape(arguments.shape);
  if (shape.m == 0 || shape.n == 0 || shape.k == 0)
    bad_input("{} is empty, so it has no speed", arguments.shape);
  return shape;
}

LadderPanel measure_panel(const verify::Machine& machine, const DeviceInfo& device,
                          const perf::Shape& shape, const Data& data) {
  LadderPanel panel{data.title, {}};
  for (const Element element : {Element::f64, Element::f32}) {
    const Progress progress(fmt::format("{}, in {}", data.title, name(element)));
    std::ranges::move(perf::measure_ladder(machine, device.backend, shape, element, data.fill),
                      std::back_inserter(panel.rungs));
  }
  if (panel.rungs.empty()) bad_input("{} has no f64 or f32 product of this shape", device.name);
  return panel;
}

Json to_json(const LadderPanel& panel) {
  Json rows = Json::array();
  for (const perf::Rung& rung : panel.rungs) {
    rows.push_back({{"format", name(rung.element)},
                    {"label", rung.label},
                    {"accuracy", to_string(rung.plan.accuracy)},
                    {"method", rung.method},
                    {"emulation", to_string(rung.plan.emulation)},
                    {"products", rung.plan.products},
                    {"kernel", rung.plan.kernel},
                    {"error_bound", rung.plan.error_bound.relative},
                    {"output_rounding", rung.plan.error_bound.output_rounding},
                    {"worst_error", rung.worst_error},
                    {"seconds", rung.seconds},
                    {"tflops", rung.tflops},
                    {"checked", rung.failure.empty()}});
    if (!rung.failure.empty()) rows.back()["failure"] = rung.failure;
  }
  return rows;
}

std::string request_of(const perf::Rung& rung) {
  const Accuracy& accuracy = rung.plan.accuracy;
  return accuracy.level == Accuracy::Level::tolerance ? fmt::format("{:.2g}", accuracy.tolerance)
                                                      : rung.label;
}

void print_table(const LadderPanel& panel) {
  fmt::print("\n{}\n{:8}{:14}{:11}{:33}{:>8}{:>9}{:>11}  {}\n", panel.title, "format", "accuracy",
             "planned", "kernel", "bound", "error", "TFLOP/s", "check");
  for (const perf::Rung& rung : panel.rungs) {
    fmt::print("{:8}{:14}{:11}{:33}{:8.1e}{:9.1e}{:11.4g}  {}\n", name(rung.element),
               request_of(rung), rung.method, rung.plan.kernel, rung.plan.error_bound.relative,
               rung.worst_error, rung.tflops,
               rung.failure.empty() ? "passed" : "FAILED: " + rung.failure);
  }
}

bool has_passed(const LadderPanel& panel) {
  return std::ranges::all_of(panel.rungs, &std::string::empty, &perf::Rung::failure);
}

}  // namespace

int run_ladder(const LadderArguments& arguments, const Choices& choices) {
  const DeviceInfo device = timed_device_of(choices);
  const perf::Shape shape = shape_of(arguments, device);
  std::optional<OutputFile> output;
  if (!arguments.output.empty()) output.emplace(arguments.output);
  const auto machine = verify::open_machine(device);
  const std::array panels{measure_panel(*machine, device, shape, well_scaled),
                          measure_panel(*machine, device, shape, badly_scaled)};

  const std::string setting =
      fmt::format("on {} at {}x{}x{}", device.name, shape.m, shape.n, shape.k);
  if (choices.json) {
    print({{"device", device.name},
           {"backend", device.backend},
           {"target", device.target},
           {"m", shape.m},
           {"n", shape.n},
           {"k", shape.k},
           {well_scaled.key, to_json(panels[0])},
           {badly_scaled.key, to_json(panels[1])}});
  } else {
    fmt::print("Measured {}.\nThe bound and the worst sampled error are relative to |A||B|.\n",
               setting);
    for (const LadderPanel& panel : panels) print_table(panel);
  }
  if (!std::ranges::all_of(panels, has_passed)) return failed_check;
  if (output) {
    output->write(draw_ladder("Speed and error, measured " + setting, panels));
    output->commit();
  }
  return success;
}

}  // namespace polygemm::cli
