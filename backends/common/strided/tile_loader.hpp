// The loading warps of the fitted loop. They walk through the thread block's tiles and their
// stages, ahead of the warps that multiply, and meet those at one barrier for each stage.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/arguments.hpp"
#include "backends/common/strided/copies.hpp"
#include "backends/common/strided/mirrored_stage.hpp"
#include "backends/common/strided/numbers.hpp"

namespace polygemm::strided {

/// The block's first `Threads` threads run this. An instruction takes `Terms` terms.
template <Element First, Element Second, int Threads, int Terms, class Tiles, bool MayMirror>
class TileLoader {
 public:
  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const int stages = arguments.fit.stages;
    TileLoader loader;
    int unread = 0;
    POLYGEMM_UNROLL_BY(1)
    for (int ahead = 2 - stages;; ++ahead) {
      loader.before_ = loader.newest_;
      loader.newest_.rows = 0;
      unread += loader.fill_next(arguments, shared) ? 1 : 0;
      simt::commit_copies();
      if (ahead < 0) continue;
      if (unread-- == 0) return;
      simt::await_copies(stages - 2);
      if constexpr (MayMirror && is_complex(First)) {
        // A ring has two or three stages.
        if (arguments.fit.half.is_hermitian)
          Mirrored(stages == 2 ? loader.newest_ : loader.before_)
              .make_hermitian(arguments.stagings[0], shared);
      }
      // The oldest stage is now ready, and the one before it has been read to its end.
      simt::barrier();
      ahead = 0;
    }
  }

 private:
  using Mirrored = MirroredStage<First, Threads>;

  static POLYGEMM_DEVICE int thread() { return simt::thread_index(); }

  /// Returns false if no stage was left.
  POLYGEMM_DEVICE bool fill_next(const Arguments& arguments, simt::Shared shared) {
    if constexpr (Tiles::are_listed) {
      // A group without terms has no stage.
      POLYGEMM_UNROLL_BY(1)
      while (work_.depth == 0) {
        if (!tiles_.advance(arguments, work_)) return false;
        const auto product = Tiles::product_at(arguments, work_.matrix);
        listed_a_ = product.a;
        listed_b_ = product.b;
      }
    } else {
      if (work_.depth == 0 && !tiles_.advance(arguments, work_)) return false;
      if (arguments.output.reads_c && work_.depth <= arguments.fit.terms) prefetch_c(arguments);
    }
    const int terms = core::lesser(work_.depth, arguments.fit.terms);
    const auto& [of_a, of_b] = arguments.stagings;
    const auto& a = Tiles::are_listed ? listed_a_ : arguments.a;
    const auto& b = Tiles::are_listed ? listed_b_ : arguments.b;
    const int start = stage_ * (of_a.tile.bytes + of_b.tile.bytes);
    if (MayMirror && has_half_of(arguments, core::StoredHalf::Of::first_operand) &&
        work_.row < work_.term + terms) {
      newest_ = {work_.row - work_.term, work_.rows, terms, start};
      newest_.copy(arguments, work_.a, shared);
      pad_terms<First>(of_a.tile, work_.rows, terms, shared, start);
    } else {
      copy_tile<First>(a, of_a, work_.a, work_.rows, terms, shared, start);
    }
    copy_tile<Second>(b, of_b, work_.b, work_.cols, terms, shared, start + of_a.tile.bytes);
    work_.a += terms * a.col_stride;
    work_.b += terms * b.col_stride;
    work_.term += terms;
    work_.depth -= terms;
    stage_ = stage_ + 1 == arguments.fit.stages ? 0 : stage_ + 1;
    return true;
  }

