// What the environment asks of the drop-in BLAS. docs/blas.md lists the variables.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>

#include "polygemm/options.hpp"

namespace polygemm::drop_in {

struct Settings {
  std::int64_t threshold;  ///< The side of the smallest cube that is worth taking.
  Options options;
  std::string report;                      ///< Empty for none, `1` for standard error, or a path.
  std::chrono::milliseconds report_delay;  ///< After which a call is in the report at the latest.
  /// What a launcher says of this process.
  std::optional<int> rank;
  int local_rank;
  int local_ranks;

  /// Another BLAS would break the promise.
  [[nodiscard]] bool must_reproduce() const { return options.accuracy == reproducible; }
};

/// Read once. A BLAS has no status to return, so a bad value is named on standard error and
/// ignored. It throws only if there is no memory to read them, and then the next call tries again.
const Settings& settings();

}  // namespace polygemm::drop_in
