// A small product on the matrix cores, by the warps of a kernel that is not ours. Each lane reads
// the elements that the instruction wants of it, so the matrices may lie anywhere, at any strides.
#pragma once

#include "polygemm/detail/portability.hpp"

namespace polygemm::detail {

/// In an operand, `col` counts along K, and `row` counts A's rows or B's columns.
struct LanePlace {
  int row;
  int col;
};

/// NVIDIA's m8n8k4.
struct DoubleMmaLayout {
  static constexpr int lanes = 32;
  static constexpr int m = 8;
  static constexpr int n = 8;
  static constexpr int k = 4;

  static POLYGEMM_HD LanePlace of_a(int lane, int /*slot*/) { return {lane / 4, lane % 4}; }
  static POLYGEMM_HD LanePlace of_b(int lane, int slot) { return of_a(lane, slot); }
  static POLYGEMM_HD LanePlace of_sum(int lane, int slot) {
    return {lane / 4, lane % 4 * 2 + slot};
  }
};

/// NVIDIA's m16n8k16.
struct HalfMmaLayout {
  static constexpr int lanes = 32;
  static constexpr int m = 16;
  static constexpr int n = 8;
  static constexpr int k = 16;

  static POLYGEMM_HD LanePlace of_a(int lane, int slot) {
    return {lane / 4 + slot / 2 % 2 * 8, lane % 4 * 2 + slot % 2 + slot / 4 * 8};
  }
  static POLYGEMM_HD LanePlace of_b(int lane, int slot) {
    return {lane / 4, lane % 4 * 2 + slot % 2 + slot / 2 * 8};
  }
  static POLYGEMM_HD LanePlace of_sum(int lane, int slot) { return of_a(lane, slot); }
};

/// AMD's 16 x 16 x `Depth`.
template <int Depth, class Sum>
struct MfmaLayout {
  static constexpr int lanes = 64;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int k = Depth;

  static POLYGEMM_HD LanePlace of_a(int lane, int slot) {
    return {lane % 16, lane / 16 * (Depth / 4) + slot};
  }
  static POLYGEMM_HD LanePlace of_b(int lane, int slot) { return of_a(lane, slot); }
  static POLYGEMM_HD LanePlace of_sum(int lane, int slot) {
    return {sizeof(Sum) == 8 ? lane / 16 + 4 * slot : lane / 16 * 4 + slot, lane % 16};
  }
};

template <class T, int Count>
struct LaneSlots {
  T slots[Count];
};

struct ProductSize {
  int m;
  int n;
  int k;
};

/// An `Instruction` is a layout with the types `Code` and `Sum`, and `multiply(a, b, sums)` on a
/// lane's slots.
template <class Instruction>
class WarpProduct {
  using Code = typename Instruction::Code;
  using Sum = typename Instruction::Sum;
  static constexpr int lanes = Instruction::lanes;
  static constexpr int side = 16;  ///< Of the tile that a warp takes.
  static constexpr int down = side / Instruction::m;
  static constexpr int across = side / Instruction::n;
  static constexpr int sum_slots = Instruction::m * Instruction::n / lanes;

 public:
  /// Every one of `threads` calls this, and those that fill no warp do nothing. `a(row, k)` and
  /// `b(col, k)` give codes, and `finish(row, col, sum)` is called once for each element.
  template <class A, class B, class Finish>
  static POLYGEMM_HD void run(int thread, int threads, ProductSize size, const A& a, const B& b,
                              const Finish& finish) {
    const int warps = threads / lanes;
    if (thread / lanes >= warps) return;
    const int tiles_across = (size.n + side - 1) / side;
    const int tiles = (size.m + side - 1) / side * tiles_across;
    for (int tile = thread / lanes; tile < tiles; tile += warps) {
      run_tile(thread % lanes, {tile / tiles_across * side, tile % tiles_across * side}, size, a, b,
               finish);
    }
  }

 private:
  /// What lies beyond an edge stays zero.
  template <int Count, class PlaceOf, class Source>
  static POLYGEMM_HD void read(LaneSlots<Code, Count>& codes, const PlaceOf& place_of,
                               LanePlace first, LanePlace end, const Source& source) {
    for (int slot = 0; slot < Count; ++slot) {
      const int row = first.row + place_of(slot).row;
      const int k = first.col + place_of(slot).col;
      if (row < end.row && k < end.col) codes.slots[slot] = source(row, k);
    }
  }

  template <class A, class B, class Finish>
  static POLYGEMM_HD void run_tile(int lane, LanePlace corner, ProductSize size, const A& a,
                                   const B& b, const Finish& finish) {
    const auto of_a = [=](int slot) { return Instruction::of_a(lane, slot); };
    const auto of_b = [=](int slot) { return Instruction::of_b(lane, slot); };
    LaneSlots<Sum, sum_slots> sums[down * across] = {};
    for (int k = 0; k < size.k; k += Instruction::k) {
      LaneSlots<Code, Instruction::m * Instruction::k / lanes> rows[down] = {};
      LaneSlots<Code, Instruction::n * Instruction::k / lanes> cols[across] = {};
      for (int i = 0; i < down; ++i)
        read(rows[i], of_a, {corner.row + i * Instruction::m, k}, {size.m, size.k}, a);
      for (int j = 0; j < across; ++j)
        read(cols[j], of_b, {corner.col + j * Instruction::n, k}, {size.n, size.k}, b);
      for (int atom = 0; atom < down * across; ++atom)
        Instruction::multiply(rows[atom / across], cols[atom % across], sums[atom]);
    }
    for (int index = 0; index < down * across * sum_slots; ++index) {
      const int atom = index / sum_slots;
      const LanePlace place = Instruction::of_sum(lane, index % sum_slots);
      const int row = corner.row + atom / across * Instruction::m + place.row;
      const int col = corner.col + atom % across * Instruction::n + place.col;
      if (row < size.m && col < size.n) finish(row, col, sums[atom].slots[index % sum_slots]);
    }
  }
};

}  // namespace polygemm::detail
