// The devices that the planner knows, with the rates its cost model needs.
#pragma once

#include <span>
#include <string_view>

namespace polygemm::core {

struct Rates {
  int processors = 0;
  double cycles_per_second =
      0;  ///< Sustained under a dense product, which is below the boost clock.
  double memory_bytes_per_second = 0;
  double cache_bytes_per_second = 0;  ///< From the last-level cache to all processors.
  double launch_seconds = 0;

  friend bool operator==(const Rates&, const Rates&) = default;
};

struct Target {
  std::string_view name;
  std::string_view backend;
  std::string_view architecture;  ///< Kernels are written for an architecture; also an alias.
  Rates rates{};                  ///< Left empty for a target that has no kernels.

  friend bool operator==(const Target&, const Target&) = default;
};

std::span<const Target> catalogue();

/// Looks up a name or an architecture, and throws if there is none.
const Target& find_target(std::string_view name);

/// The entry for a real device: by its product name, else the first of its architecture, else null.
const Target* match_target(std::string_view product_name, std::string_view architecture);

}  // namespace polygemm::core
