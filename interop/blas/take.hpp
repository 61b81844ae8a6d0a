// Computes a call that polygemm wants, and finishes it elsewhere if that fails.
#pragma once

#include <optional>
#include <string>

#include "interop/blas/call.hpp"
#include "interop/blas/next.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::drop_in {

struct Task {
  Call call;  ///< It is valid, and changes something.
  Next next;
  std::optional<Queue> owner;  ///< The GPU in whose own memory any of the matrices lies.
  bool is_large;               ///< It is worth the copies to a GPU.
};

/// Returns where the call ran, or nothing if all that it reads is untouched and the next BLAS must
/// compute it.
std::optional<std::string> take(const Task& task) noexcept;

/// Says on standard error, once, that a call fell short of the accuracy that was asked for.
void warn_of_accuracy(const Call& call, const char* cause);

}  // namespace polygemm::drop_in
