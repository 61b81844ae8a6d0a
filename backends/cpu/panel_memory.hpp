// Memory for one call's packed panels. The system takes longer to hand over fresh pages than a
// decode takes to fill them, so the process keeps the last large block for its next call.
#pragma once

#include <cstddef>
#include <memory>

namespace polygemm::cpu {

class PanelMemory {
 public:
  /// Not cleared, and aligned to a cache line.
  explicit PanelMemory(std::size_t bytes);

  [[nodiscard]] std::byte* data() const;

 private:
  struct Block;
  struct Release {
    void operator()(Block* block) const noexcept;
  };

  std::unique_ptr<Block, Release> block_;
};

}  // namespace polygemm::cpu
