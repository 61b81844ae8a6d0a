// The direct loop for a long batch of tiny, aligned matrices. Locating a tile takes several times
// the instructions of multiplying it, so a warp takes the same tile of a few consecutive matrices.
// FP64 moves enough bytes to hide that cost, and measured slower this way.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/warp/direct_finish.hpp"
#include "backends/common/warp/element_epilogue.hpp"

namespace polygemm::warp {

/// Aligned rows whose offsets fit 32 bits. Only `data` changes from one matrix to the next.
struct NearRows {
  const std::byte* data;
  std::uint32_t stride_bytes;
  int rows;
  int bytes;

  template <class Chunk>
  [[nodiscard]] POLYGEMM_DEVICE Chunk load(int row, int byte) const {
    const std::uint32_t offset = row * stride_bytes + byte;
    Chunk chunk{};
    if (row < rows && byte < bytes) chunk = core::load_global<Chunk>(data + offset, 0);
    return chunk;
  }
};

template <class Atom>
class MatrixStream {
  using Sum = typename Atom::Sum;

 public:
  /// `tile` is in the first of the warp's matrices.
  POLYGEMM_DEVICE MatrixStream(const Arguments& arguments, const BlockTile& tile)
      : arguments_(arguments),
        tile_(tile),
        count_(core::lesser(static_cast<int>(arguments.epilogue.d.batch) - tile.batch,
                            arguments.matrices_per_warp)) {}

  POLYGEMM_DEVICE void run() {
    // Longer rows keep enough loads in flight by themselves.
    if (is_one_step()) prefetch();
    const Element output = arguments_.epilogue.d.element;
    const int first_batch = tile_.batch;
    std::uint32_t done = 0;
    if (output == Element::bf16) {
      done = run_as<Element::bf16>();
    } else if (output == Element::f16) {
      done = run_as<Element::f16>();
    } else if (output == Element::f32) {
      done = run_as<Element::f32>();
    }
    if (done == (1U << count_) - 1) return;
    advance(first_batch - tile_.batch);
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < count_; ++index, advance(1)) {
      if ((done >> index & 1) != 0) continue;
      typename Atom::Sums sums = {};
      multiply_steps<Atom::steps>(sums);
      finish_in_double<Atom>(arguments_.epilogue, tile_, sums, 0);
    }
  }

