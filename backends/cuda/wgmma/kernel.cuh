// The Hopper GEMM kernel: persistent blocks, fed by TMA, multiplying with wgmma.
//
// Tile      128 or 64 rows by TileN columns, by 128 bytes of K.
// Roles     One thread of warpgroup 0 is the producer: it keeps the ring of stages full, running
//           ahead into the next tile. The other warps of that group do the same for block scales.
//           Warpgroups 1 and 2 are the consumers, with 64 rows each.
// Cluster   Its blocks take tiles one above the other. Each loads its own A, and multicasts its
//           share of B to all of them.
// Memory    [strips of D: two per consumer warp] [stages: A, then B] [scales] [full] [empty]
//           A stage may have fewer rows of A than a consumer reads. It then reads on into B, and
//           those rows of D are never stored. A sparse A always has all of its rows, and their
//           positions after them.
// Barriers  A stage's `full` completes when the producers have arrived and all of its bytes have
//           landed. Its `empty` completes when every consumer in the cluster has read it, because a
//           refill writes to every block. A producer waits for its last `empty` phases before it
//           exits, since other blocks arrive at them.
#pragma once

#include <cstdint>

#include "backends/cuda/simt.cuh"
#include "core/steps/portable/exact_product.hpp"

#include "backends/cuda/wgmma/epilogue.cuh"
#include "backends/cuda/wgmma/instruction.cuh"
#include "backends/cuda/wgmma/kinds.cuh"
#include "backends/cuda/wgmma/producer.cuh"
#include "backends/cuda/wgmma/residues.cuh"
#include "backends/cuda/wgmma/stage_positions.cuh"
#include "backends/cuda/wgmma/stage_scales.cuh"
#include "backends/cuda/wgmma/stream_k.cuh"

namespace polygemm::wgmma {

template <class C>
class Consumer {
 public:
  using Sums = std::uint32_t[C::tile_n / 2];

  /// `warp` counts the consumers' warps from zero.
  __device__ Consumer(const Arguments& arguments, Ring<C> ring, SharedAddress strips, unsigned warp)
      : arguments_(arguments),
        ring_(ring),
        warp_(warp),
        first_a_(ring.a() + warp / 4 * consumer_rows * C::a_row_bytes),
        first_b_(ring.b()),
        signalled_rank_(warp & (arguments.schedule.cluster_m - 1)),
        signals_(lane() == 0 && warp % 4 < arguments.schedule.cluster_m),
        output_(arguments, strips + warp * strips_per_warp * strip_bytes) {}

  __device__ __forceinline__ void consume() {
    const bool goes_first = warp_ / 4 == 0;
    if (!goes_first) end_turn();
    const float factor = quick_factor<C::family>(arguments_);
    const bool has_spans = C::reduces && __any_sync(~0U, core::are_in_force(arguments_.spans));
    for (item_ = first_item(arguments_.schedule); item_ < arguments_.schedule.items;
         item_ = next_item<C>(arguments_.schedule, item_)) {
      if constexpr (C::reduces) {
        take_residues(has_spans);
      } else {
        take_tile(factor);
      }
    }
    if (goes_first) wait_for_turn();
    output_.send_all_held();
    output_.wait_until_idle();
  }

 private:
  using Positions = StagePositions<element_bytes(C::family)>;

  __device__ __forceinline__ void take_tile(float factor) {
    Sums sums = {};
    multiply(sums);
    // The last wgmma are still in flight, which hides the time that this takes.
    output_.send_all_held();
    if (arguments_.prefetches_c && !prefetches_early()) {
      prefetch_c(arguments_, own_corner(), C::tile_n);
    }
    const WarpEpilogue<C::tile_n, C::family, C::has_post_ops> epilogue(arguments_, own_corner(),
                                                                       factor);
    if constexpr (!C::promotes) await_last_stage(sums);
    if (!is_of_shared_tile<C>(arguments_.schedule, item_) ||
        WarpPart<C::tile_n / 2, takes_integers(C::family)>(
            arguments_.schedule, item_, warp_, arguments_.schedule.tile_rows / strip_rows)
            .completes_tile(sums)) {
      epilogue.finish(sums, output_);
    } else {
      output_.begin_tile({});
    }
    output_.end_tile();
  }

