#include "core/routes/repeatable_launch.hpp"

namespace polygemm::core {

MultiplyStep in_slices(MultiplyStep step, const SplitK& slices, const Matrix& sums) {
  step.epilogue = {};
  step.epilogue.d = sums;
  step.slices = slices;
  return step;
}

void RepeatableLaunch::repeat(const Backend& backend, const Queue& queue, void* workspace) const {
  if (slices.count == 1) return run(step);
  const Allocation pooled(backend, queue, workspace == nullptr ? workspace_bytes : 0);
  Matrix placed_sums = sums;
  placed_sums.data = workspace == nullptr ? pooled.data() : workspace;
  run(in_slices(step, slices, placed_sums));
  backend.run(SplitKReduceStep{placed_sums, slices.count, step.epilogue, step.predicate}, queue);
}

}  // namespace polygemm::core
