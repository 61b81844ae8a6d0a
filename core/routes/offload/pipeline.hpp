// Carries the panels of a cut to a GPU and their results back. While the GPU multiplies one, the
// host's threads fetch the result before it and send the operands after it.
#pragma once

#include <functional>

#include "core/routes/offload/cut.hpp"

namespace polygemm::core {

/// `multiply` enqueues one panel's product. This waits for them all, and throws `Interrupted` if
/// it fails after D may have changed.
void run_staged(const Placement& placement, const Cut& cut, bool reads_operands,
                const std::function<void(const Problem&)>& multiply);

}  // namespace polygemm::core