  __device__ __forceinline__ void take_residues(bool has_spans) {
    int steps = arguments_.schedule.k_tiles;
    if (has_spans)
      steps = steps_in_span<C>(arguments_, tile_of<C>(arguments_.schedule, item_)).count;
    steps = __shfl_sync(~0U, steps, 0);
    if (steps == 0) return;
    Sums sums = {};
    run_accumulating(steps, [&](bool accumulate) {
      start_stage<Operands<Element::i8, Element::i8>>(sums, 0, accumulate);
    });
    const Corner corner = own_corner();
    const FoldingReducer reducer(arguments_.moduli, corner.batch);
    await_last_stage(sums);
    store_residues(arguments_, corner, reducer, sums, output_);
    output_.end_tile();
  }

  __device__ __forceinline__ void await_last_stage(Sums& sums) const {
    wait_for_products<0>();
    pin(sums);
    release_stage();
  }

  __device__ __forceinline__ Corner own_corner() const {
    Corner corner = corner_of<C>(arguments_.schedule, item_);
    corner.row += warp_ * strip_rows;
    return corner;
  }

  // Warps prefetch their C a few stages apart, so that memory has time for A and B in between. A
  // promoting loop has no registers to spare for it.
  __device__ int prefetch_stages_left() const { return 4 + 2 * warp_; }
  __device__ bool prefetches_early() const {
    return !C::promotes && prefetch_stages_left() < arguments_.schedule.last_k_tiles;
  }

  /// Accumulates one tile over all of K. One kernel serves all of a family's elements and layouts,
  /// which differ only in their instructions. Choosing among those in each step keeps the code
  /// small, but costs the widest tile 3% at a short K, and a promoting loop has no time for it.
  /// Those two choose outside the loop.
  __device__ __forceinline__ void multiply(Sums& sums) {
    if constexpr (C::takes_parts) {
      run_in_parts(sums);
    } else if constexpr (C::promotes) {
      with_kinds<C::family>(arguments_, [&]<class Kinds>() { run_promoting<Kinds>(sums); });
    } else if constexpr (C::is_sparse) {
      run_sparse(sums);
    } else if constexpr (C::tile_n >= widest_instruction && !C::has_post_ops) {
      with_kinds<C::family>(arguments_, [&]<class Kinds>() {
        run_accumulating(k_tiles_of<C>(arguments_.schedule, item_),
                         [&](bool accumulate) { start_stage<Kinds>(sums, 0, accumulate); });
      });
    } else {
      run_accumulating(k_tiles_of<C>(arguments_.schedule, item_), [&](bool accumulate) {
        with_kinds<C::family>(arguments_,
                              [&]<class Kinds>() { start_stage<Kinds>(sums, 0, accumulate); });
      });
    }
  }

  // Left alone, promoting consumers fall into step and then leave the tensor cores idle together.
  // Taking turns keeps one multiplying while the other adds.
  __device__ __forceinline__ void wait_for_turn() const {
    if constexpr (C::takes_turns)
      wait_at_if(true, 1 + warp_ / 4, arguments_.busy_consumers * warpgroup_threads);
  }
  __device__ __forceinline__ void end_turn() const {
    if constexpr (C::takes_turns)
      pass_if(arguments_.busy_consumers > 1, 2 - warp_ / 4, consumers * warpgroup_threads);
  }

  /// Starts the products of the current stage for the columns from `first_col`.
  template <class Kinds, int Count>
  __device__ __forceinline__ void start_stage(std::uint32_t (&sums)[Count], int first_col,
                                              bool accumulate) const {
    const auto a = first_a_ + ring_.offset_bytes();
    const auto b = first_b_ + ring_.offset_bytes() + first_col * tile_k_bytes;
    wait_for_turn();
    begin_products();
#pragma unroll
    for (int step = 0; step < tile_k_bytes / instruction_k_bytes; ++step) {
      const auto start = [&]<int First, int End>() {
        start_product<Kinds>(
            reinterpret_cast<std::uint32_t (&)[(End - First) / 2]>(sums[First / 2]),
            (a + step * step_bytes<Kinds::a_major>).bits(),
            (b + (First * tile_k_bytes + step * step_bytes<Kinds::b_major>)).bits(),
            accumulate || step > 0);
      };
      start.template operator()<0, C::instruction_width>();
      if constexpr (is_wide(C::tile_n))
        start.template operator()<C::instruction_width, C::tile_n>();
    }
    commit_products();
    end_turn();
  }

