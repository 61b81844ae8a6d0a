// The host's own forms of the steps of an emulation that are not sweeps.
#pragma once

#include "core/steps/emulation_steps.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::host {

void survey(const core::RowStatisticsStep& step, const Queue& queue);
void run_chains(const core::ChainsStep& step, const Queue& queue);

}  // namespace polygemm::host
