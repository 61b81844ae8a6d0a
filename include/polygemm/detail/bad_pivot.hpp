// What the interfaces say of a factorisation that failed.
#pragma once

#include <cstdint>
#include <string>

#include "polygemm/routine_call.hpp"

namespace polygemm::detail {

inline std::string describe_bad_pivot(Routine routine, std::int64_t info) {
  const bool is_cholesky =
      routine == Routine::potrf || routine == Routine::posv || routine == Routine::posv_mixed;
  return to_string(routine) + " found that A is " +
         (is_cholesky ? "not positive definite" : "singular") + ": its pivot " +
         std::to_string(info) + ", counted from 1, is " + (is_cholesky ? "not positive" : "zero");
}

}  // namespace polygemm::detail
