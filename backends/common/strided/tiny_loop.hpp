// The loop for a long batch of tiny matrices. A thread block takes as many whole matrices as it has
// threads and shared memory for, in three phases:
//
// 1. It copies their operands in the order of their addresses, whatever the extents and the layout.
// 2. Each thread multiplies one small tile of one matrix, by plain FMA.
// 3. The sums pass through shared memory, so that D too is written in the order of its addresses.
//
// The other blocks on the processor are in other phases, which keeps memory busy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/copies.hpp"
#include "backends/common/strided/finish.hpp"

namespace polygemm::strided {

template <Element E, core::StridedShape Shape>
class TinyLoop {
  using Real = RealOf<E>;
  using Sum = Number<Real, parts_of<E>>;

  template <class T, int Count>
  struct alignas(core::lesser<int>(sizeof(T) * Count, core::chunk_bytes)) Run {
    T items[Count];
  };

 public:
  static POLYGEMM_DEVICE void run_tile(const Arguments& arguments, int index, simt::Shared shared) {
    const int first = index * arguments.fit.matrices;
    const int matrices = core::lesser(arguments.batch - first, arguments.fit.matrices);
    const auto& [a_walk, b_walk, d_walk] = arguments.walks;
    const int b_start =
        core::round_up(arguments.fit.matrices * a_walk.tile.bytes, core::chunk_bytes);
    declare_padding<Shape.threads>(shared, Shape.shared_bytes);
    copy_in(arguments.a.at(first, 0, 0), a_walk, matrices, shared, 0);
    copy_in(arguments.b.at(first, 0, 0), b_walk, matrices, shared, b_start);
    simt::commit_copies();
    simt::await_copies(0);
    simt::barrier();

    // `Arguments::tiles` numbers the threads' tiles here.
    const Tiles::Tile own = arguments.tiles.at(simt::thread_index());
    const bool is_busy = own.matrix < matrices;
    Run<Sum, Shape.rows> sums[Shape.cols] = {};
    if (is_busy) {
      multiply(arguments, shared,
               own.matrix * a_walk.tile.bytes + own.row * int{sizeof(Run<Stored<E>, Shape.rows>)},
               b_start + own.matrix * b_walk.tile.bytes +
                   own.col * int{sizeof(Run<Stored<E>, Shape.cols>)},
               sums);
    }
    simt::barrier();
    POLYGEMM_UNROLL
    for (int index_in_tile = 0; index_in_tile < Shape.cols; ++index_in_tile) {
      const int col = own.col * Shape.cols + index_in_tile;
      if (is_busy && col < arguments.cols) {
        store_run(shared,
                  own.matrix * d_walk.tile.bytes + col * d_walk.tile.k_pitch +
                      own.row * int{sizeof sums[0]},
                  sums[index_in_tile]);
      }
    }
    simt::barrier();
    if (d_walk.is_dense) {
      const Walk::Steps<std::uint32_t> dense{static_cast<std::uint32_t>(d_walk.in_memory.element),
                                             0, 0};
      copy_out(arguments, first, matrices, shared, dense, dense);
    } else {
      copy_out(arguments, first, matrices, shared, d_walk.in_memory, arguments.in_c);
    }
    simt::barrier();
  }

 private:
  class Place {
   public:
    /// The quotients are exact, because shared memory holds fewer than 2^15 elements.
    POLYGEMM_DEVICE Place(const Walk& walk, std::uint32_t index)
        : index_(index),
          lines_(std::uint64_t{2 * index} * walk.per_line >> 32),
          matrices_(std::uint64_t{2 * index} * walk.per_matrix >> 32) {}

    template <class Offset>
    [[nodiscard]] POLYGEMM_DEVICE Offset by(const Walk::Steps<Offset>& steps) const {
      return index_ * steps.element + lines_ * steps.line + matrices_ * steps.matrix;
    }

   private:
    std::uint32_t index_;
    std::uint32_t lines_;
    std::uint32_t matrices_;
  };

