// What `gemm --check` holds a result to.
#pragma once

#include <cstdint>

#include "verify/oracle.hpp"

namespace polygemm::cli {

struct Check {
  /// Against the operands as they were rounded. It fails too for a result that lost data: one that
  /// wrapped, or that is finite where the product of the inputs is not, or the other way round.
  verify::Verdict verdict;
  double unrounded_relative_error = 0;  ///< Against the operands as they are stored.
  std::int64_t clipped = 0;             ///< Values of A and B beyond the range of their formats.
};

/// `queue` and `options` are those of the call, and `plan` its plan. It takes no epilogue.
Check check(const verify::Product& product, const Plan& plan, const Queue& queue,
            const Options& options);

}  // namespace polygemm::cli
