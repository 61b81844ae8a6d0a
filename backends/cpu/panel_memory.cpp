#include "backends/cpu/panel_memory.hpp"

#include <atomic>
#include <new>

namespace polygemm::cpu {

/// The header of an allocation. The usable memory follows it.
struct alignas(64) PanelMemory::Block {
  std::size_t bytes;

  /// The allocator keeps smaller ones by itself.
  [[nodiscard]] static bool is_worth_keeping(std::size_t size) {
    return size > std::size_t{1} << 20;
  }
  static void free(Block* block) { ::operator delete(block, std::align_val_t{alignof(Block)}); }

  static inline std::atomic<Block*> spare = nullptr;
};

PanelMemory::PanelMemory(std::size_t bytes) {
  if (bytes == 0) return;
  Block* block = Block::is_worth_keeping(bytes) ? Block::spare.exchange(nullptr) : nullptr;
  if (block == nullptr || block->bytes < bytes) {
    Block::free(block);
    block =
        new (::operator new(sizeof(Block) + bytes, std::align_val_t{alignof(Block)})) Block{bytes};
  }
  block_.reset(block);
}

std::byte* PanelMemory::data() const {
  return block_ == nullptr ? nullptr : reinterpret_cast<std::byte*>(block_.get() + 1);
}

void PanelMemory::Release::operator()(Block* block) const noexcept {
  Block::free(Block::is_worth_keeping(block->bytes) ? Block::spare.exchange(block) : block);
}

}  // namespace polygemm::cpu
