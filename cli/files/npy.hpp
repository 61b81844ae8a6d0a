// NumPy's .npy files, versions 1 to 3.
#pragma once

#include "interop/files/file.hpp"
#include "interop/files/tensor.hpp"

namespace polygemm::cli {

/// Integers that no kernel takes are read as f64, and refused if that would round them.
Tensor read_npy(Input& file);

/// NumPy has no bf16, so such values are written as the float32 that equal them.
void write_npy(const Tensor& tensor, OutputFile& file);

}  // namespace polygemm::cli
