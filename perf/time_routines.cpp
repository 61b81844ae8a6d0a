// Times the routines other than GEMM beside cuBLAS and cuSOLVER, on the same data in one process.
// docs/benchmarks.md has the method.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "perf/routine_peer.hpp"
#include "perf/routine_workload.hpp"

namespace {

using namespace polygemm;
using perf::RoutineCase;

/// Returns the ratio of the peer's time to ours, or zero if our result is wrong.
double race(const verify::Machine& machine, const RoutineCase& own, std::uint64_t seed) {
  const perf::RoutineWorkload workload(machine, own, seed);
  const RoutineCall& call = workload.call();
  perf::RoutinePeer peer(machine, call, false);
  Outcome outcome;
  const auto ours = [&] { outcome = run_routine(machine.queue(), call); };
  const double first = workload.time(ours, 1);
  const double error = workload.error_share();
  std::ignore = workload.time([&] { peer.run(); }, 1);
  const double seconds = workload.time(ours, 1);
  // A call that changes its own input cannot follow itself without a fresh copy.
  const int calls =
      workload.can_repeat() ? static_cast<int>(std::clamp(1e-3 / seconds, 1.0, 20.0)) : 1;
  const int rounds = static_cast<int>(std::clamp(0.03 / seconds / calls, 1.0, 4.0)) * 2 + 1;
  std::vector<double> own_times;
  std::vector<double> peers_times;
  for (int round = 0; round < rounds; ++round) {
    peers_times.push_back(workload.time([&] { peer.run(); }, calls));
    own_times.push_back(workload.time(ours, calls));
  }
  const auto median = [](std::vector<double> times) {
    std::ranges::sort(times);
    return times[times.size() / 2];
  };
  const double ratio = median(peers_times) / median(own_times);
  const Plan plan = plan_routine(machine.queue(), call);
  std::printf(
      "%-34s %10.4f ms  peer %10.4f  ratio %5.2f  first %8.2f  predicted %10.4f  workspace %5.2f  "
      "error %7.1e",
      to_string(own).c_str(), 1e3 * median(own_times), 1e3 * median(peers_times), ratio,
      1e3 * first, 1e3 * plan.predicted_seconds,
      static_cast<double>(plan.workspace_bytes) / static_cast<double>(span_bytes(call.a)), error);
  if (own.routine == Routine::gesv_mixed && call.a.element == Element::f64) {
    perf::RoutinePeer mixed(machine, call, true);
    std::ignore = workload.time([&] { mixed.run(); }, 1);
    std::printf("  peer's mixed %.1f ms", 1e3 * workload.time([&] { mixed.run(); }, 1));
  }
  if (own.routine >= Routine::posv_mixed)
    std::printf("  %d refinements%s", outcome.refinements, outcome.fell_back ? ", fell back" : "");
  const bool is_right = error <= 1 && outcome.info == 0;
  std::puts(is_right ? "" : "  WRONG");
  std::fflush(stdout);
  return is_right ? ratio : 0;
}

int run(const std::vector<std::string>& words) {
  const std::uint64_t seed = std::stoull(words.at(0));
  const auto machine = verify::open_machine(verify::find_device("cuda"));
  std::mt19937_64 engine(seed);
  bool are_right = true;
  for (const std::string& word : std::span(words).subspan(1)) {
    std::vector<double> ratios;
    for (const RoutineCase& own : perf::routine_cases(word, engine))
      ratios.push_back(race(*machine, own, engine()));
    are_right = are_right && std::ranges::min(ratios) > 0;
    if (ratios.size() == 1) continue;
    double logarithms = 0;
    for (const double ratio : ratios) logarithms += std::log(ratio);
    std::printf("# %s: mean %.3f, least %.3f\n", word.c_str(),
                std::exp(logarithms / static_cast<double>(ratios.size())),
                std::ranges::min(ratios));
  }
  return are_right ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc > 2) return run({argv + 1, argv + argc});
    std::fputs(
        "usage: time_routines SEED CASE...\n"
        "A case is like trsm:f64:16384x16384, with the side of the square matrix first.\n"
        "One like trsm:100 draws so many, with any element, layout and sides from 64 to 8192.\n",
        stderr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "time_routines: %s\n", error.what());
  }
  return 2;
}
