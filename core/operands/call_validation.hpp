// The checks that a whole call passes before any work starts. No route checks its arguments again.
#pragma once

#include <array>

#include "core/base/text.hpp"
#include "core/operands/call.hpp"
#include "core/operands/validation.hpp"

namespace polygemm::core {

/// Checks extents, strides and formats. Pointers may be null.
void validate_call(const Call& call, const Options& options);

/// Checks that the pointers which will be used are not null, and that outputs overlap nothing else.
/// Matrices that are given by a list are left out.
void validate_call_memory(const Call& call, const Workspace& workspace);

/// The call's problem without the matrices that are given by lists.
Problem strided_part_of(const Call& call);

/// The vectors of an epilogue, and last its amax.
std::array<Named, 5> named_parts_of(const EpilogueOptions& epilogue);

/// Runs `check`, and says in its error which entry of a list failed.
template <class Check>
void at_index(const char* entry, std::int64_t index, const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    throw Error(error.code(), text("in ", entry, " ", index, ", ", error.what()));
  }
}

/// Checks the format of the A or the B of groups whose elements are `input`.
void validate_group_format(const char* role, const Format& format, Element input);

}  // namespace polygemm::core
