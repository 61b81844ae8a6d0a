// MFMA multiplies only signed bytes. So an unsigned operand has 128 taken from every byte on its
// way to LDS, and afterwards each sum gets back what that removed:
//
//   sum(a b) = sum((a - p)(b - q)) + q sum(a) + p sum(b) - p q count
//
// where p and q are 128 or 0. The zeros that pad K are terms like any other. All of it is exact
// modulo 2^32, as the accumulators are.
#pragma once

#include <cstdint>

#include "backends/hip/wave/tile_layouts.hpp"

namespace polygemm::wave {

inline constexpr std::uint32_t byte_offset = 128;

template <class Geometry, bool IsA>
POLYGEMM_DEVICE int first_row_of(int wave) {
  return IsA ? wave / Geometry::warps_n * Geometry::warp_m
             : wave % Geometry::warps_n * Geometry::warp_n;
}

/// A thread's share of the sums of an operand's rows, one row for each of its copies.
template <int Copies, bool IsUnsigned, bool MeetsUnsigned>
class RowBytes {
 public:
  static constexpr int copies = Copies;
  static constexpr bool is_unsigned = IsUnsigned;

  /// Returns four bytes of a copy as the instruction must see them.
  POLYGEMM_DEVICE std::uint32_t take(std::uint32_t word, int copy) {
    const std::uint32_t flipped = word ^ 0x80808080U;
    if constexpr (MeetsUnsigned)
      totals_[copy] = simt::add_bytes(IsUnsigned ? word : flipped, totals_[copy]);
    counts_[copy] += warp::word_bytes;
    return IsUnsigned ? flipped : word;
  }

  /// What the copy's row adds to each of its sums, in all the lanes that share the row.
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t correction(int copy) const {
    if constexpr (!MeetsUnsigned) return 0;
    // Only unsigned bytes can be added, so each signed one was made 128 too large.
    std::uint32_t total = totals_[copy] - (IsUnsigned ? 0 : byte_offset * counts_[copy]);
    POLYGEMM_UNROLL
    for (int distance = 1; distance < chunks_per_slot; distance *= 2)
      total += simt::shuffle_xor(total, distance);
    return byte_offset * total;
  }

 private:
  std::uint32_t totals_[Copies] = {};
  std::uint32_t counts_[Copies] = {};  ///< Of bytes, with the zeros that are loaded beyond K.
};

/// The corrections pass through LDS, from the threads that copied a row to those that hold its
/// sums.
template <class Geometry, class A, class B>
POLYGEMM_DEVICE void undo_offsets(
    typename Geometry::Atom::Sums (&sums)[Geometry::atoms_m][Geometry::atoms_n], const A& a,
    const B& b, std::uint32_t terms, simt::Shared shared) {
  using Atom = typename Geometry::Atom;
  constexpr int rows_at_once = Geometry::threads / chunks_per_slot;
  const int thread = simt::anew(simt::thread_index()) & (Geometry::threads - 1);
  const std::uint32_t of_both =
      A::is_unsigned && B::is_unsigned ? byte_offset * byte_offset * terms : 0;
  POLYGEMM_UNROLL
  for (int copy = 0; copy < A::copies + B::copies; ++copy) {
    const std::uint32_t correction =
        copy < A::copies ? a.correction(copy) - of_both : b.correction(copy - A::copies);
    if (thread % chunks_per_slot == 0)
      shared.store(warp::word_bytes * (copy * rows_at_once + thread / chunks_per_slot), correction);
  }
  simt::barrier();
  const int lane = thread % simt::lanes;
  const int first_row = first_row_of<Geometry, true>(thread / simt::lanes) + lane % Atom::side;
  const int first_col = Geometry::tile_m + first_row_of<Geometry, false>(thread / simt::lanes) +
                        lane / Atom::side * Atom::run;
  static_assert(Atom::runs == 1 && Atom::run == 4);
  POLYGEMM_UNROLL
  for (int col = 0; col < Geometry::atoms_n; ++col) {
    const auto of_cols = shared.load<simt::Chunk>(warp::word_bytes * (first_col + col * Atom::n));
    POLYGEMM_UNROLL
    for (int row = 0; row < Geometry::atoms_m; ++row) {
      const auto of_row =
          shared.load<std::uint32_t>(warp::word_bytes * (first_row + row * Atom::m));
      sums[row][col] = simt::here(__builtin_bit_cast(
          typename Atom::Sums,
          __builtin_bit_cast(simt::Chunk, simt::here(sums[row][col])) + of_cols + of_row));
    }
  }
  simt::barrier();
}

}  // namespace polygemm::wave