  /// The same for a sparse A, with the positions in `own`.
  template <class Kinds>
  __device__ __forceinline__ void start_sparse_stage(Sums& sums, const Positions& own,
                                                     bool accumulate) const {
    const auto a = first_a_ + ring_.offset_bytes();
    const auto b = first_b_ + ring_.offset_bytes();
    wait_for_turn();
    begin_products();
    own.template start_product<Kinds, 0>(sums, a.bits(), b.bits(), accumulate);
    own.template start_product<Kinds, 1>(sums, (a + instruction_k_bytes).bits(),
                                         (b + 2 * step_bytes<Kinds::b_major>).bits(), true);
    commit_products();
    end_turn();
  }

  __device__ __forceinline__ void release_stage() const {
    if constexpr (every_thread_releases) {
      arrive_if(true, in_flight_);
      arrive_in_block(in_flight_,
                      arguments_.schedule.cluster_m - 1 - rank_in_cluster(arguments_.schedule),
                      arguments_.schedule.cluster_m > 1);
    } else {
      arrive_in_block(in_flight_, signalled_rank_, signals_);
    }
  }

  /// Moves past the stage whose products were just started. Returns whether the tile has another,
  /// once that is full.
  __device__ __forceinline__ bool next_stage(int& stages_left) {
    in_flight_ = ring_.empty();
    ring_.advance();
    if (--stages_left == 0) return false;
    ring_.wait_until_full();
    return true;
  }

  __device__ __forceinline__ void send_if_due(int stages_left) {
    if (__builtin_expect(output_.holds_strips(), 0) &&
        (stages_left & (arguments_.k_tiles_per_strip - 1)) == 0) {
      output_.send_held();
    }
  }

  /// The plain main loop. It keeps one stage in flight while it releases the one before, and leaves
  /// the last in flight. The second consumer holds its last stages back until the first has started
  /// all of its own, so that each runs its epilogue while the other has the tensor cores.
  template <class Start>
  __device__ __forceinline__ void run_accumulating(int stages_left, const Start& start) {
    ring_.wait_until_full();
    start(false);
    const int yields_at = warp_ / 4 == 0 ? 0 : arguments_.lead_stages;
#pragma unroll 1
    while (next_stage(stages_left)) {
      wait_at_if(stages_left == yields_at, 1, consumers * warpgroup_threads);
      start(true);
      retire_older_stage(stages_left);
    }
    pass_if(yields_at != arguments_.lead_stages, 1, consumers * warpgroup_threads);
  }

  __device__ __forceinline__ void retire_older_stage(int stages_left) {
    wait_for_products<1>();
    release_stage();
    if constexpr (C::reduces) return;
    send_if_due(stages_left);
    if (__builtin_expect(stages_left == prefetch_stages_left() && arguments_.prefetches_c, 0)) {
      prefetch_c(arguments_, own_corner(), C::tile_n);
    }
  }

  /// The same for a sparse A. Each of the two stages in flight needs its own registers for
  /// positions.
  __device__ __forceinline__ void run_sparse(Sums& sums) {
    int stages_left = k_tiles_of<C>(arguments_.schedule, item_);
    const int first = static_cast<int>(arguments_.split_k.of_matrix(own_corner().batch).first /
                                       static_cast<unsigned>(C::tile_k));
    const int yields_at = warp_ / 4 == 0 ? 0 : arguments_.lead_stages;
    Positions even;
    Positions odd;
    const auto start = [&](Positions& own, int k_tile, bool accumulate) {
      own.read(ring_.positions(), warp_, k_tile);
      with_kinds<C::family>(
          arguments_, [&]<class Kinds>() { start_sparse_stage<Kinds>(sums, own, accumulate); });
    };
    const auto take_stage = [&](Positions& own, const Positions& older, int parity) {
      if (!next_stage(stages_left)) return false;
      wait_at_if(stages_left == yields_at, 1, consumers * warpgroup_threads);
      start(own, first + parity, true);
      retire_older_stage(stages_left);
      older.hold();
      return true;
    };
    ring_.wait_until_full();
    start(even, first, false);
#pragma unroll 1
    while (take_stage(odd, even, 1) && take_stage(even, odd, 0)) {
    }
    pass_if(yields_at != arguments_.lead_stages, 1, consumers * warpgroup_threads);
    wait_for_products<0>();
    even.hold();
    odd.hold();
  }

