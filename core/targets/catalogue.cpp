#include "core/targets/catalogue.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "core/base/float_environment.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"
#include "core/base/threads.hpp"
#include "core/targets/device_file.hpp"

namespace polygemm::core {
namespace {

std::vector<DeviceEntry> entries() {
  const char* const path = std::getenv("POLYGEMM_DEVICES");
  try {
    return read_devices(path == nullptr ? "" : path);
  } catch (const Error& error) {
    std::fprintf(stderr, "polygemm: POLYGEMM_DEVICES is ignored: %s\n", error.what());
    return read_devices("");
  }
}

std::string_view backend_of(std::string_view architecture) {
  if (architecture == "host") return cpu_name;
  if (architecture == "tpu") return systolic_name;
  return architecture.starts_with("gfx") ? "hip" : "cuda";
}

/// Adds what follows from the architecture's table of costs.
Rates rates_of(const DeviceEntry& entry) {
  Rates rates = entry.rates;
  rates.costs = &costs_of(entry.info.architecture);
  if (entry.chip) return rates;
  double highest_clock = 0;
  for (const Peak& peak : entry.info.peaks)
    highest_clock = std::max(highest_clock, peak.cycles_per_second);
  rates.idle_boost = rates.costs->table["clock.most_idle_boost"];
  if (highest_clock > 0)
    rates.idle_boost = std::min(rates.idle_boost, highest_clock / rates.cycles_per_second);
  rates.idle_boost = std::max(rates.idle_boost, 1.0);
  return rates;
}

std::string letters_of(std::string_view name) {
  std::string letters;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) letters += static_cast<char>(std::tolower(letter));
  }
  return letters;
}

}  // namespace

std::span<const Target> catalogue() {
  static auto& known = immortal(entries());
  static const auto& all = immortal([] {
    known.front().info.processors = known.front().rates.processors = core::plain_threads();
    std::vector<Target> listed;
    listed.reserve(known.size());
    for (const DeviceEntry& entry : known) {
      const TargetInfo& info = entry.info;
      listed.push_back({info.name, backend_of(info.architecture), info.architecture,
                        rates_of(entry), &info, entry.chip ? &*entry.chip : nullptr});
    }
    return listed;
  }());
  return all;
}

const Target& find_target(std::string_view name) {
  // The suffix of sm_90a names an instruction set, not another device.
  const bool suffixed = name.starts_with("sm_") && name.ends_with('a');
  const std::string_view wanted = suffixed ? name.substr(0, name.size() - 1) : name;
  for (const Target& target : catalogue()) {
    if (target.name == wanted || target.architecture == wanted) return target;
  }
  std::string known;
  for (const Target& target : catalogue()) known += text(" ", target.name);
  throw_invalid_argument("unknown target '", name,
                         "'; use an architecture such as sm_90, or one of", known);
}

const Target* match_target(std::string_view product_name, std::string_view architecture) {
  const std::string product = letters_of(product_name);
  const Target* match = nullptr;
  for (const Target& target : catalogue()) {
    if (target.architecture != architecture) continue;
    if (match == nullptr || product.find(letters_of(target.name)) != std::string::npos ||
        product == letters_of(target.info->product))
      match = &target;
  }
  return match;
}

}  // namespace polygemm::core

namespace polygemm {

std::vector<TargetInfo> targets() {
  const core::DefaultFloatEnvironment environment;
  std::vector<TargetInfo> all;
  for (const core::Target& target : core::catalogue()) all.push_back(*target.info);
  return all;
}

TargetInfo target_info(std::string_view name) {
  const core::DefaultFloatEnvironment environment;
  return *core::find_target(name).info;
}

std::string to_string(Derivation derivation) {
  constexpr std::array names{"closed", "secondary", "open"};
  return names.at(static_cast<std::size_t>(derivation));
}

}  // namespace polygemm
