// The role that finds a block's next tile, and describes it to the others as a job.
//
// An *item* is a tile for each block of a cluster. Items are numbered through all products, and
// clusters draw them from one counter. Tiles take unequal times, so under a fixed order those that
// share an operand would drift apart until the cache no longer joined them.
#pragma once

#include <cstdint>

#include "backends/cuda/wgmma_groups/memory.cuh"
#include "backends/cuda/wgmma_groups/tile_maps.cuh"
#include "core/steps/portable/group_elements.hpp"

namespace polygemm::wgmma::listed {

/// The items of one product. In a cluster of two, tiles pair up one above the other and share B.
/// Those left over, and those of half the height, pair up side by side and share A. Either way, two
/// columns of tiles make as many items as there are rows.
class Items {
 public:
  struct Tile {
    int row;
    int col;  ///< It may lie beyond the last.
    bool shares_b;
  };

  __device__ Items(const Arguments& arguments, const Group<void>& product)
      : arguments_(arguments),
        is_transposed(arguments.may_transpose && product.c.row_stride < product.c.col_stride),
        rows_(core::group_extent(is_transposed ? product.n : product.m)),
        cols_(core::group_extent(is_transposed ? product.m : product.n)) {}

  __device__ std::uint32_t count() const { return grid().count(); }

  __device__ Tile at(std::uint32_t item) const {
    const auto own = grid().at(0, item);
    const auto row = static_cast<int>(own.row);
    const auto col = static_cast<int>(own.col);
    if (arguments_.cluster_blocks == 1) return {row, col, false};
    const int rank = rank_of_block(arguments_);
    const int paired_rows = (rows_ + consumer_rows - 1) / (2 * tile_m) * 2;
    if (row >= paired_rows) return {row, 2 * col + rank, false};
    return {row - row % 2 + rank, 2 * col + row % 2, true};
  }

 private:
  __device__ core::TileGrid<std::uint32_t> grid() const {
    const std::uint32_t down = core::ceil_div(rows_, tile_m);
    const std::uint32_t across = core::ceil_div(cols_, tile_n);
    return {1, down, arguments_.cluster_blocks == 1 ? across : core::ceil_div(across, 2),
            min(down, arguments_.band_rows)};
  }

  const Arguments& arguments_;

 public:
  const bool is_transposed;

 private:
  int rows_;
  int cols_;
};

/// Sends a word to the same place in the cluster's second block, and counts it at a barrier there.
__device__ __forceinline__ void mail_to_partner(SharedAddress to, std::uint64_t word,
                                                SharedAddress barrier) {
  asm volatile(
      "{ .reg .b32 place, counter;\n"
      "mapa.shared::cluster.u32 place, %0, 1; mapa.shared::cluster.u32 counter, %2, 1;\n"
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b64 [place], %1, [counter]; }" ::
          "r"(to),
      "l"(word), "r"(barrier)
      : "memory");
}

/// It has few registers, so it keeps what it can in shared memory.
template <int ElementBytes>
class Scheduler {
 public:
  __device__ explicit Scheduler(const Arguments& arguments) : arguments_(arguments) {}

  __device__ __forceinline__ void run() const {
    const auto* const blank = reinterpret_cast<const std::uint32_t*>(&arguments_.blank_map);
    for (CUtensorMap& draft : memory().drafts)
      reinterpret_cast<std::uint32_t*>(&draft)[lane()] = blank[lane()];
    memory().cursors[lane()] = {};
    std::uint64_t item = blockIdx.x >> arguments_.cluster_blocks / 2;
#pragma unroll 1
    for (Turn turn;; turn.advance()) {
      turn.wait_for_last_lap(memory().done);
      Job& job = memory().jobs[turn.slot()];
      const auto [index, tile] = find(item);
      const bool is_job = index < arguments_.count;
      if (is_job) {
        fetch_product(index);
        describe(job, index, tile);
        publish_maps(job, maps_of(arguments_, turn));
      } else if (lane() == 0) {
        job.steps = Job::no_more;
      }
      turn.arrive_as_warp(memory().posted);
      if (!is_job) return;
      item = next_item(turn.slot() % 2);
    }
  }

 private:
  using Found = common::RangeTiles::Found;

  /// Addresses that were derived from it outside the loop would take registers.
  static __device__ std::uint32_t lane() { return fresh_lane(); }

  __device__ const Group<void>* groups() const {
    return static_cast<const Group<void>*>(arguments_.lists.groups);
  }

