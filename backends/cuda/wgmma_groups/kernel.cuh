// The Hopper kernel for grouped GEMM and pointer batches. It is persistent, and multiplies with
// wgmma as wgmma/kernel.cuh does. But only the device knows its sizes, addresses and alignments, so
// it describes each tile to TMA as it goes, and gathers an operand that TMA cannot load.
//
// Tile      128 by 256, by 128 bytes of K. One with at most 128 columns takes half the time. So
//           does one with at most 64 rows, whose columns the two consumers divide.
// Roles     The warps of warpgroup 0 are the producer of operands, the scheduler, the producer of
//           factors, and that of block scales. Warpgroups 1 and 2 are the consumers.
// Memory    memory.cuh has the map: a ring of stages, and a ring of jobs.
// Barriers  Stages have `full` and `empty`, as in the dense kernel. The scheduler arrives at a
// job's
//           `posted`, the producer of factors at its `factored`, and every warp that reads it at
//           its `done`. The producers of a cluster arrive at the first block's `wanted`, whose
//           scheduler then draws a ticket and sends it to its partner's `mailed`.
#pragma once

#include <cstdint>

#include "backends/cuda/simt.cuh"

#include "backends/cuda/wgmma/instruction.cuh"
#include "backends/cuda/wgmma/ring.cuh"
#include "backends/cuda/wgmma/stage_scales.cuh"
#include "backends/cuda/wgmma_groups/epilogue.cuh"
#include "backends/cuda/wgmma_groups/gather.cuh"
#include "backends/cuda/wgmma_groups/producers.cuh"
#include "backends/cuda/wgmma_groups/scheduler.cuh"

namespace polygemm::wgmma::listed {

/// `Kind` has a bit for each operand: for FP8 whether it is e5m2, and else whether it is MN-major.
template <Family F, int Kind>
constexpr auto operands_of() {
  if constexpr (element_bytes(F) == 1) {
    return Operands<Kind / 2 == 1 ? Element::e5m2 : Element::e4m3,
                    Kind % 2 == 1 ? Element::e5m2 : Element::e4m3>{};
  } else {
    constexpr Element element = F == Family::f16 ? Element::f16 : Element::bf16;
    return Operands<element, element, Major{Kind / 2}, Major{Kind % 2}>{};
  }
}

template <Family F>
class Consumer {
  using C = Config<F, tile_n, false>;

 public:
  /// `warp` counts the consumers' warps from zero.
  __device__ Consumer(const Arguments& arguments, int warp) : arguments_(arguments), warp_(warp) {}

  __device__ __forceinline__ void consume() {
    if (!goes_first()) end_turn();
    // A real call would make the compiler serialise the wgmma.
    for_each_job([&](const Job& job, Turn turn)
                     __attribute__((always_inline)) { take(job, turn); });
    if (goes_first()) wait_for_turn();
  }

 private:
  /// The consumers' named barriers. Turns take two, and only a loop without them has a lead.
  static constexpr int turn_barrier = 1;
  static constexpr int lead_barrier = 1;
  static constexpr int gather_barrier = 3;

  __device__ bool goes_first() const { return warp_ < consumer_warps / 2; }

  __device__ __forceinline__ void take(const Job& job, Turn turn) {
    const Side& a = job.sides[0];
    const Side& b = job.sides[1];
    const bool is_flat = uniform(a.rows <= consumer_rows) != 0;
    const bool is_half = is_flat || uniform(b.rows <= half_n) != 0;
    patch_ = {(is_flat ? warp_ % 4 : warp_) * strip_rows, is_flat && !goes_first() ? half_n : 0,
              is_half ? half_n : tile_n};
    gathers_ = uniform(a.load == Load::gathered || b.load == Load::gathered) != 0;
    steps_left_ = uniform(job.steps);
    const int kind = element_bytes(F) == 1
                         ? arguments_.fp8_kinds
                         : uniform(2 * (a.load == Load::mn_major) + (b.load == Load::mn_major));
    Sums sums = {};
    if (steps_left_ > 0) {
      if (is_half) {
        multiply<half_n>(job, kind, sums);
      } else {
        multiply<tile_n>(job, kind, sums);
      }
    }
    turn.wait_for(memory().factored);
    WarpEpilogue(arguments_, job, memory().factors[turn.slot()], patch_, warp_).finish(sums);
  }

