// `quantize` and `dequantize`.
#include <fmt/format.h>

#include <utility>

#include "cli/arguments.hpp"
#include "cli/files/npy.hpp"
#include "cli/files/operand.hpp"
#include "cli/progress.hpp"
#include "interop/files/checkpoint.hpp"
#include "polygemm/result_type.hpp"
#include "verify/machine.hpp"

namespace polygemm::cli {
namespace {

/// Converts host memory on the device that `choices` names.
Statistics convert(MutableOperand source, const MutableOperand& result, QuantizeOptions options,
                   const Choices& choices) {
  const Progress progress("converting");
  const DeviceInfo device = device_of(choices);
  const auto machine = verify::open_machine(device);
  if (is_on_the_cpu(device)) options.backend = device.backend;
  std::vector<verify::Memory> held;
  const auto upload = [&](Matrix& matrix) {
    const auto bytes = static_cast<std::size_t>(span_bytes(matrix));
    if (bytes == 0) return;
    void* copy = held.emplace_back(machine->allocate(bytes)).get();
    machine->copy(copy, std::exchange(matrix.data, copy), bytes);
  };
  MutableOperand on_device = result;
  for (MutableOperand* operand : {&source, &on_device}) {
    for (Matrix* matrix : {&operand->values, &operand->scales, &operand->tensor_scale})
      upload(*matrix);
  }
  options.statistics =
      reinterpret_cast<Statistics*>(held.emplace_back(machine->allocate(sizeof(Statistics))).get());
  quantize(machine->queue(), source, on_device, options);
  for (const auto part :
       {&MutableOperand::values, &MutableOperand::scales, &MutableOperand::tensor_scale}) {
    machine->copy((result.*part).data, (on_device.*part).data,
                  static_cast<std::size_t>(span_bytes(result.*part)));
  }
  Statistics statistics;
  machine->copy(&statistics, options.statistics, sizeof statistics);
  return statistics;
}

void warn_of_non_finite(const Statistics& statistics) {
  if (statistics.not_finite == 0) return;
  fmt::print(stderr,
             "polygemm: warning: {} values were or became infinite or NaN; docs/formats.md says "
             "what each format stores for them\n",
             statistics.not_finite);
}

void report(const MutableOperand& result, const Statistics& statistics, bool as_json) {
  const Matrix& values = result.values;
  const auto count =
      static_cast<double>(std::max<std::int64_t>(values.batch * values.rows * values.cols, 1));
  const double bits = 8 *
                      static_cast<double>(span_bytes(values) + span_bytes(result.scales) +
                                          span_bytes(result.tensor_scale)) /
                      count;
  if (as_json) {
    return print({{"format", to_string(result.format)},
                  {"bits_per_value", bits},
                  {"relative_error", json_number(statistics.relative_error())},
                  {"largest", statistics.largest},
                  {"clipped", statistics.clipped},
                  {"zeroed", statistics.zeroed},
                  {"not_finite", statistics.not_finite}});
  }
  fmt::print(
      "{}x{} in {} at {:.3g} bits a value: relative error {:.3g}, {} clipped, {} rounded to zero\n",
      values.rows, values.cols, to_string(result.format), bits, statistics.relative_error(),
      statistics.clipped, statistics.zeroed);
}

}  // namespace

int run_quantize(const QuantizeArguments& arguments, const Choices& choices) {
  const Format format = parse_format(arguments.format);
  if (format.sparse())
    bad_input("files hold no sparse format; `gemm --a-format {}` prunes", arguments.format);
  const QuantizeOptions options{.rounding = options_of(choices).rounding,
                                .stochastic_seed = arguments.stochastic_seed};
  if (!arguments.output.ends_with(".safetensors"))
    bad_input("the output '{}' must be a .safetensors file", arguments.output);
  OutputFile output(arguments.output);
  StoredOperand stored = read_operand(arguments.input, choices.unscaled);
  const MutableOperand source =
      arguments.transpose ? transposed(stored.operand()) : stored.operand();

  StoredOperand result =
      storage_for(source.values, stored.values.shape.size() == 3, format, arguments.output);
  result.k_axis = KAxis::along_rows;
  if (arguments.rotation.size != 0) result.rotation = arguments.rotation;
  result.name = arguments.name.empty() ? stored.name : arguments.name;
  if (result.name == "__metadata__")
    bad_input("safetensors reserves the name '{}'; give another with --name", result.name);
  const MutableOperand written = result.operand();
  const Statistics statistics = convert(source, written, options, choices);
  write_checkpoint(std::move(result), output);
  output.commit();
  warn_of_non_finite(statistics);
  report(written, statistics, choices.json);
  return success;
}

int run_dequantize(const QuantizeArguments& arguments, const Choices& choices) {
  if (!arguments.output.ends_with(".npy"))
    bad_input("the output '{}' must be a .npy file", arguments.output);
  OutputFile output(arguments.output);
  StoredOperand stored = read_operand(arguments.input, choices.unscaled);
  const std::optional<Element> named = named_output(choices);
  const Element element =
      named ? *named
            : dequantized_element(stored.format, number_range(Queue::host(), stored.operand()));
  StoredOperand result = storage_for(stored.values.matrix(), stored.values.shape.size() == 3,
                                     {element}, arguments.output);
  const Statistics statistics = convert(stored.operand(), result.operand(), {}, choices);
  if (stored.is_vector) result.values.shape.erase(result.values.shape.begin());
  write_npy(result.values, output);
  output.commit();
  warn_of_non_finite(statistics);
  return success;
}

}  // namespace polygemm::cli