  /// The first block draws when the producers of the whole cluster want more. By then its partner
  /// has read the last ticket.
  __device__ __forceinline__ std::uint64_t next_item(std::uint32_t parity) const {
    Memory& own = memory();
    if (rank_of_block(arguments_) == 1) {
      if (lane() == 0) arrive_expecting(address_of(own.mailed), sizeof own.ticket);
      wait_for_phase(address_of(own.mailed), parity);
      return own.ticket;
    }
    wait_for_phase(address_of(own.wanted), parity);
    std::uint64_t item = gridDim.x >> arguments_.cluster_blocks / 2;
    if (lane() == 0) {
      item += atomicAdd(reinterpret_cast<unsigned long long*>(arguments_.tickets), 1);
      if (arguments_.cluster_blocks > 1)
        mail_to_partner(address_of(own.ticket), item, address_of(own.mailed));
    }
    return __shfl_sync(all_lanes, item, 0);
  }

  /// Items only rise, so the search goes on from the range of groups where it last ended.
  __device__ __forceinline__ Found find(std::uint64_t item) const {
    if (groups() == nullptr) {
      const std::uint32_t each = Items(arguments_, arguments_.first).count();
      const auto known = static_cast<std::uint32_t>(item);
      return {known / each, known % each};
    }
    auto& [range, before_range, range_end] = memory().cursors[lane()];
#pragma unroll 1
    while (item - before_range >= range.count()) {
      if (range_end >= arguments_.count) return {arguments_.count, 0};
      before_range += range.count();
      const std::uint32_t counted = range_end + lane();
      range = common::RangeTiles(
          counted < arguments_.count ? Items(arguments_, groups()[counted]).count() : 0);
      range_end += common::groups_per_range;
    }
    const auto [group, tile] = range.find(item - before_range);
    return {range_end - common::groups_per_range + group, tile};
  }

  template <class Void>
  static __device__ Void* moved(Void* data, std::int64_t bytes) {
    return reinterpret_cast<Void*>(reinterpret_cast<std::uintptr_t>(data) + bytes);
  }

  __device__ __forceinline__ void fetch_product(std::uint32_t index) const {
    Group<void>& product = memory().product;
    const Group<void>* const from = groups() != nullptr ? groups() + index : &arguments_.first;
    if (lane() < sizeof product / sizeof(std::uint64_t)) {
      reinterpret_cast<std::uint64_t*>(&product)[lane()] =
          reinterpret_cast<const std::uint64_t*>(from)[lane()];
    }
    __syncwarp();
    if (groups() != nullptr || lane() != 0) return;
    const auto of_batch = [&]<class Void>(Void* first, Void* const* list, std::int64_t bytes) {
      return list != nullptr ? list[index] : moved(first, index * bytes);
    };
    const core::MatrixLists& lists = arguments_.lists;
    product.a.data = of_batch(product.a.data, lists.a, arguments_.a_batch_stride * ElementBytes);
    product.b.data = of_batch(product.b.data, lists.b, arguments_.b_batch_stride * ElementBytes);
    product.c.data = of_batch(product.c.data, lists.d,
                              arguments_.epilogue.d.batch_stride * arguments_.d_element_bytes);
  }

  __device__ __forceinline__ void describe(Job& job, std::uint32_t index,
                                           std::uint32_t item) const {
    static_assert(sizeof job.epilogue <= warp_lanes * sizeof(std::uint64_t));
    if (lane() < sizeof job.epilogue / sizeof(std::uint64_t)) {
      reinterpret_cast<std::uint64_t*>(&job.epilogue)[lane()] =
          reinterpret_cast<const std::uint64_t*>(&arguments_.epilogue)[lane()];
    }
    __syncwarp();
    const Items items(arguments_, memory().product);
    if (lane() == 0) describe_output(job, index, items.is_transposed);
    __syncwarp();
    const Items::Tile tile = items.at(item);
    if (lane() < 2) describe_side(job, lane(), tile);
    __syncwarp();
    if (lane() == 0) {
      // A block with no columns of its own still loads its share of A for its partner.
      const bool is_void = tile.shares_b && job.sides[1].rows == 0;
      job.steps = is_void ? 0 : core::ceil_div(job.depth, tile_k_bytes / ElementBytes);
    }
  }

