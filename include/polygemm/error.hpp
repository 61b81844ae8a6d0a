#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

namespace polygemm {

enum class ErrorCode : std::uint8_t {
  invalid_argument,  ///< The call contradicts itself: extents, pointers, overlap, spelling.
  unsupported,       ///< The call is well formed, but no kernel can keep its promise.
  device,            ///< The GPU runtime is missing or reported a failure.
};

/// The library's one exception. Arguments are checked before any work starts, so the first two
/// codes leave the output untouched.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}
  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace polygemm
