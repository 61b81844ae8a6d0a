// Describes the kernels of this folder to the planner.
#include "backends/common/warp/descriptors.hpp"

#include <algorithm>
#include <vector>

#include "backends/cuda/generations.hpp"
#include "backends/cuda/mma/table.hpp"
#include "backends/descriptors.hpp"
#include "core/base/text.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::mma {
namespace {

/// The order in which the direct loop's atoms take K. The four lanes of a group hold adjacent
/// chunks, and feed one word, or one double, at a time.
std::vector<int> order_of_chunks(int element_bytes) {
  constexpr int step_bytes = 4 * core::chunk_bytes;
  const int unit = std::max(element_bytes, 4);
  std::vector<int> order;
  for (int byte = 0; byte < warp::tile_k_bytes; byte += element_bytes) {
    const int fed = byte % step_bytes / unit;
    order.push_back(
        (byte - byte % step_bytes + fed % 4 * core::chunk_bytes + fed / 4 * unit + byte % unit) /
        element_bytes);
  }
  return order;
}

core::Sequence sequence_of(const Family& family) {
  const Element element = family.elements.begin()->element;
  const bool promotes =
      family.atom == AtomKind::fp8 || (family.atom == AtomKind::sparse && element == Element::e4m3);
  core::Sequence sequence{.cut_tile_first = family.copy != Copy::boxes,
                          .promote_terms = promotes ? warp::tile_k_bytes : 0};
  if (family.copy == Copy::none) {
    sequence.order = order_of_chunks(size_bytes(element));
  } else if (element == Element::f64 && family.atom != AtomKind::fma) {
    sequence.order = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15};
  }
  return sequence;
}

/// The peak rate of the family's instruction, in operations per processor and cycle.
double rate_of(const Family& family, const Generation& generation, const core::CostTable& costs) {
  const Element element = family.elements.begin()->element;
  const double by_width = costs["mma.f16_rate"] * 16 / size_bits(element);
  switch (family.atom) {
    case AtomKind::narrow:
    case AtomKind::wmma:
    case AtomKind::narrow_m8:
    case AtomKind::packed: return by_width;
    case AtomKind::sparse: return 2 * by_width;
    case AtomKind::spread: return by_width * size_bits(element) / 8;
    case AtomKind::fp8: return costs["mma.f16_rate"] * costs["mma.fp8_speedup"];
    case AtomKind::f64_m8: return costs["mma.f64_rate"] / (generation.sm >= 90 ? 2 : 1);
    case AtomKind::f64_m16: return costs["mma.f64_rate"];
    case AtomKind::fma:
      return element == Element::f64 ? costs["mma.f64_rate"] : costs["mma.f32_rate"];
  }
  return 0;
}

/// Adds the costs of a kernel that stages its tiles by TMA or `cp.async`.
void add_overheads(core::KernelDescriptor& descriptor, const Family& family,
                   const warp::BlockShape& shape, const core::CostTable& costs) {
  const double outputs = shape.m * shape.n;
  const bool has_tma = family.copy == Copy::boxes;
  if (shape.per_processor >= 3 && outputs >= 64 * 64)
    descriptor.cycles_per_k_tile *= costs["mma.three_blocks_slowdown"];
  if (!has_tma && outputs <= 32 * 64)
    descriptor.cycles_per_k_tile *= costs["mma.small_tile_slowdown"];
  descriptor.cycles_per_epilogue =
      costs["mma.epilogue_cycles"] + outputs / costs["mma.outputs_per_cycle"];
  descriptor.cycles_per_f64_epilogue = descriptor.arithmetic.accumulator == Element::f64
                                           ? descriptor.cycles_per_epilogue
                                           : costs["mma.widening_epilogue_cycles"] +
                                                 outputs * costs["mma.cycles_per_widened_output"];
  descriptor.overheads = {
      .start_cycles = costs[has_tma ? "mma.tma_start_cycles" : "mma.start_cycles"],
      .step_latency_cycles = costs["mma.load_latency_cycles"] / (family.stages(shape) - 1),
      .tile_latency_cycles = costs["mma.tile_latency_cycles"],
      .cycles_per_unaligned_output = costs["mma.cycles_per_unaligned_output"],
      .load_cost = costs["mma.load_slowdown"],
      .cut_step_cost = has_tma ? costs["mma.partial_step_loads"] : 0,
      .missed_share = costs["mma.missed_share"],
      .loads_padding = true};
}

