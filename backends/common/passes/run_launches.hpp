// Launches the fast passes of runs.hpp for the steps that they can take. For any other step, each
// returns false or zero and does nothing.
#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/launches.hpp"

namespace polygemm::common {

bool quantize_runs(const core::QuantizeStep& step, const PassLauncher& launcher);
bool pack_by_runs(const core::PackStep& step, const PassLauncher& launcher);
bool raise_largest_by_runs(const core::ScaleStep& step, const PassLauncher& launcher);

/// Restates a pack as a widening that `widen_runs` can take, if it is one.
std::optional<core::WidenStep> as_widening(const core::PackStep& step, int lanes);

/// If not, a `ShiftRowsStep` must find them before `widen_runs`.
bool finds_shifts_while_widening(const core::WidenStep& step, int lanes);

/// Returns how many columns of each side it took.
std::array<std::int64_t, 2> widen_runs(const core::WidenBothStep& step,
                                       const PassLauncher& launcher);

}  // namespace polygemm::common
