// The arrays in which `scipy.sparse.save_npz` keeps a matrix.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "interop/files/file.hpp"
#include "interop/files/tensor.hpp"

namespace polygemm::cli {

/// Opens the .npy file of a name such as `indptr`. Null if there is none.
using OpenPart = std::function<std::unique_ptr<Input>(const std::string&)>;

/// As a dense `f64` or `c64` matrix, in which repeated entries add up.
Tensor read_scipy_sparse(const std::string& path, const OpenPart& open);

}  // namespace polygemm::cli
