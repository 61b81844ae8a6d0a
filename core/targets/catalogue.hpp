// The devices that the planner knows, with the rates its cost model needs. devices.ini lists them.
#pragma once

#include <span>
#include <string_view>

#include "core/targets/rates.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::core {

inline constexpr std::string_view cpu_name = "cpu";
inline constexpr std::string_view systolic_name = "systolic";

struct Target {
  std::string_view name;
  std::string_view backend;       ///< The backend whose kernels it takes.
  std::string_view architecture;  ///< Kernels are written for an architecture; also an alias.
  Rates rates{};
  const TargetInfo* info = nullptr;      ///< Null where its figures do not describe what would run.
  const systolic::Chip* chip = nullptr;  ///< For a TPU, whose time follows from this instead.
  std::string_view stand_in{};  ///< The backend that runs those kernels on the CPU, if one does.

  [[nodiscard]] std::string_view running_backend() const {
    return stand_in.empty() ? backend : stand_in;
  }

  /// The peak for the format in operations per second, or zero if it has none.
  [[nodiscard]] double peak_of(const Format& format) const {
    const Peak* const peak = info == nullptr ? nullptr : info->peak_of(format);
    return peak == nullptr ? 0 : peak->rate() * rates.processors / info->processors;
  }

  friend bool operator==(const Target&, const Target&) = default;
};

/// Whether the target is a GPU as the CPU models it: its instructions applied to K in order,
/// without this library's kernels.
inline bool is_a_chain(const Target& target) {
  return target.backend == systolic_name && target.chip == nullptr && target.architecture != "host";
}

std::span<const Target> catalogue();

/// Looks up a name or an architecture, and throws if there is none.
const Target& find_target(std::string_view name);

/// The entry for a real device: by its product name, else the first of its architecture, else null.
const Target* match_target(std::string_view product_name, std::string_view architecture);

}  // namespace polygemm::core
