#include "core/select/stream_schedules.hpp"

#include <algorithm>
#include <cmath>

#include "core/steps/stream_k.hpp"

namespace polygemm::core {
namespace {

/// One worker adds all parts of a tile, so many of them are better left to split-K's reduction.
constexpr int most_parts = 8;

/// A view times its own transpose must be exactly symmetric, but a shared tile rounds differently
/// from its mirror image. Addresses do not count, or a copy of the matrix would get other bits.
bool may_be_own_transpose(const Request& request) {
  const auto form_of = [](const OperandRequest& operand) {
    ConstMatrix matrix = operand.original ? operand.original->first : operand.values;
    matrix.data = nullptr;
    return matrix;
  };
  return request.a.used == request.b.used && form_of(request.a) == form_of(request.b);
}

/// The last parts that each helper takes, or one if every part has a worker of its own.
int turns_of(const StreamK& stream_k) {
  return ceil_div(stream_k.tiles, std::min(stream_k.workers - (stream_k.parts - 1) * stream_k.tiles,
                                           stream_k.tiles));
}

}  // namespace

std::vector<StreamK> stream_schedules(const Request& request, const Candidate& candidate) {
  const KernelDescriptor& kernel = *candidate.kernel;
  if (!kernel.has(Extension::stream_k) || request.splits > 0 || may_be_own_transpose(request) ||
      request.m() * request.n() * request.batch == 0)
    return {};
  const Tile& tile = kernel.tile;
  const int workers = std::max(request.target.rates.processors / tile.cluster_m, 1);
  const auto grid = cluster_grid(tile, candidate.swapped ? request.n() : request.m(),
                                 candidate.swapped ? request.m() : request.n(), request.batch);
  const auto tiles = static_cast<int>(grid.count() % workers);
  const auto k_tiles = static_cast<int>(ceil_div(request.k(), tile.k));
  // The first part is longer by the time that the others need to store their sums.
  const double store_steps = kernel.overheads.part_store_cycles / kernel.cycles_per_k_tile;
  // A part that does not fill the ring of stages would slow every tile of the launch.
  const int least_steps = request.asks_for_stream_k ? 1 : 8;
  std::vector<StreamK> schedules;
  for (int parts = 2; tiles > 0 && parts <= most_parts && (parts - 1) * tiles < workers; ++parts) {
    StreamK own{tiles, workers, parts};
    const double share = 1.0 / turns_of(own);
    const double balanced = (k_tiles - store_steps * share) / (parts - 1 + share);
    own.steps = static_cast<int>(std::ceil(balanced));
    const int last_steps =
        std::max(static_cast<int>((balanced + store_steps) * share - store_steps), least_steps);
    own.first_steps = k_tiles - (parts - 2) * own.steps - last_steps;
    if (own.steps >= last_steps && own.first_steps >= own.steps) schedules.push_back(own);
  }
  return schedules;
}

double shared_tile_cycles(const StreamK& stream_k, const Overheads& overheads, double k_tiles,
                          double step_cycles) {
  const auto stored = [&](double steps) {
    return steps * step_cycles + overheads.part_store_cycles;
  };
  const double last_steps = k_tiles - first_step_of(stream_k, stream_k.parts - 1);
  return std::max({stream_k.first_steps * step_cycles,
                   stream_k.parts > 2 ? stored(stream_k.steps) : 0,
                   turns_of(stream_k) * stored(last_steps)}) +
         (stream_k.parts - 1) * overheads.part_load_cycles;
}

}  // namespace polygemm::core
