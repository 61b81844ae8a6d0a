#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace polygemm {

enum class ErrorCode : std::uint8_t {
  invalid_argument,  ///< The call contradicts itself: extents, pointers, overlap, spelling.
  unsupported,       ///< The call is well formed, but no kernel can keep its promise.
  device,            ///< The GPU runtime is missing or reported a failure.
  memory,            ///< Workspace ran out. A full heap may also throw `std::bad_alloc`.
};

/// What the library throws. Arguments are checked before any work starts, so the first two codes
/// leave the output untouched.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

/// A block of a matrix, counted along the batch, the rows and the columns.
struct Window {
  std::array<std::int64_t, 3> first{};
  std::array<std::int64_t, 3> size{};
};

/// A call that was staged through a GPU failed after it had begun to write D. Any other exception
/// from such a call leaves D untouched.
class Interrupted : public Error {
 public:
  Interrupted(ErrorCode code, const std::string& message, std::vector<Window> unfinished,
              bool is_spoilt)
      : Error(code, message),
        unfinished_(std::make_shared<const std::vector<Window>>(std::move(unfinished))),
        is_spoilt_(is_spoilt) {}

  /// These blocks of D are as they were before the call, and the rest is complete.
  [[nodiscard]] const std::vector<Window>& unfinished() const noexcept { return *unfinished_; }
  /// Those blocks may hold anything, as when the GPU was writing D in place.
  [[nodiscard]] bool is_spoilt() const noexcept { return is_spoilt_; }

 private:
  std::shared_ptr<const std::vector<Window>> unfinished_;  ///< Copying an exception must not throw.
  bool is_spoilt_;
};

}  // namespace polygemm
