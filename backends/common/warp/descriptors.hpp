// Describes the instances of the warp-level loops to the planner.
#pragma once

#include "backends/common/warp/instances.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::warp {

/// The part of a descriptor that all warp-level kernels have in common. `rate` is in operations per
/// processor and cycle, and `staged_bits` is the room that a code has in a stage. It counts only
/// the matrix instructions' cycles; the caller adds the rest from its table of costs.
template <class Family>
core::KernelDescriptor descriptor_of(const Family& family, const Instance& instance, int index,
                                     double rate, int staged_bits) {
  const BlockShape& shape = instance.shape;
  const int depth = tile_k_bytes * 8 / staged_bits;
  const double outputs = shape.m * shape.n;
  core::KernelDescriptor descriptor{};
  descriptor.name = name_of(family.name, shape);
  descriptor.instruction = family.instruction;
  descriptor.elements = {family.elements.begin(), family.elements.end()};
  descriptor.feed = {.alignment_bytes = shape.takes_mn_major ? word_bytes : core::chunk_bytes,
                     .rows_may_be_contiguous = shape.takes_mn_major};
  descriptor.tile = {.m = shape.m, .n = shape.n, .k = depth, .band_rows = tile_band_rows};
  descriptor.largest_extent = largest_extent;
  descriptor.cycles_per_k_tile = 2 * outputs * depth / rate;
  descriptor.variant = index;
  descriptor.kind = shape.takes_groups() ? core::KernelKind::grouped : core::KernelKind::dense;
  const Element element = instance.a.element;
  const bool has_spans = takes_spans(shape, size_bytes(element), element == Element::i8);
  descriptor.extensions =
      core::Extensions{}
          .with(core::Extension::spans, has_spans)
          .with(core::Extension::split_k)
          .with(core::Extension::post_ops, fuses_post_ops(shape, size_bytes(element)))
          .with(core::Extension::stream_k, shape.has_stream_k)
          .with(core::Extension::residues, element == Element::i8);
  return descriptor;
}

/// Adjusts a complete descriptor for the direct loop, or for one that gathers its operands.
core::KernelDescriptor fitted_to_its_loop(core::KernelDescriptor descriptor,
                                          const BlockShape& shape);

/// Adds what it costs to join the parts of a tile that stream-K shares.
void add_stream_k_costs(core::KernelDescriptor& descriptor);

/// Adjusts a descriptor for a kernel that loads aligned operands through `GatherStaging`.
void fit_to_register_staging(core::KernelDescriptor& descriptor, const BlockShape& shape);

/// Nobody has published how the sparse instructions round. They are taken to add the kept terms as
/// the dense ones would.
inline void make_sparse(core::KernelDescriptor& descriptor) {
  descriptor.kind = core::KernelKind::sparse;
  descriptor.extensions = descriptor.extensions.with(core::Extension::residues, false)
                              .with(core::Extension::spans, false)
                              .with(core::Extension::post_ops, false);
  if (descriptor.arithmetic.aligns())
    descriptor.arithmetic.basis = core::Arithmetic::Basis::assumed;
}

/// The group of elements that `WarpEpilogue` gives to one lane, and so rounds alike.
inline core::EpilogueRounding epilogue_rounding_of(const BlockShape& shape, int lanes,
                                                   int atom_rows, Element accumulator) {
  const int cols = core::chunk_bytes / size_bytes(accumulator);
  return {atom_rows, lanes * cols * shape.warps_n / shape.n, cols};
}

}  // namespace polygemm::warp
