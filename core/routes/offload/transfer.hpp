// Moves a strided host matrix to or from a dense copy on a GPU, in chunks that threads can share.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "core/routes/offload/copy_channels.hpp"
#include "polygemm/error.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/routine_call.hpp"

namespace polygemm::core {

/// Along the batch, the rows and the columns.
using Triple = std::array<std::int64_t, 3>;

inline Triple extents_of(const ConstMatrix& matrix) {
  return {matrix.batch, matrix.rows, matrix.cols};
}

/// The window must start on a whole byte. A null pointer stays null.
ConstMatrix window_of(const ConstMatrix& matrix, const Window& window);

/// The windows of at most `size` that fill `whole`. The last axis of `order` changes fastest.
std::vector<Window> windows_of(const Triple& whole, const Triple& size,
                               const std::array<int, 3>& order);

/// The layout of the GPU's copy, which has no gaps and keeps the order of the strides. A matrix of
/// sub-byte elements keeps its strides unchanged.
ConstMatrix layout_of_copy(const ConstMatrix& host);

class Transfer {
 public:
  /// `copy` is laid out by `layout_of_copy`. With `only`, the host's other triangle is not touched,
  /// and the copy's may hold anything.
  Transfer(const ConstMatrix& host, const ConstMatrix& copy, std::optional<Triangle> only = {});

  /// Each chunk is contiguous in the copy, and fits a channel's buffer.
  [[nodiscard]] const std::vector<Window>& chunks() const { return chunks_; }

  void upload(const Window& chunk, const CopyChannel& channel) const;
  /// Writes all of the chunk, or throws and writes none of it.
  void download(const Window& chunk, const CopyChannel& channel) const;
  /// The same from a copy that is in host memory.
  void deliver(const Window& chunk) const;

 private:
  /// Calls `visit(memory, offset, bytes)` on each contiguous run that the host has of a chunk. The
  /// offset is into the chunk's copy.
  template <class Visit>
  void for_each_own_run(const Window& chunk, const Visit& visit) const;
  void unpack(const Window& chunk, const std::byte* packed) const;

  ConstMatrix host_;
  ConstMatrix copy_;
  std::array<int, 3> order_;
  std::optional<Triangle> only_;
  std::vector<Window> chunks_;
};

}  // namespace polygemm::core
