#include "core/routes/offload/carried_routine.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/base/threads.hpp"
#include "core/routes/offload/cut.hpp"
#include "core/routes/offload/transfer.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

/// Host memory for a result, until all results have arrived. It is mapped, so that it can have huge
/// pages and needs no clearing.
class HeldResult {
 public:
  explicit HeldResult(std::size_t bytes)
      : bytes_(bytes),
        data_(mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
    if (data_ == MAP_FAILED)
      throw Error(ErrorCode::memory,
                  text("the host cannot allocate ", bytes, " bytes for a result"));
    madvise(data_, bytes, MADV_HUGEPAGE);
  }
  ~HeldResult() { munmap(data_, bytes_); }
  HeldResult(const HeldResult&) = delete;
  HeldResult& operator=(const HeldResult&) = delete;

  [[nodiscard]] void* data() const { return data_; }

 private:
  std::size_t bytes_;
  void* data_;
};

/// The chunks of several transfers, for threads to share.
class ChunkList {
 public:
  void add(const ConstMatrix& host, const ConstMatrix& copy, std::optional<Triangle> only) {
    const Transfer& transfer = transfers_.emplace_back(host, copy, only);
    for (const Window& chunk : transfer.chunks()) chunks_.emplace_back(&transfer, chunk);
  }

  /// Calls `body(transfer, chunk, channel)` for each, with a thread for each channel.
  template <class Body>
  void share(const CopyChannels& channels, const Body& body) const {
    channels.share(chunks_.size(), [&](std::size_t index, const CopyChannel& channel) {
      body(*chunks_[index].first, chunks_[index].second, channel);
    });
  }

 private:
  std::deque<Transfer> transfers_;
  std::vector<std::pair<const Transfer*, Window>> chunks_;
};

class Carrier {
 public:
  Carrier(const Placement& placement, const RoutineCall& call)
      : copies_(call, &placement),
        uses_(uses_of(call)),
        channels_(placement,
                  std::clamp<std::int64_t>(
                      static_cast<std::int64_t>(copies_.bytes() / CopyChannel::buffer_bytes), 1,
                      plain_threads())),
        // On a stream of its own, the call overlaps those of other threads.
        own_(channels_.all().front().queue, {}),
        memory_(own_, copies_.bytes()),
        on_device_(copies_.on_device(static_cast<std::byte*>(memory_.data()))) {
    // The other channels must not use the memory before its stream has it. And what is on the GPU
    // already may be in use on the default stream.
    own_.gpu()->wait(own_.queue());
    if (has_resident(false)) own_.gpu()->wait(placement.queue());
  }

  Outcome run(const RunOnDevice& run_on_device) {
    const Uses copies = uses_of(on_device_);
    ChunkList uploads;
    for (std::size_t index = 0; index < uses_.size(); ++index) {
      if (copies_.is_copied(index) && uses_[index].is_read)
        uploads.add(uses_[index].matrix, copies[index].matrix, uses_[index].only);
    }
    move(uploads, &Transfer::upload);
    try {
      const Outcome outcome = run_on_device(own_, on_device_);
      own_.gpu()->wait(own_.queue());
      download(copies, outcome);
      return outcome;
    } catch (const NoWorkspace&) {
      throw;
    } catch (const Error& error) {
      wait_after_failure();
      if (!has_resident(true) || error.code() <= ErrorCode::unsupported) throw;
      throw Interrupted(error.code(), error.what(), {}, true);
    } catch (...) {
      wait_after_failure();
      throw;
    }
  }

 private:
  [[nodiscard]] bool has_resident(bool is_updated) const {
    for (std::size_t index = 0; index < uses_.size(); ++index) {
      const Use& use = uses_[index];
      if (!copies_.is_copied(index) && !is_empty(use.matrix) &&
          (is_updated ? use.is_read && use.is_written : use.is_read || use.is_written))
        return true;
    }
    return false;
  }

  void wait_after_failure() const noexcept {
    try {
      own_.gpu()->wait(own_.queue());
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure says more.
    }
  }

  void move(const ChunkList& chunks, decltype(&Transfer::upload) way) const {
    chunks.share(channels_,
                 [&](const Transfer& transfer, const Window& chunk, const CopyChannel& channel) {
                   channel.gpu->make_current(own_.context());
                   (transfer.*way)(chunk, channel);
                 });
  }

  /// A result that replaces an input is held back, or a failure halfway would lose both.
  void download(const Uses& copies, const Outcome& outcome) const {
    const bool is_mixed =
        on_device_.routine == Routine::posv_mixed || on_device_.routine == Routine::gesv_mixed;
    const std::array has_changed{!is_mixed || outcome.fell_back, outcome.info == 0,
                                 outcome.info == 0, true};
    std::deque<HeldResult> held;
    ChunkList downloads;
    ChunkList deliveries;
    for (std::size_t index = 0; index < uses_.size(); ++index) {
      const Use& use = uses_[index];
      if (!copies_.is_copied(index) || !use.is_written || !has_changed.at(index)) continue;
      ConstMatrix first_stop = use.matrix;
      if (use.is_read) {
        first_stop = copies[index].matrix;
        first_stop.data = held.emplace_back(span_bytes(first_stop)).data();
        deliveries.add(use.matrix, first_stop, use.only);
      }
      downloads.add(first_stop, copies[index].matrix, use.only);
    }
    move(downloads, &Transfer::download);
    deliveries.share(channels_, [](const Transfer& transfer, const Window& chunk,
                                   const CopyChannel& /*unused*/) { transfer.deliver(chunk); });
  }

  RoutineCopies copies_;
  Uses uses_;
  CopyChannels channels_;
  Placement own_;
  Allocation memory_;
  RoutineCall on_device_;
};

}  // namespace

RoutineCopies::RoutineCopies(const RoutineCall& call, const Placement* placement) : call_(call) {
  const Uses uses = uses_of(call);
  for (std::size_t index = 0; index < uses.size(); ++index) {
    const Use& use = uses[index];
    is_copied_[index] = (use.is_read || use.is_written) && !is_empty(use.matrix) &&
                        (placement == nullptr || !stays_in_place(*placement, use.matrix.data));
    offsets_[index] = bytes_;
    if (is_copied_[index]) bytes_ += aligned_bytes(span_bytes(layout_of_copy(use.matrix)));
  }
}

RoutineCall RoutineCopies::on_device(std::byte* memory) const {
  const Uses uses = uses_of(call_);
  std::array<ConstMatrix, 4> matrices;
  for (std::size_t index = 0; index < uses.size(); ++index) {
    matrices[index] = is_copied_[index] ? layout_of_copy(uses[index].matrix) : uses[index].matrix;
    if (is_copied_[index] && memory != nullptr) matrices[index].data = memory + offsets_[index];
  }
  return with_matrices(call_, matrices);
}

Outcome carry_routine(const Placement& placement, const RoutineCall& call, const RunOnDevice& run) {
  return Carrier(placement, call).run(run);
}

}  // namespace polygemm::core
