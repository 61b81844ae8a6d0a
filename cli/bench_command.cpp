#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <optional>

#include "cli/arguments.hpp"
#include "cli/bad_input.hpp"
#include "cli/files/file.hpp"
#include "cli/files/shapes.hpp"
#include "cli/progress.hpp"
#include "perf/benchmark.hpp"
#include "perf/quantize_benchmark.hpp"

namespace polygemm::cli {
namespace {

/// Of the results file. Keys may be added within a version, but never changed or removed.
constexpr int results_version = 1;

struct Row {
  std::string format;
  perf::Task task;
};

perf::Layouts parse_layouts(const std::string& word) {
  if (word == "k-major") return perf::Layouts::k_major;
  if (word == "left") return perf::Layouts::left;
  if (word == "right") return perf::Layouts::right;
  bad_input("--layout is '{}'; use k-major, left or right", word);
}

std::vector<perf::Shape> shapes_of(const BenchArguments& arguments, const DeviceInfo& device) {
  std::vector<perf::Shape> shapes;
  if (!arguments.shapes_file.empty()) shapes = read_shapes(arguments.shapes_file);
  for (const std::string& group : arguments.groups) {
    if (std::ranges::count(shapes, group, &perf::Shape::group) == 0) {
      bad_input("--group is '{}', but no shape in --shapes has that group", group);
    }
  }
  std::erase_if(shapes, [&](const perf::Shape& shape) {
    return !arguments.groups.empty() && std::ranges::count(arguments.groups, shape.group) == 0;
  });
  for (const std::string& spelling : arguments.shapes) shapes.push_back(parse_shape(spelling));
  if (!shapes.empty()) return shapes;
  const std::int64_t side = is_on_the_cpu(device) ? 256 : 2048;
  for (const std::int64_t factor : {1, 2, 4}) {
    shapes.push_back({"square", side * factor, side * factor, side * factor});
  }
  return shapes;
}

/// Has the planner refuse a format now, before minutes go into the others.
void require_plannable(const perf::Task& task, const verify::Machine& machine, Options options) {
  options.a_format = task.a_format;
  options.b_format = task.b_format;
  const perf::Shape& s = task.shape;
  if (s.m * s.n == 0 || s.k * s.batch == 0)
    bad_input("{}x{}x{} is empty, so it has no speed", s.m, s.n, s.k);
  plan(machine.queue(), preferred_layout(task.a_format, s.m, s.k, s.batch),
       transposed(preferred_layout(task.b_format, s.n, s.k, s.batch)),
       {nullptr, task.output, s.m, s.n, s.n, 1, s.batch, s.m * s.n}, options);
}

std::vector<Row> rows_of(const BenchArguments& arguments, const Choices& choices,
                         const DeviceInfo& device) {
  std::optional<Format> stored;
  if (!arguments.stored_format.empty()) stored = parse_format(arguments.stored_format);
  if (stored && (stored->scaled() || size_bytes(stored->element) < 2)) {
    bad_input("--stored-format is '{}'; use f64, f32, f16 or bf16", arguments.stored_format);
  }
  const auto shapes = shapes_of(arguments, device);
  std::vector<Row> rows;
  for (const std::string& format :
       arguments.formats.empty() ? std::vector<std::string>{"bf16"} : arguments.formats) {
    const std::size_t comma = format.find(',');
    const Format a = parse_format(format.substr(0, comma));
    const Format b = comma == std::string::npos ? a : parse_format(format.substr(comma + 1));
    const Element output =
        choices.out_format.empty() ? perf::usual_output(a, b) : output_of(choices, a, b);
    for (const perf::Shape& shape : shapes) {
      rows.push_back(
          {format, {shape, a, b, output, parse_layouts(arguments.layout), arguments.beta, stored}});
    }
  }
  return rows;
}

Json to_json(const Row& row, const BenchArguments& arguments, const perf::Measurement& measured) {
  const perf::Shape& shape = row.task.shape;
  Json json{{"group", shape.group},
            {"m", shape.m},
            {"n", shape.n},
            {"k", shape.k},
            {"batch", shape.batch},
            {"format", row.format},
            {"out_format", name(row.task.output)},
            {"layout", arguments.layout},
            {"beta", arguments.beta},
            {"accuracy", to_string(measured.plan.accuracy)},
            {"kernel", measured.plan.kernel},
            {"evidence", measured.plan.evidence},
            {"emulation", to_string(measured.plan.emulation)},
            {"workspace_bytes", measured.plan.workspace_bytes},
            {"seconds", measured.seconds},
            {"predicted_seconds", measured.plan.predicted_seconds},
            {"host_seconds", measured.host_seconds},
            {"repeat_host_seconds", measured.repeat_host_seconds},
            {"tflops", measured.tflops},
            {"worst_error", measured.worst_error},
            {"checked", measured.failure.empty()}};
  if (row.task.stored) json["stored_format"] = arguments.stored_format;
  if (measured.peer) {
    json["peer"] = measured.peer->name;
    json["peer_tflops"] = measured.peer->tflops;
    if (measured.peer->worst_error > 0) json["peer_worst_error"] = measured.peer->worst_error;
  }
  return json;
}

void print_row(const Row& row, const perf::Measurement& measured) {
  const perf::Shape& shape = row.task.shape;
  const std::string batch = shape.batch > 1 ? fmt::format(" *{}", shape.batch) : "";
  fmt::print("{:8} {:20} {:12} {:30} {:8.4g} TFLOP/s", shape.group,
             fmt::format("{}x{}x{}{}", shape.m, shape.n, shape.k, batch), row.format,
             measured.plan.kernel, measured.tflops);
  if (measured.peer) {
    fmt::print("  peer {:6.4g}  ratio {:.3f}{}", measured.peer->tflops,
               measured.tflops / measured.peer->tflops,
               measured.peer->substitute.empty() ? "" : " to " + measured.peer->substitute);
  }
  if (measured.plan.emulation != Emulation::off) {
    fmt::print("  by {}", to_string(measured.plan.emulation));
    if (measured.peer && measured.peer->worst_error > 0)
      fmt::print(", with {:.2f} of its error", measured.worst_error / measured.peer->worst_error);
  }
  fmt::print("{}\n", measured.failure.empty() ? "" : "  WRONG: " + measured.failure);
}

/// Returns whether the result was right.
bool bench_quantize(const Row& row, const verify::Machine& machine, Json& results) {
  const Progress progress(row.format);
  const perf::Shape& shape = row.task.shape;
  const Format stored = row.task.stored.value_or(bf16);
  const bool is_left = row.task.layouts == perf::Layouts::left;
  const ConstMatrix source{nullptr, stored.element,        shape.m,
                           shape.k, is_left ? 1 : shape.k, is_left ? shape.m : 1};
  const perf::QuantizeMeasurement measured =
      perf::measure_quantize(machine, source, row.task.a_format);
  fmt::print("quantize {:14} {} to {:14} {:8.4g} GB/s  copy {:6.4g}  ratio {:.3f}{}\n",
             fmt::format("{}x{}", shape.m, shape.k), to_string(stored), row.format,
             measured.bytes_per_second / 1e9, measured.copy_bytes_per_second / 1e9,
             measured.bytes_per_second / measured.copy_bytes_per_second,
             measured.checked ? "" : "  WRONG");
  results["quantize_rows"].push_back({{"m", shape.m},
                                      {"k", shape.k},
                                      {"stored_format", to_string(stored)},
                                      {"format", row.format},
                                      {"seconds", measured.seconds},
                                      {"bytes_per_second", measured.bytes_per_second},
                                      {"copy_bytes_per_second", measured.copy_bytes_per_second},
                                      {"checked", measured.checked}});
  return measured.checked;
}

}  // namespace

int run_bench(const BenchArguments& arguments, const Choices& choices) {
  Options options = options_of(choices);
  const DeviceInfo device = timed_device_of(choices);
  if (is_on_the_cpu(device)) options.backend = device.backend;
  const std::vector<Row> rows = rows_of(arguments, choices, device);
  std::optional<OutputFile> output;
  if (!arguments.output.empty()) output.emplace(arguments.output);
  const auto machine = verify::open_machine(device);
  for (const Row& row : rows) require_plannable(row.task, *machine, options);
  const auto peer = arguments.peer ? perf::open_peer(device, *machine) : nullptr;

  fmt::print("Measured on {}{}\n", device.name,
             peer && is_on_the_cpu(device) ? ", beside " + peer->name() : "");
  Json results{{"version", results_version}, {"library", version()},    {"device", device.name},
               {"backend", device.backend},  {"target", device.target}, {"rows", Json::array()}};
  std::map<std::string, std::vector<double>> log_ratios;
  bool all_right = true;
  for (const Row& row : rows) {
    if (arguments.quantize) {
      all_right = bench_quantize(row, *machine, results) && all_right;
      continue;
    }
    const perf::Measurement measured = [&] {
      const Progress progress(fmt::format("row {} of {}", results["rows"].size() + 1, rows.size()));
      return perf::measure(*machine, row.task, options, peer.get());
    }();
    print_row(row, measured);
    results["rows"].push_back(to_json(row, arguments, measured));
    all_right = all_right && measured.failure.empty();
    if (measured.peer) {
      log_ratios[row.task.shape.group + " " + row.format].push_back(
          std::log(measured.tflops / measured.peer->tflops));
    }
  }
  for (const auto& [group, logs] : log_ratios) {
    const double mean = std::reduce(logs.begin(), logs.end()) / static_cast<double>(logs.size());
    fmt::print("{}: {:.3f} times the peer, as a geometric mean\n", group, std::exp(mean));
  }
  if (!all_right) return failed_check;
  if (output) {
    output->write(results.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
    output->commit();
  }
  return success;
}

}  // namespace polygemm::cli
