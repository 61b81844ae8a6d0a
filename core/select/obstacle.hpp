// The reason for which a kernel refuses a request.
#pragma once

#include <cstdint>
#include <string>

namespace polygemm::core {

/// Why a kernel cannot serve a request. Later causes mean that the kernel came closer, and the
/// closest make the most useful message when all refuse.
struct Obstacle {
  enum class Cause : std::uint8_t { elements, accuracy, limits };
  Cause cause;
  std::string reason;
};

}  // namespace polygemm::core
