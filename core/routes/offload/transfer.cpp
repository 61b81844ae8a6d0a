#include "core/routes/offload/transfer.hpp"

#include <algorithm>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>

namespace polygemm::core {
namespace {

Triple strides_of(const ConstMatrix& matrix) {
  return {matrix.batch_stride, matrix.row_stride, matrix.col_stride};
}

/// The axes in order of falling stride.
std::array<int, 3> axes_of(const ConstMatrix& matrix) {
  std::array order{0, 1, 2};
  std::ranges::sort(order, std::greater(), [&](int axis) {
    const bool steps = extents_of(matrix).at(axis) > 1 && strides_of(matrix).at(axis) > 0;
    return std::pair(steps ? strides_of(matrix).at(axis) : std::numeric_limits<std::int64_t>::max(),
                     -axis);
  });
  return order;
}

ConstMatrix in_whole_bytes(const ConstMatrix& matrix) {
  if (size_bytes(matrix.element) > 0) return matrix;
  return {matrix.data, Element::u8, 1, span_bytes(matrix), 0, 1};
}

std::byte* bytes_at(const ConstMatrix& matrix) {
  return static_cast<std::byte*>(const_cast<void*>(matrix.data));
}

/// Calls `visit(memory, bytes)` on each contiguous run of a chunk, in the order of its copy.
template <class Visit>
void for_each_run(const ConstMatrix& chunk, const std::array<int, 3>& order, const Visit& visit) {
  const std::int64_t element_bytes = size_bytes(chunk.element);
  Triple counts{};
  Triple steps{};
  std::int64_t run_bytes = element_bytes;
  bool is_contiguous = true;
  for (int level = 2; level >= 0; --level) {
    counts.at(level) = extents_of(chunk).at(order.at(level));
    steps.at(level) = strides_of(chunk).at(order.at(level)) * element_bytes;
    is_contiguous = is_contiguous && steps.at(level) == run_bytes;
    if (is_contiguous) run_bytes *= std::exchange(counts.at(level), 1);
  }
  for (std::int64_t outer = 0; outer < counts[0]; ++outer) {
    for (std::int64_t middle = 0; middle < counts[1]; ++middle) {
      const std::int64_t line = outer * steps[0] + middle * steps[1];
      for (std::int64_t inner = 0; inner < counts[2]; ++inner)
        visit(bytes_at(chunk) + line + inner * steps[2], static_cast<std::size_t>(run_bytes));
    }
  }
}

}  // namespace

ConstMatrix window_of(const ConstMatrix& matrix, const Window& window) {
  const auto [batch, row, col] = window.first;
  const std::int64_t offset =
      batch * matrix.batch_stride + row * matrix.row_stride + col * matrix.col_stride;
  ConstMatrix part = matrix;
  if (matrix.data != nullptr) part.data = bytes_at(matrix) + offset * size_bits(matrix.element) / 8;
  part.batch = window.size[0];
  part.rows = window.size[1];
  part.cols = window.size[2];
  return part;
}

std::vector<Window> windows_of(const Triple& whole, const Triple& size,
                               const std::array<int, 3>& order) {
  std::vector<Window> windows{{{}, whole}};
  for (const int axis : order) {
    std::vector<Window> finer;
    for (Window window : windows) {
      for (std::int64_t first = 0; first < whole.at(axis); first += size.at(axis)) {
        window.first.at(axis) = first;
        window.size.at(axis) = std::min(size.at(axis), whole.at(axis) - first);
        finer.push_back(window);
      }
    }
    windows = std::move(finer);
  }
  return windows;
}

ConstMatrix layout_of_copy(const ConstMatrix& host) {
  ConstMatrix copy = host;
  copy.data = nullptr;
  if (size_bytes(host.element) == 0) return copy;
  const std::array strides{&copy.batch_stride, &copy.row_stride, &copy.col_stride};
  const std::array order = axes_of(host);
  std::int64_t stride = 1;
  for (int level = 2; level >= 0; --level) {
    *strides.at(order.at(level)) = stride;
    stride *= std::max<std::int64_t>(extents_of(host).at(order.at(level)), 1);
  }
  return copy;
}

Transfer::Transfer(const ConstMatrix& host, const ConstMatrix& copy, std::optional<Triangle> only)
    : host_(in_whole_bytes(host)),
      copy_(in_whole_bytes(copy)),
      order_(axes_of(host_)),
      only_(only) {
  Triple size{};
  std::int64_t room = CopyChannel::buffer_bytes / size_bytes(host_.element);
  for (int level = 2; level >= 0; --level) {
    const std::int64_t extent = std::max<std::int64_t>(extents_of(host_).at(order_.at(level)), 1);
    size.at(order_.at(level)) = std::clamp<std::int64_t>(room, 1, extent);
    room /= extent;
  }
  chunks_ = windows_of(extents_of(host_), size, order_);
}

template <class Visit>
void Transfer::for_each_own_run(const Window& chunk, const Visit& visit) const {
  const auto visit_all = [&](const Window& piece, std::int64_t offset) {
    for_each_run(window_of(host_, piece), order_, [&](std::byte* run, std::size_t bytes) {
      visit(run, std::exchange(offset, offset + bytes), bytes);
    });
  };
  if (!only_) return visit_all(chunk, 0);
  const int inner = order_[2] == 1 ? 1 : 2;
  const int outer = 3 - inner;
  const bool starts_at_diagonal = (*only_ == Triangle::lower) == (inner == 1);
  const std::int64_t start = chunk.first.at(inner);
  const std::int64_t length = chunk.size.at(inner);
  Window piece = chunk;
  piece.size.at(outer) = 1;
  for (std::int64_t line = 0; line < chunk.size.at(outer); ++line) {
    const std::int64_t diagonal = piece.first.at(outer) = chunk.first.at(outer) + line;
    const std::int64_t first = starts_at_diagonal ? std::max(start, diagonal) : start;
    const std::int64_t end =
        starts_at_diagonal ? start + length : std::min(start + length, diagonal + 1);
    piece.first.at(inner) = first;
    piece.size.at(inner) = end - first;
    if (first < end) visit_all(piece, (line * length + first - start) * size_bytes(host_.element));
  }
}

void Transfer::upload(const Window& chunk, const CopyChannel& channel) const {
  for_each_own_run(chunk, [&](const std::byte* run, std::int64_t offset, std::size_t bytes) {
    std::memcpy(channel.buffer + offset, run, bytes);
  });
  const ConstMatrix to = window_of(copy_, chunk);
  channel.copy(bytes_at(to), channel.buffer, static_cast<std::size_t>(span_bytes(to)));
}

void Transfer::unpack(const Window& chunk, const std::byte* packed) const {
  for_each_own_run(chunk, [&](std::byte* run, std::int64_t offset, std::size_t bytes) {
    std::memcpy(run, packed + offset, bytes);
  });
}

void Transfer::download(const Window& chunk, const CopyChannel& channel) const {
  const ConstMatrix from = window_of(copy_, chunk);
  channel.copy(channel.buffer, from.data, static_cast<std::size_t>(span_bytes(from)));
  unpack(chunk, channel.buffer);
}

void Transfer::deliver(const Window& chunk) const {
  unpack(chunk, bytes_at(window_of(copy_, chunk)));
}

}  // namespace polygemm::core
