// Instantiates and launches Hopper's kernels for narrow weights.
#include <array>
#include <cstdint>
#include <limits>
#include <utility>

#include "backends/cuda/built.hpp"
#include "backends/cuda/tensor_map.hpp"
#include "backends/cuda/weights/kernel.cuh"
#include "core/base/layout.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::weights {
namespace {

/// In wgmma's descriptor: the swizzle of 128 bytes, and the distance between eights of rows.
constexpr std::uint64_t activation_layout = std::uint64_t{1} << 62 | std::uint64_t{8 * 128 / 16}
                                                                         << 32;

/// Smaller weights may still be in the cache at the next call.
constexpr std::int64_t least_bytes_to_evict = 16 << 20;

template <int... Index>
auto kernels_of(std::integer_sequence<int, Index...> /*indices*/) {
  return std::array{reinterpret_cast<const void*>(weights_kernel<Index>)...};
}

bool needs_double(const core::Epilogue& epilogue) {
  const Element output = epilogue.d.element;
  return (output != Element::bf16 && output != Element::f32) || !core::factors_fit_f32(epilogue) ||
         (epilogue.beta != 0 && epilogue.c.element != output);
}

int words_per_block(const core::BlockScales& scales, int word_depth) {
  return scales.block.depth == Block::whole ? std::numeric_limits<int>::max()
                                            : scales.block.depth / word_depth;
}

bool lies_in_pairs(const ConstMatrix& matrix) {
  return matrix.cols % 2 == 0 && core::has_aligned_rows(matrix, 2 * size_bytes(matrix.element));
}

/// Whether each block has just one part of a shared tile, and a cluster for each tile fits at once.
bool suits_clusters(const wgmma::Schedule& schedule, const void* function,
                    const cuda::Geometry& geometry) {
  return schedule.shared_tiles.first_item == 0 && schedule.items == geometry.blocks &&
         geometry.blocks <=
             std::int64_t{geometry.cluster_blocks} * cuda::resident_clusters(function, geometry);
}

core::Launch bind(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  static const auto kernels = kernels_of(std::make_integer_sequence<int, instances.size()>());
  const Instance& instance = instances.at(kernel.variant);
  const void* function = kernels.at(kernel.variant);
  const core::Epilogue& epilogue = step.epilogue;
  const auto steps_in = [](std::int64_t depth) {
    return static_cast<int>(core::ceil_div(depth, step_depth));
  };
  const bool in_double = needs_double(epilogue);
  const bool is_read_once =
      step.a.rows <= instance.rows && span_bytes(step.b) > least_bytes_to_evict;
  const core::FusedPostOps& post_ops = step.post_ops;
  Arguments arguments{
      .activation_maps = operand_maps(step.a, bits_of(Element::bf16), instance.rows, step_depth),
      .weight_maps = operand_maps(core::as_rows_of_bytes(step.b), bits_of(Element::u8),
                                  instance.cols(), instance.row_bytes()),
      .activation_layout = activation_layout,
      .weight_policy = is_read_once ? CachePolicy::evict_first : CachePolicy::usual,
      .schedule = wgmma::schedule_of(kernel.tile, step, steps_in(step.a.cols),
                                     steps_in(step.split_k.depth), stream.processors),
      .cluster_blocks = core::Divisor(1),
      .activations = step.a,
      .weights = step.b,
      .scales = step.b_blocks,
      .words_per_block = instance.scaling() == Scaling::promoted
                             ? words_per_block(step.b_blocks, instance.format.block.depth)
                             : 1,
      .epilogue = epilogue,
      .post_ops = post_ops,
      .split_k = step.split_k,
      .predicate = step.predicate,
      .activations_are_batched = is_batched(step.a),
      .weights_are_batched = is_batched(step.b),
      .has_post_ops = post_ops.is_used(),
      .finishes_in_double = in_double,
      .has_more_than_col_bias = post_ops.row_bias.cols > 0 ||
                                post_ops.activation != Activation::none || post_ops.amax != nullptr,
      .stores_pairs = !in_double && epilogue.a_scales.row_stride == 0 &&
                      lies_in_pairs(epilogue.d) &&
                      (epilogue.beta == 0 || lies_in_pairs(epilogue.c)),
  };
  cuda::allow_shared_memory(function, instance.shared_bytes());
  cuda::Geometry geometry{arguments.schedule.blocks, instance.threads(), instance.shared_bytes(),
                          step.stream_k.parts};
  if (!suits_clusters(arguments.schedule, function, geometry)) geometry.cluster_blocks = 1;
  arguments.cluster_blocks = core::Divisor(geometry.cluster_blocks);
  return [=](const core::MultiplyStep& now) mutable {
    follow(arguments.activation_maps, std::exchange(arguments.activations, now.a).data, now.a.data);
    follow(arguments.weight_maps, std::exchange(arguments.weights, now.b).data, now.b.data);
    arguments.scales.data = now.b_blocks.data;
    arguments.epilogue = now.epilogue;
    arguments.post_ops = now.post_ops;
    place(arguments.schedule, now.stream_k.workspace);
    cuda::launch(function, geometry, stream, &arguments);
  };
}

const cuda::Built<cuda::Binder> binder({prefix, bind});

}  // namespace
}  // namespace polygemm::weights
