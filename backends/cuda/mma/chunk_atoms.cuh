// The atoms of the direct loop on NVIDIA GPUs. A lane reads one chunk of each of two rows, and its
// chunks feed two instructions. That permutes the terms of K, in the same way for A and B.
#pragma once

#include "backends/cuda/mma/atoms.cuh"

namespace polygemm::mma {

struct ChunkFragments {
  static constexpr int step_bytes = 4 * core::chunk_bytes;
  static constexpr int steps = warp::tile_k_bytes / step_bytes;
  struct A {
    simt::Chunk rows[2];
  };
  using B = A;

  template <class Rows>
  static POLYGEMM_DEVICE A read_a(const Rows& rows, int step) {
    return read(rows, step, group(), group() + 8);
  }

 protected:
  template <class Rows>
  static POLYGEMM_DEVICE A read(const Rows& rows, int step, int first_row, int second_row) {
    const int byte = step * step_bytes + in_group() * core::chunk_bytes;
    return {{rows.template load<simt::Chunk>(first_row, byte),
             rows.template load<simt::Chunk>(second_row, byte)}};
  }
};

/// The two halves of B take alternate pairs of its rows, so that a lane's accumulators are four
/// adjacent columns. FP8 accumulators start from zero for each tile of K, and are added to totals.
template <Element First, Element Second>
struct NarrowChunkAtom : ChunkFragments {
  static constexpr int element_bytes = size_bytes(First);
  static constexpr bool promotes = element_bytes == 1;
  static constexpr int m = 16;
  static constexpr int n = 16;
  static constexpr int parts = 1;
  static constexpr int run = 4;
  static constexpr int runs = 2;
  using Sum = float;
  using Sums = float[promotes ? 16 : 8];

  static POLYGEMM_DEVICE warp::Place place_of(int index) {
    return {group() + 8 * index, run * in_group()};
  }

  template <class Rows>
  static POLYGEMM_DEVICE B read_b(const Rows& rows, int step) {
    const int first = group() / 2 * 4 + group() % 2;
    return read(rows, step, first, first + 2);
  }

  static POLYGEMM_DEVICE void multiply(Sums& sums, const A& a, const B& b, warp::Turn turn) {
    float* const own = sums + (promotes ? 8 : 0);
    POLYGEMM_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int places[] = {2 * half, 2 * half + 1, 2 * half + 4, 2 * half + 5};
      float d[4];
      POLYGEMM_UNROLL
      for (int i = 0; i < 4; ++i) d[i] = promotes && turn.step == 0 ? 0 : own[places[i]];
      POLYGEMM_UNROLL
      for (int word = 0; word < 4; word += 2) {
        const std::uint32_t a_words[] = {a.rows[0].words[word], a.rows[1].words[word],
                                         a.rows[0].words[word + 1], a.rows[1].words[word + 1]};
        mma_16x8<First, Second>(d, a_words, b.rows[half].words + word);
      }
      POLYGEMM_UNROLL
      for (int i = 0; i < 4; ++i) own[places[i]] = d[i];
    }
  }

  static POLYGEMM_DEVICE void end_tile(Sums& sums)
    requires promotes
  {
    POLYGEMM_UNROLL
    for (int i = 0; i < 8; ++i) sums[i] += sums[8 + i];
  }
};

struct DoubleChunkAtom : ChunkFragments, SixteenSquare<double> {
  static constexpr int element_bytes = 8;

  template <class Rows>
  static POLYGEMM_DEVICE B read_b(const Rows& rows, int step) {
    return read_a(rows, step);
  }

  static POLYGEMM_DEVICE void multiply(Sums& sums, const A& a, const B& b, warp::Turn turn) {
    POLYGEMM_UNROLL
    for (int word = 0; word < 4; word += 2) {
      const auto terms_of = [&](const A& fragment) -> DoubleAtomM8::A {
        const auto& [top, bottom] = fragment.rows;
        return {{{__hiloint2double(top.words[word + 1], top.words[word])},
                 {__hiloint2double(bottom.words[word + 1], bottom.words[word])}}};
      };
      DoubleAtomM8::multiply(sums, terms_of(a), terms_of(b), turn);
    }
  }
};

}  // namespace polygemm::mma
