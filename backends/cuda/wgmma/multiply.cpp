// Turns a multiply step into tensor maps and a launch.
#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "backends/cuda/built.hpp"
#include "backends/cuda/tensor_map.hpp"
#include "backends/cuda/wgmma/arguments.hpp"
#include "core/base/layout.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::wgmma {
namespace {

using core::ceil_div;
using core::has_aligned_rows;
using cuda::bits_of;
using cuda::follow;
using cuda::is_batched;
using cuda::is_mn_major;
using cuda::tensor_map;

const void* kernel_of(const core::KernelDescriptor& kernel, bool is_fused) {
  static constexpr auto finders = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{&kernel_in<Index>...};
  }(std::make_integer_sequence<int, units>());
  return finders.at(kernel.variant % units)(static_cast<Family>(kernel.variant), kernel.tile.n,
                                            is_fused);
}

/// Each of `sharers` blocks loads an equal part of a tile of `tile_rows`.
cuda::OperandMaps maps_of(const ConstMatrix& operand, int tile_rows, int sharers, int row_bytes) {
  // wgmma would truncate f32, which is biased. Loading it as TFLOAT32 rounds it first.
  const CUtensorMapDataType type =
      operand.element == Element::f32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : bits_of(operand.element);
  if (is_mn_major(operand)) {
    const CUtensorMap squares = tensor_map(transposed(operand), type, box_side / sharers);
    return {squares, squares, 0};
  }
  return cuda::operand_maps(operand, type, tile_rows / sharers, row_bytes);
}

Stages stages_of(const core::KernelDescriptor& kernel, const ConstMatrix& a, int busy_consumers) {
  const auto rows = static_cast<int>(std::min<std::int64_t>(a.rows, kernel.tile.m));
  const int a_bytes =
      kernel.is(core::KernelKind::sparse)
          ? kept_bytes + position_bytes
          : core::round_up(rows, is_mn_major(a) ? box_side : swizzle_rows) * tile_k_bytes;
  const int bytes = a_bytes + kernel.tile.n * tile_k_bytes;
  const int room =
      shared_bytes - busy_consumers * consumer_strips_bytes - 2 * most_stages * barrier_bytes;
  const int scale_bytes = scale_bytes_of(static_cast<Family>(kernel.variant), kernel.tile.n);
  // Where no tiles share their B, more loads in flight only queue at the memory, and slow it.
  const int most = a.rows <= kernel.tile.m ? most_stages / 2 : most_stages;
  return {std::min(room / (bytes + scale_bytes), most), bytes, a_bytes};
}

/// The lead of the first consumer over the second leaves the producer fewer stages to fill, which a
/// short K cannot make up for. With fewer steps of K than stages, one consumer could also lap the
/// other at their barrier.
int lead_stages(const Stages& stages, int fewest_k_tiles) {
  return fewest_k_tiles > stages.count ? std::min(3, stages.count - 1) : 0;
}

bool c_is_like_d(const core::Epilogue& epilogue) {
  const ConstMatrix& c = epilogue.c;
  return c.element == epilogue.d.element && (c.cols == 1 || c.col_stride == 1);
}

bool needs_double(const core::Epilogue& epilogue) {
  return epilogue.d.element == Element::f64 || (epilogue.beta != 0 && !c_is_like_d(epilogue)) ||
         !core::factors_fit_f32(epilogue);
}

Store store_of(const core::Epilogue& epilogue, bool has_post_ops) {
  const Matrix& d = epilogue.d;
  // TMA clips a store at 16-byte granularity, and would overwrite the neighbours of a shorter row.
  if (needs_double(epilogue) || !has_aligned_rows(d, tma_alignment_bytes) ||
      d.cols * size_bytes(d.element) % tma_alignment_bytes != 0 ||
      (epilogue.beta != 0 && !has_aligned_rows(epilogue.c, tma_alignment_bytes))) {
    return Store::by_lanes;
  }
  // Adding in 16 bits would round twice. Validation ensures that a C which starts at D is the same
  // view.
  const bool accumulates = !has_post_ops && epilogue.beta == 1 && epilogue.c.data == d.data &&
                           size_bytes(d.element) == 4;
  return accumulates ? Store::add_by_tma : Store::by_tma;
}

CUtensorMap output_map(const Matrix& d, Store store) {
  if (store == Store::by_lanes) return {};
  return tensor_map(
      d, d.element == Element::f32 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT32 : bits_of(d.element),
      strip_rows);
}

/// The tiles of K between stores of held strips. It is a power of two, and slow enough for L2 to
/// keep up if K is long enough.
int k_tiles_per_strip(int k_tiles, const core::Tile& tile, const Matrix& d) {
  constexpr int slowest = 4;
  const int strips = tile.n * size_bytes(d.element) / swizzle_bytes;
  return static_cast<int>(
      std::bit_floor(static_cast<unsigned>(std::clamp(k_tiles / strips, 1, slowest))));
}