  /// The epilogue waits for C once for each atom, so that must not be for main memory.
  POLYGEMM_DEVICE void prefetch_c(const Arguments& arguments) const {
    constexpr int line_bytes = 128;
    const Strides<const std::byte>& c = arguments.output.c;
    const bool goes_down = c.row_stride <= c.col_stride;
    if ((goes_down ? c.row_stride : c.col_stride) != size_bytes(Second)) return;
    const int last = (goes_down ? work_.rows : work_.cols) * size_bytes(Second) - 1;
    POLYGEMM_UNROLL_BY(1)
    for (int line = thread(); line < (goes_down ? work_.cols : work_.rows); line += Threads) {
      const std::byte* const first = c.at(work_.matrix, work_.row + (goes_down ? 0 : line),
                                          work_.col + (goes_down ? line : 0));
      POLYGEMM_UNROLL_BY(1)
      for (int byte = 0; byte < last + line_bytes; byte += line_bytes)
        simt::prefetch(first + core::lesser(byte, last));
    }
  }

  /// One operand's share of a stage.
  struct Lines {
    const std::byte* from;
    int to;
    int count;
    std::int64_t stride;
    int pitch;
  };

  template <Element E>
  static POLYGEMM_DEVICE void copy_tile(const Strides<const std::byte>& operand,
                                        const Staging& staging, const std::byte* from, int rows,
                                        int terms, simt::Shared shared, int to) {
    constexpr int per_chunk = core::chunk_bytes / size_bytes(E);
    constexpr bool has_halves = size_bytes(E) == 2;
    const core::StagedTile& tile = staging.tile;
    const bool k_major = staging.is_k_major;
    const int length = k_major ? terms : rows;
    const Lines lines{from, has_halves ? to + offset_in_chunk(from) : to, k_major ? rows : terms,
                      k_major ? operand.row_stride : operand.col_stride,
                      k_major ? tile.row_pitch : tile.k_pitch};
    const auto as_it_is = [](Copy copy, int /*unit*/, int /*line*/) { return copy; };
    if constexpr (Tiles::are_listed) {
      copy_listed<E>(operand, tile, {from, to}, rows, terms, shared);
    } else if (per_chunk == 1 || !staging.has_chunks || (!has_halves && length % per_chunk != 0)) {
      copy_lines<Stored<E>>(lines, length, k_major ? operand.col_stride : operand.row_stride,
                            staging.element_threads_log2, shared, as_it_is);
    } else if constexpr (has_halves) {
      copy_covering_chunks(lines, 2 * length, operand.data, staging, shared);
    } else {
      copy_lines<simt::Chunk>(lines, length / per_chunk, core::chunk_bytes,
                              staging.chunk_threads_log2, shared, as_it_is);
    }
    pad_terms<E>(tile, rows, terms, shared, to);
  }

  /// The last instruction reads a few terms beyond K, which must be zeros. With 16 bits the copies
  /// may cover those, so the readers mask them.
  template <Element E>
  static POLYGEMM_DEVICE void pad_terms(const core::StagedTile& tile, int rows, int terms,
                                        simt::Shared shared, int to) {
    if (size_bytes(E) == 2 || terms % Terms == 0) return;
    const int term = terms + thread() % Terms;
    if (term >= core::round_up(terms, Terms)) return;
    POLYGEMM_UNROLL_BY(1)
    for (int row = thread() / Terms; row < rows; row += Threads / Terms)
      shared.store(to + row * tile.row_pitch + term * tile.k_pitch, Stored<E>{});
  }

  /// Shared memory has the launch's layout, whatever the matrix's own. Its complex numbers may be
  /// aligned only to their parts.
  template <Element E>
  static POLYGEMM_DEVICE void copy_listed(const Strides<const std::byte>& operand,
                                          const core::StagedTile& tile, Copy first, int rows,
                                          int terms, simt::Shared shared) {
    constexpr int along = 8;  // So many neighbouring threads copy neighbouring units of a line.
    constexpr int step = Threads / along;
    const bool k_major = operand.col_stride <= operand.row_stride;
    const int line = thread() / along;
    const std::int64_t stride = k_major ? operand.row_stride : operand.col_stride;
    const int pitch = k_major ? tile.row_pitch : tile.k_pitch;
    const auto copy_as = [&]<class Unit>() {
      constexpr int per_element = size_bytes(E) / int{sizeof(Unit)};
      POLYGEMM_UNROLL_BY(1)
      for (int unit = thread() % along; unit < (k_major ? terms : rows) * per_element;
           unit += along) {
        const int element = unit / per_element;
        const int byte = unit % per_element * int{sizeof(Unit)};
        Copy next{
            first.from + element * (k_major ? operand.col_stride : operand.row_stride) + byte +
                line * stride,
            first.to + element * (k_major ? tile.k_pitch : tile.row_pitch) + byte + line * pitch};
        copy_units<Unit, 4>(shared, core::ceil_div((k_major ? rows : terms) - line, step), [&] {
          const Copy now = next;
          next = {now.from + step * stride, now.to + step * pitch};
          return now;
        });
      }
    };
    if (offset_in_chunk(first.from) % size_bytes(E) == 0)
      return copy_as.template operator()<Stored<E>>();
    copy_as.template operator()<RealOf<E>>();
  }

