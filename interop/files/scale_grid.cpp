#include "interop/files/scale_grid.hpp"

#include <algorithm>

namespace polygemm::inline files {
namespace {

std::int64_t blocks_in(std::int64_t extent, std::int64_t size) {
  return size == Block::whole ? 1 : (extent + size - 1) / size;
}

/// Whether the last blocks are partial, while whole ones of another usual size would be as many.
/// So 96 columns with two scales may have blocks of 64, or of 48.
bool has_a_rival(const Extents& values, const Block& block) {
  const std::int64_t rows = values[values.size() - 2];
  const std::int64_t count = blocks_in(values.back(), block.depth);
  if (count < 2 || values.back() % count != 0) return false;
  const std::int64_t rival = values.back() / count;
  return rival != block.depth && rival % 16 == 0 &&
         (block.rows == 1 || blocks_in(rows, rival) == blocks_in(rows, block.rows));
}

}  // namespace

Extents scales_shape(const Extents& values, const Format& format) {
  Extents shape = values;
  shape.end()[-2] = blocks_in(shape.end()[-2], format.block.rows);
  shape.back() = blocks_in(shape.back(), format.block.depth);
  return shape;
}

bool fit_scales(Tensor& scales, const Extents& needed) {
  Extents shape = scales.shape;
  const Extents one_matrix(needed.end() - 2, needed.end());
  // ModelOpt gives each block two axes of its own: [N/128, 1, K/128, 1].
  if (shape.size() == needed.size() + 2 && shape.back() == 1 && shape.end()[-3] == 1) {
    shape.pop_back();
    shape.erase(shape.end() - 2);
  }
  if (bytes_of(shape, 1, "") == 1) shape = {1, 1};
  if (shape != one_matrix && shape.size() < needed.size()) shape.resize(needed.size(), 1);
  if (shape != needed && shape != one_matrix) return false;
  scales.shape = shape;
  return true;
}

std::vector<Format> likely_formats(const Tensor& values, ScaleEncoding encoding,
                                   const Marks& marks) {
  const Format plain{values.element};
  std::vector<Format> formats;
  const auto add = [&](const Block& block) {
    const Format format = plain.per_block(block.rows, block.depth, encoding);
    if (std::ranges::count(formats, format) == 0) formats.push_back(format);
  };
  if (encoding == ScaleEncoding::f32) {
    formats = {plain.per_tensor(), plain.per_row()};
  } else {
    add(mxfp8.block);
  }
  std::ranges::for_each(marks.blocks, add);
  for (const std::int32_t size : marks.group_sizes) {
    add({1, size});
    add({size, size});
  }
  if (!marks.blocks.empty()) return formats;

  add({128, 128});
  add({1, 128});
  for (const std::int32_t size : {64, 32, 16, 256}) {
    if (!has_a_rival(values.shape, {size, size})) add({size, size});
    // Bytes with a scale for each 64 may well be pairs of 4 bits with a scale for each 128.
    if (!is_integer(values.element) && !has_a_rival(values.shape, {1, size})) add({1, size});
  }
  return formats;
}

}  // namespace polygemm::inline files
