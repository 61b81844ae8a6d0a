// What the routines' kernels need from the machine beyond backends/common/simt.hpp.
#pragma once

#include <cstdint>

#if !defined(__CUDACC__) && !defined(__HIPCC__)
#include <atomic>
#include <thread>
#endif

#include "backends/common/simt.hpp"
#include "core/base/layout.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/portable/entries.hpp"

namespace polygemm::routines {

/// Shared memory moves a whole entry in one access, unlike global memory.
template <class Value>
struct alignas(sizeof(Value)) Whole {
  Value value;
};

template <class Value>
POLYGEMM_DEVICE Value load_entry(simt::Shared shared, int offset) {
  return shared.load<Whole<Value>>(offset).value;
}

template <class Value>
POLYGEMM_DEVICE void store_entry(simt::Shared shared, int offset, Value value) {
  shared.store(offset, Whole<Value>{value});
}

/// As many entries as one access to shared memory can move.
template <class Value>
struct alignas(core::chunk_bytes) EntryChunk {
  static constexpr int count = core::chunk_bytes / sizeof(Value);

  Value values[count];
};

/// Calls `body(index, entry)` for the entries of an aligned line of shared memory from `first` on.
template <class Value, int Count, class Body>
POLYGEMM_DEVICE void for_each_in_line(simt::Shared shared, int offset, int first,
                                      const Body& body) {
  using Chunk = EntryChunk<Value>;
  POLYGEMM_UNROLL
  for (int start = 0; start < Count; start += Chunk::count) {
    if (start + Chunk::count <= first) continue;
    const auto chunk = shared.load<Chunk>(offset + start * int{sizeof(Value)});
    POLYGEMM_UNROLL
    for (int index = 0; index < Chunk::count; ++index) {
      if (start + index >= first) body(start + index, chunk.values[index]);
    }
  }
}

/// A square tile of a batch of matrices.
struct Tile {
  core::Position first;
  int rows;  ///< These two leave out what lies beyond the matrix.
  int cols;
  int below;  ///< The rows by which its corner lies below the diagonal, cut off at a side either
              ///< way.
};

/// Calls `body` for the thread block's tiles. Their count must fit 32 bits.
template <int Side, class Body>
POLYGEMM_DEVICE void for_each_tile(const Matrix& matrix, bool only_lower, const Body& body) {
  const auto down = static_cast<std::uint32_t>(core::ceil_div(matrix.rows, Side));
  const auto across = static_cast<std::uint32_t>(core::ceil_div(matrix.cols, Side));
  const std::int64_t count = matrix.batch * down * across;
  POLYGEMM_UNROLL_BY(1)
  for (std::int64_t next = simt::block_index(); next < count; next += simt::block_count()) {
    const auto index = static_cast<std::uint32_t>(next);
    const std::uint32_t batch = matrix.batch == 1 ? 0 : index / down / across;
    const std::int64_t row = std::int64_t{index % down} * Side;
    const std::int64_t col = std::int64_t{index / down - batch * across} * Side;
    if (only_lower && col > row) continue;
    body(Tile{{batch, row, col},
              static_cast<int>(core::lesser<std::int64_t>(matrix.rows - row, Side)),
              static_cast<int>(core::lesser<std::int64_t>(matrix.cols - col, Side)),
              row == col  ? 0
              : row > col ? Side
                          : -Side});
  }
}

/// A block's threads form a square of 16 x 16.
struct SquarePlace {
  int row;
  int col;
};

/// Neighbouring threads follow the matrix's contiguous axis.
template <class Void>
POLYGEMM_DEVICE SquarePlace place_in_square(const BasicMatrix<Void>& matrix) {
  constexpr unsigned side = 16;
  const auto along = static_cast<int>(simt::thread_index() % side);
  const auto line = static_cast<int>(simt::thread_index() / side);
  return core::runs_down_columns(matrix) ? SquarePlace{along, line} : SquarePlace{line, along};
}

POLYGEMM_DEVICE std::uint32_t largest_in_warp(std::uint32_t value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  return __reduce_max_sync(~0U, value);
#else
  POLYGEMM_UNROLL
  for (int distance = 1; distance < simt::lanes; distance *= 2)
    value = core::greater(value, simt::shuffle_xor(value, distance));
  return value;
#endif
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
inline constexpr bool has_f64_tensor_cores = true;
#else
inline constexpr bool has_f64_tensor_cores = false;
#endif

/// A backend that has those defines this. A warp adds four terms to 16 x 8 sums, with the bits of
/// four multiply-adds in turn. Lane 4g + t gives term t of the rows g and g + 8 and of column g,
/// and has those rows' sums in the columns 2t and 2t + 1.
template <class Value>
struct TensorCores;

/// A *message* is 32 bits of data beside a tag, in one word of global memory. The word is written
/// whole, so a thread block that sees the tag has the data too, and needs no fence.
POLYGEMM_DEVICE void send(std::uint64_t* word, std::uint32_t tag, std::uint32_t data) {
  const std::uint64_t message = std::uint64_t{tag} << 32 | data;
#ifdef __CUDACC__
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(word), "l"(message) : "memory");
#elif defined(__HIPCC__)
  __hip_atomic_store(word, message, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
  core::watch_access(word, sizeof *word, true);
  std::atomic_ref(*word).store(message);
#endif
}

POLYGEMM_DEVICE std::uint64_t peek(std::uint64_t* word) {
#ifdef __CUDACC__
  std::uint64_t message = 0;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(message) : "l"(word) : "memory");
  return message;
#elif defined(__HIPCC__)
  return __hip_atomic_load(word, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#else
  core::watch_access(word, sizeof *word, false);
  return std::atomic_ref(*word).load();
#endif
}

/// Waits for several messages with one tag. Their loads are in flight together.
template <int Count, class WordOf>
POLYGEMM_DEVICE void receive(std::uint32_t (&data)[Count], std::uint32_t tag,
                             const WordOf& word_of) {
  for (;;) {
    std::uint64_t messages[Count];
    POLYGEMM_UNROLL
    for (int index = 0; index < Count; ++index) messages[index] = peek(word_of(index));
    bool has_all = true;
    POLYGEMM_UNROLL
    for (int index = 0; index < Count; ++index) {
      has_all &= messages[index] >> 32 == tag;
      data[index] = static_cast<std::uint32_t>(messages[index]);
    }
    if (has_all) return;
#if !defined(__CUDACC__) && !defined(__HIPCC__)
    std::this_thread::yield();
#endif
  }
}

}  // namespace polygemm::routines
