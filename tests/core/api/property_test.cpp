// Seeded calls of every kind, from many threads at once, each judged by the oracle.
//
// POLYGEMM_TEST_CALLS sets how many are made, and POLYGEMM_TEST_SEED the seed of the first.
#include <atomic>
#include <iostream>
#include <thread>
#include <vector>

#include "tests/support/drawn_call.hpp"
#include "tests/support/on_device.hpp"

namespace polygemm::test {
namespace {

/// Lends parts of one allocation, because freeing on a GPU would make the threads take turns.
class Arena final : public verify::Machine {
 public:
  explicit Arena(const DeviceInfo& device)
      : own_(verify::open_machine(device)), memory_(own_->allocate(capacity_bytes)) {}

  void clear() { used_bytes_ = 0; }

  [[nodiscard]] verify::Memory allocate(std::size_t bytes) const override {
    // On the host, a sanitizer can then see the ends.
    if (queue().platform == Platform::host || bytes > capacity_bytes - used_bytes_)
      return own_->allocate(bytes);
    std::byte* const data = memory_.get() + used_bytes_;
    used_bytes_ += (bytes + 255) / 256 * 256;
    return {data, [](std::byte* /*data*/) {}};
  }

  [[nodiscard]] Queue queue() const override { return own_->queue(); }
  void start_copy(void* to, const void* from, std::size_t bytes) const override {
    own_->start_copy(to, from, bytes);
  }
  void wait() const override { own_->wait(); }
  [[nodiscard]] double time(const std::function<void()>& enqueue) const override {
    return own_->time(enqueue);
  }
  [[nodiscard]] std::size_t cache_bytes() const override { return own_->cache_bytes(); }

 private:
  static constexpr std::size_t capacity_bytes = 16 << 20;
  std::unique_ptr<Machine> own_;
  verify::Memory memory_;
  mutable std::size_t used_bytes_ = 0;
};

TEST_P(OnDevice, DrawnCallsFromSixteenThreadsAreRight) {
  const bool is_gpu = machine->queue().platform != Platform::host;
  const std::uint64_t count = setting("POLYGEMM_TEST_CALLS", is_gpu ? 3000 : 200);
  const std::uint64_t first = setting("POLYGEMM_TEST_SEED", 0);
  const std::vector<KernelInfo> kernels = kernels_of(device);
  ASSERT_FALSE(kernels.empty());
  const std::int64_t longest_side = is_gpu ? 280 : 40;

  std::atomic<std::uint64_t> next = first;
  std::atomic<std::uint64_t> made = 0;
  const auto work = [&] {
    Arena arena(device);
    for (std::uint64_t seed = next++; seed < first + count; seed = next++, arena.clear())
      made += make(draw_call(seed, planned(arena), kernels, longest_side), seed) ? 1 : 0;
  };
  std::vector<std::jthread> threads(16);
  for (std::jthread& thread : threads) thread = std::jthread(work);
  threads.clear();
  std::cout << made << " of " << count << " calls were made, and the others refused\n";
  EXPECT_GE(made, count * 2 / 3);
}

}  // namespace
}  // namespace polygemm::test
