#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <string>
#include <string_view>

namespace polygemm::cli {

/// Shows what is being done, on a terminal only, for as long as it lives.
class Progress {
 public:
  explicit Progress(std::string_view doing) : doing_(doing) {
    std::fflush(stdout);
    if (shown_) fmt::print(stderr, "{} ...", doing);
  }
  ~Progress() {
    if (shown_) std::fputs("\r\x1b[K", stderr);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  /// Adds how far it has come, a few times a second.
  void show(double share) {
    const Clock::time_point now = Clock::now();
    if (!shown_ || now - last_shown_ < std::chrono::milliseconds(250)) return;
    last_shown_ = now;
    const double seconds = std::chrono::duration<double>(now - start_).count();
    std::fprintf(stderr, "\r\x1b[K%s ... %.1f%%, about %.0f s left", doing_.c_str(), 100 * share,
                 seconds * (1 - share) / share);
  }

 private:
  using Clock = std::chrono::steady_clock;

  std::string doing_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point last_shown_ = start_;
  bool shown_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace polygemm::cli
