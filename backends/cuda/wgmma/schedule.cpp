#include "backends/cuda/wgmma/schedule.hpp"

#include <algorithm>

#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/stream_k.hpp"

namespace polygemm::wgmma {
namespace {

Grid grid_of(const core::Tile& tile, const Matrix& d) {
  const auto count = [](std::int64_t value) { return static_cast<std::uint32_t>(value); };
  return Grid::of(count(d.batch), count(core::ceil_div(d.rows, tile.m)),
                  count(core::ceil_div(d.cols, tile.n)), tile.cluster_m, tile.band_rows);
}

SharedTiles shared_tiles_of(const core::StreamK& stream_k, const Grid& grid) {
  SharedTiles shared{};
  shared.first_item = ~0U;
  if (stream_k.tiles == 0) return shared;
  const int single_items =
      std::min(stream_k.parts, stream_k.workers / stream_k.tiles) * stream_k.tiles;
  shared.first_item = grid.count() - stream_k.tiles;
  shared.first_helper_item = shared.first_item + single_items;
  shared.helpers = stream_k.workers - single_items;
  shared.tiles = core::Divisor(stream_k.tiles);
  shared.parts = stream_k.parts;
  shared.first_steps = stream_k.first_steps;
  shared.steps = stream_k.steps;
  return shared;
}

}  // namespace

Schedule schedule_of(const core::Tile& tile, const core::MultiplyStep& step, int all_k_tiles,
                     int split_k_tiles, int processors) {
  const core::StreamK& stream_k = step.stream_k;
  const int splits = step.split_k.count;
  const int k_tiles = splits > 1 ? split_k_tiles : all_k_tiles;
  const Grid grid = grid_of(tile, step.epilogue.d);
  const std::uint32_t items = grid.count() + (stream_k.parts - 1) * stream_k.tiles;
  const std::uint32_t workers =
      stream_k.tiles > 0 ? stream_k.workers : processors / tile.cluster_m * tile.per_processor;
  return {
      .grid = grid,
      .cluster_m = tile.cluster_m,
      .tile_rows = tile.m,
      .k_tiles = k_tiles,
      .items = items,
      .last_k_tiles =
          all_k_tiles - (splits - 1) * k_tiles - core::first_step_of(stream_k, stream_k.parts - 1),
      .last_split = items - (stream_k.tiles > 0 ? stream_k.tiles : items / splits),
      .shared_tiles = shared_tiles_of(stream_k, grid),
      .blocks = static_cast<int>(std::min(items, workers)) * tile.cluster_m,
  };
}

void place(Schedule& schedule, void* workspace) {
  if (workspace == nullptr) return;
  SharedTiles& shared = schedule.shared_tiles;
  shared.arrivals = static_cast<std::uint64_t*>(workspace);
  shared.sums = static_cast<uint4*>(workspace) +
                core::arrival_bytes / sizeof(uint4) * shared.tiles.value() * schedule.cluster_m;
}

}  // namespace polygemm::wgmma
