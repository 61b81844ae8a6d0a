// NVIDIA's staging policy: a ring of stages that asynchronous copies fill straight from global
// memory.
//
// Each stage has two barriers. Its copies complete `full`, and each warp arrives at `empty` once it
// has read the stage to its end. While a warp multiplies tile t it copies its share of a later tile
// into the stage of t - 1. The block never synchronises in the loop, so the warps that share a
// tensor core drift apart, and one multiplies while the other stalls.
//
// `Copies` is `AsyncCopies` or `BoxCopies`.
#pragma once

#include <cstdint>

#include "backends/common/warp/geometry.hpp"
#include "backends/cuda/async.cuh"
#include "backends/cuda/mma/table.hpp"

namespace polygemm::mma {

template <class Geometry, class Copies, int Stages>
class RingStaging {
  static constexpr int ring_bytes = Stages * Geometry::stage_bytes;
  // Copies go in a few bursts, and reads early in each step, because changing from one to the other
  // costs several instructions.
  static constexpr int refill_tick = Geometry::ticks_per_step / 4;
  static constexpr int last_step_tick = Geometry::ticks - Geometry::ticks_per_step;
  static constexpr int per_burst = core::ceil_div(Copies::count, 4);
  static constexpr int bursts = core::ceil_div(Copies::count, per_burst);

 public:
  using Arguments = typename Copies::Arguments;
  static constexpr int shared_bytes = ring_bytes + barrier_bytes;
  /// Unrolled once round the ring, the loop has only constant addresses in shared memory. The FMA
  /// loop would then outgrow the instruction cache.
  static constexpr int period =
      Geometry::products_per_step <= 16 && Geometry::Atom::steps <= 4 ? Stages : 1;

  POLYGEMM_DEVICE RingStaging(const Arguments& arguments, const warp::BlockTile& tile,
                              simt::Shared shared)
      : copies_(arguments, tile), shared_(shared) {}

  [[nodiscard]] POLYGEMM_DEVICE int stage_offset() const {
    return reading_ * Geometry::stage_bytes;
  }

  static POLYGEMM_DEVICE constexpr warp::Window reads_during(int step) {
    const int begin = step * Geometry::ticks_per_step;
    return {begin, begin + Geometry::ticks_per_step / 4, Geometry::reads_per_step};
  }

  POLYGEMM_DEVICE void start() {
    if (simt::thread_index() < Stages) {
      cuda::init_barrier(full(simt::thread_index()), Copies::arrivals);
      cuda::init_barrier(empty(simt::thread_index()),
                         cuda::every_thread_releases ? Geometry::threads : Geometry::warps);
      Copies::publish_barriers();
    }
    simt::barrier();
    copies_.copy_first(shared_, full(0));
    POLYGEMM_UNROLL
    for (int index = 1; index < Stages - 1; ++index) {
      POLYGEMM_UNROLL
      for (int copy = 0; copy < Copies::count; ++copy)
        copies_.copy(copy, stage(index), full(index));
    }
    // The padding of the first stage is stored directly, which its barrier does not count.
    simt::barrier();
    cuda::wait_for_phase(full(0), 0);
  }

  POLYGEMM_DEVICE void begin_iteration(int in_period) {
    if constexpr (period == Stages) {
      reading_ = in_period;
      writing_ = (in_period + Stages - 1) % Stages;
    }
  }

  POLYGEMM_DEVICE void at(int tick) {
    // A new barrier treats the phase before its first as complete, so the first lap does not wait.
    if (tick == refill_tick)
      cuda::wait_for_phase(empty(writing_), reading_ == 0 ? parity_ ^ 1 : parity_);
    const int burst = warp::Window{refill_tick, last_step_tick + 1, bursts}.item_at(tick);
    POLYGEMM_UNROLL
    for (int index = 0; index < per_burst; ++index) {
      const int copy = burst * per_burst + index;
      if (burst >= 0 && copy < Copies::count) copies_.copy(copy, stage(writing_), full(writing_));
    }
    if (tick != last_step_tick) return;
    Copies::finish_reading();
    simt::warp_barrier();
    cuda::arrive_if(cuda::every_thread_releases || simt::lane() == 0, empty(reading_));
    writing_ = reading_;
    reading_ = reading_ + 1 == Stages ? 0 : reading_ + 1;
    parity_ ^= reading_ == 0 ? 1 : 0;
    cuda::wait_for_phase(full(reading_), parity_);
  }

  static POLYGEMM_DEVICE void end_tick() {}

  static POLYGEMM_DEVICE void finish() {
    Copies::finish();
    simt::barrier();
  }

 private:
  static_assert(bursts <= last_step_tick + 1 - refill_tick && 16 * Stages <= barrier_bytes);

  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t stage(int index) const {
    return shared_.address_of(index * Geometry::stage_bytes);
  }
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t full(int index) const {
    return shared_.address_of(ring_bytes + 16 * index);
  }
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t empty(int index) const { return full(index) + 8; }

  Copies copies_;
  simt::Shared shared_;
  int reading_ = 0;
  std::uint32_t parity_ = 0;
  int writing_ = Stages - 1;
};

}  // namespace polygemm::mma
