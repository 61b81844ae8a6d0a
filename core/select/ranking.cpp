#include "core/select/ranking.hpp"

#include <algorithm>
#include <tuple>

#include "core/base/text.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/guards.hpp"

namespace polygemm::core {
namespace {

/// A loop that promotes several times in each tile of K is no faster than one on wider elements,
/// so only time can choose between them.
bool ranks_with_widening(const Candidate& candidate) {
  const KernelDescriptor& kernel = *candidate.kernel;
  return candidate.a.widened || candidate.b.widened ||
         (kernel.scales.encoding == ScaleEncoding::f32 &&
          size_bytes(candidate.a.native.element) == 1 && kernel.scales.depth < kernel.tile.k);
}

/// That takes several times the workspace of any other way to apply block scales, so a near tie in
/// a small product must not choose it.
constexpr double gain_worth_doubles = 1.1;

bool folds_into_doubles(const Candidate& candidate) {
  return (candidate.a.folding || candidate.b.folding) && candidate.a.native.element == Element::f64;
}

/// Weights are stored narrow to save memory, and a wide copy of them takes several times as much.
constexpr double gain_worth_wide_weights = 1.12;

bool copies_weights_wider(const Request& request, const Candidate& candidate) {
  const auto is_widened = [](const OperandRequest& own, const OperandFeed& side,
                             const OperandRequest& other) {
    return other.used == bf16 && side.packed.is_used() && size_bits(own.used.element) <= 8 &&
           size_bits(side.native.element) > 8;
  };
  return is_widened(request.a, candidate.a, request.b) ||
         is_widened(request.b, candidate.b, request.a);
}

/// Where both operands are narrow, a weight-only kernel should serve only a few rows, for which it
/// wins by far. Its costs are fitted to long sums of BF16 activations, and flatter it elsewhere.
constexpr double gain_worth_narrow_activations = 1.5;

bool widens_activations(const Request& request, const Candidate& candidate) {
  return candidate.kernel->is(KernelKind::weight_only) &&
         (candidate.swapped ? request.b : request.a).used.element != Element::bf16;
}

/// How many times as fast a candidate must be predicted to be as one that needs no workspace.
double least_gain_of(const Request& request, const Candidate& candidate) {
  const bool packs = candidate.a.packed.is_used() || candidate.b.packed.is_used();
  // What stream-K gains is predicted more finely than that, if math sets the pace and each block
  // has a processor to itself.
  const bool is_steady =
      !candidate.cost.limited_by_memory && candidate.kernel->tile.per_processor == 1;
  const bool splits = candidate.splits > 1 || (candidate.stream_k.tiles > 0 && !is_steady);
  const double for_workspace = folds_into_doubles(candidate) ? gain_worth_doubles
                               : packs || splits             ? gain_worth_workspace
                                                             : 1;
  if (widens_activations(request, candidate)) return for_workspace * gain_worth_narrow_activations;
  return for_workspace * (copies_weights_wider(request, candidate) ? gain_worth_wide_weights : 1);
}

/// The candidates that meet the request, with the preferred one first.
std::vector<Candidate> sorted_candidates(const Request& request, Refusals& refusals) {
  std::vector<Candidate> candidates;
  auto closest_cause = Obstacle::Cause::elements;
  for (const KernelDescriptor& kernel : kernel_table()) {
    if (!is_a_candidate(request, kernel)) continue;
    Candidate candidate;
    candidate.kernel = &kernel;
    if (const auto obstacle = evaluate(request, candidate)) {
      refusals.all.push_back({kernel.name, obstacle->reason});
      if (obstacle->cause > closest_cause) refusals.closest.clear();
      closest_cause = std::max(closest_cause, obstacle->cause);
      if (obstacle->cause == closest_cause) refusals.closest.push_back(refusals.all.back());
    } else {
      candidates.push_back(candidate);
    }
  }
  // Widening costs workspace, so it ranks after every kernel that takes the operands as they are,
  // unless a tolerance asks for the cheapest route.
  const bool avoids_widening = request.accuracy.level != Accuracy::Level::tolerance;
  // The CPU's model of a GPU's rounding must give the same bits for every shape. So it ignores
  // time, and takes the first kernel of its table, which lists narrow elements before wide ones.
  const bool ranks_by_time = !is_a_chain(request.target);
  std::ranges::sort(candidates, {}, [&](const Candidate& candidate) {
    const double least_gain = least_gain_of(request, candidate);
    return std::tuple{avoids_widening && ranks_with_widening(candidate),
                      ranks_by_time ? candidate.cost.seconds * least_gain : 0, candidate.kernel};
  });
  if (!candidates.empty()) refusals.closest.clear();
  return candidates;
}

// NOLINTNEXTLINE(misc-no-recursion): a fallback has none of its own.
std::optional<Candidate> fallback_for(Request request, const Vetting& failure_of) {
  request.is_fallback = true;
  name_kernel({}, request);
  return rank_kernels(request, failure_of).best;
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): a fallback has none of its own.
Ranking rank_kernels(const Request& request, const Vetting& failure_of) {
  Ranking ranking;
  Refusals& refusals = ranking.refusals;
  for (const Candidate& candidate : sorted_candidates(request, refusals)) {
    const std::string& name = candidate.kernel->name;
    const std::string failure =
        failure_of && request.kernel.empty() ? failure_of(*candidate.kernel) : "";
    if (!failure.empty()) {
      refusals.withdrawn.push_back(
          {name, text("it failed its first check on this device, where ", failure)});
      refusals.closest.push_back(refusals.withdrawn.back());
    } else {
      const bool needs_fallback = guards_small_numbers(candidate);
      // Folding into FP8 fails too often to leave such data to a repair in double.
      if (needs_fallback || folds_narrowly(candidate))
        ranking.fallback = fallback_for(request, failure_of);
      if (ranking.fallback || !needs_fallback) {
        ranking.best = candidate;
        break;
      }
      refusals.closest.push_back(
          {name,
           "it flushes subnormals to zero, and no kernel that keeps them can stand "
           "in; allow more workspace, or ask for the accuracy fast"});
    }
    refusals.all.push_back(refusals.closest.back());
  }
  return ranking;
}

}  // namespace polygemm::core