  template <int Width, int Kind = 0>
  __device__ __forceinline__ void multiply(const Job& job, int kind, Sums& sums) {
    if constexpr (Kind < 3) {
      if (kind != Kind) return multiply<Width, Kind + 1>(job, kind, sums);
    }
    using Kinds = decltype(operands_of<F, Kind>());
    if constexpr (C::promotes) {
      run_promoting<Kinds, Width>(job, sums);
    } else {
      run_accumulating<Kinds>(job, reinterpret_cast<std::uint32_t (&)[Width / 2]>(sums));
    }
  }

  __device__ __forceinline__ void wait_for_turn() const {
    if constexpr (C::takes_turns) wait_at_if(true, turn_barrier + warp_ / 4, consumer_threads);
  }
  __device__ __forceinline__ void end_turn() const {
    if constexpr (C::takes_turns) pass_if(true, turn_barrier + 1 - warp_ / 4, consumer_threads);
  }

  __device__ __forceinline__ void gather_stage(const Job& job) const {
    gather<element_bytes(F)>(job, stage_, steps_left_, warp_, gather_barrier);
  }

  /// Starts the products of the current stage for the patch's columns from `first_col`.
  template <class Kinds, int Count>
  __device__ __forceinline__ void start_stage(std::uint32_t (&sums)[Count], int first_col,
                                              bool accumulate) const {
    const Descriptor<> a(stage_.stage() + (patch_.row & consumer_rows) * tile_k_bytes);
    const Descriptor<> b(stage_.stage() + a_bytes + (patch_.col + first_col) * tile_k_bytes);
    wait_for_turn();
    begin_products();
#pragma unroll
    for (int step = 0; step < tile_k_bytes / instruction_k_bytes; ++step) {
      start_product<Kinds>(sums, (a + step * step_bytes<Kinds::a_major>).bits(),
                           (b + step * step_bytes<Kinds::b_major>).bits(), accumulate || step > 0);
    }
    commit_products();
    end_turn();
  }

  /// The first lane of a consumer's warp w releases the stage to block w of the cluster.
  __device__ __forceinline__ void release_stage() const {
    const int blocks = arguments_.cluster_blocks;
    if constexpr (every_thread_releases) {
      for (int rank = 0; rank < 2; ++rank)
        arrive_in_block(in_flight_, rank & (blocks - 1), rank < blocks);
    } else {
      arrive_in_block(in_flight_, warp_ & (blocks - 1), lane() == 0 && warp_ % 4 < blocks);
    }
  }

  /// Moves past the stage whose products were just started. Returns whether the tile has another,
  /// once that is full.
  __device__ __forceinline__ bool next_stage() {
    in_flight_ = stage_.barrier(memory().empty);
    stage_.advance();
    if (--steps_left_ == 0) return false;
    stage_.wait_for(memory().full);
    return true;
  }

  /// The first consumer ends a tile a few stages before the second, so that each runs its epilogue
  /// while the other has the tensor cores. With no more steps than stages it could lap the other
  /// at their barrier, and those that gather must stay in step.
  template <class Kinds, int Count>
  __device__ __forceinline__ void run_accumulating(const Job& job, std::uint32_t (&sums)[Count]) {
    constexpr int lead_steps = 2;
    const int lead = steps_left_ > slots && !gathers_ ? lead_steps : 0;
    const int yields_at = goes_first() ? 0 : lead;
    stage_.wait_for(memory().full);
    if (__builtin_expect(gathers_, 0)) gather_stage(job);
    pin(sums);
    start_stage<Kinds>(sums, 0, false);
#pragma unroll 1
    while (next_stage()) {
      wait_at_if(steps_left_ == yields_at, lead_barrier, consumer_threads);
      if (__builtin_expect(gathers_, 0)) gather_stage(job);
      start_stage<Kinds>(sums, 0, true);
      wait_for_products<1>();
      release_stage();
    }
    pass_if(yields_at != lead, lead_barrier, consumer_threads);
    wait_for_products<0>();
    pin(sums);
    release_stage();
  }

