// Builds the tensor maps that describe matrices to TMA.
#pragma once

#include <cuda.h>

#include "backends/cuda/operand_maps.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm::cuda {

bool is_batched(const ConstMatrix& matrix);

/// Whether TMA must load the operand as its transpose, because K is not its contiguous axis.
bool is_mn_major(const ConstMatrix& operand);

/// The type that moves an element's bits unchanged.
CUtensorMapDataType bits_of(Element element);

/// Boxes are `box_rows` high and `box_bytes` wide, and swizzled if that is 64 or 128. `matrix` must
/// have aligned rows.
CUtensorMap tensor_map(const ConstMatrix& matrix, CUtensorMapDataType type, int box_rows,
                       int box_bytes = 128);

/// The same for a K-major operand whose last box may be shorter.
OperandMaps operand_maps(const ConstMatrix& operand, CUtensorMapDataType type, int box_rows,
                         int box_bytes);

/// For a K-major operand that meets `feed`, which says whether f32 is rounded and codes are
/// unpacked.
CUtensorMap operand_map(const ConstMatrix& operand, const core::Feed& feed, int box_rows);

/// Moves a map from the matrix at `from` to one of the same layout at `to`.
void follow(CUtensorMap& map, const void* from, const void* to);
void follow(OperandMaps& maps, const void* from, const void* to);

}  // namespace polygemm::cuda
