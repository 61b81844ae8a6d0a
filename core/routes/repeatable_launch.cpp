#include "core/routes/repeatable_launch.hpp"

namespace polygemm::core {

MultiplyStep with_split_k(MultiplyStep step, const SplitK& split_k, const Matrix& sums) {
  step.epilogue = {};
  step.epilogue.d = sums;
  step.post_ops = {};
  step.split_k = split_k;
  return step;
}

void RepeatableLaunch::repeat(const Backend& backend, const Queue& queue, void* workspace) const {
  if (workspace_bytes == 0) return run(step);
  const Allocation pooled(backend, queue, workspace == nullptr ? workspace_bytes : 0);
  if (workspace == nullptr) workspace = pooled.data();
  if (stream_k.tiles > 0) {
    MultiplyStep streaming = step;
    streaming.stream_k = stream_k;
    streaming.stream_k.workspace = workspace;
    return run(streaming);
  }
  Matrix placed_sums = sums;
  placed_sums.data = workspace;
  MultiplyStep splitting = with_split_k(step, split_k, placed_sums);
  if (joined_tiles > 0) {
    std::byte* const end = static_cast<std::byte*>(workspace) +
                           sums.batch * sums.batch_stride * size_bytes(sums.element);
    splitting.join = {&step.epilogue, reinterpret_cast<std::uint64_t*>(end), joined_tiles};
    return run(splitting);
  }
  run(splitting);
  backend.run(
      SplitKReduceStep{placed_sums, split_k.count, step.epilogue, step.predicate, step.post_ops},
      queue);
}

}  // namespace polygemm::core