core::Launch bind(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  const core::Tile& tile = kernel.tile;
  const core::Epilogue& epilogue = step.epilogue;
  const bool reduces = step.moduli.matrices_each > 0;
  const Store store = reduces ? Store::by_tma : store_of(epilogue, step.post_ops.is_used());
  // Lanes that store D add C last, which is too late for post-ops.
  const bool in_double = needs_double(epilogue) || (step.post_ops.is_used() && epilogue.beta != 0 &&
                                                    store == Store::by_lanes);
  Matrix stored = epilogue.d;
  if (reduces) stored.cols = core::round_up(stored.cols, tma_alignment_bytes);
  const auto tiles_in = [&](std::int64_t depth) {
    return static_cast<int>(ceil_div(depth * size_bytes(step.a.element), tile_k_bytes));
  };
  const Schedule schedule = schedule_of(tile, step, tiles_in(step.b.cols),
                                        tiles_in(step.split_k.depth), stream.processors);
  const auto busy_consumers =
      static_cast<int>(ceil_div(std::min<std::int64_t>(step.a.rows, tile.m), consumer_rows));
  const Stages stages = stages_of(kernel, step.a, busy_consumers);
  const bool loads_c = epilogue.beta != 0 && !in_double && store != Store::add_by_tma;
  const bool has_one_factor = !loads_c && store != Store::by_lanes &&
                              epilogue.a_scales.is_uniform() && epilogue.b_scales.is_uniform();
  const bool is_plain = !loads_c && store != Store::by_lanes && epilogue.alpha == 1;
  const bool wraps = epilogue.d.element == Element::i32;
  const Arguments shared{
      .a_maps = maps_of(step.a, tile.m, 1,
                        kernel.is(core::KernelKind::sparse) ? kept_row_bytes : tile_k_bytes),
      .b_maps = maps_of(step.b, tile.n, tile.cluster_m, tile_k_bytes),
      .d_map = output_map(stored, store),
      .policy = cuda::cache_policy_for(
          step, std::cmp_less_equal(schedule.grid.count(), stream.processors / tile.cluster_m)),
      .epilogue = epilogue,
      .schedule = schedule,
      .busy_consumers = busy_consumers,
      .stages = stages,
      .lead_stages = busy_consumers > 1 ? lead_stages(stages, schedule.last_k_tiles) : 0,
      .k_tiles_per_strip = k_tiles_per_strip(schedule.k_tiles, tile, epilogue.d),
      .d_element_bytes = size_bytes(epilogue.d.element),
      .alpha = static_cast<float>(epilogue.alpha),
      .beta = static_cast<float>(epilogue.beta),
      .wrapped_alpha = wraps ? core::wrap_to_32_bits(epilogue.alpha) : 0,
      .wrapped_beta = wraps ? core::wrap_to_32_bits(epilogue.beta) : 0,
      .a_element = step.a.element,
      .b_element = step.b.element,
      .a_is_mn_major = is_mn_major(step.a),
      .b_is_mn_major = is_mn_major(step.b),
      .a_is_batched = is_batched(step.a),
      .b_is_batched = is_batched(step.b),
      .has_one_factor = has_one_factor,
      .is_unscaled =
          is_plain && epilogue.a_scales.data == nullptr && epilogue.b_scales.data == nullptr,
      .is_plain = is_plain,
      .finishes_in_double = in_double,
      .store = store,
      .loads_c = loads_c,
      .prefetches_c = epilogue.beta != 0 && c_is_like_d(epilogue),
      .post_ops = step.post_ops,
      .a_blocks = step.a_blocks,
      .b_blocks = step.b_blocks,
      .predicate = step.predicate,
      .has_row_scales = step.has_row_scales,
      .moduli = step.moduli,
      .spans = step.spans,
      .split_k = step.split_k,
      .last_resort = step.last_resort != nullptr ? *step.last_resort : core::ExactStep{},
  };
  SparseArguments arguments{shared, {}, is_batched(step.positions)};
  if (kernel.is(core::KernelKind::sparse)) {
    arguments.positions_map =
        tensor_map(step.positions, bits_of(Element::u8), tile.m, position_row_bytes);
  }
  const void* function = kernel_of(kernel, step.post_ops.is_used() || reduces);
  cuda::allow_shared_memory(function, shared_bytes);
  const cuda::Geometry geometry{schedule.blocks, block_threads, shared_bytes, tile.cluster_m};
  return [=, a = step.a.data, b = step.b.data,
          positions = step.positions.data](const core::MultiplyStep& now) mutable {
    follow(arguments.a_maps, std::exchange(a, now.a.data), now.a.data);
    follow(arguments.b_maps, std::exchange(b, now.b.data), now.b.data);
    follow(arguments.positions_map, std::exchange(positions, now.positions.data),
           now.positions.data);
    if (store != Store::by_lanes)
      follow(arguments.d_map, arguments.epilogue.d.data, now.epilogue.d.data);
    arguments.epilogue = now.epilogue;
    place(arguments.schedule, now.stream_k.workspace);
    arguments.a_blocks.data = now.a_blocks.data;
    arguments.b_blocks.data = now.b_blocks.data;
    arguments.alpha = static_cast<float>(now.epilogue.alpha);
    arguments.beta = static_cast<float>(now.epilogue.beta);
    cuda::launch(function, geometry, stream, &arguments);
  };
}

const cuda::Built<cuda::Binder> binder({"wgmma.", bind});

}  // namespace
}  // namespace polygemm::wgmma
