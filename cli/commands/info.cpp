#include <fmt/format.h>
#include <fmt/ranges.h>

#include <map>

#include "cli/arguments.hpp"

namespace polygemm::cli {
namespace {

Json to_json(const Inventory& found) {
  Json json{{"version", version()},
            {"devices", Json::array()},
            {"emulators", Json::array()},
            {"kernels", Json::array()},
            {"notes", found.notes}};
  for (const DeviceInfo& device : found.devices) json["devices"].push_back(cli::to_json(device));
  for (const DeviceInfo& device : found.emulators)
    json["emulators"].push_back(cli::to_json(device));
  for (const KernelInfo& kernel : found.kernels) {
    Json elements = Json::array();
    for (const Element element : kernel.elements) elements.push_back(name(element));
    json["kernels"].push_back({{"name", kernel.name},
                               {"backend", kernel.backend},
                               {"targets", kernel.targets},
                               {"instruction", kernel.instruction},
                               {"evidence", kernel.evidence},
                               {"elements", elements},
                               {"sparse", kernel.takes_sparse},
                               {"accuracy", to_string(kernel.accuracy)},
                               {"tile", {kernel.tile_m, kernel.tile_n, kernel.tile_k}}});
  }
  return json;
}

}  // namespace

int run_info(const Choices& choices) {
  const Inventory found = inventory();
  if (choices.json) {
    print(to_json(found));
    return success;
  }
  fmt::print("polygemm {}\n\nDevices\n", version());
  for (const DeviceInfo& device : found.devices) {
    fmt::print("  {:14}{} ({}), {} processors, {} GiB{}\n", device.backend, device.name,
               device.target, device.processors, device.memory_bytes >> 30,
               device.usable ? "" : "; no kernels for it");
  }
  std::map<std::string, std::vector<std::string>> stood_in_for;
  for (const DeviceInfo& device : found.emulators)
    stood_in_for[device.backend].push_back(device.target);
  for (const auto& [backend, targets] : stood_in_for) {
    fmt::print("  {:14}on the CPU, and only by name: {}\n", backend, fmt::join(targets, " "));
  }
  for (const std::string& note : found.notes) fmt::print("  Note: {}\n", note);
  fmt::print("\nKernels\n");
  for (const KernelInfo& kernel : found.kernels) {
    fmt::print("  {:38} {:13} {:10}{}\n", kernel.name,
               fmt::format("{}", fmt::join(kernel.targets, " ")), kernel.evidence,
               kernel.instruction);
  }
  return success;
}

}  // namespace polygemm::cli
