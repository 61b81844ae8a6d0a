// What groups and batches by pointers share: a kernel that reads their lists on the device.
#pragma once

#include <utility>

#include "core/base/text.hpp"
#include "core/routes/execute.hpp"
#include "core/routes/product.hpp"

namespace polygemm::core {

/// Whether the host reads the lists, and takes their matrices as it takes any others.
inline bool is_on_the_host(const Target& target) {
  return target.running_backend() == cpu_name || target.running_backend() == systolic_name;
}

inline void require_not_staged(const Planning& planning) {
  if (!planning.is_offloaded()) return;
  throw_unsupported(
      "lists of matrices are not staged through a GPU; keep them in its memory and use its queue, "
      "or leave the backend out");
}

inline void require_list(const Placement& placement, const char* role, const void* list) {
  if (list == nullptr || reinterpret_cast<std::uintptr_t>(list) % alignof(void*) != 0)
    throw_invalid_argument(role, " is at ", list,
                           ", but needs an address that is aligned as a pointer is");
  placement.require_reachable(role, list);
}

/// Runs `check`, and says in its error which entry of a list failed.
template <class Check>
void at_index(const char* entry, std::int64_t index, const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    throw Error(error.code(), text("in ", entry, " ", index, ", ", error.what()));
  }
}

/// For a kernel that reads the matrices where they lie.
inline Request listed_request(Request request) {
  request.is_listed = true;
  request.workspace_limit_bytes = 0;
  return request;
}

/// The pointers of `listing` follow the A and B of `outline`, in which listed matrices are null.
inline void run_listed(const Placement& placement, const Problem& outline, const Request& request,
                       MatrixLists listing) {
  const Candidate route = cached_route(placement, request);
  log_plan(placement, request);
  MultiplyStep step = unpacked_step(outline, route.swapped);
  if (route.swapped) std::swap(listing.a, listing.b);
  step.listing = listing;
  const auto unstride = [](auto& matrix) {
    if (matrix.data == nullptr) matrix.batch_stride = 0;
  };
  unstride(step.a);
  unstride(step.b);
  unstride(step.epilogue.d);
  placement.backend().bind(*route.kernel, step, placement.queue())(step);
}

}  // namespace polygemm::core