  /// FP8 accumulators keep only 13 bits, so each stage is summed from zero, and then scaled and
  /// added in FP32. While one consumer adds, the other has the tensor cores. To keep that time
  /// short, everything else is done while the consumer's own wgmma are in flight.
  template <class Kinds>
  __device__ __forceinline__ void run_promoting(Sums& sums) {
    constexpr int width = C::instruction_width;
    constexpr int last_col = C::tile_n - width;
    std::uint32_t partial[width / 2] = {};
    StageScales<C> scales;
    // One warp releases a stage for all four, so they read its scales before the turn's barrier.
    [[maybe_unused]] Positions positions;
    const auto start = [&](int first_col) {
      scales.read(ring_.scales(), warp_, first_col);
      if constexpr (C::is_sparse) {
        positions.read(ring_.positions(), warp_, 0);
        start_sparse_stage<Kinds>(partial, positions, false);
      } else {
        start_stage<Kinds>(partial, first_col, false);
      }
    };
    const auto promote = [&](int first_col) {
      scales.prepare(partial, sums + first_col / 2);
      wait_for_products<0>();
      pin(partial);
      if constexpr (C::is_sparse) positions.hold();
      if (first_col == last_col) release_stage();
#pragma unroll
      for (int i = 0; i < width / 2; ++i) {
        std::uint32_t& sum = sums[first_col / 2 + i];
        sum = __float_as_uint(scales.add(__uint_as_float(sum), __uint_as_float(partial[i]), i));
      }
      pin(sums);
    };
    int stages_left = k_tiles_of<C>(arguments_.schedule, item_);
    ring_.wait_until_full();
    start(0);
#pragma unroll 1
    while (true) {
      send_if_due(stages_left);
#pragma unroll
      for (int col = 0; col < last_col; col += width) {
        promote(col);
        start(col + width);
      }
      if (!next_stage(stages_left)) break;
      promote(last_col);
      start(0);
    }
    promote(last_col);
  }

  /// Starts the current stage's products of one slot of A with one of B.
  template <int ASlot, int BSlot>
  __device__ __forceinline__ void start_pair(Sums& to, bool accumulate) const {
    constexpr int slot_bytes = tile_k_bytes / C::splitting.slots;
    static_assert(slot_bytes == C::splitting.together * element_bytes(C::family));
#pragma unroll
    for (int byte = 0; byte < slot_bytes; byte += instruction_k_bytes) {
      start_product<Operands<C::splitting.element, C::splitting.element>>(
          to, (first_a_ + ring_.offset_bytes() + (ASlot * slot_bytes + byte)).bits(),
          (first_b_ + ring_.offset_bytes() + (BSlot * slot_bytes + byte)).bits(),
          accumulate || byte > 0);
    }
  }

  template <int Index = 0>
  __device__ __forceinline__ void start_mixed_pairs(Sums& to, bool accumulate) const {
    constexpr core::Splitting::Pair pair = C::splitting.mixed[Index];
    start_pair<pair.a_slot, pair.b_slot>(to, accumulate);
    if constexpr (Index + 1 < C::splitting.mixed_count) start_mixed_pairs<Index + 1>(to, true);
  }

