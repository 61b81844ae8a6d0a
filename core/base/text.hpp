// Builds the library's messages.
#pragma once

#include <locale>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>

#include "polygemm/error.hpp"

namespace polygemm::core {

template <class... Parts>
std::string text(const Parts&... parts) {
  // A stream is slow to construct, and planning builds a reason for each kernel that it refuses.
  if constexpr ((std::is_convertible_v<const Parts&, std::string_view> && ...)) {
    std::string words;
    (words.append(parts), ...);
    return words;
  } else {
    std::ostringstream stream;
    // Kernel names are built here too, so a full heap must not truncate the text, nor a locale
    // group its digits.
    stream.exceptions(std::ios::badbit);
    stream.imbue(std::locale::classic());
    (stream << ... << parts);
    return stream.str();
  }
}

template <class... Parts>
[[noreturn]] void throw_invalid_argument(const Parts&... parts) {
  throw Error(ErrorCode::invalid_argument, text(parts...));
}

template <class... Parts>
[[noreturn]] void throw_unsupported(const Parts&... parts) {
  throw Error(ErrorCode::unsupported, text(parts...));
}

}  // namespace polygemm::core
