// Finds whose memory a call uses, fast enough for calls that take nanoseconds.
#pragma once

#include <optional>

#include "interop/blas/call.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::drop_in {

/// The GPU in whose private memory that lies, if any. It always asks the driver.
std::optional<Queue> owner_of(const void* data);

/// The GPU whose private memory the call uses, if any.
std::optional<Queue> owner_of(const Call& call);

/// For a call that had no owner. Its matrices were mapped until now, so the next need not ask
/// again.
void note_end_on_host(const Call& call);

}  // namespace polygemm::drop_in
