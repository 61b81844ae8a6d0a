#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <string_view>

namespace polygemm::cli {

/// Shows what is being done, on a terminal only, for as long as it lives.
class Progress {
 public:
  explicit Progress(std::string_view doing) {
    std::fflush(stdout);
    if (shown_) fmt::print(stderr, "{} ...", doing);
  }
  ~Progress() {
    if (shown_) std::fputs("\r\x1b[K", stderr);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

 private:
  bool shown_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace polygemm::cli