  __device__ __forceinline__ void describe_output(Job& job, std::uint32_t index,
                                                  bool is_transposed) const {
    const Group<void>& product = memory().product;
    core::Epilogue& epilogue = job.epilogue;
    job.index = index;
    job.is_transposed = is_transposed;
    job.depth = core::apply_factors(product, arguments_.post_ops, index, epilogue);
    Matrix& d = epilogue.d;
    d.data = product.c.data;
    d.cols = is_transposed ? product.m : product.n;
    d.row_stride = is_transposed ? product.c.col_stride : product.c.row_stride;
    d.col_stride = is_transposed ? product.c.row_stride : product.c.col_stride;
    ConstMatrix& c = epilogue.c;
    if (groups() == nullptr && arguments_.lists.d == nullptr) {
      c.data = moved(c.data, index * c.batch_stride * size_bytes(c.element));
      return;
    }
    c.data = d.data;
    c.row_stride = d.row_stride;
    c.col_stride = d.col_stride;
  }

  __device__ __forceinline__ void describe_side(Job& job, int which, Items::Tile tile) const {
    const Group<void>& product = memory().product;
    Side& side = job.sides[which];
    const bool is_b = (which == 1) != job.is_transposed;
    const Strided<const void>& matrix = is_b ? product.b : product.a;
    const int most_rows = which == 0 ? tile_m : tile_n;
    const int extent = core::group_extent(is_b ? product.n : product.m);
    side.first = (which == 0 ? tile.row : tile.col) * most_rows;
    side.rows = max(min(extent - side.first, most_rows), 0);
    side.row_stride_bytes = (is_b ? matrix.col_stride : matrix.row_stride) * ElementBytes;
    side.k_stride_bytes = (is_b ? matrix.row_stride : matrix.col_stride) * ElementBytes;
    side.data = static_cast<const std::byte*>(matrix.data) + side.first * side.row_stride_bytes;
    side.load = load_for(side, extent, job.depth);

    const bool is_shared = arguments_.cluster_blocks > 1 && tile.shares_b == (which == 1);
    const int share = is_shared ? most_rows / 2 : most_rows;
    const int loaded = side.load == Load::gathered ? 0 : side.rows;
    side.receivers = is_shared ? 2 : 1;
    side.own_first = is_shared ? rank_of_block(arguments_) * share : 0;
    side.own_rows = max(min(loaded - side.own_first, share), 0);
    side.arriving_bytes =
        (side.load == Load::mn_major ? core::round_up(loaded, box_side) : loaded) * tile_k_bytes;
    if (side.own_rows > 0 && job.depth > 0) draft_map(side, job.depth, memory().drafts[which]);
  }

  static __device__ __forceinline__ Load load_for(const Side& side, int rows, int depth) {
    const auto suits_tma = [&](std::int64_t inner_bytes, int length, std::int64_t outer_bytes,
                               int lines) {
      return reinterpret_cast<std::uintptr_t>(side.data) % tma_alignment_bytes == 0 &&
             (inner_bytes == ElementBytes || length == 1) &&
             (lines == 1 || (outer_bytes > 0 && outer_bytes < std::int64_t{1} << 40 &&
                             outer_bytes % tma_alignment_bytes == 0));
    };
    if (suits_tma(side.k_stride_bytes, depth, side.row_stride_bytes, rows)) return Load::k_major;
    return ElementBytes == 2 && suits_tma(side.row_stride_bytes, rows, side.k_stride_bytes, depth)
               ? Load::mn_major
               : Load::gathered;
  }

  /// A map has only the block's own rows, so no K-major box has any to pad.
  static __device__ __forceinline__ void draft_map(const Side& side, int depth,
                                                   const CUtensorMap& draft) {
    const std::byte* const data = side.data + side.own_first * side.row_stride_bytes;
    MappedLines lines =
        side.load == Load::k_major
            ? MappedLines{data, side.row_stride_bytes, depth, side.own_rows, side.own_rows}
            : MappedLines{data, side.k_stride_bytes, side.own_rows, depth, box_side};
    if (lines.count == 1) lines.stride_bytes = tma_alignment_bytes;
    redraft_map(address_of(draft), lines);
  }

  static __device__ __forceinline__ void publish_maps(const Job& job, CUtensorMap* maps) {
    __syncwarp();
    if (uniform(job.steps) == 0) return;
    for (int which = 0; which < 2; ++which)
      publish_map(maps + which, address_of(memory().drafts[which]));
    if (lane() != 0) return;
    for (int which = 0; which < 2; ++which) acquire_map(maps + which);
    for (int which = 0; which < 2; ++which) prefetch_map(maps[which]);
  }

  const Arguments& arguments_;
};

}  // namespace polygemm::wgmma::listed
