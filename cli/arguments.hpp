// Turns the words of a command line into the library's terms, and a plan back into JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "cli/commands/commands.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::cli {

using Json = nlohmann::ordered_json;

/// Everything but the backend, which comes from the device.
Options options_of(const Choices& choices);

/// A finite number, which may be complex as Python spells it.
Scalar parse_scalar(const char* flag, const std::string& spelling);

/// Without its count of slices.
std::string kernel_name_of(const Choices& choices);

/// The named backend's device, else the named kernel's, else the best one.
DeviceInfo device_of(const Choices& choices);
/// The same, for commands that measure speed.
DeviceInfo timed_device_of(const Choices& choices);
/// Whether it is the CPU itself, or a device for which the CPU stands in.
bool is_on_the_cpu(const DeviceInfo& device);

/// `--out-format`, if it is given.
std::optional<Element> named_output(const Choices& choices);
/// That, or else what `gemm` would choose for operands of these formats with `k` terms in a sum.
Element output_of(const Choices& choices, const Format& a, const Format& b, std::int64_t k);

/// JSON has no infinity or NaN, so those become strings.
Json json_number(double value);
/// Null for a zero.
Json json_if_known(double value);
Json to_json(const Plan& plan);
Json to_json(const DeviceInfo& device);
void print(const Json& json);

}  // namespace polygemm::cli
