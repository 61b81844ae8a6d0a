// Counts the calls, and writes them out when the process exits. docs/blas.md has the format.
#pragma once

#include <initializer_list>
#include <string_view>

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// Both do nothing unless a report was asked for, or if there is no memory to add to it.
void record(const Call& call, std::string_view ran_on, double seconds) noexcept;
/// The parts are joined.
void note(std::initializer_list<std::string_view> parts) noexcept;

}  // namespace polygemm::drop_in
