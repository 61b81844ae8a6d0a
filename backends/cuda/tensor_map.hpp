// Describes matrices to Hopper's copy engine.
#pragma once

#include <cuda.h>

#include "polygemm/matrix.hpp"

namespace polygemm::cuda {

bool is_batched(const ConstMatrix& matrix);

/// Whether the engine must take a panel as its transpose.
bool is_mn_major(const ConstMatrix& panel);

/// The type that moves an element's bits unchanged.
CUtensorMapDataType bits_of(Element element);

/// Boxes are one swizzle of 128 bytes wide and `box_rows` high. `matrix` must have aligned rows.
CUtensorMap tensor_map(const ConstMatrix& matrix, CUtensorMapDataType type, int box_rows);

/// Points a map of the matrix at `from` to one just like it at `to`.
void follow(CUtensorMap& map, const void* from, const void* to);

}  // namespace polygemm::cuda
