#include "core/api/recent_calls.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <new>
#include <utility>

#include "core/operands/stacking.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/steps/scale_windows.hpp"

namespace polygemm::core {
namespace {

constexpr std::size_t capacity = 32;

/// Keeps of each address and factor only what a route or a launch may depend on.
Problem launch_form_of(Problem problem) {
  const bool in_place = problem.c.data == problem.d.data;
  const bool may_be_symmetric = problem.a.values.data == problem.b.values.data;
  for_each_matrix_of(problem, [](auto& matrix) {
    // The marker tells an aligned pointer from a null one.
    if (matrix.data != nullptr) matrix.data = alignment_of(matrix.data, 1);
  });
  if (in_place) problem.d.data = alignment_of(problem.d.data, 2);
  if (may_be_symmetric) problem.b.values.data = alignment_of(problem.b.values.data, 2);
  for (double* part : {&problem.alpha.imag, &problem.beta.imag}) *part = *part != 0 ? 1 : 0;
  if (problem.d.element != Element::i32) {
    for (double* factor : {&problem.alpha.real, &problem.beta.real}) {
      if (std::isnormal(static_cast<float>(*factor)) && *factor != 1)
        *factor = is_near_one(*factor) ? 2 : 0x1p64;
    }
  }
  return problem;
}

}  // namespace

bool RecentCalls::repeat(const Queue& queue, const Problem& problem, const Options& options) {
  if (calls_.empty()) return false;
  const Problem form = launch_form_of(problem);
  const auto call = std::ranges::find_if(calls_, [&](const Remembered& known) {
    return known.form == form && known.queue.platform == queue.platform &&
           known.queue.stream == queue.stream && known.queue.device == queue.device &&
           known.options == options;
  });
  if (call == calls_.end()) return false;
  const ContextScope scope(*call->backend, queue);
  if (scope.context() != call->context) {
    calls_.erase(call);
    return false;
  }

  const MultiplyStep& last = call->launch.step;
  const MultiplyStep step = unpacked_step(
      call->launch.is_stacked ? with_batch_stacked(problem) : problem, call->launch.swapped);
  bool moved = false;
  for (const auto& [now, before] : {std::pair<const void*, const void*>{step.a.data, last.a.data},
                                    {step.b.data, last.b.data},
                                    {step.positions.data, last.positions.data},
                                    {step.epilogue.a_scales.data, last.epilogue.a_scales.data},
                                    {step.epilogue.b_scales.data, last.epilogue.b_scales.data},
                                    {step.a_blocks.data, last.a_blocks.data},
                                    {step.b_blocks.data, last.b_blocks.data},
                                    {step.epilogue.c.data, last.epilogue.c.data},
                                    {step.epilogue.d.data, last.epilogue.d.data}}) {
    if (now == before) continue;
    // The ordinary path then reports the error.
    if (!call->backend->locate(now).is_reached_by(call->context.device)) return false;
    moved = true;
  }
  if (moved) validate_memory(problem, options.workspace);
  // A launch that fails may be left with some old and some new addresses, so it is taken out of the
  // cache while it runs.
  std::list<Remembered> running;
  running.splice(running.end(), calls_, call);
  call->launch.step = step;
  try {
    call->launch.repeat(*call->backend, {queue.platform, queue.stream, call->context.device},
                        options.workspace.data);
  } catch (const NoWorkspace&) {
    return false;
  }
  calls_.splice(calls_.begin(), running);
  return true;
}

void RecentCalls::remember(const Queue& queue, const Problem& problem, const Options& options,
                           const Placement& placement, RepeatableLaunch launch) {
  try {
    calls_.push_front({launch_form_of(problem), queue, options, placement.gpu(),
                       placement.context(), std::move(launch)});
  } catch (const std::bad_alloc&) {
    return;
  }
  if (calls_.size() > capacity) calls_.pop_back();
}

}  // namespace polygemm::core
