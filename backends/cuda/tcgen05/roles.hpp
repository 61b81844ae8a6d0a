// The Blackwell GEMM kernel: persistent blocks, fed by TMA, multiplying with `tcgen05.mma`.
//
// Tile      128 rows by 128 or 256 columns, by 128 bytes of K.
// Roles     One thread loads: it keeps the ring of stages full, running ahead into the next tile.
//           One thread issues: it copies each stage's scales to tensor memory, and starts its MMAs.
//           Four warps run the epilogue, 32 rows each, while the next tile accumulates in the other
//           set of accumulators.
// Memory    Shared: [strips of D] [stages: A, B, and the scales of each] [barriers]
//           Tensor: [two sets of accumulators] [scales for each stage]
// Barriers  A stage's `full` completes when its bytes have landed, and its `empty` when its MMAs
//           have ended. A set's `summed` completes with a tile's last MMA, and its `drained` when
//           each epilogue warp has read it.
//
// The roles act only through a `Machine`, so the tests run this same source on a model of one:
//   shared, tensor               the addresses of an offset and of a column
//   wait, arrive, expect         operations on barriers
//   load_box, load_bytes         copies to shared memory, which complete on a barrier
//   copy_scales, multiply        asynchronous; `commit` arrives once all so far are done
//   read_slab                    a warp's accumulators, which have arrived when it returns
//   before_sync, after_sync      order the uses of tensor memory around a barrier
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cuda/tcgen05/descriptors.hpp"

namespace polygemm::tcgen05 {

/// What one launch has to do.
struct Job {
  warp::Arguments product;
  std::uint32_t tiles;  ///< The number of tiles, from `product.first_tile` on.
  Form form;
  std::uint32_t instruction;
  int tile_k;  ///< A tile's depth, in the units of `product.depth`.
  /// The bytes that each stage's barrier expects. Unpacked codes count at their packed size.
  int moved_bytes;
};

/// The offsets of the barriers in shared memory.
struct Barriers {
  static constexpr int first = shared_bytes - barriers_bytes;
  static constexpr int count = 2 * most_stages + 4;

  static POLYGEMM_HD constexpr int at(int index) { return first + 8 * index; }
  static POLYGEMM_HD constexpr int full(int stage) { return at(stage); }
  static POLYGEMM_HD constexpr int empty(int stage) { return at(most_stages + stage); }
  static POLYGEMM_HD constexpr int summed(int set) { return at(2 * most_stages + set); }
  static POLYGEMM_HD constexpr int drained(int set) { return summed(2 + set); }
  static POLYGEMM_HD constexpr int arrivals(int barrier) {
    return barrier >= drained(0) ? epilogue_warps : 1;
  }
};

/// A position in a ring, and the parity of the lap.
struct Cursor {
  int length;
  int place = 0;
  std::uint32_t parity = 0;

  POLYGEMM_HD void advance() {
    if (++place < length) return;
    place = 0;
    parity ^= 1;
  }
  /// The parity of the previous lap. A new barrier treats that phase as complete.
  [[nodiscard]] POLYGEMM_HD std::uint32_t last_parity() const { return parity ^ 1; }
};

/// The tiles of one block, since blocks take them round-robin.
struct Turns {
  std::uint32_t first;
  std::uint32_t step;
};

using Tile = core::TileGrid<std::uint32_t>::Tile;

POLYGEMM_HD Tile tile_at(const Job& job, std::uint32_t turn) {
  return job.product.grid.at(job.product.first_tile + turn);
}

POLYGEMM_HD int k_tiles_of(const Job& job, const Tile& tile) {
  const core::SplitK& split_k = job.product.split_k;
  const int left = job.product.depth - split_k.of_matrix(tile.batch).first;
  return core::ceil_div(split_k.count == 1 ? left : core::lesser(left, split_k.depth), job.tile_k);
}

template <class Machine>
POLYGEMM_HD void load_tiles(Machine& machine, const Job& job, Turns turns) {
  const Form form = job.form;
  Cursor stage{form.stages()};
  for (std::uint32_t turn = turns.first; turn < job.tiles; turn += turns.step) {
    const Tile tile = tile_at(job, turn);
    const core::SplitK::Split split = job.product.split_k.of_matrix(tile.batch);
    const int k_tiles = k_tiles_of(job, tile);
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile, stage.advance()) {
      const int full = Barriers::full(stage.place);
      machine.wait(Barriers::empty(stage.place), stage.last_parity());
      machine.expect(full, job.moved_bytes);
      const auto load_side = [&](int side, std::uint32_t index, int rows,
                                 const core::BlockScales& scales) {
        machine.load_box(form.codes_offset(stage.place, side), side,
                         split.first + k_tile * job.tile_k, static_cast<int>(index) * rows,
                         static_cast<int>(split.batch), full);
        const int bytes = form.side_scale_bytes();
        if (bytes == 0) return;
        machine.load_bytes(form.scales_offset(stage.place, side),
                           static_cast<const std::byte*>(scales.data) +
                               split.batch * scales.batch_stride + index * scales.row_stride +
                               std::int64_t{k_tile} * bytes,
                           bytes, full);
      };
      load_side(0, tile.row, tile_m, job.product.a_blocks);
      load_side(1, tile.col, form.tile_n, job.product.b_blocks);
    }
  }
}

