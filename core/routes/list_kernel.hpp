// What grouped GEMM and pointer batches share: a kernel that reads lists of matrices on the device.
#pragma once

#include <array>

#include "core/routes/product.hpp"

namespace polygemm::core {

/// Throws for an offloaded call, since the matrices of a list are not copied to the GPU.
void require_not_offloaded(const Site& site);

/// The request for a kernel that reads the matrices in place.
Request list_request(const Site& site, const Problem& problem, const Options& options);

Summary summary_with_group_post_ops(Summary summary, const Call& form);

/// Those of A and of B.
std::array<ListedScales, 2> listed_scales_of(const Call& call);

/// Runs the kernel of `product`, which was planned for such a request, on a call's lists. It
/// applies the post-ops of groups itself. A pointer batch must have none.
RoutePtr list_kernel(ProductPtr product, const Call& form);

}  // namespace polygemm::core
