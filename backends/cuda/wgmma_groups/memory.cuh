// The shared memory of the kernel for lists, through which its roles hand work to each other.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/range_tiles.hpp"
#include "backends/cuda/async.cuh"
#include "backends/cuda/wgmma/output.cuh"
#include "backends/cuda/wgmma_groups/arguments.hpp"

namespace polygemm::wgmma::listed {

inline constexpr unsigned all_lanes = ~0U;
inline constexpr int consumer_warps = tile_m / strip_rows;
inline constexpr int consumer_threads = consumers * warpgroup_threads;
inline constexpr int half_n = tile_n / 2;
inline constexpr int a_bytes = tile_m * tile_k_bytes;
inline constexpr int stage_bytes = (tile_m + tile_n) * tile_k_bytes;

/// How an operand reaches a stage. Only `mn_major` leaves it other than K-major there.
enum class Load : std::uint8_t { k_major, mn_major, gathered };

/// The rows of A, or the columns of B, that one tile multiplies.
struct Side {
  const std::byte* data;  ///< Of the first of them.
  std::int64_t row_stride_bytes;
  std::int64_t k_stride_bytes;
  int first;
  int rows;  ///< Those inside the matrix.
  /// The rows that this block loads by TMA, for `receivers` blocks of its cluster.
  int own_first;
  int own_rows;
  int receivers;
  int arriving_bytes;  ///< By TMA in each stage, from all blocks.
  Load load;
};

/// One tile of one product.
struct Job {
  static constexpr int no_more = -1;

  Side sides[2];
  core::Epilogue epilogue;  ///< With this product's factors, C and D, and no batch.
  std::uint32_t index;      ///< Of the product.
  int depth;
  int steps;  ///< The stages that it takes, or `no_more`.
  bool is_transposed;
};

/// The scales that a job's epilogue applies, to the rows and then to the columns.
struct Factors {
  alignas(8) float scales[tile_m + tile_n];
  bool need_double;
  bool differ_by_column;
};

/// How far one lane of the scheduler has counted the items of a list of groups.
struct Cursor {
  common::RangeTiles range;
  std::uint64_t before_range = 0;  ///< The items of all earlier ranges.
  std::uint32_t range_end = 0;
};

struct Memory {
  std::uint8_t stages[slots][stage_bytes];
  std::uint8_t strips[consumer_warps][strip_bytes];
  CUtensorMap drafts[2];
  float stage_scales[slots][tile_m + 2];
  Job jobs[slots];
  Factors factors[slots];
  Group<void> product;  ///< The scheduler's latest.
  Cursor cursors[warp_lanes];
  std::uint64_t ticket;

  std::uint64_t full[slots];
  std::uint64_t empty[slots];
  std::uint64_t posted[slots];
  std::uint64_t factored[slots];
  std::uint64_t done[slots];
  std::uint64_t wanted;
  std::uint64_t mailed;
};
static_assert(sizeof(Memory) <= shared_bytes);

__device__ __forceinline__ Memory& memory() {
  extern __shared__ __align__(swizzle_rows * swizzle_bytes) std::uint8_t block_memory[];
  return *reinterpret_cast<Memory*>(block_memory);
}

template <class T>
__device__ __forceinline__ SharedAddress address_of(const T& place) {
  return static_cast<SharedAddress>(__cvta_generic_to_shared(&place));
}

/// A position in either ring.
class Turn {
 public:
  __device__ std::uint32_t slot() const { return count_ % slots; }
  __device__ void advance() { ++count_; }

  __device__ SharedAddress barrier(const std::uint64_t (&barriers)[slots]) const {
    return address_of(barriers) + slot() * barrier_bytes;
  }
  __device__ void wait_for(const std::uint64_t (&barriers)[slots]) const {
    wait_for_phase(barrier(barriers), count_ / slots % 2);
  }
  /// Passes at once on the first lap.
  __device__ void wait_for_last_lap(const std::uint64_t (&barriers)[slots]) const {
    wait_for_phase(barrier(barriers), count_ / slots % 2 ^ 1);
  }
  /// Once for the whole warp, after all that its lanes have done.
  __device__ void arrive_as_warp(const std::uint64_t (&barriers)[slots]) const {
    __syncwarp();
    arrive_if(every_thread_releases || lane() == 0, barrier(barriers));
  }

  __device__ SharedAddress stage() const {
    return address_of(memory().stages) + slot() * stage_bytes;
  }

 private:
  std::uint32_t count_ = 0;
};

inline constexpr int arrivals_of_warp = every_thread_releases ? warp_lanes : 1;

/// Tells the compiler that all lanes have the same value, which keeps wgmma unserialised and its
/// descriptors in uniform registers.
__device__ __forceinline__ int uniform(int value) { return __shfl_sync(all_lanes, value, 0); }

/// Calls `take` with each job and its turn, in a whole warp.
template <class Take>
__device__ __forceinline__ void for_each_job(const Take& take) {
#pragma unroll 1
  for (Turn turn;; turn.advance()) {
    turn.wait_for(memory().posted);
    const Job& job = memory().jobs[turn.slot()];
    if (uniform(job.steps) == Job::no_more) return;
    take(job, turn);
    turn.arrive_as_warp(memory().done);
  }
}

__device__ __forceinline__ int rank_of_block(const Arguments& arguments) {
  return static_cast<int>(blockIdx.x) & (arguments.cluster_blocks - 1);
}

__device__ __forceinline__ CUtensorMap* maps_of(const Arguments& arguments, Turn job) {
  return arguments.maps + blockIdx.x * maps_per_block + job.slot() * 2;
}

/// Where a byte of a row lies in a tile or a strip, which are swizzled alike.
__device__ __forceinline__ std::uint32_t swizzled(std::uint32_t row, std::uint32_t byte) {
  return row * swizzle_bytes + (byte ^ (row % swizzle_rows * 16));
}

}  // namespace polygemm::wgmma::listed
