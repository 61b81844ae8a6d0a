// Times calls in turns. docs/benchmarks.md describes the method.
#pragma once

#include <functional>
#include <vector>

#include "verify/machine.hpp"

namespace polygemm::perf {

inline constexpr int timed_rounds = 61;

/// The least of `values` that more than `share` of them do not exceed. There must be one.
double quantile(std::vector<double> values, double share);

/// Times bursts of back-to-back calls, as an application makes them.
class Contender {
 public:
  /// Makes one call to warm up, and a second to see how many fill a burst.
  Contender(const verify::Machine& machine, std::function<void()> call,
            double burst_seconds = 3e-3);
  /// For a call that is warm, and known to take about `call_seconds`.
  Contender(const verify::Machine& machine, std::function<void()> call, double burst_seconds,
            double call_seconds);

  [[nodiscard]] const std::function<void()>& call() const { return call_; }

  /// Returns the seconds that the burst took.
  double run_burst();

  /// Medians, for one call.
  [[nodiscard]] double seconds() const;
  [[nodiscard]] double host_seconds() const;
  /// The median of `other`, with which it took turns, times the median of their ratios round by
  /// round. Unlike a ratio of two medians, that is steady while the clock drifts.
  [[nodiscard]] double seconds_beside(const Contender& other) const;
  /// The range of the middle half of the bursts, over their median.
  [[nodiscard]] double spread() const;

 private:
  const verify::Machine& machine_;
  std::function<void()> call_;
  int calls_ = 1;
  std::vector<double> seconds_;
  std::vector<double> host_seconds_;
};

/// Taking turns, in alternating order, gives everyone the same temperature and clocks. After three
/// rounds, no other starts once the bursts have taken `most_seconds`.
void take_turns(std::vector<Contender>& contenders, int rounds, double most_seconds = 4);

}  // namespace polygemm::perf
