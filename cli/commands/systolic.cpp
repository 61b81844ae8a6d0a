#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <optional>

#include "cli/arguments.hpp"
#include "cli/chip.hpp"
#include "cli/files/shapes.hpp"
#include "cli/plots/wavefront.hpp"
#include "cli/progress.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/file.hpp"
#include "perf/arrays.hpp"

namespace polygemm::cli {
namespace {

using systolic::Chip;
using systolic::Timing;

struct Stepped {
  std::int64_t cycles;
  double seconds;
  bool has_same_bits;
};

/// Steps through a product of random numbers, beside the functional mode.
Stepped step_random(const Chip& chip, const systolic::Product& product, const std::string& target) {
  const auto dense = [&](Element element, std::int64_t rows, std::int64_t cols) {
    if (static_cast<double>(rows) * static_cast<double>(cols) * static_cast<double>(product.batch) >
        0x1p40)
      bad_input("the matrices are too large to step through; leave out --step");
    return perf::Array({nullptr, element, rows, cols, cols, 1, product.batch, rows * cols});
  };
  perf::Array a = dense(Element::f32, product.m, product.k);
  perf::Array b = dense(Element::f32, product.k, product.n);
  perf::Array by_steps = dense(product.output, product.m, product.n);
  perf::Array at_once = dense(product.output, product.m, product.n);
  a.fill(perf::Fill::normal, perf::Role::a);
  b.fill(perf::Fill::normal, perf::Role::b);
  const Options options{
      .a_format = product.a, .b_format = product.b, .backend = "systolic", .target = target};
  gemm(Queue::host(), 1, a.in({}), b.in({}), 0, at_once.in({}), options);

  Progress progress("stepping");
  const auto start = std::chrono::steady_clock::now();
  const std::int64_t cycles =
      systolic::step(Queue::host(), chip, 1, a.in({}), b.in({}), 0, {}, by_steps.in({}), options,
                     [&](double share) { progress.show(share); });
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {cycles, elapsed.count(),
          std::memcmp(by_steps.in({}).data, at_once.in({}).data, at_once.bytes()) == 0};
}

Json to_json(const Chip& chip, const Timing& timing) {
  const auto if_public = [](auto figure) { return figure > 0 ? Json(figure) : Json(); };
  Json breakdown;
  for (const Share& share : shares_of(timing)) breakdown[share.key] = share.cycles;
  return {{"cycles", timing.cycles},
          {"utilization", timing.utilization},
          {"peak_tflops", timing.peak / 1e12},
          {"derivation", to_string(chip.derivation)},
          {"published_tflops", if_public(chip.published_peak / 1e12)},
          {"clock_mhz", if_public(chip.cycles_per_second / 1e6)},
          {"array", {chip.rows, chip.cols}},
          {"arrays", chip.arrays},
          {"memory_bytes_per_second", if_public(chip.memory_bytes_per_second)},
          {"vector_memory_bytes", if_public(chip.vector_memory_bytes)},
          {"vector_operations_per_cycle", if_public(chip.vector_operations_per_cycle)},
          {"array_cycles", timing.schedule.cycles},
          {"passes", timing.passes},
          {"breakdown", breakdown},
          {"predicted_seconds", timing.seconds},
          {"predicted_tflops", timing.utilization * timing.peak / 1e12}};
}

void print_report(const std::string& heading, const Chip& chip, const Timing& timing) {
  fmt::print("{}\n{:13}{}\n", heading, "chip", describe(chip));
  fmt::print("{:13}{:.5g} TFLOP/s, derivation {}{}\n", "peak", timing.peak / 1e12,
             to_string(chip.derivation),
             chip.published_peak > 0 ? fmt::format(" (published: {:g} for {})",
                                                   chip.published_peak / 1e12, name(chip.element))
                                     : "");
  fmt::print("{:13}{}\n{:13}{:.3g}%\n", "cycles", timing.cycles, "utilisation",
             100 * timing.utilization);
  fmt::print("{:13}{:.3g} s, {:.4g} TFLOP/s\n\n", "predicted", timing.seconds,
             timing.utilization * timing.peak / 1e12);
  for (const Share& share : shares_of(timing)) {
    fmt::print("  {:16}{:14.0f}{:7.1f}%\n", share.label, share.cycles,
               100 * share.cycles / static_cast<double>(timing.cycles));
  }
  if (timing.passes > 1)
    fmt::print("\nThe cells are narrower than these elements, which take {} passes in parts.\n",
               timing.passes);
  if (chip.vector_memory_bytes == 0)
    fmt::print("\nIts vector memory is not public, so each operand is taken to be read once.");
  if (chip.vector_operations_per_cycle == 0)
    fmt::print("\nIts vector unit is not modelled, so decoding and the epilogue cost nothing.\n");
}

}  // namespace

int run_systolic(const SystolicArguments& arguments, const Choices& choices) {
  const Chip chip = chip_of(choices.target, arguments.chip);
  const perf::Shape shape = parse_shape(arguments.shape);
  const auto format_of = [&](const std::string& own) {
    const std::string& spelling = own.empty() ? arguments.format : own;
    return spelling.empty() ? Format{chip.element} : parse_format(spelling);
  };
  systolic::Product product{shape.m,
                            shape.n,
                            shape.k,
                            arguments.batch,
                            format_of(choices.a_format),
                            format_of(choices.b_format)};
  product.output = output_of(choices, product.a, product.b, shape.k);
  const Timing timing = systolic::predict(chip, product);
  std::optional<OutputFile> picture;
  if (!arguments.svg.empty()) picture.emplace(arguments.svg);

  std::optional<Stepped> stepped;
  if (arguments.chip.step) stepped = step_random(chip, product, choices.target);
  const bool failed =
      stepped && (!stepped->has_same_bits || stepped->cycles != timing.schedule.cycles);
  const std::string heading = fmt::format(
      "{}x{}x{}{}, {} by {}, on {}{}", shape.m, shape.n, shape.k,
      product.batch > 1 ? fmt::format(" {} times", product.batch) : "", to_string(product.a),
      to_string(product.b), chip.published_peak > 0 ? "" : "a variant of ", choices.target);
  if (picture && !failed) {
    picture->write(draw_wavefront(heading, chip, product, timing));
    picture->commit();
  }
  if (choices.json) {
    Json json{{"target", choices.target},
              {"a_format", to_string(product.a)},
              {"b_format", to_string(product.b)}};
    json.update(to_json(chip, timing));
    if (stepped)
      json["stepped"] = {{"cycles", stepped->cycles},
                         {"same_bits", stepped->has_same_bits},
                         {"seconds", stepped->seconds}};
    print(json);
  } else {
    print_report(heading, chip, timing);
    if (stepped) {
      fmt::print(
          "\nStepped {} cycles in {:.3g} s, for {} in closed form. The product has {} the "
          "functional mode.\n",
          stepped->cycles, stepped->seconds, timing.schedule.cycles,
          stepped->has_same_bits ? "the same bits as in" : "OTHER BITS than in");
    }
  }
  return failed ? failed_check : success;
}

}  // namespace polygemm::cli