  static POLYGEMM_DEVICE void copy_in(const std::byte* data, const Walk& walk, int matrices,
                                      simt::Shared shared, int start) {
    int index = simt::thread_index();
    const int count = (walk.elements * matrices - index + Shape.threads - 1) / Shape.threads;
    const auto copy_all = [&](const auto& address_of) {
      copy_units<Stored<E>>(shared, count, [&] {
        const Place place(walk, index);
        index += Shape.threads;
        return Copy{address_of(place), start + place.by(walk.in_shared)};
      });
    };
    if (!walk.is_dense)
      return copy_all([&](Place place) { return data + place.by(walk.in_memory); });
    data += (index - Shape.threads) * int{sizeof(Stored<E>)};
    copy_all([&](Place /*place*/) { return data += Shape.threads * sizeof(Stored<E>); });
  }

  template <class T, int Count>
  static POLYGEMM_DEVICE Run<T, Count> load_run(simt::Shared shared, int at) {
    constexpr int together = core::lesser<int>(Count, core::chunk_bytes / sizeof(T));
    Run<Run<T, together>, Count / together> chunks;
    POLYGEMM_UNROLL
    for (int chunk = 0; chunk < Count / together; ++chunk)
      chunks.items[chunk] = shared.load<Run<T, together>>(at + chunk * core::chunk_bytes);
    return detail::bit_cast<Run<T, Count>>(chunks);
  }

  static POLYGEMM_DEVICE void store_run(simt::Shared shared, int at, Run<Sum, Shape.rows> run) {
    constexpr int together = core::lesser<int>(Shape.rows, core::chunk_bytes / sizeof(Sum));
    const auto chunks = detail::bit_cast<Run<Run<Sum, together>, Shape.rows / together>>(run);
    POLYGEMM_UNROLL
    for (int chunk = 0; chunk < Shape.rows / together; ++chunk)
      shared.store(at + chunk * core::chunk_bytes, chunks.items[chunk]);
  }

  static POLYGEMM_DEVICE void multiply(const Arguments& arguments, simt::Shared shared, int a_at,
                                       int b_at, Run<Sum, Shape.rows> (&sums)[Shape.cols]) {
    const int a_step = arguments.walks[0].tile.k_pitch;
    const int b_step = arguments.walks[1].tile.k_pitch;
    POLYGEMM_UNROLL_BY(2)
    for (int term = 0; term < arguments.depth; ++term, a_at += a_step, b_at += b_step) {
      const auto a = load_run<Stored<E>, Shape.rows>(shared, a_at);
      const auto b = load_run<Stored<E>, Shape.cols>(shared, b_at);
      POLYGEMM_UNROLL
      for (int index = 0; index < Shape.rows * Shape.cols; ++index) {
        const int row = index % Shape.rows;
        const int col = index / Shape.rows;
        add_product(sums[col].items[row], widened<Real, E>(a.items[row]),
                    widened<Real, E>(b.items[col], arguments.conjugates_b));
      }
    }
  }

  template <class Steps>
  static POLYGEMM_DEVICE void copy_out(const Arguments& arguments, int first, int matrices,
                                       simt::Shared shared, const Steps& d_steps,
                                       const Steps& c_steps) {
    constexpr int at_once = is_complex(E) ? 2 : 4;
    const Output& output = arguments.output;
    const Walk& walk = arguments.walks[2];
    const int count = walk.elements * matrices;
    std::byte* const d = output.d.at(first, 0, 0);
    const std::byte* const c = output.c.at(first, 0, 0);
    POLYGEMM_UNROLL_BY(1)
    for (int next = simt::thread_index(); next < count; next += at_once * Shape.threads) {
      Sum sums[at_once];
      Destination destinations[at_once];
      POLYGEMM_UNROLL
      for (int turn = 0; turn < at_once; ++turn) {
        const int index = core::lesser(next + turn * Shape.threads, count - 1);
        const Place place(walk, index);
        sums[turn] = shared.load<Sum>(place.by(walk.in_shared));
        destinations[turn] = Destination{next + turn * Shape.threads < count, d + place.by(d_steps),
                                         c + place.by(c_steps)};
      }
      Finish<E, Real>::store(output, sums, [&](int turn) { return destinations[turn]; });
    }
  }
};

}  // namespace polygemm::strided
