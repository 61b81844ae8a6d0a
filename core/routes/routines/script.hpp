// All that planning finds out about one of the routines' algorithms, and the two kinds of `Work`
// that write and follow it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>

#include "core/routes/repeatable_launch.hpp"
#include "core/routes/route.hpp"
#include "core/routes/routines/work.hpp"

namespace polygemm::core {

using Algorithm = std::function<void(Work&)>;

struct Script {
  /// The form of a product or of a question, in few words.
  using Key = std::array<std::int64_t, 26>;

  struct Totals {
    double seconds = 0;  ///< Predicted.
    /// The workspace outside `Work::beside`, and that of its two tasks.
    std::size_t alone_bytes = 0;
    std::size_t other_bytes = 0;
    std::size_t urgent_bytes = 0;
    std::int64_t products = 0;
    std::int64_t steps = 0;
    RoutePtr largest;    ///< The product that takes longest.
    ErrorBound bound{};  ///< Covers every product.

    [[nodiscard]] std::size_t workspace_bytes() const {
      return std::max(alone_bytes, other_bytes + urgent_bytes);
    }
  };

  struct BoundLaunch {
    void* stream = nullptr;
    Context context;
    std::optional<RepeatableLaunch> launch;
  };

  /// Products are planned to fit this, together with the scratch matrices around them.
  std::size_t room_bytes = 0;
  bool may_multiply_plainly = false;
  std::map<Key, RoutePtr> routes;
  std::map<Key, int> answers;
  Totals totals;
  /// The last launch of each product that keeps to a triangle. That is often all of a small
  /// routine, whose time is then the host's. A script is run by one thread only.
  mutable std::map<const Route*, BoundLaunch> launches{};
};

Script plan_script(const Site& site, const Options& options, std::size_t room_bytes,
                   const Algorithm& algorithm);

/// The algorithm must be for a call of the form that was planned.
void run_script(const Script& script, const Execution& execution, const Algorithm& algorithm);

}  // namespace polygemm::core