  /// `adjusted(copy, unit, line)` may change each copy. It also sees a few beyond the last line.
  template <class Unit, class Adjusted>
  static POLYGEMM_DEVICE void copy_lines(const Lines& lines, int units, std::int64_t unit_stride,
                                         int threads_log2, simt::Shared shared,
                                         const Adjusted& adjusted) {
    const int first = thread() >> threads_log2;
    const int step = Threads >> threads_log2;
    const int count = (((lines.count - first - 1) << threads_log2) + Threads) / Threads;
    POLYGEMM_UNROLL_BY(1)
    for (int unit = thread() - (first << threads_log2); unit < units; unit += Threads) {
      Copy next{lines.from + unit * unit_stride + first * lines.stride,
                lines.to + unit * int{sizeof(Unit)} + first * lines.pitch};
      int line = first - step;
      copy_units<Unit>(shared, count, [&] {
        const Copy now = next;
        next = {now.from + step * lines.stride, now.to + step * lines.pitch};
        return adjusted(now, unit, line += step);
      });
    }
  }

  /// Copies the aligned chunks that cover lines of `bytes` (see `core::congruent_pitch`).
  static POLYGEMM_DEVICE void copy_covering_chunks(const Lines& lines, int bytes,
                                                   const std::byte* operand, const Staging& staging,
                                                   simt::Shared shared) {
    const auto copy_all = [&](const auto& adjusted) {
      copy_lines<simt::Chunk>(lines, core::ceil_div(bytes + staging.overhang, core::chunk_bytes),
                              core::chunk_bytes, staging.chunk_threads_log2, shared, adjusted);
    };
    const auto covering = [&](Copy copy, int unit, int /*line*/) {
      const int back = offset_in_chunk(copy.from);
      return Copy{copy.from - back, copy.to - back, unit * core::chunk_bytes - bytes < back};
    };
    const auto is_inside = [&](const std::byte* byte) {
      const std::int64_t start = byte - offset_in_chunk(byte) - operand;
      return start >= 0 && start + core::chunk_bytes <= staging.span_bytes;
    };
    if (is_inside(lines.from) &&
        is_inside(lines.from + (lines.count - 1) * lines.stride + bytes - 1))
      return copy_all(covering);
    // A chunk that reaches outside the operand must not be read, so its elements go one by one.
    copy_all([&](Copy own, int unit, int line) {
      const Copy copy = covering(own, unit, line);
      if (!copy.is_wanted || line >= lines.count || is_inside(copy.from)) return copy;
      const int before = unit * core::chunk_bytes - offset_in_chunk(own.from);
      const int end = core::lesser(bytes - before, core::chunk_bytes);
      POLYGEMM_UNROLL_BY(1)
      for (int byte = core::greater(-before, 0); byte < end; byte += 2)
        shared.store(copy.to + byte, core::load_global<std::uint16_t>(copy.from + byte, 0));
      return Copy{copy.from, copy.to, false};
    });
  }

  Tiles tiles_;
  Strides<const std::byte> listed_a_{};
  Strides<const std::byte> listed_b_{};
  int stage_ = 0;
  Mirrored newest_;
  Mirrored before_;
  Work work_{};  ///< What is left of the current tile.
};

}  // namespace polygemm::strided
