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

/// The value of the lane whose number differs from this one's by the bits of `distance`.
template <class Real, int Parts>
POLYGEMM_DEVICE core::Entry<Real, Parts> shuffle_xor(core::Entry<Real, Parts> value, int distance) {
  using Bits = core::CodeOfSize<sizeof(Real)>;
  POLYGEMM_UNROLL
  for (Real& part : value.part)
    part = detail::bit_cast<Real>(simt::shuffle_xor(detail::bit_cast<Bits>(part), distance));
  return value;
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
