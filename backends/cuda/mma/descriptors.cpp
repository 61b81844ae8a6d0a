// Describes the kernels of this folder to the planner.
#include "backends/common/warp/descriptors.hpp"

#include <algorithm>
#include <vector>

#include "backends/cuda/generations.hpp"
#include "backends/cuda/mma/table.hpp"
#include "backends/descriptors.hpp"
#include "core/base/text.hpp"

namespace polygemm::mma {
namespace {

/// The four lanes of a group hold neighbouring chunks, and feed one word, or one double, at a time.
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

/// Of the rate, as measured on Hopper. Copies by `cp.async` take issue slots from the products.
constexpr double share_left_by(Copy copy) { return copy == Copy::boxes ? 1 : 0.96; }

double rate_of(const Family& family, const Generation& generation) {
  const Element element = family.elements.begin()->element;
  const double by_width = generation.f16_rate * 16 / size_bits(element);
  switch (family.atom) {
    case AtomKind::narrow:
    case AtomKind::wmma:
    case AtomKind::narrow_m8:
    case AtomKind::packed: return by_width;
    case AtomKind::sparse: return 2 * by_width;
    case AtomKind::spread: return by_width * size_bits(element) / 8;
    // Only Ada and its consumer successors multiply FP8 as such; the others widen it first.
    case AtomKind::fp8: return generation.f16_rate * (generation.f16_rate < 1000 ? 1.6 : 0.7);
    case AtomKind::f64_m8: return generation.f64_rate / (generation.sm >= 90 ? 2 : 1);
    case AtomKind::f64_m16: return generation.f64_rate;
    case AtomKind::fma: return element == Element::f64 ? generation.f64_rate : generation.f32_rate;
  }
  return 0;
}

void add_overheads(core::KernelDescriptor& row, const Family& family,
                   const warp::BlockShape& shape) {
  const double outputs = shape.m * shape.n;
  // Three blocks hide each other's barriers entirely.
  if (shape.per_processor >= 3 && outputs >= 64 * 64) row.cycles_per_k_tile *= 0.93;
  row.cycles_per_epilogue = 220 + outputs / 8.5;
  row.cycles_per_f64_epilogue =
      row.arithmetic.accumulator == Element::f64 ? row.cycles_per_epilogue : 300 + outputs;
  row.overheads = {.start_cycles = family.copy == Copy::boxes ? 1640.0 : 1300.0,
                   // A trip to memory, shared among the stages that are in flight.
                   .step_latency_cycles = 960.0 / (family.stages(shape) - 1),
                   .tile_latency_cycles = 2300,
                   .cycles_per_unaligned_output = 0.19,
                   .load_cost = 0.72,
                   .cut_step_cost = family.copy == Copy::boxes ? 5.5 : 0,
                   .missed_share = 0.05,
                   .loads_padding = true};
}

/// The instructions for narrower elements add as those for bytes do.
core::Arithmetic arithmetic_of(const Generation& generation, Element element) {
  const Element like = size_bytes(element) > 0 ? element
                       : is_integer(element)   ? Element::i8
                                               : Element::e4m3;
  return core::arithmetic_of(generation.architecture, like, "mma.sync");
}

void add_feeds(core::KernelDescriptor& row, const Family& family) {
  row.feed.any_strides = family.copy == Copy::elements;
  row.feed.spreads_codes = family.atom == AtomKind::spread;
  // A count of differing bits needs all of K to become a product.
  row.extensions = row.extensions.with(
      core::Extension::split_k,
      family.scales == ScaleEncoding::none && row.elements.front().element != Element::pm1);
  if (family.scales == ScaleEncoding::none) return;
  row.scales = {family.scales, family.scale_depth(), core::ScaleFeed::Order::k_major,
                row.tile.k / family.scale_depth()};
  if (family.atom == AtomKind::packed) row.arithmetic.basis = core::Arithmetic::Basis::assumed;
}

core::KernelDescriptor row_of(const Generation& generation, int index) {
  const warp::Instance& instance = instances.at(index);
  const warp::BlockShape& shape = instance.shape;
  const Family& family = families.at(instance.family);
  core::KernelDescriptor row = warp::row_of(
      family, instance, index, rate_of(family, generation) * share_left_by(family.copy),
      family.atom == AtomKind::spread ? 8 : size_bits(instance.a.element));
  row.name = core::text(row.name, ".", generation.suffix());
  row.backend = "cuda";
  row.architecture = generation.architecture;
  row.evidence = family.has_run ? generation.evidence : core::Evidence::compiled;
  row.is_only_by_name = !family.reach.has(generation.sm);
  row.arithmetic = arithmetic_of(generation, instance.a.element);
  row.sequence = sequence_of(family);
  add_feeds(row, family);
  row.tile.per_processor = shape.per_processor;
  if (family.copy == Copy::registers) {
    warp::fit_to_register_staging(row, shape);
  } else if (!shape.takes_any_operand()) {
    add_overheads(row, family, shape);
  }
  if (family.atom == AtomKind::sparse) warp::make_sparse(row);
  row.finishing = warp::finishing_of(shape, lanes, family.atom == AtomKind::fma ? 8 : 16,
                                     row.arithmetic.accumulator);
  row = warp::fitted_to_its_loop(row, shape);
  if (!shape.is_direct()) {
    row.tile.per_processor =
        std::min(row.tile.per_processor, generation.shared_bytes / family.shared_bytes_of(shape));
  }
  return row;
}

}  // namespace

void append_descriptors(std::vector<core::KernelDescriptor>& rows) {
  for (const Generation& generation : generations) {
    for (int index = 0; index < std::ssize(instances); ++index) {
      const warp::Instance& instance = instances.at(index);
      const Family& family = families.at(instance.family);
      const bool is_listed = family.reach.has(generation.sm) ||
                             (generation.sm == 90 && family.reach.is_testable_on_hopper);
      // There, Hopper's form of the copy becomes a call of a slow routine.
      if (generation.sm == 120 && family.copy == Copy::boxes &&
          family.reach == reaches::from_hopper)
        continue;
      if (instance.starts_row && is_listed &&
          family.shared_bytes_of(instance.shape) <= generation.shared_bytes)
        rows.push_back(row_of(generation, index));
    }
    // Where there are tensor cores for f64, plain FMA has about half of their rate.
    common::append_shallow_descriptors(
        {"cuda", generation.architecture, generation.suffix(), generation.evidence, "fma.rn.f32",
         "fma.rn.f64", generation.f32_rate, generation.f64_rate / (generation.sm >= 80 ? 2 : 1)},
        rows);
  }
}

}  // namespace polygemm::mma
