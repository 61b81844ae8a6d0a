// The host's implementations of the emulation steps that are not sweeps: row statistics and FP64
// chains.
#pragma once

#include "core/steps/emulation_steps.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::host {

void find_row_statistics(const core::RowStatisticsStep& step, const Queue& queue);
void run_chains(const core::ChainsStep& step, const Queue& queue);

}  // namespace polygemm::host
