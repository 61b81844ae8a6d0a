// Describes the kernels of this folder to the planner.
#include "backends/common/warp/descriptors.hpp"

#include <vector>

#include "backends/descriptors.hpp"
#include "backends/hip/skinny/table.hpp"

namespace polygemm::skinny::amd {
namespace {

/// An instruction takes a run of terms from each group of lanes.
std::vector<int> order_of_terms(const Instance& instance) {
  const int depth = instance.family().shape.depth;
  const int run = depth / lane_groups;
  std::vector<int> order;
  for (int fed = 0; fed < instance.tile_k(); ++fed) {
    const int turn = fed % step_depth / (lane_groups * turn_terms);
    const int place = (fed / depth * run + fed % run) % turn_terms;
    order.push_back(fed / step_depth * step_depth +
                    instance.eight_of(turn, fed % depth / run) * turn_terms +
                    (instance.looks_up() ? place % 4 * 2 + place / 4 : place));
  }
  return order;
}

core::ScaleFeed scale_feed_of(const Instance& instance) {
  using Order = core::ScaleFeed::Order;
  return {instance.weights.scale, instance.weights.block.depth,
          instance.folds() ? Order::k_major : Order::any, instance.folds() ? warp::word_bytes : 1};
}

core::KernelDescriptor descriptor_of(int index) {
  const Instance& instance = instances.at(index);
  const wave::Family& family = instance.family();
  const warp::BlockShape& block = instance.block;
  const Element element = instance.weights.element;
  const auto [side, depth, cycles] = family.shape;
  core::KernelDescriptor descriptor{
      .name = instance.name(),
      .backend = "hip",
      .architecture = family.architecture.name,
      .instruction = family.instruction,
      .evidence = core::Evidence::emulated,
      .elements = {{element, name(element)}},
      .feed = {.alignment_bytes = warp::word_bytes, .tile_reach_bytes = wave::tile_reach_bytes},
      .tile = {.m = block.m,
               .n = block.n,
               .k = instance.tile_k(),
               .per_processor = block.per_processor,
               .band_rows = warp::tile_band_rows},
      .arithmetic = core::arithmetic_of(family.architecture.name, Element::bf16),
      .sequence = {.order = order_of_terms(instance),
                   .cut_tile_first = true,
                   .promote_terms = instance.folds() ? 0 : step_depth,
                   .lowered_bits = instance.lowered_bits()},
      .epilogue_rounding =
          warp::epilogue_rounding_of(block, family.architecture.lanes, side, Element::f32),
      // The kernel counts the bytes of K in 31 bits.
      .largest_extent = warp::largest_extent / 2,
      .cycles_per_k_tile = static_cast<double>(instance.products() * cycles),
      .cycles_per_epilogue = 0,
      .cycles_per_f64_epilogue = 0,
      .variant = index,
      .scales = scale_feed_of(instance),
      .kind = core::KernelKind::weight_only,
      .first_element = {Element::bf16, "bf16"},
      .extensions =
          core::Extensions().with(core::Extension::split_k).with(core::Extension::post_ops),
  };
  wave::add_loop_costs(descriptor);
  return descriptor;
}

}  // namespace

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (int index = 0; index < std::ssize(instances); ++index)
    descriptors.push_back(descriptor_of(index));
}

}  // namespace polygemm::skinny::amd
