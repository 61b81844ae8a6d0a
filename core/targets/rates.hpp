// The sustained rates of a device, from which the cost model predicts times.
#pragma once

#include "core/targets/cost_table.hpp"

namespace polygemm::core {

/// What the cost model knows of one device.
struct Rates {
  int processors = 0;
  /// Sustained under a dense product, which is below the boost clock.
  double cycles_per_second = 0;
  double memory_bytes_per_second = 0;
  double cache_bytes_per_second = 0;  ///< From the last-level cache to all processors.
  double launch_seconds = 0;
  double idle_boost = 1;  ///< How far the clock can rise on the power that idle processors leave.
  const Costs* costs = nullptr;  ///< Its architecture's constants, if the target has kernels.

  friend bool operator==(const Rates&, const Rates&) = default;
};

}  // namespace polygemm::core
