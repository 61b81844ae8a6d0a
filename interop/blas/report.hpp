// Counts the calls, and writes them out when the process exits. docs/blas.md has the format.
#pragma once

#include <string>
#include <string_view>

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// Both do nothing unless a report was asked for.
void record(const Call& call, std::string_view ran_on, double seconds);
void note(const std::string& words);

}  // namespace polygemm::drop_in