struct Product {
  std::uint32_t sums;
  std::uint64_t a;
  std::uint64_t b;
  std::uint32_t instruction;
  std::uint32_t a_scales;
  std::uint32_t b_scales;
  bool accumulates;
};

template <Kind K, class Machine>
POLYGEMM_HD void issue_stage(Machine& machine, const Job& job, int stage, int set, bool is_first) {
  constexpr int per_step = scales_per_step(K);
  const Form form{K, job.form.tile_n};
  for (int index = 0; index < 2 * per_step; ++index) {
    machine.copy_scales(
        machine.tensor(form.scales_col(stage, 0) + index * scale_tile_cols),
        scales_descriptor(machine.shared(form.scales_offset(stage, 0) + index * scale_tile_bytes)));
  }
  for (int step = 0; step < steps; ++step) {
    const int scale = step * per_step;
    const auto codes_of = [&](int side) {
      return codes_descriptor(machine.shared(form.codes_offset(stage, side) + step * step_bytes));
    };
    const auto scales_of = [&](int side) {
      return machine.tensor(form.scales_col(stage, side) + scale / 4 * scale_tile_cols);
    };
    machine.template multiply<K>({machine.tensor(form.sums_col(set)), codes_of(0), codes_of(1),
                                  with_scale_byte(job.instruction, scale % 4), scales_of(0),
                                  scales_of(1), !is_first || step > 0});
  }
}

template <Kind K, class Machine>
POLYGEMM_HD void issue_tiles_as(Machine& machine, const Job& job, Turns turns) {
  Cursor stage{job.form.stages()};
  Cursor set{2};
  for (std::uint32_t turn = turns.first; turn < job.tiles; turn += turns.step, set.advance()) {
    const int k_tiles = k_tiles_of(job, tile_at(job, turn));
    machine.wait(Barriers::drained(set.place), set.last_parity());
    for (int k_tile = 0; k_tile < k_tiles; ++k_tile, stage.advance()) {
      machine.wait(Barriers::full(stage.place), stage.parity);
      machine.after_sync();
      issue_stage<K>(machine, job, stage.place, set.place, k_tile == 0);
      machine.commit(Barriers::empty(stage.place));
    }
    machine.commit(Barriers::summed(set.place));
  }
}

/// The kind is chosen here, outside the loop, so that all of `Kinds` share one kernel.
template <Kind... Kinds, class Machine>
POLYGEMM_HD void issue_tiles(Machine& machine, const Job& job, Turns turns) {
  ((job.form.kind == Kinds ? issue_tiles_as<Kinds>(machine, job, turns) : void()), ...);
}

/// Calls `finish(tile, first_col, sums)` for each slab of the warp's rows that is inside D.
template <class Slab, class Machine, class Finish>
POLYGEMM_HD void finish_tiles(Machine& machine, const Job& job, Turns turns, int warp,
                              const Finish& finish) {
  Cursor set{2};
  for (std::uint32_t turn = turns.first; turn < job.tiles; turn += turns.step, set.advance()) {
    const Tile tile = tile_at(job, turn);
    const int cols = core::lesser(job.product.b.rows - static_cast<int>(tile.col) * job.form.tile_n,
                                  job.form.tile_n);
    machine.wait(Barriers::summed(set.place), set.parity);
    machine.after_sync();
    for (int col = 0; col < cols; col += slab_cols) {
      Slab sums;
      machine.read_slab(machine.tensor(job.form.sums_col(set.place) + col, warp * warp_lanes),
                        sums);
      if (col + slab_cols >= cols) {
        machine.before_sync();
        machine.arrive(Barriers::drained(set.place));
      }
      finish(tile, col, sums);
    }
  }
}

}  // namespace polygemm::tcgen05
