// Builds the library's messages.
#pragma once

#include <sstream>
#include <string>

#include "polygemm/error.hpp"

namespace polygemm::core {

template <class... Parts>
std::string text(const Parts&... parts) {
  std::ostringstream stream;
  (stream << ... << parts);
  return stream.str();
}

template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, text(parts...));
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw Error(ErrorCode::unsupported, text(parts...));
}

}  // namespace polygemm::core
