#include "perf/ladder.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "perf/turns.hpp"

namespace polygemm::perf {
namespace {

constexpr int ladder_rounds = 11;

bool is_tolerance(const Options& options) {
  return options.accuracy && options.accuracy->level == Accuracy::Level::tolerance;
}

/// Loosest first.
std::vector<double> tolerances_for(std::int64_t depth) {
  constexpr double step = 16;
  // Just above the bound of a native sum and its epilogue.
  const double tightest = 1.25 * static_cast<double>(depth + 4) * 0x1p-53;
  std::vector tolerances{0.5, 0.2, 1e-2, 2e-3, 1e-4};
  while (tolerances.back() / step > tightest) tolerances.push_back(tolerances.back() / step);
  tolerances.push_back(tightest);
  return tolerances;
}

std::vector<Options> requests_for(Element element, std::int64_t depth) {
  std::vector<Options> requests;
  if (element == Element::f64) {
    for (const double bound : tolerances_for(depth))
      requests.push_back({.accuracy = tolerance(bound)});
  } else {
    requests.push_back({.accuracy = fast});
  }
  requests.push_back({.accuracy = standard});
  requests.push_back({.accuracy = reproducible});
  requests.push_back({.accuracy = standard, .emulation = Emulation::off});
  return requests;
}

/// The pack names the narrow element, which the instructions of some devices do not.
std::string narrowed_element_of(const Plan& chosen) {
  for (const PlanStep& step : chosen.step_data) {
    if (step.kind == PlanStep::Kind::pack && step.element) return name(*step.element);
  }
  return "1 part";
}

std::string method_of(const Plan& chosen) {
  if (chosen.emulation == Emulation::residues) return std::to_string(chosen.products) + " moduli";
  if (chosen.emulation != Emulation::parts) return "native";
  return chosen.products == 1 ? narrowed_element_of(chosen) : "2 x f16";
}

std::optional<Rung> planned(const Queue& queue, const Call& call, const Options& options) {
  try {
    Plan chosen = plan(queue, call.a, call.b, call.d, options);
    const std::string method = method_of(chosen);
    const bool is_named_by_method = is_tolerance(options) || options.emulation == Emulation::off;
    return Rung{call.d.element, is_named_by_method ? method : to_string(chosen.accuracy), method,
                options, std::move(chosen)};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return std::nullopt;
  }
}

bool supersedes(const Rung& tighter, const Rung& looser) {
  return is_tolerance(tighter.options) && is_tolerance(looser.options) &&
         tighter.method == looser.method && tighter.plan.kernel == looser.plan.kernel;
}

}  // namespace

std::vector<Rung> measure_ladder(const verify::Machine& machine, const std::string& backend,
                                 const Shape& shape, Element element, Fill fill) {
  const Queue queue = machine.queue();
  Workload workload(machine, {shape, Format{element}, Format{element}, element}, fill);
  std::vector<Rung> rungs;
  for (Options& options : requests_for(element, shape.k)) {
    options.backend = backend;
    std::optional<Rung> rung = planned(queue, workload.next(), options);
    if (!rung) continue;
    if (!rungs.empty() && supersedes(*rung, rungs.back())) rungs.pop_back();
    rungs.push_back(std::move(*rung));
  }

  std::vector<Contender> contenders;
  contenders.reserve(rungs.size());
  for (const Rung& rung : rungs) {
    contenders.emplace_back(machine, [&] {
      const Call call = workload.next();
      gemm(queue, 1, call.a, call.b, call.beta, call.d, rung.options);
    });
  }
  take_turns(contenders, ladder_rounds);

  const double tera_operations =
      2e-12 * static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k * shape.batch);
  for (std::size_t index = 0; index < rungs.size(); ++index) {
    Rung& rung = rungs[index];
    rung.seconds = contenders[index].seconds();
    rung.tflops = tera_operations / rung.seconds;
    const verify::Verdict verdict = workload.check(rung.options);
    rung.worst_error = verdict.worst_error;
    rung.failure = verdict.first_failure;
  }
  return rungs;
}

}  // namespace polygemm::perf
