#include "core/routes/offload/pipeline.hpp"

#include <algorithm>
#include <deque>
#include <exception>
#include <iterator>
#include <optional>
#include <utility>

#include "core/base/threads.hpp"

namespace polygemm::core {
namespace {

struct Move {
  const Transfer* transfer;
  Window chunk;
  bool is_download;
  bool is_done = false;
};

class Pipeline {
 public:
  Pipeline(const Placement& placement, const Cut& cut, bool reads_operands)
      : placement_(placement), cut_(cut), reads_operands_(reads_operands) {}

  void run(const std::function<void(const Problem&)>& multiply) {
    const std::size_t count = cut_.blocks().size();
    // Before step i, the GPU holds the operands of block i - 1 and the result of block i - 2.
    for (std::size_t step = 0; step < count + 2; ++step) {
      const Matrices ready = latest_;
      moves_.clear();
      transfers_.clear();
      moved_bytes_ = 0;
      if (step < count) prepare(cut_.blocks()[step]);
      placement_.gpu()->wait(placement_.queue());
      note_idle();
      if (step >= 1 && step <= count) start(multiply, ready);
      if (step >= 2 && cut_.is_copied(d_index))
        add_moves(cut_.on_host(cut_.blocks()[step - 2])[d_index], result_, true);
      result_ = ready[d_index];
      carry_out_moves();
      if (step >= 2 && cut_.is_copied(d_index)) ++finished_;
    }
  }

  /// Throws `Interrupted` if D may have changed. Otherwise it returns, and the failure stands.
  void report(const std::exception& failure) {
    const auto* const error = dynamic_cast<const Error*>(&failure);
    const ErrorCode code = error != nullptr ? error->code() : ErrorCode::memory;
    try {
      // The GPU must stop using the copies and the caller's memory before this returns.
      placement_.gpu()->wait(placement_.queue());
      // The library's own memory error comes before a block's first launch, so that block has not
      // touched D. The heap's may come between any two launches.
      if (error != nullptr && code == ErrorCode::memory) note_idle();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure says more.
    }
    const bool is_spoilt = is_busy_ && !cut_.is_copied(d_index);
    const auto is_written = [](const Move& move) { return move.is_download && move.is_done; };
    const bool is_split = std::ranges::any_of(moves_, is_written);
    if (finished_ == 0 && !is_split && !is_spoilt) return;
    try {
      throw Interrupted(code, failure.what(), unfinished_windows(is_split), is_spoilt);
    } catch (const std::bad_alloc&) {
      throw Interrupted(spoilt_);
    }
  }

 private:
  /// The double buffer for one matrix's windows.
  struct Buffers {
    std::array<std::optional<Allocation>, 2> memory;
    int turn = 0;
    std::optional<ConstMatrix> held;
  };

  /// `is_split` says that part of the first unfinished block has been downloaded.
  [[nodiscard]] std::vector<Window> unfinished_windows(bool is_split) const {
    std::vector<Window> unfinished;
    for (Move move : moves_) {
      if (!is_split || !move.is_download || move.is_done) continue;
      for (int axis = 0; axis < 3; ++axis)
        move.chunk.first.at(axis) += cut_.blocks()[finished_].first.at(axis);
      unfinished.push_back(move.chunk);
    }
    unfinished.insert(unfinished.end(),
                      std::next(cut_.blocks().begin(),
                                static_cast<std::ptrdiff_t>(finished_) + (is_split ? 1 : 0)),
                      cut_.blocks().end());
    return unfinished;
  }

  void note_idle() {
    is_busy_ = false;
    if (!cut_.is_copied(d_index)) finished_ = started_;
  }

  void start(const std::function<void(const Problem&)>& multiply, const Matrices& matrices) {
    is_busy_ = true;
    multiply(cut_.problem_over(matrices));
    ++started_;
  }

  /// Allocates the block's device memory, and lists its uploads.
  void prepare(const Window& block) {
    const Matrices host = cut_.on_host(block);
    const Matrices device = cut_.on_device(block);
    for (std::size_t index = 0; index < host.size(); ++index) {
      const bool is_copied = cut_.is_copied(index) && (index >= c_index || reads_operands_);
      Buffers& buffers = buffers_.at(index);
      if (is_copied && std::exchange(buffers.held, host.at(index)) == host.at(index)) continue;
      latest_.at(index) = device.at(index);
      if (!is_copied) continue;
      buffers.turn = 1 - buffers.turn;
      std::optional<Allocation>& memory = buffers.memory.at(buffers.turn);
      // No block is larger than the first.
      if (!memory)
        memory.emplace(placement_, span_bytes(cut_.on_device(cut_.blocks().front()).at(index)));
      latest_.at(index).data = memory->data();
      if (index != d_index) add_moves(host.at(index), latest_.at(index), false);
    }
  }

  void add_moves(const ConstMatrix& host, const ConstMatrix& copy, bool is_download) {
    const Transfer& transfer = transfers_.emplace_back(host, copy);
    moved_bytes_ += span_bytes(copy);
    for (const Window& chunk : transfer.chunks()) moves_.push_back({&transfer, chunk, is_download});
  }

  void carry_out_moves() {
    if (moves_.empty()) return;
    // The link carries both directions at once, so uploads and downloads alternate in the list.
    const auto uploads = std::ranges::count(moves_, false, &Move::is_download);
    const auto pairs = std::min(uploads, std::ssize(moves_) - uploads);
    for (std::int64_t i = 0; i < pairs; i += 2) std::swap(moves_[i], moves_[uploads + i]);

    // A thread is worth waking for each full buffer.
    const CopyChannels channels(
        placement_,
        std::clamp<std::int64_t>(moved_bytes_ / CopyChannel::buffer_bytes, 1, plain_threads()));
    channels.share(moves_.size(), [&](std::size_t index, const CopyChannel& channel) {
      channel.gpu->make_current(placement_.context());
      Move& move = moves_[index];
      (move.transfer->*(move.is_download ? &Transfer::download : &Transfer::upload))(move.chunk,
                                                                                     channel);
      move.is_done = true;
    });
  }

  const Placement& placement_;
  const Cut& cut_;
  bool reads_operands_;
  /// Built in advance, since a `std::bad_alloc` in its place would tell the caller that D is
  /// untouched.
  Interrupted spoilt_{ErrorCode::memory, "the host ran out of memory while D was being written",
                      cut_.blocks(), true};
  std::array<Buffers, std::tuple_size_v<Matrices>> buffers_;
  Matrices latest_{};   ///< The device matrices of the block that was prepared last.
  ConstMatrix result_;  ///< The device's D of the block that was started last.
  std::deque<Transfer> transfers_;
  std::vector<Move> moves_;  ///< The copies of the current step.
  std::int64_t moved_bytes_ = 0;
  bool is_busy_ = false;  ///< A product may have begun, and is not known to have ended.
  std::size_t started_ = 0;
  std::size_t finished_ = 0;  ///< Blocks that are complete in the caller's D.
};

}  // namespace

void run_offloaded(const Placement& placement, const Cut& cut, bool reads_operands,
                   const std::function<void(const Problem&)>& multiply) {
  Pipeline pipeline(placement, cut, reads_operands);
  try {
    pipeline.run(multiply);
  } catch (const std::exception& failure) {
    pipeline.report(failure);
    throw;
  }
}

}  // namespace polygemm::core
