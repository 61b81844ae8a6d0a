#include "perf/benchmark.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "perf/finalists.hpp"
#include "perf/turns.hpp"

namespace polygemm::perf {
namespace {

/// The peer's fastest routines for a product, or else for the nearest product that it has.
struct Opponent {
  std::vector<Finalist> finalists;
  std::optional<Workload> substitute;  ///< The matrices of that other product.
  std::string substitute_format;
  std::string remark;
};

Liberties liberties_of(const Options& options, const Plan& plan) {
  const char* const from_environment = std::getenv("POLYGEMM_EMULATION");
  const bool is_off = options.emulation ? options.emulation == Emulation::off
                                        : from_environment != nullptr &&
                                              from_environment == to_string(Emulation::off);
  return {plan.accuracy == fast, !is_off && plan.accuracy != pedantic};
}

Opponent opponent_for(const verify::Machine& machine, const Task& task, Workload& workload,
                      const Liberties& liberties, Peer& peer, double timed_seconds) {
  Opponent opponent;
  const auto enters = [&](const Task& its_task, Workload& data, const Liberties& its_liberties) {
    opponent.finalists = finalists_among(
        machine, peer.routines_for(its_task, data.next(), its_liberties), data, timed_seconds);
    return !opponent.finalists.empty();
  };
  const auto enters_for = [&](const Task& other, const Liberties& its_liberties) {
    return enters(other, opponent.substitute.emplace(machine, other, Fill::normal), its_liberties);
  };
  Task other = task;
  other.a_format.sparsity = other.b_format.sparsity = Sparsity::dense;
  if (task.is_sparse()) {
    opponent.remark = " on dense operands";
    opponent.substitute_format = "dense";
  }
  if (task.is_sparse() ? enters_for(other, liberties) : enters(task, workload, liberties))
    return opponent;
  if (other.a_format == f16 && task.output == Element::bf16) {
    // An output of the same width does the same work.
    other.output = Element::f16;
    if (enters_for(other, liberties)) {
      opponent.remark += " with an f16 output";
      return opponent;
    }
  }
  other.a_format = other.b_format = peer.substitute();
  other.output = other.a_format.element;
  other.stored.reset();
  if (is_complex(task.output) || !enters_for(other, {}))
    throw Error(ErrorCode::unsupported, "the peer, " + peer.name() + ", refuses this product");
  opponent.substitute_format = (task.is_sparse() ? "dense " : "") + to_string(other.a_format);
  opponent.remark += " in " + to_string(other.a_format) + ", as it has no such product";
  return opponent;
}

/// A short run needs short bursts, so that there are still enough of them for a median.
double burst_seconds_within(double timed_seconds) {
  return std::clamp(timed_seconds / 40, 1e-3, 3e-3);
}

double repeat_host_seconds_of(const verify::Machine& machine, const std::function<void()>& call,
                              double call_seconds) {
  constexpr double burst_seconds = 1e-3;
  std::vector<Contender> alone;
  alone.emplace_back(machine, call, burst_seconds, call_seconds);
  take_turns(alone, 7, 3 * burst_seconds);
  return alone.front().host_seconds();
}

/// Only this call is counted, so that no timed one pays for it.
EmulationCounts outcome_of(const Queue& queue, const std::function<void()>& call) {
  wait(queue);
  const EmulationCounts before = emulation_counts();
  const bool was_counting = count_emulation();
  call();
  count_emulation(was_counting);
  wait(queue);
  return emulation_counts() - before;
}

}  // namespace

Element usual_output(const Format& a, const Format& b) {
  const auto is_plain_integer = [](const Format& f) {
    return is_integer(f.element) && !f.scaled();
  };
  if (is_plain_integer(a) && is_plain_integer(b)) return Element::i32;
  const auto is_double = [](const Format& f) { return component_of(f.element) == Element::f64; };
  if (is_complex(a.element) || is_complex(b.element))
    return is_double(a) || is_double(b) ? Element::c64 : Element::c32;
  const int bytes = std::max(size_bytes(a.element), size_bytes(b.element));
  return bytes == 8 ? Element::f64 : bytes == 4 ? Element::f32 : Element::bf16;
}

Measurement measure(const verify::Machine& machine, const Task& task, Options options,
                    const Instruments& instruments) {
  require_room(machine, task);
  options.a_format = task.a_format;
  options.b_format = task.b_format;
  const Queue queue = machine.queue();
  const auto multiply = [&](const Call& call) {
    gemm(queue, 1, call.a, call.b, call.beta, call.d, options);
  };
  Workload workload(machine, task, Fill::normal);
  const Call sample = workload.next();
  Measurement result;
  result.plan = plan(queue, sample.a, sample.b, sample.d, options);
  const double burst_seconds = burst_seconds_within(instruments.timed_seconds);
  std::vector<Contender> contenders;
  contenders.emplace_back(machine, [&] { multiply(workload.next()); }, burst_seconds);

  Opponent opponent =
      instruments.peer == nullptr
          ? Opponent{}
          : opponent_for(machine, task, workload, liberties_of(options, result.plan),
                         *instruments.peer, instruments.timed_seconds);
  Workload& peer_data = opponent.substitute ? *opponent.substitute : workload;
  for (const Finalist& finalist : opponent.finalists) {
    contenders.emplace_back(
        machine, [&] { finalist.routine.run(peer_data.next()); }, burst_seconds, finalist.seconds);
  }
  const double rounds = std::max<double>(timed_rounds, instruments.timed_seconds / burst_seconds);
  take_turns(contenders, static_cast<int>(rounds), instruments.timed_seconds);

  const auto seconds_of = [&](const Contender& contender) {
    return contender.seconds_beside(contenders.front());
  };
  const auto fill_in = [&](auto& figures, const Contender& contender) {
    figures.tflops = task.operations() / seconds_of(contender) / 1e12;
    figures.spread = contender.spread();
    figures.host_seconds = contender.host_seconds();
    if (instruments.sensors == nullptr) return;
    figures.load = observe(machine, *instruments.sensors, contender.call(), contender.seconds(),
                           instruments.measures_energy);
  };
  result.seconds = contenders.front().seconds();
  fill_in(result, contenders.front());
  if (!opponent.finalists.empty()) {
    const auto fastest =
        std::ranges::min_element(contenders.begin() + 1, contenders.end(), {}, seconds_of);
    const Routine& winner = opponent.finalists[fastest - contenders.begin() - 1].routine;
    result.peer = {.name = winner.library + opponent.remark,
                   .routine = winner.name,
                   .substitute = opponent.substitute_format};
    fill_in(*result.peer, *fastest);
    if (!opponent.substitute)
      result.peer->worst_error = workload.check(winner.run, result.plan).worst_error;
  }
  result.repeat_host_seconds =
      repeat_host_seconds_of(machine, [&] { multiply(sample); }, result.seconds);

  const verify::Verdict verdict = workload.check(
      [&](const Call& call) { result.outcome = outcome_of(queue, [&] { multiply(call); }); },
      result.plan);
  result.worst_error = verdict.worst_error;
  workload.refill(Fill::small_integers);
  result.failure = workload.check(multiply, result.plan).first_failure;
  if (result.failure.empty()) result.failure = verdict.first_failure;
  return result;
}

}  // namespace polygemm::perf
