#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstdlib>
#include <string>

#include "polygemm/raw.hpp"

namespace polygemm::test {

/// Matches a callable that throws the library's error with `words` in its message.
inline auto fails_with(ErrorCode code, const std::string& words) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(words))));
}

inline auto is_rejected(const std::string& words) {
  return fails_with(ErrorCode::invalid_argument, words);
}
inline auto is_refused(const std::string& words) {
  return fails_with(ErrorCode::unsupported, words);
}

/// A count from the environment, for a longer run than usual.
inline std::uint64_t setting(const char* name, std::uint64_t usual) {
  const char* const value = std::getenv(name);
  return value == nullptr ? usual : std::stoull(value);
}

/// A dense row-major matrix without memory, for planning.
inline ConstMatrix described(Element element, std::int64_t rows, std::int64_t cols) {
  return {nullptr, element, rows, cols, cols, 1};
}

}  // namespace polygemm::test
