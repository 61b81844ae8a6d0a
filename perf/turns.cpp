#include "perf/turns.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace polygemm::perf {
namespace {

constexpr int least_rounds = 3;
// Few enough that the driver's queue never fills, which would make the host wait.
constexpr int longest_burst = 200;

int calls_in(double burst_seconds, double call_seconds) {
  return static_cast<int>(std::clamp<double>(burst_seconds / call_seconds, 1, longest_burst));
}

}  // namespace

double quantile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  return values.at(static_cast<std::size_t>(share * static_cast<double>(values.size())));
}

Contender::Contender(const verify::Machine& machine, std::function<void()> call,
                     double burst_seconds)
    : machine_(machine), call_(std::move(call)) {
  call_();
  calls_ = calls_in(burst_seconds, machine.time(call_));
}

Contender::Contender(const verify::Machine& machine, std::function<void()> call,
                     double burst_seconds, double call_seconds)
    : machine_(machine), call_(std::move(call)), calls_(calls_in(burst_seconds, call_seconds)) {}

double Contender::run_burst() {
  const double total = machine_.time([&] {
    const auto start = std::chrono::steady_clock::now();
    for (int call = 0; call < calls_; ++call) call_();
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    host_seconds_.push_back(spent.count() / calls_);
  });
  seconds_.push_back(total / calls_);
  return total;
}

double Contender::seconds() const { return quantile(seconds_, 0.5); }
double Contender::host_seconds() const { return quantile(host_seconds_, 0.5); }

double Contender::seconds_beside(const Contender& other) const {
  std::vector<double> ratios(seconds_.size());
  for (std::size_t round = 0; round < ratios.size(); ++round)
    ratios[round] = seconds_[round] / other.seconds_.at(round);
  return other.seconds() * quantile(ratios, 0.5);
}

double Contender::spread() const {
  return (quantile(seconds_, 0.75) - quantile(seconds_, 0.25)) / seconds();
}

void take_turns(std::vector<Contender>& contenders, int rounds, double most_seconds) {
  double spent = 0;
  for (int round = 0; round < rounds && (round < least_rounds || spent < most_seconds); ++round) {
    for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
      spent += contenders[round % 2 == 0 ? turn : contenders.size() - 1 - turn].run_burst();
    }
  }
}

}  // namespace polygemm::perf
