// The path of every call:
//
//   gemm:  recent launch? > validate > place > cached tree > allocate once > run
//   plan:                   validate > place > cached tree > describe
#pragma once

#include "core/operands/call.hpp"
#include "core/routes/site.hpp"
#include "core/runtime/placement.hpp"
#include "polygemm/plan.hpp"

namespace polygemm::core {

/// The result holds a reference to the placement.
Site site_of(const Placement& placement);
/// For the target that the options name, which need not be present.
Site named_site(const Options& options);

void run_call(const Queue& queue, const Call& call, const Options& options);

/// The rest of `run_call` from the placement on, for a call that is valid and has something to do.
void run_placed(const Queue& queue, const Placement& placement, Call call, const Options& options);

Plan plan_of_call(const Queue& queue, Call call, const Options& options);

}  // namespace polygemm::core
