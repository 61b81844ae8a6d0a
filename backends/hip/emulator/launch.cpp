#include "backends/hip/emulator/launch.hpp"

#include <algorithm>
#include <exception>
#include <memory>
#include <mutex>

#include "backends/common/access.hpp"
#include "backends/common/threads.hpp"
#include "backends/common/tiling.hpp"
#include "backends/hip/emulator/block.hpp"

namespace polygemm::emulator {
namespace {

/// A block's stacks are costly to map, and threads come and go, so blocks are kept here.
class BlockPool {
 public:
  std::unique_ptr<Block> take() {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) return std::make_unique<Block>();
    auto block = std::move(idle_.back());
    idle_.pop_back();
    return block;
  }

  void give_back(std::unique_ptr<Block> block) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(block));
  }

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Block>> idle_;
};

}  // namespace

Bounds::Bounds(const core::ScaleStep& step) {
  allow(step.source.values, false);
  allow(step.source.scales, step.source.values.rows, step.source.values.batch);
  allow(step.scales, true);
}

Bounds::Bounds(const core::PackStep& step) {
  allow(step.source.values, false);
  allow(step.destination, true);
  allow(step.source.scales, step.destination.rows, step.destination.batch);
  allow(step.divisors, step.destination.rows, step.destination.batch);
}

Bounds::Bounds(const core::MultiplyStep& step) {
  // Panels are read in aligned chunks, and the last may hold only part of a row.
  for (ConstMatrix panel : {step.a, step.b}) {
    panel.cols = common::round_up(panel.cols, common::chunk_bytes / size_bytes(panel.element));
    panel.col_stride = 1;
    allow(panel, false);
  }
  allow(step.epilogue);
}

Bounds::Bounds(const core::CombineStep& step) {
  const Matrix& d = step.epilogue.d;
  allow(row_major(step.partial_sums, step.count, d.batch * d.rows * d.cols), false);
  allow(step.epilogue);
}

void Bounds::allow(const ConstMatrix& matrix, bool writes) {
  if (matrix.data == nullptr || matrix.rows * matrix.cols * matrix.batch == 0) return;
  const auto begin = reinterpret_cast<std::uintptr_t>(matrix.data);
  const auto last = common::offset_of(matrix, {matrix.batch - 1, matrix.rows - 1, matrix.cols - 1});
  spans_.push_back({begin, begin + (last + 1) * size_bytes(matrix.element), writes});
}

void Bounds::allow(const core::RowScales& scales, std::int64_t rows, std::int64_t batch) {
  allow({scales.data, Element::f32, rows, 1, scales.row_stride, 0, batch, scales.batch_stride},
        false);
}

void Bounds::allow(const core::Epilogue& epilogue) {
  allow(epilogue.d, true);
  allow(epilogue.c, false);
  allow(epilogue.a_scales, epilogue.d.rows, epilogue.d.batch);
  allow(epilogue.b_scales, epilogue.d.cols, epilogue.d.batch);
}

bool Bounds::allows(const void* address, int bytes, bool writes) const {
  const auto first = reinterpret_cast<std::uintptr_t>(address);
  return std::ranges::any_of(spans_, [&](const Span& span) {
    return first >= span.begin && first + bytes <= span.end && (span.writes || !writes);
  });
}

Report run(const Launch& launch, const Bounds& bounds, const Queue& queue) {
  static auto& pool = *new BlockPool();
  std::mutex mutex;
  Report total;
  std::exception_ptr failure;
  common::parallel_for(queue, launch.blocks, [&](std::int64_t index) {
    try {
      auto block = pool.take();
      const Report report = block->run(launch, bounds, static_cast<int>(index));
      pool.give_back(std::move(block));
      const std::scoped_lock lock(mutex);
      total += report;
    } catch (const std::exception&) {
      const std::scoped_lock lock(mutex);
      if (!failure) failure = std::current_exception();
    }
  });
  if (failure) std::rethrow_exception(failure);
  return total;
}

}  // namespace polygemm::emulator

void polygemm::common::watch_access(const void* address, int bytes, bool writes) {
  emulator::Block::current().watch(address, bytes, writes);
}
