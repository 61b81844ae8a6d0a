#include <fmt/format.h>

#include <cstdlib>
#include <filesystem>

#include "cli/arguments.hpp"
#include "cli/cases.hpp"
#include "cli/progress.hpp"
#include "core/runtime/tuning_file.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/file.hpp"
#include "perf/tuner.hpp"

namespace polygemm::cli {
namespace {

/// Other rows are kept, and a file that cannot be read is not replaced.
core::Tuning rows_in(const std::string& path) {
  try {
    return std::filesystem::is_regular_file(path) ? core::read_tuning(path) : core::Tuning{};
  } catch (const Error& error) {
    bad_input("{}; remove it, or name another file", error.what());
  }
}

/// The file is read again, in case another device was tuned into it meanwhile.
void save(const std::string& path, const DeviceInfo& device, const perf::Tuned& tuned) {
  core::Tuning tuning = rows_in(path);
  tuning.erase({device.name, tuned.key});
  if (tuned.winner > 0) tuning[{device.name, tuned.key}] = tuned.candidates[tuned.winner].kernel;
  OutputFile file(path);
  file.write(core::spell_tuning(tuning));
  file.commit();
}

Json to_json(const Case& item, const perf::Tuned& tuned) {
  const perf::Shape& shape = item.task.shape;
  Json candidates = Json::array();
  for (const perf::Candidate& each : tuned.candidates) {
    candidates.push_back({{"kernel", each.kernel.empty() ? each.plan.kernel : each.kernel},
                          {"steps", each.plan.steps},
                          {"seconds", each.seconds},
                          {"predicted_seconds", each.plan.predicted_seconds}});
  }
  return {{"m", shape.m},
          {"n", shape.n},
          {"k", shape.k},
          {"batch", shape.batch},
          {"format", item.product.format},
          {"winner", tuned.winner},
          {"candidates", candidates}};
}

/// A list points to plain matrices, which have no place for scales or 2:4 positions.
void require_listable(const Case& item, core::Batching batching) {
  if (batching == core::Batching::strided) return;
  const perf::Call call = perf::described_call(item.task);
  for (const Format& stored : {call.a.format, call.b.format}) {
    if (stored != Format{stored.element})
      bad_input(
          "a list cannot point to matrices in {}; use --stored-format to round them in the call",
          to_string(stored));
  }
  if (batching == core::Batching::groups && call.a.format != call.b.format)
    bad_input("'{}' has two formats, but A and B of a group are stored alike", item.product.format);
}

void print_case(const Case& item, const perf::Tuned& tuned) {
  const perf::Candidate& planned = tuned.candidates.front();
  const perf::Candidate& winner = tuned.candidates[tuned.winner];
  fmt::print("{:26} {:12} {:30} {:9.4g} us  {}\n", spell_shape(item.task.shape),
             item.product.format, planned.plan.kernel, 1e6 * planned.seconds,
             tuned.winner == 0 ? "stays"
                               : fmt::format("{:.2f} times as fast on {}",
                                             planned.seconds / winner.seconds, winner.kernel));
}

}  // namespace

int run_tune(const BenchArguments& arguments, const Choices& choices) {
  // Candidates are measured against the planner, and not against an earlier winner.
  unsetenv("POLYGEMM_TUNING");
  if (!arguments.names_shapes()) bad_input("name the products to tune with --shape or --shapes");
  rows_in(arguments.output);
  {
    const OutputFile can_be_written(arguments.output);
  }
  const DeviceInfo device = timed_device_of(choices);
  const std::vector<Case> cases = cases_of(arguments, choices, {});
  const core::Batching batching = arguments.batching == "pointers" ? core::Batching::pointers
                                  : arguments.batching == "groups" ? core::Batching::groups
                                                                   : core::Batching::strided;
  for (const Case& item : cases) require_listable(item, batching);
  if (is_on_the_cpu(device))
    bad_input("tuning needs a GPU; the CPU has one kernel for each product");
  const auto machine = verify::open_machine(device);
  require_plannable(cases, machine->queue());

  if (!choices.json) fmt::print("Measured on {}\n", device.name);
  Json results{{"device", device.name}, {"rows", Json::array()}};
  for (const Case& item : cases) {
    const perf::Tuned tuned = [&] {
      const Progress progress(
          fmt::format("case {} of {}", results["rows"].size() + 1, cases.size()));
      return perf::tune(*machine, device, item.task, item.options, batching);
    }();
    if (!tuned.failure.empty()) {
      fmt::print(stderr, "polygemm: {} is wrong at {}: {}\n", tuned.candidates[tuned.winner].kernel,
                 spell_shape(item.task.shape), tuned.failure);
      return failed_check;
    }
    save(arguments.output, device, tuned);
    results["rows"].push_back(to_json(item, tuned));
    if (!choices.json) print_case(item, tuned);
  }
  if (choices.json) print(results);
  return success;
}

}  // namespace polygemm::cli