  /// Each stage is summed from zero, 128 columns at a time, and then scaled and added in FP32 while
  /// the other consumer has the tensor cores.
  template <class Kinds, int Width>
  __device__ __forceinline__ void run_promoting(const Job& job, Sums& sums) {
    constexpr int last_col = Width - half_n;
    std::uint32_t partial[half_n / 2] = {};
    StageScales<C> scales;
    // One warp releases a stage for all four, so they read its scales before the turn's barrier.
    const auto start = [&](int first_col) {
      scales.read(address_of(memory().stage_scales[stage_.slot()]), patch_.row / strip_rows,
                  patch_.col + first_col);
      start_stage<Kinds>(partial, first_col, false);
    };
    const auto promote = [&](int first_col) {
      scales.prepare(partial, sums + first_col / 2);
      wait_for_products<0>();
      pin(partial);
      if (first_col == last_col) release_stage();
#pragma unroll
      for (int i = 0; i < half_n / 2; ++i) {
        std::uint32_t& sum = sums[first_col / 2 + i];
        sum = __float_as_uint(scales.add(__uint_as_float(sum), __uint_as_float(partial[i]), i));
      }
      pin(reinterpret_cast<std::uint32_t (&)[Width / 2]>(sums));
    };
    stage_.wait_for(memory().full);
    bool has_more = true;
#pragma unroll 1
    while (has_more) {
      if (__builtin_expect(gathers_, 0)) {
        gather_stage(job);
        // This tells the compiler that the gather may use these registers.
#pragma unroll
        for (int i = 0; i < half_n / 2; ++i) partial[i] = 0;
      }
      start(0);
      if constexpr (last_col > 0) {
        promote(0);
        start(last_col);
      }
      has_more = next_stage();
      promote(last_col);
    }
  }

  const Arguments& arguments_;
  int warp_;
  Turn stage_;
  SharedAddress in_flight_ = 0;  ///< The `empty` barrier of the stage still being read.
  Patch patch_{};                ///< This and the rest are of the current job.
  int steps_left_ = 0;
  bool gathers_ = false;
};

template <Family F>
__device__ __forceinline__ void init_barriers(const Arguments& arguments) {
  constexpr bool has_block_scales = scaling_of(F) != Scaling::none;
  constexpr int readers = consumer_warps + (has_block_scales ? 3 : 2);
  Memory& own = memory();
  for (int slot = 0; slot < slots; ++slot) {
    init_barrier(address_of(own.full[slot]), 1 + (has_block_scales ? warp_lanes : 0));
    init_barrier(address_of(own.empty[slot]),
                 arguments.cluster_blocks * (every_thread_releases ? consumer_threads : consumers));
    init_barrier(address_of(own.posted[slot]), arrivals_of_warp);
    init_barrier(address_of(own.factored[slot]), arrivals_of_warp);
    init_barrier(address_of(own.done[slot]), readers * arrivals_of_warp);
  }
  init_barrier(address_of(own.wanted), arguments.cluster_blocks);
  init_barrier(address_of(own.mailed), 1);
}

template <Family F>
__global__ void __launch_bounds__(block_threads, 1)
    groups_kernel(const __grid_constant__ Arguments arguments) {
  const int warp = uniform(static_cast<int>(threadIdx.x) / warp_lanes);
  if (threadIdx.x == 0) init_barriers<F>(arguments);
  __syncwarp();
  publish_barriers();
  cuda::wait_for_earlier_kernels();
  if (!core::holds(arguments.predicate)) return;

  constexpr int producer_warps = warpgroup_threads / warp_lanes;
  if (warp < producer_warps) {
    give_up_registers<40>();
    if (warp == 0) {
      produce_operands<element_bytes(F)>(arguments);
    } else if (warp == 1) {
      Scheduler<element_bytes(F)>(arguments).run();
    } else if (warp == 2) {
      produce_factors(arguments);
    } else if constexpr (scaling_of(F) != Scaling::none) {
      produce_block_scales(arguments);
    }
  } else {
    claim_registers<232>();
    Consumer<F>(arguments, warp - producer_warps).consume();
  }
}

}  // namespace polygemm::wgmma::listed
