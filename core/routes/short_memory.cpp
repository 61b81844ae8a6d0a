#include "core/routes/short_memory.hpp"

#include <numbers>
#include <optional>

#include "core/convert/non_finite.hpp"
#include "core/routes/emulated/execute.hpp"
#include "core/routes/emulated/layout.hpp"
#include "core/routes/execute.hpp"
#include "core/routes/product.hpp"
#include "core/routes/symmetry.hpp"
#include "core/select/error_bound.hpp"
#include "core/steps/fused_post_ops.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm::core {
namespace {

bool try_route(const Placement& placement, const Problem& problem, const Request& request,
               const Candidate& route) {
  try {
    execute(placement, problem, request, route, nullptr);
    return true;
  } catch (const NoWorkspace&) {
    return false;
  }
}

/// A chain can round each number as it reads it, in the default way, but finds no scales.
bool chains_can_read(const OperandRequest& operand, const Rounding& rounding) {
  const Format& stored = operand.original ? operand.original->second : operand.stored;
  const bool rounds_as_usual = rounding.saturate || !detail::saturates(operand.used.element);
  return !operand.positions && (stored == operand.used ||
                                (!stored.scaled() && !operand.used.scaled() && rounds_as_usual));
}

bool chains_are_accurate(const Request& request) {
  // A complex sum has twice the terms, and reading a scaled double rounds it.
  const double roundings = 2 * std::numbers::sqrt2 * static_cast<double>(request.k()) + 4;
  return request.accuracy.level != Accuracy::Level::tolerance ||
         roundings * unit_roundoff(Element::f64) <= request.accuracy.tolerance;
}

}  // namespace

bool may_change_route(const Request& request) {
  // The systolic backend is asked for its rounding, as a named kernel is.
  return request.kernel.empty() && request.target.running_backend() != systolic_name &&
         (request.accuracy != reproducible || request.output == Element::i32);
}

bool execute_in_less_memory(const Placement& placement, const Problem& problem,
                            const Request& request, const Candidate& route) {
  Request bare_request = request;
  bare_request.workspace_limit_bytes = 0;
  bare_request.emulation = Emulation::off;
  const Candidate bare =
      may_change_route(request) ? cached_route_if_any(placement, bare_request) : Candidate{};
  const bool has_bare =
      bare.kernel != nullptr &&
      (problem.fusion == nullptr || takes_a_fusion(bare_request, bare, problem.alpha.real));
  for (auto smaller = with_smaller_panels(request, route);
       smaller && (!has_bare || smaller->cost.seconds < bare.cost.seconds);
       smaller = with_smaller_panels(request, *smaller)) {
    if (try_route(placement, problem, request, *smaller)) return true;
  }
  if (has_bare && try_route(placement, problem, bare_request, bare)) return true;
  ChainsStep::PostOps post_ops;
  if (const FusedPostOps* fusion = problem.fusion)
    post_ops = {{fusion->bias}, {}, fusion->activation, fusion->amax, true};
  return execute_in_chains(placement, problem, request, post_ops);
}

bool execute_in_chains(const Placement& placement, const Problem& problem, const Request& request,
                       const ChainsStep::PostOps& post_ops) {
  // What a rounding hides is marked in D afterwards, which would be too late for an amax.
  const bool needs_marks = hides_non_finite(request.a) || hides_non_finite(request.b);
  if (!may_change_route(request) || !chains_can_read(request.a, request.rounding) ||
      !chains_can_read(request.b, request.rounding) || !chains_are_accurate(request) ||
      (needs_marks && post_ops.amax != nullptr))
    return false;
  const Backend& backend = placement.backend();
  // Real chains are symmetric as they are.
  const Mirroring mirroring(
      placement, problem,
      is_complex(request) ? symmetry_of(problem, request.a.used, request.b.used) : Symmetry::none,
      nullptr);
  if (post_ops.amax != nullptr)
    backend.run(FillStep{row_major(post_ops.amax, 1, 1), 0}, placement.queue());
  ChainsStep step = chains_of_all(problem, request);
  step.post_ops = post_ops;
  backend.run(step, placement.queue());
  mirroring.finish();
  if (problem.alpha != 0) mark_product(placement, problem, request);
  return true;
}

}  // namespace polygemm::core
