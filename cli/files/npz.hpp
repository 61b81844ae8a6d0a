// NumPy's .npz files: zip archives of .npy files, which are stored or deflated.
#pragma once

#include <string>

#include "interop/files/tensor.hpp"

namespace polygemm::cli {

/// An empty `name` means the file's only array, or its sparse matrix. No other array is read.
Tensor read_npz(const std::string& path, const std::string& name, bool may_lack_scales);

}  // namespace polygemm::cli
