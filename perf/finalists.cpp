#include "perf/finalists.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "perf/turns.hpp"

namespace polygemm::perf {
namespace {

/// Keeps the `most` fastest, of those that take at most `factor` times the best and `slack` more.
void keep_fastest(std::vector<Finalist>& field, std::size_t most, double factor,
                  double slack_seconds) {
  if (field.empty()) return;
  std::ranges::sort(field, {}, &Finalist::seconds);
  const double limit = factor * field.front().seconds + slack_seconds;
  std::erase_if(field, [&](const Finalist& each) { return each.seconds > limit; });
  field.resize(std::min(field.size(), most));
}

/// Times single calls. A routine that suits a shape badly can take thousands of times as long as
/// the best, so such a one is called only once.
std::vector<Finalist> screened(const verify::Machine& machine, std::vector<Routine> routines,
                               Workload& workload) {
  constexpr double long_call_seconds = 1e-3;
  constexpr double most_wasted_seconds = 0.1;
  std::vector<Finalist> field;
  double best = HUGE_VAL;
  double wasted = 0;
  for (Routine& routine : routines) {
    if (routine.is_runner_up && wasted > most_wasted_seconds) continue;
    std::chrono::duration<double> enqueuing{};
    const auto timed_call = [&] {
      return machine.time([&] {
        const auto start = std::chrono::steady_clock::now();
        routine.run(workload.next());
        enqueuing = std::chrono::steady_clock::now() - start;
      });
    };
    double seconds = 0;
    try {
      seconds = timed_call();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
      continue;
    }
    // A first call may load its kernel, but it does that on the host.
    const double on_device = seconds - enqueuing.count();
    if (on_device > 4 * best) wasted += on_device;
    if (on_device > std::max(1.5 * best, long_call_seconds)) continue;
    const int repeats = on_device < long_call_seconds ? 2 : on_device < 0.95 * seconds ? 1 : 0;
    for (int repeat = 0; repeat < repeats; ++repeat) seconds = std::min(seconds, timed_call());
    best = std::min(best, seconds);
    field.push_back({std::move(routine), seconds});
  }
  return field;
}

}  // namespace

std::vector<Finalist> finalists_among(const verify::Machine& machine, std::vector<Routine> routines,
                                      Workload& workload, double timed_seconds) {
  std::vector<Finalist> field = screened(machine, std::move(routines), workload);
  // A single call's time includes its launch, which bursts hide, so it cannot rank short calls.
  constexpr double launch_seconds = 15e-6;
  const double burst_seconds = std::clamp(timed_seconds / 150, 4e-4, 3e-3);
  const bool is_short =
      !field.empty() && std::ranges::min(field, {}, &Finalist::seconds).seconds < burst_seconds;
  keep_fastest(field, is_short ? field.size() : 4, 1.25, launch_seconds);
  if (field.size() < 2) return field;

  std::vector<Contender> contenders;
  contenders.reserve(field.size());
  for (const Finalist& each : field) {
    contenders.emplace_back(
        machine, [&] { each.routine.run(workload.next()); }, burst_seconds, each.seconds);
  }
  take_turns(contenders, 7, timed_seconds / 4);
  for (std::size_t index = 0; index < field.size(); ++index)
    field[index].seconds = contenders[index].seconds_beside(contenders.front());
  // Short timings are noisy, so close rivals go on too, as far as there is time for them.
  keep_fastest(field, timed_seconds < 0.25 ? 2 : 3, 1.05, 0);
  return field;
}

}  // namespace polygemm::perf
