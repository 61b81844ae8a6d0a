// What groups and batches by pointers share: a kernel that reads their lists on the device.
#pragma once

#include "core/routes/product.hpp"

namespace polygemm::core {

/// Throws for a call from the host's queue to a GPU, since lists are not copied there.
void require_not_offloaded(const Site& site);

/// For a kernel that reads the matrices where they lie.
Request list_request(const Site& site, const Problem& problem, const Options& options);

/// Runs the kernel of `product`, which was planned for such a request, on a call's lists.
RoutePtr list_kernel(ProductPtr product);

}  // namespace polygemm::core
