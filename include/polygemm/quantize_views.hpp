// Conversions over Kokkos views. They are ordered on the space, and unless they say so
// do not synchronise it.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "polygemm/views.hpp"

namespace polygemm {

/// The blocks and the rotation of a new operand.
struct Along {
  KAxis k_axis = KAxis::along_rows;  ///< Along the rows for an A, and down the columns for a B.
  Rotation rotation{};
};

/// Rounds `source` into `result`, which has the same extents.
template <detail::ExecutionSpace Space, detail::ViewOperand Source, class MemorySpace>
void quantize(const Space& space, const Source& source, const Quantized<MemorySpace>& result,
              const QuantizeOptions& options = {}) {
  const detail::ProfilingRegion region("polygemm::quantize");
  quantize(detail::queue_of(space), detail::operand_of(source), detail::mutable_operand_of(result),
           options);
}

/// Views for `batch` matrices of `rows` x `cols` in `format`, for `quantize` or `gemm` to fill.
template <detail::ExecutionSpace Space>
Quantized<typename Space::memory_space> allocate(const Space& space, const Format& format,
                                                 std::int64_t rows, std::int64_t cols,
                                                 std::int64_t batch = 1, const Along& along = {}) {
  const ConstMatrix values{nullptr, format.element, rows, cols, 0, 0, batch};
  const ConstMatrix panel = along.k_axis == KAxis::down_columns ? transposed(values) : values;
  const MutableOperand layout = preferred_layout(format, panel.rows, panel.cols, panel.batch);
  const auto reserve = [&]<class Array>(Array& array, const char* label, const Matrix& matrix) {
    const std::int64_t length = matrix.row_stride * size_bits(matrix.element) / 8 /
                                static_cast<std::int64_t>(sizeof(typename Array::value_type));
    array = Array(Kokkos::view_alloc(space, std::string(label), Kokkos::WithoutInitializing),
                  matrix.batch, matrix.rows, length);
  };
  Quantized<typename Space::memory_space> result{{},     {},         {},           {},
                                                 format, panel.cols, along.k_axis, along.rotation};
  reserve(result.codes, "polygemm::codes",
          format.sparse() ? layout.compressed.kept : layout.values);
  if (format.sparse())
    reserve(result.positions, "polygemm::positions", layout.compressed.positions);
  if (format.scale == ScaleEncoding::f32) {
    const Matrix& grid = layout.scales;
    const auto size = [](std::int64_t value) { return static_cast<std::size_t>(value); };
    result.scales = decltype(result.scales)(
        Kokkos::view_alloc(space, "polygemm::scales", Kokkos::WithoutInitializing),
        Kokkos::LayoutStride(size(grid.batch), size(grid.batch_stride), size(grid.rows),
                             size(grid.row_stride), size(grid.cols), size(grid.col_stride)));
  } else if (format.scaled()) {
    reserve(result.scale_codes, "polygemm::scales", layout.scales);
  }
  if (format.tensor_scale)
    reserve(result.tensor_scales, "polygemm::tensor_scales", layout.tensor_scale);
  return result;
}

/// Rounds `source` to `format`, in new views.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
Quantized<typename Space::memory_space> quantize(const Space& space, const Source& source,
                                                 const Format& format, const Along& along = {},
                                                 const QuantizeOptions& options = {}) {
  const ConstMatrix values = detail::operand_of(source).values;
  auto result = allocate(space, format, values.rows, values.cols, values.batch, along);
  quantize(space, source, result, options);
  return result;
}

/// Copies an operand, bit for bit, into the layout that kernels read in place. What `quantize`
/// returns is in that layout already.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
Quantized<typename Space::memory_space> prepare(const Space& space, const Source& source,
                                                KAxis k_axis = KAxis::along_rows) {
  const Operand operand = detail::operand_of(source);
  return quantize(space, source, operand.format,
                  {operand.k_axis == KAxis::by_role ? k_axis : operand.k_axis, operand.rotation});
}

/// The same for one matrix of f64 or c64, which also keeps what an emulated product would make of
/// it.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
Prepared<typename Space::memory_space> prepare(const Space& space, const Source& source,
                                               KAxis k_axis, const WithResidues& options) {
  constexpr std::size_t alignment = 256;
  Operand operand = detail::operand_of(source);
  operand.k_axis = k_axis;
  const std::size_t bytes = residue_bytes(operand, options);
  const Kokkos::View<std::uint8_t*, typename Space::memory_space> residues(
      Kokkos::view_alloc(space, "polygemm::residues", Kokkos::WithoutInitializing),
      bytes + alignment);
  void* memory = residues.data();
  std::size_t room = residues.size();
  std::align(alignment, bytes, memory, room);
  return {keep_residues(detail::queue_of(space), operand, memory, options), residues};
}

/// Throws, naming the first place, unless `source` is 2:4 along K. It waits for the space.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
void validate_sparsity(const Space& space, const Source& source, KAxis k_axis = KAxis::along_rows) {
  Operand operand = detail::operand_of(source);
  if (operand.k_axis == KAxis::by_role) operand.k_axis = k_axis;
  validate_sparsity(detail::queue_of(space), operand);
}

/// Stores a matrix that is 2:4 already in its sparse format. It validates first, and so waits.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
Quantized<typename Space::memory_space> compress(const Space& space, const Source& source,
                                                 KAxis k_axis = KAxis::along_rows) {
  validate_sparsity(space, source, k_axis);
  const Operand operand = detail::operand_of(source);
  return quantize(space, source, operand.format.two_of_four(),
                  {operand.k_axis == KAxis::by_role ? k_axis : operand.k_axis, operand.rotation});
}

/// Writes the numbers that `source` stands for, with any rotation undone.
template <detail::ExecutionSpace Space, detail::ViewOperand Source, detail::ViewMatrix Values>
void dequantize(const Space& space, const Source& source, const Values& values) {
  const detail::ProfilingRegion region("polygemm::dequantize");
  dequantize(detail::queue_of(space), detail::operand_of(source), detail::matrix_of(values));
}

/// The scales of `source` as another library holds them, in new bytes.
template <detail::ExecutionSpace Space, detail::ViewOperand Source>
Kokkos::View<std::uint8_t*, typename Space::memory_space> export_scales(const Space& space,
                                                                        const Source& source,
                                                                        ScaleLayout layout) {
  const Operand operand = detail::operand_of(source);
  const Kokkos::View<std::uint8_t*, typename Space::memory_space> bytes(
      Kokkos::view_alloc(space, "polygemm::scales", Kokkos::WithoutInitializing),
      scale_bytes(operand, layout));
  export_scales(detail::queue_of(space), operand, layout, bytes.data());
  return bytes;
}

/// Fills the scales of `to`, which has K along its rows, from a contiguous view in `layout`.
template <detail::ExecutionSpace Space, detail::View Foreign, class Codes, class Scales,
          class TensorScale>
void import_scales(const Space& space, const Foreign& from, ScaleLayout layout,
                   const Scaled<Codes, Scales, TensorScale>& to) {
  const Operand operand = detail::operand_of(to);
  const std::size_t needed = scale_bytes(operand, layout);
  const std::size_t given = from.size() * sizeof(typename Foreign::value_type);
  if (given != needed || !from.span_is_contiguous()) {
    throw Error(ErrorCode::invalid_argument,
                "the scales take " + std::to_string(needed) +
                    " contiguous bytes in that layout, but the view has " + std::to_string(given));
  }
  const auto shape_of = [](const ConstMatrix& m) {
    return Matrix{nullptr, m.element, m.rows, m.cols, 0, 0, m.batch};
  };
  import_scales(detail::queue_of(space), from.data(), layout,
                {shape_of(operand.values), to.format, detail::matrix_of(to.scales),
                 shape_of(operand.tensor_scale)});
}

}  // namespace polygemm
