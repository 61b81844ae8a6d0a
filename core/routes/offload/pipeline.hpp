// Copies the blocks of a cut to a GPU and their results back. While the GPU multiplies one block,
// the host's threads download the previous block's result and upload the next one's operands.
#pragma once

#include <functional>

#include "core/routes/offload/cut.hpp"

namespace polygemm::core {

/// `multiply` enqueues one block's product. This waits for them all, and throws `Interrupted` if it
/// fails after D may have changed.
void run_offloaded(const Placement& placement, const Cut& cut, bool reads_operands,
                   const std::function<void(const Problem&)>& multiply);

}  // namespace polygemm::core
