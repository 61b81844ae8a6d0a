// Gives the Blackwell kernel's warps their roles, and launches it. roles.hpp describes it.
#include <algorithm>
#include <type_traits>
#include <utility>

#include "backends/common/warp/epilogue.hpp"
#include "backends/cuda/built.hpp"
#include "backends/cuda/tcgen05/job.hpp"
#include "backends/cuda/tcgen05/machine.cuh"
#include "backends/cuda/tensor_map.hpp"

namespace polygemm::tcgen05 {

/// Presents a slab of accumulators as an atom to the warp-level epilogue. Each lane has a row.
template <class SumType>
struct SlabAtom {
  using Sum = SumType;
  using Sums = Sum[slab_cols];
  static constexpr int m = warp_lanes;
  static constexpr int n = slab_cols;
  static constexpr int element_bytes = 1;
  static constexpr int steps = tcgen05::steps;
  static constexpr int parts = 1;
  static constexpr int run = 4;
  static constexpr int runs = slab_cols / run;

  static POLYGEMM_DEVICE warp::Place place_of(int index) { return {simt::lane(), index * run}; }
};

template <class Sum>
struct Kernel {
  using Arguments = tcgen05::Arguments;
  using Epilogue = warp::WarpEpilogue<
      warp::Geometry<SlabAtom<Sum>, warp::BlockShape{tile_m, slab_cols, epilogue_warps, 1, 1}>>;
  using Slab = Sum[1][1][slab_cols];
  static constexpr int threads = block_threads;
  static_assert(Epilogue::shared_bytes == strips_bytes);

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const Job& job = arguments.job;
    if (!core::holds(job.product.predicate)) return;
    Gpu gpu(arguments, shared.address_of(0));
    const Turns turns{simt::block_index(), simt::block_count()};
    const int own_warp = simt::same_in_warp(simt::warp());
    if (own_warp < epilogue_warps) {
      finish_tiles<Slab>(gpu, job, turns, own_warp, [&](const Tile& at, int col, const Slab& sums) {
        warp::BlockTile tile = warp::tile_at(job.product, at);
        tile.b.first += col;
        tile.b.count -= col;
        Epilogue(job.product, tile, shared).finish(sums);
      });
    } else if (own_warp == loading_warp) {
      if (cuda::is_elected()) load_tiles(gpu, job, turns);
    } else if (cuda::is_elected()) {
      using enum Kind;
      if constexpr (std::is_integral_v<Sum>) {
        issue_tiles<i8>(gpu, job, turns);
      } else {
        issue_tiles<f16, tf32, f8f6f4, mxf8f6f4, mxf4, mxf4nvf4>(gpu, job, turns);
      }
    }
    gpu.release();
  }
};

namespace {

core::Launch bind(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  const auto* const function = reinterpret_cast<const void*>(
      is_integer(step.a.element) ? cuda::entry<Kernel<std::int32_t>, 1>
                                 : cuda::entry<Kernel<float>, 1>);
  cuda::allow_shared_memory(function, shared_bytes);
  Arguments arguments{{cuda::operand_map(step.a, kernel.feed, tile_m),
                       cuda::operand_map(step.b, kernel.feed, kernel.tile.n)},
                      {cuda::is_batched(step.a), cuda::is_batched(step.b)},
                      {}};
  return [=, &kernel, a = step.a.data, b = step.b.data](const core::MultiplyStep& now) mutable {
    cuda::follow(arguments.maps[0], std::exchange(a, now.a.data), now.a.data);
    cuda::follow(arguments.maps[1], std::exchange(b, now.b.data), now.b.data);
    for_each_job(kernel, now, [&](const Job& job) {
      arguments.job = job;
      const auto blocks = std::min<std::int64_t>(job.tiles, stream.processors);
      cuda::launch(function, {blocks, block_threads, shared_bytes}, stream, &arguments);
    });
  };
}

const cuda::Built<cuda::Binder> binder({"tcgen05.", bind});

}  // namespace
}  // namespace polygemm::tcgen05