  /// The loop for f32 in parts, with a stage for each step of its `Splitting`. High by high is
  /// added in FP32 while the mixed products are in flight.
  __device__ __forceinline__ void run_in_parts(Sums& sums) {
    constexpr int steps_per_fold = C::splitting.steps_per_fold;
    constexpr float low_weight = 1.0F / (1 << C::splitting.low_gain);
    Sums high = {};
    Sums mixed = {};
    const auto add_stage = [&](bool is_first) {
      begin_products();
      start_pair<0, 0>(high, false);
      commit_products();
      start_mixed_pairs(mixed, !is_first);
      commit_products();
      wait_for_products<1>();
      pin(high);
      if (!is_first) release_stage();
#pragma unroll
      for (int i = 0; i < C::tile_n / 2; ++i)
        sums[i] = __float_as_uint(__uint_as_float(sums[i]) + __uint_as_float(high[i]));
      pin(sums);
    };
    int stages_left = k_tiles_of<C>(arguments_.schedule, item_);
    ring_.wait_until_full();
#pragma unroll 1
    do {
      add_stage(true);
      const int folds_at = stages_left - steps_per_fold;
#pragma unroll 1
      while (next_stage(stages_left) && (steps_per_fold == 0 || stages_left != folds_at))
        add_stage(false);
      wait_for_products<0>();
      pin(mixed);
      release_stage();
#pragma unroll
      for (int i = 0; i < C::tile_n / 2; ++i) {
        sums[i] =
            __float_as_uint(fmaf(__uint_as_float(mixed[i]), low_weight, __uint_as_float(sums[i])));
      }
      if constexpr (steps_per_fold > 0) pin(sums);
    } while (steps_per_fold > 0 && stages_left > 0);
    if constexpr (C::splitting.gain > 0) {
      constexpr float weight = 1.0F / (std::int64_t{1} << 2 * C::splitting.gain);
#pragma unroll
      for (std::uint32_t& sum : sums)
        sum = __float_as_uint(__fmul_rn(__uint_as_float(sum), weight));
    }
  }

  const Arguments& arguments_;
  Ring<C> ring_;
  unsigned warp_;
  /// The descriptors of A and B in the ring's first stage.
  Descriptor<C::a_row_bytes> first_a_;
  Descriptor<> first_b_;
  /// The first lane of a consumer's warp w releases stages to block w of the cluster.
  int signalled_rank_;
  bool signals_;
  WarpOutput<C::held_strips> output_;
  std::uint32_t item_ = 0;
  SharedAddress in_flight_ = 0;  ///< The `empty` barrier of the stage still being read.
};

__device__ __forceinline__ void run_last_resort(const core::ExactStep& step) {
  if (!core::holds(step.predicate)) return;
#pragma unroll 1
  for (std::int64_t index = blockIdx.x * block_threads + threadIdx.x;
       index < core::count_of(step.epilogue.d); index += gridDim.x * block_threads) {
    core::finish_exactly(step, index);
  }
}

template <class C>
__global__ void __launch_bounds__(block_threads, 1)
    gemm_kernel(const __grid_constant__ typename C::Arguments arguments) {
  extern __shared__ __align__(swizzle_rows * swizzle_bytes) std::uint8_t shared[];
  const auto strips = static_cast<SharedAddress>(__cvta_generic_to_shared(shared));
  const Ring<C> ring(arguments, strips);
  // The shuffle tells the compiler that the index is the same across the warp.
  const int warp = __shfl_sync(~0U, static_cast<int>(threadIdx.x) / warp_lanes, 0);

  if (threadIdx.x == 0) {
    prefetch_map(arguments.a_maps.whole);
    prefetch_map(arguments.b_maps.whole);
    prefetch_map(arguments.a_maps.edge);
    prefetch_map(arguments.b_maps.edge);
    if (arguments.store != Store::by_lanes) prefetch_map(arguments.d_map);
    if constexpr (C::is_sparse) prefetch_map(arguments.positions_map);
  }
  if (warp == 1 && lane() < most_stages) {
    init_barrier(ring.full() + lane() * barrier_bytes, 1 + C::scale_threads);
    init_barrier(ring.empty() + lane() * barrier_bytes,
                 arguments.busy_consumers * arguments.schedule.cluster_m *
                     (every_thread_releases ? warpgroup_threads : 1));
  }
  __syncwarp();
  publish_barriers();
  cuda::wait_for_earlier_kernels();
  if (!core::holds(arguments.predicate)) {
    if constexpr (takes_last_resort(C::family) && !C::has_post_ops)
      run_last_resort(arguments.last_resort);
    return;
  }

  constexpr int producer_warps = warpgroup_threads / warp_lanes;
  if (warp < producer_warps) {
    give_up_registers<C::producer_registers>();
    if (threadIdx.x == 0) produce<C>(arguments, ring);
    if constexpr (C::scaling != Scaling::none) {
      if (warp > 0) produce_scales(arguments, ring, static_cast<int>(threadIdx.x) - warp_lanes);
    }
  } else {
    claim_registers<C::consumer_registers>();
    if (warp / producer_warps <= arguments.busy_consumers)
      Consumer<C>(arguments, ring, strips, warp - producer_warps).consume();
  }
}

}  // namespace polygemm::wgmma