/// The instructions for narrower elements add as those for bytes do.
core::Arithmetic arithmetic_of(const Generation& generation, Element element) {
  const Element like = size_bytes(element) > 0 ? element
                       : is_integer(element)   ? Element::i8
                                               : Element::e4m3;
  return core::arithmetic_of(generation.architecture, like, "mma.sync");
}

void add_feeds(core::KernelDescriptor& descriptor, const Family& family) {
  descriptor.feed.any_strides = family.copy == Copy::elements;
  descriptor.feed.spreads_codes = family.atom == AtomKind::spread;
  // A count of differing bits needs all of K to become a product, so it cannot use split-K.
  descriptor.extensions = descriptor.extensions.with(
      core::Extension::split_k,
      family.scales == ScaleEncoding::none && descriptor.elements.front().element != Element::pm1);
  if (family.scales == ScaleEncoding::none) return;
  descriptor.scales = {family.scales, family.scale_depth(), core::ScaleFeed::Order::k_major,
                       descriptor.tile.k / family.scale_depth()};
  if (family.atom == AtomKind::packed)
    descriptor.arithmetic.basis = core::Arithmetic::Basis::assumed;
}

core::KernelDescriptor descriptor_of(const Generation& generation, const core::CostTable& costs,
                                     int index) {
  const warp::Instance& instance = instances.at(index);
  const warp::BlockShape& shape = instance.shape;
  const Family& family = families.at(instance.family);
  const double share = family.copy == Copy::boxes ? 1 : costs["mma.share_without_tma"];
  core::KernelDescriptor descriptor =
      warp::descriptor_of(family, instance, index, rate_of(family, generation, costs) * share,
                          family.atom == AtomKind::spread ? 8 : size_bits(instance.a.element));
  descriptor.name = core::text(descriptor.name, ".", generation.suffix());
  descriptor.backend = "cuda";
  descriptor.architecture = generation.architecture;
  descriptor.evidence = family.has_run ? generation.evidence : core::Evidence::compiled;
  descriptor.is_only_by_name = !family.reach.has(generation.sm);
  descriptor.arithmetic = arithmetic_of(generation, instance.a.element);
  descriptor.sequence = sequence_of(family);
  add_feeds(descriptor, family);
  descriptor.tile.per_processor = shape.per_processor;
  descriptor.cycles_per_k_tile += costs["warp.cycles_per_iteration"];
  if (family.copy == Copy::registers) {
    warp::fit_to_register_staging(descriptor, shape);
  } else if (!shape.takes_any_operand()) {
    add_overheads(descriptor, family, shape, costs);
    warp::add_stream_k_costs(descriptor);
  }
  if (family.atom == AtomKind::sparse) warp::make_sparse(descriptor);
  descriptor.epilogue_rounding = warp::epilogue_rounding_of(
      shape, lanes, family.atom == AtomKind::fma ? 8 : 16, descriptor.arithmetic.accumulator);
  descriptor = warp::fitted_to_its_loop(descriptor, shape);
  if (!shape.is_direct()) {
    descriptor.tile.per_processor = std::min(
        descriptor.tile.per_processor, generation.shared_bytes / family.shared_bytes_of(shape));
  }
  return descriptor;
}

}  // namespace

common::FmaTarget fma_target_of(const Generation& generation) {
  const core::CostTable& costs = core::costs_of(generation.architecture).table;
  // Where there are tensor cores for f64, plain FMA has about half of their rate.
  return {"cuda",
          generation.architecture,
          generation.suffix(),
          generation.evidence,
          "fma.rn.f32",
          "fma.rn.f64",
          costs["mma.f32_rate"],
          costs["mma.f64_rate"] / (generation.sm >= 80 ? 2 : 1),
          generation.shared_bytes};
}

void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  for (const Generation& generation : generations) {
    const core::CostTable& costs = core::costs_of(generation.architecture).table;
    for (int index = 0; index < std::ssize(instances); ++index) {
      const warp::Instance& instance = instances.at(index);
      const Family& family = families.at(instance.family);
      const bool is_offered = family.reach.has(generation.sm) ||
                              (generation.sm == 90 && family.reach.is_testable_on_hopper);
      // On sm_120, Hopper's form of the TMA load compiles to a call of a slow routine.
      if (generation.sm == 120 && family.copy == Copy::boxes &&
          family.reach == reaches::from_hopper)
        continue;
      if (instance.starts_descriptor && is_offered &&
          family.shared_bytes_of(instance.shape) <= generation.shared_bytes)
        descriptors.push_back(descriptor_of(generation, costs, index));
    }
    common::append_shallow_descriptors(fma_target_of(generation), descriptors);
  }
}

}  // namespace polygemm::mma
