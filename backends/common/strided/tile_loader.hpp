// The loading warps of the fitted loop. They walk through the thread block's tiles and their
// stages, ahead of the warps that multiply, and meet those at one barrier for each stage.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/arguments.hpp"
#include "backends/common/strided/copies.hpp"
#include "backends/common/strided/numbers.hpp"

namespace polygemm::strided {

/// The block's first `Threads` threads run this. An instruction takes `Terms` terms.
template <Element First, Element Second, int Threads, int Terms>
class TileLoader {
 public:
  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const int stages = arguments.fit.stages;
    TileLoader loader;
    int unread = 0;
    POLYGEMM_UNROLL_BY(1)
    for (int ahead = 2 - stages;; ++ahead) {
      unread += loader.fill_next(arguments, shared) ? 1 : 0;
      simt::commit_copies();
      if (ahead < 0) continue;
      if (unread-- == 0) return;
      simt::await_copies(stages - 2);
      // The oldest stage is now ready, and the one before it has been read to its end.
      simt::barrier();
      ahead = 0;
    }
  }

 private:
  static POLYGEMM_DEVICE int thread() { return simt::thread_index(); }

  /// Returns false if no stage was left.
  POLYGEMM_DEVICE bool fill_next(const Arguments& arguments, simt::Shared shared) {
    if (work_.depth == 0) {
      const int tiles_left = arguments.tiles.count - next_tile_;
      if (tiles_left == 0) return false;
      work_ = work_at(arguments, next_tile_);
      next_tile_ += core::lesser(tiles_left, static_cast<int>(simt::block_count()));
    }
    const int terms = core::lesser(work_.depth, arguments.fit.terms);
    const auto& [of_a, of_b] = arguments.stagings;
    const int start = stage_ * (of_a.tile.bytes + of_b.tile.bytes);
    copy_tile<First>(arguments.a, of_a, work_.a, work_.rows, terms, shared, start);
    copy_tile<Second>(arguments.b, of_b, work_.b, work_.cols, terms, shared,
                      start + of_a.tile.bytes);
    work_.a += terms * arguments.a.col_stride;
    work_.b += terms * arguments.b.col_stride;
    work_.depth -= terms;
    stage_ = stage_ + 1 == arguments.fit.stages ? 0 : stage_ + 1;
    return true;
  }

  template <Element E>
  static POLYGEMM_DEVICE void copy_tile(const Strides<const std::byte>& operand,
                                        const Staging& staging, const std::byte* from, int rows,
                                        int terms, simt::Shared shared, int to) {
    constexpr int per_chunk = core::chunk_bytes / size_bytes(E);
    const core::StagedTile& tile = staging.tile;
    const bool k_major = staging.is_k_major;
    const int length = k_major ? terms : rows;
    const auto copy_lines = [&]<class Unit>(int units, std::int64_t unit_stride, int threads_log2) {
      const int line = thread() >> threads_log2;
      const int line_step = Threads >> threads_log2;
      const int count =
          ((((k_major ? rows : terms) - line - 1) << threads_log2) + Threads) / Threads;
      const std::int64_t stride = k_major ? operand.row_stride : operand.col_stride;
      const int pitch = k_major ? tile.row_pitch : tile.k_pitch;
      POLYGEMM_UNROLL_BY(1)
      for (int unit = thread() - (line << threads_log2); unit < units; unit += Threads) {
        Copy next{from + unit * unit_stride + line * stride,
                  to + unit * int{sizeof(Unit)} + line * pitch};
        copy_units<Unit>(shared, count, [&] {
          const Copy now = next;
          next = {now.from + line_step * stride, now.to + line_step * pitch};
          return now;
        });
      }
    };
    if (per_chunk > 1 && staging.has_chunks && length % per_chunk == 0) {
      copy_lines.template operator()<simt::Chunk>(length / per_chunk, core::chunk_bytes,
                                                  staging.chunk_threads_log2);
    } else {
      copy_lines.template operator()<Stored<E>>(
          length, k_major ? operand.col_stride : operand.row_stride, staging.element_threads_log2);
    }
    // The last instruction reads a few terms beyond K, which must be zeros.
    if (terms % Terms == 0) return;
    const int term = terms + thread() % Terms;
    if (term >= core::round_up(terms, Terms)) return;
    POLYGEMM_UNROLL_BY(1)
    for (int row = thread() / Terms; row < rows; row += Threads / Terms)
      shared.store(to + row * tile.row_pitch + term * tile.k_pitch, Stored<E>{});
  }

  int next_tile_ = static_cast<int>(simt::block_index());
  int stage_ = 0;
  Work work_{};  ///< What is left of the current tile.
};

}  // namespace polygemm::strided
