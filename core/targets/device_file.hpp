// Reads the catalogue: devices.ini, and then a user's file. docs/targets.md gives the format.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/targets/rates.hpp"
#include "polygemm/catalogue.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::core {

struct DeviceEntry {
  TargetInfo info;
  Rates rates;
  std::optional<systolic::Chip> chip;
};

/// The library's own devices, and those of the file at `path` unless that is empty. Throws, naming
/// the line, if the file is not sound.
std::vector<DeviceEntry> read_devices(const std::string& path);

}  // namespace polygemm::core
