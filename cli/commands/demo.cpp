#include <fmt/format.h>

#include <algorithm>
#include <random>
#include <vector>

#include "cli/arguments.hpp"
#include "cli/progress.hpp"
#include "perf/benchmark.hpp"

namespace polygemm::cli {
namespace {

/// How far the product in `format` lies from that of the unrounded normal data.
double error_of(const Format& format, const DeviceInfo& device) {
  constexpr std::int64_t side = 256;
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): runs must be comparable.
  std::normal_distribution<double> normal;
  std::vector<double> inputs(2 * side * side);
  std::ranges::generate(inputs, [&] { return normal(engine); });
  std::vector<double> output(side * side);
  const Matrix a = row_major(inputs.data(), side, side);
  const Matrix b = col_major(&inputs[side * side], side, side);
  const Matrix d = row_major(output.data(), side, side);
  Queue queue = Queue::host();
  queue.device = device.index;
  gemm(queue, 1, a, b, 0, d, {.operands = format, .backend = device.backend});
  Plan unrounded;
  unrounded.a_format = unrounded.b_format = f64;
  return verify::judge({1, a, b, 0, {}, d}, unrounded).relative_error;
}

}  // namespace

int run_demo(const Choices& choices) {
  const DeviceInfo device = timed_device_of(choices);
  const auto machine = verify::open_machine(device);
  const bool on_host = device.target == "host";
  const std::int64_t side = on_host ? 384 : 4096;
  const perf::Shape shape{"demo", side, side, side};
  const std::vector formats{f64,
                            f32,
                            tf32,
                            f16,
                            bf16,
                            e4m3.per_row(),
                            e5m2.per_tensor(),
                            i8.per_row(),
                            e4m3.per_block(1, 128),
                            mxfp8,
                            mxfp4,
                            nvfp4};

  fmt::print(
      "Measured on {}. Speed is at {}x{}x{}; error is relative to the\n"
      "exact product of unrounded normal data.\n\n",
      device.name, side, side, side);
  fmt::print("{:13}{:31}{:>9}{:>10}  {}\n", "format", "kernel", "error", "TFLOP/s", "check");
  int status = success;
  for (const Format& format : formats) {
    const perf::Measurement measured = [&] {
      const Progress progress(to_string(format));
      const perf::Task task{shape, format, format, perf::usual_output(format, format)};
      return perf::measure(*machine, task, {.backend = device.backend});
    }();
    fmt::print("{:13}{:31}{:9.1e}{:10.4g}  {}\n", to_string(format), measured.plan.kernel,
               error_of(format, device), measured.tflops,
               measured.failure.empty() ? "passed" : "FAILED: " + measured.failure);
    if (!measured.failure.empty()) status = failed_check;
  }
  return status;
}

}  // namespace polygemm::cli
