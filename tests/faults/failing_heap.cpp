#include "tests/faults/failing_heap.hpp"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace polygemm::test {
namespace {

std::atomic<std::int64_t> blocks = 0;
std::atomic<int> blocks_to_failure = 0;
std::atomic<bool> has_failed = false;
bool (*is_spared_now)() = nullptr;

void* take(std::size_t bytes, std::size_t alignment) {
  const bool counts = blocks_to_failure > 0 && (is_spared_now == nullptr || !is_spared_now());
  if (counts && --blocks_to_failure == 0) {
    has_failed = true;
    throw std::bad_alloc();
  }
  void* block = nullptr;
  if (posix_memalign(&block, std::max(alignment, sizeof(void*)), bytes + 1) != 0)
    throw std::bad_alloc();
  ++blocks;
  return block;
}

void give_back(void* block) {
  if (block != nullptr) --blocks;
  std::free(block);
}

}  // namespace

Faults heap_faults(bool (*is_spared)()) {
  is_spared_now = is_spared;
  const auto fail = [](int number) {
    blocks_to_failure = number;
    return has_failed.exchange(false);
  };
  return {fail, [] { return blocks.load(); }, "memory|alloc"};
}

}  // namespace polygemm::test

// The forms for arrays, and those that do not throw, call these.
void* operator new(std::size_t bytes) {
  return polygemm::test::take(bytes, alignof(std::max_align_t));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return polygemm::test::take(bytes, static_cast<std::size_t>(alignment));
}
void operator delete(void* block) noexcept { polygemm::test::give_back(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  polygemm::test::give_back(block);
}
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
  polygemm::test::give_back(block);
}
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  polygemm::test::give_back(block);
}
