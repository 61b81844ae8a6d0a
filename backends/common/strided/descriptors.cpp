#include "backends/common/strided/descriptors.hpp"

#include <algorithm>
#include <utility>

#include "backends/common/strided/arguments.hpp"
#include "core/base/text.hpp"

namespace polygemm::strided {
namespace {

/// For the fitted loop this is the tile of two warps by two, and for a batch that of one thread.
core::Tile tile_of(const core::StridedShape& shape, Element element) {
  constexpr int usual_terms = 16;
  core::Tile tile{shape.rows, shape.cols, shape.terms};
  if (shape.loop == core::StridedLoop::fitted) tile = {2 * shape.rows, 2 * shape.cols, usual_terms};
  if (shape.loop == core::StridedLoop::tiled)
    tile = {2 * shape.rows, 2 * shape.cols, core::tiled_line_bytes / size_bytes(element)};
  if (shape.loop == core::StridedLoop::vector)
    tile = {shape.rows * shape.row_threads, shape.cols, shape.slices() * shape.terms};
  tile.per_processor = shape.per_processor;
  return tile;
}

}  // namespace

core::KernelDescriptor descriptor_of(const common::FmaTarget& target, const Entry& entry,
                                     int variant, std::string instruction, double rate) {
  core::StridedShape shape = entry.shape;
  const core::Tile tile = tile_of(shape, entry.second);
  if (shape.loop == core::StridedLoop::fitted || shape.loop == core::StridedLoop::interleaved) {
    // The hardware keeps a little shared memory for each block.
    constexpr int reserved_bytes = 1024;
    shape.shared_bytes =
        std::min(shape.shared_bytes, (target.shared_bytes + reserved_bytes) / shape.per_processor -
                                         (target.backend == "cuda" ? reserved_bytes : 0));
  }
  const int products = (is_complex(entry.first) ? 2 : 1) * (is_complex(entry.second) ? 2 : 1);
  const bool is_vector = shape.loop == core::StridedLoop::vector;
  const bool splits = is_vector || (shape.has_tiles() && !shape.takes_lists);
  return {
      .name = core::text(entry.family, ".",
                         entry.first == entry.second ? "" : core::text(name(entry.first), "-"),
                         name(entry.second), ".", tile.m, "x", tile.n, ".", target.suffix),
      .backend = target.backend,
      .architecture = target.architecture,
      .instruction = std::move(instruction),
      .evidence = target.evidence,
      .elements = {{entry.second, name(entry.second)}},
      .feed = {.any_strides = true},
      .tile = tile,
      .arithmetic = {.accumulator = entry.sums},
      .largest_extent = largest_extent,
      .cycles_per_k_tile = 2.0 * products * tile.m * tile.n * tile.k / rate,
      .cycles_per_epilogue = 0,
      .cycles_per_f64_epilogue = 0,
      .variant = variant,
      .kind = core::KernelKind::strided,
      .first_element = {entry.first, name(entry.first)},
      .extensions = core::Extensions()
                        .with(core::Extension::split_k, splits)
                        .with(core::Extension::spans, takes_spans(shape, entry.second))
                        .with(core::Extension::joins_splits, is_vector),
      .strided = shape,
      .processor_shared_bytes = target.shared_bytes,
  };
}

core::KernelDescriptor descriptor_of(const common::FmaTarget& target, const Entry& entry,
                                     int variant) {
  const bool is_double = entry.sums == Element::f64;
  return descriptor_of(target, entry, variant,
                       is_double ? target.f64_instruction : target.f32_instruction,
                       is_double ? target.f64_rate : target.f32_rate);
}

}  // namespace polygemm::strided
