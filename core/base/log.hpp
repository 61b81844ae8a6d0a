// The switch for the library's log.
#pragma once

#include <cstdlib>
#include <string_view>

namespace polygemm::core {

/// Whether POLYGEMM_LOG asks the library to describe its calls on standard error.
inline bool logs() {
  static const bool asked = [] {
    const char* value = std::getenv("POLYGEMM_LOG");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
  }();
  return asked;
}

}  // namespace polygemm::core
