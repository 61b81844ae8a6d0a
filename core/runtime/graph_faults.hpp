// A call that is captured in a graph has returned long before the graph runs, so it cannot throw
// for what it finds in the data. The graph raises a flag in pinned memory instead, and a later call
// throws on its behalf, much as the GPU runtimes report their own asynchronous errors.
#pragma once

#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// A 1 x 1 `i32` that a step on the placement's GPU sets to one. It lasts as long as the context.
Matrix graph_fault_flag(const Placement& placement);

/// Throws, once, if a graph has raised the flag of the placement's context.
void report_graph_fault(const Placement& placement);

}  // namespace polygemm::core
