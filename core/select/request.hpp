// Reduces a call to what its route may depend on.
#pragma once

#include <string>
#include <string_view>

#include "core/operands/problem.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// The environment supplies what `options` leave open.
Request request_of(const Problem& problem, const Options& options, const Target& target);

/// Null if the table has none of that name, which a count of slices may follow.
const KernelDescriptor* find_kernel(std::string_view spelling);

/// Takes a kernel's name, which "/" and a count of slices may follow, or nothing.
void name_kernel(const std::string& spelling, Request& request);

}  // namespace polygemm::core
