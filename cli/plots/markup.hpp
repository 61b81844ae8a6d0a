#pragma once

#include <string>
#include <string_view>

namespace polygemm::cli {

/// As text or an attribute of HTML or SVG. XML allows no control characters, so they become blanks.
inline std::string escaped(std::string_view words) {
  std::string result;
  for (const char letter : words) {
    switch (letter) {
      case '&': result += "&amp;"; break;
      case '<': result += "&lt;"; break;
      case '>': result += "&gt;"; break;
      case '"': result += "&quot;"; break;
      default: result += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return result;
}

}  // namespace polygemm::cli