 private:
  /// Returns a bit for each matrix that it stored. It skips those whose factor is out of range.
  template <Element E>
  POLYGEMM_DEVICE std::uint32_t run_as() {
    const core::Epilogue& epilogue = arguments_.epilogue;
    const ElementEpilogue<E> element_epilogue{epilogue};
    const Place own = Atom::place_of(0);
    const core::Position first{tile_.batch, tile_.a.first + own.row, tile_.b.first + own.col};
    const auto* c = element_epilogue.c_at(first);
    auto* d = element_epilogue.d_at(first);
    std::uint32_t done = 0;
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < count_; ++index) {
      const float a_scale = core::scale_of(epilogue.a_scales, tile_.batch, 0);
      const float b_scale = core::scale_of(epilogue.b_scales, tile_.batch, 0);
      typename Atom::Sums sums = {};
      multiply(sums);
      const auto factor = element_epilogue.factor_of(a_scale, b_scale);
      if (element_epilogue.is_usable(factor)) {
        finish<E>(sums, factor, c, d);
        done |= 1U << index;
      }
      advance(1);
      c += epilogue.c.batch_stride;
      d += epilogue.d.batch_stride;
    }
    return done;
  }

  POLYGEMM_DEVICE void advance(int matrices) {
    tile_.batch += matrices;
    tile_.a.data += matrices * arguments_.a.batch_stride_bytes;
    tile_.b.data += matrices * arguments_.b.batch_stride_bytes;
  }

  /// Prefetches the later matrices. Half of the lanes cover A, and half B.
  POLYGEMM_DEVICE void prefetch() const {
    constexpr int least_step_bytes = 64;
    const bool is_a = simt::lane() < Atom::m;
    const auto stride_bytes =
        static_cast<int>(is_a ? arguments_.a.row_stride_bytes : arguments_.b.row_stride_bytes);
    const int rows = is_a ? tile_.a.count : tile_.b.count;
    const int byte =
        (simt::lane() - (is_a ? 0 : Atom::m)) * core::greater(stride_bytes, least_step_bytes);
    if (byte >= (rows - 1) * stride_bytes + depth_bytes()) return;
    const std::byte* line = (is_a ? tile_.a.data : tile_.b.data) + byte;
    POLYGEMM_UNROLL_BY(1)
    for (int later = 1; later < count_; ++later) {
      line += is_a ? arguments_.a.batch_stride_bytes : arguments_.b.batch_stride_bytes;
      simt::prefetch(line);
    }
  }

  POLYGEMM_DEVICE void multiply(typename Atom::Sums& sums) const {
    if (is_one_step()) return multiply_steps<1>(sums);
    multiply_steps<Atom::steps>(sums);
  }

  [[nodiscard]] POLYGEMM_DEVICE int depth_bytes() const {
    return tile_.depth * Atom::element_bytes;
  }

  [[nodiscard]] POLYGEMM_DEVICE bool is_one_step() const {
    return depth_bytes() <= tile_k_bytes / Atom::steps;
  }

  template <int Steps>
  POLYGEMM_DEVICE void multiply_steps(typename Atom::Sums& sums) const {
    const auto rows_of = [&](const ScaledMatrix& operand, const TileRows& own) {
      return NearRows{own.data, static_cast<std::uint32_t>(operand.row_stride_bytes), own.count,
                      depth_bytes()};
    };
    const NearRows a_rows = rows_of(arguments_.a, tile_.a);
    const NearRows b_rows = rows_of(arguments_.b, tile_.b);
    typename Atom::A a[Steps];
    typename Atom::B b[Steps];
    POLYGEMM_UNROLL
    for (int step = 0; step < Steps; ++step) {
      a[step] = Atom::read_a(a_rows, step);
      b[step] = Atom::read_b(b_rows, step);
    }
    POLYGEMM_UNROLL
    for (int turn = 0; turn < Steps * Atom::parts; ++turn) {
      const int step = turn / Atom::parts;
      Atom::multiply(sums, a[step], b[step], {step, turn % Atom::parts});
    }
    if constexpr (requires { Atom::end_tile(sums); }) Atom::end_tile(sums);
  }

  /// `c` and `d` are at the lane's first sum.
  template <Element E, class Factor, class Code>
  POLYGEMM_DEVICE void finish(const typename Atom::Sums& sums, Factor factor, const Code* c,
                              Code* d) const {
    const core::Epilogue& epilogue = arguments_.epilogue;
    const ElementEpilogue<E> element_epilogue{epilogue};
    const Place own = Atom::place_of(0);
    POLYGEMM_UNROLL
    for (int run = 0; run < Atom::runs; ++run) {
      const Place place = Atom::place_of(run);
      if (place.row >= tile_.a.count) continue;
      const Code* const from =
          c + (place.row - own.row) * epilogue.c.row_stride + (place.col - own.col);
      Code* const to = d + (place.row - own.row) * epilogue.d.row_stride + (place.col - own.col);
      Sum neighbours[Atom::run];
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i) neighbours[i] = sums[run * Atom::run + i];
      if (arguments_.moves_vectors && place.col + Atom::run <= tile_.b.count) {
        element_epilogue.finish_vector(from, to, neighbours, factor);
        continue;
      }
      Code codes[Atom::run];
      POLYGEMM_UNROLL
      for (Code& code : codes) code = element_epilogue.negative_zero;
      if (epilogue.beta != 0) {
        POLYGEMM_UNROLL
        for (int i = 0; i < Atom::run; ++i) {
          if (place.col + i < tile_.b.count) codes[i] = core::load_global<Code>(from, i);
        }
      }
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::run; ++i) {
        const Code code = element_epilogue.code_of(neighbours[i], factor, codes[i]);
        if (place.col + i < tile_.b.count) core::store_global(to, i, code);
      }
    }
  }

  const Arguments& arguments_;
  BlockTile tile_;
  int count_;
};

}  // namespace polygemm::warp
