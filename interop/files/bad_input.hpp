#pragma once

#include <fmt/format.h>

#include <utility>

#include "polygemm/error.hpp"

namespace polygemm::inline files {

template <class... Arguments>
[[noreturn]] void bad_input(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw Error(ErrorCode::invalid_argument,
              fmt::format(message, std::forward<Arguments>(arguments)...));
}

}  // namespace polygemm::inline files
