// The emulator's side of backends/common/simt.hpp, which stands in for ../simt.hip.hpp.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "backends/hip/emulator/block.hpp"
#include "backends/hip/mfma/table.hpp"
#include "backends/hip/registers.hpp"
#include "core/base/lifetime.hpp"
#include "core/steps/portable/access.hpp"

#define POLYGEMM_DEVICE inline
#define POLYGEMM_UNROLL
#define POLYGEMM_UNROLL_BY(count)

namespace polygemm::simt {

using emulator::Block;

/// A fiber always gets the same answer, and saying so lets the compiler keep it.
__attribute__((const, noinline)) inline int thread_index() { return Block::current().thread(); }
inline int same_in_warp(int value) { return value; }
inline int anew(int value) { return value; }
inline std::uint32_t block_index() { return Block::current().index(); }
inline std::uint32_t block_count() { return Block::current().count(); }
inline void barrier() { Block::current().barrier(); }
inline void warp_barrier() { Block::current().wave_barrier(); }
inline void hold_schedule() {}

template <class T>
T* as_global(T* pointer) {
  return pointer;
}

inline constexpr bool checks_shared_memory = true;

struct Shared {
  Block* block = &Block::current();

  template <class T>
  [[nodiscard]] T load(int offset) const {
    T value;
    block->read_lds<sizeof(T)>(offset, &value);
    return value;
  }
  template <class T>
  void store(int offset, const T& value) const {
    block->write_lds<sizeof(T)>(offset, &value);
  }
};

template <class T = Chunk>
T buffer_load(const std::byte* base, int bytes, std::uint32_t offset) {
  if (offset + sizeof(T) > static_cast<std::size_t>(bytes)) return T{};
  return core::load_global<T>(base + offset, 0);
}

template <class Word>
Word shuffle_xor(Word value, int distance) {
  return static_cast<Word>(Block::current().shuffle_xor(value, distance));
}

inline void raise_to(std::uint32_t* word, std::uint32_t candidate) {
  core::watch_access(word, sizeof *word, true);
  const std::atomic_ref shared(*word);
  for (std::uint32_t seen = shared; seen < candidate;) {
    if (shared.compare_exchange_weak(seen, candidate)) return;
  }
}

inline float from_f16(std::uint16_t code) {
  return static_cast<float>(detail::decode(Element::f16, code));
}

/// The instruction is found by its mnemonic, so none of the atom's assumptions about it are
/// trusted.
template <class Mfma>
void execute(const emulator::LaneRegisters& registers) {
  static const auto& instruction = core::immortal(emulator::Instruction(
      mfma::families[mfma::instances[Mfma::instance].family].architecture.name,
      mfma::mnemonic_of(Mfma::instance), Mfma::first, Mfma::second));
  Block::current().mfma(instruction, registers);
}

template <class Mfma>
void scaled_mfma(const typename Mfma::Operand& first, const typename Mfma::Operand& second,
                 typename Mfma::Sums& sums, std::uint32_t first_scale, std::uint32_t second_scale) {
  execute<Mfma>({&first, &second, &sums, first_scale, second_scale});
}

template <class Mfma>
void sparse_mfma(const typename Mfma::Kept& kept, const typename Mfma::Operand& second,
                 typename Mfma::Sums& sums, std::uint32_t positions) {
  execute<Mfma>({.a = &kept, .b = &second, .sums = &sums, .positions = positions});
}

template <class Mfma>
void mfma(const typename Mfma::Operand& first, const typename Mfma::Operand& second,
          typename Mfma::Sums& sums) {
  scaled_mfma<Mfma>(first, second, sums, 0, 0);
}

}  // namespace polygemm::simt
