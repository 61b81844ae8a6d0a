// A fast route that suits only some data, and a fallback for the rest. Both are always enqueued,
// and the device decides between them through a predicate, so the host never waits.
#pragma once

#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

/// The fallback's workspace starts `offset_bytes` into that of the primary route.
KernelRoutePtr guarded(KernelRoutePtr primary, KernelRoutePtr fallback, std::size_t offset_bytes);

/// The fastest single kernel for a real product, with a fallback if it needs one.
Choice choose_direct(const Request& request, const Vetting& failure_of);

}  // namespace polygemm::core
