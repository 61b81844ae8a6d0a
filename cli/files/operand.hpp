#pragma once

#include <string>

#include "interop/files/tensor.hpp"

namespace polygemm::cli {

/// Reads `x.npy`, `x.mtx` or `x.mtx.gz`; or `x.npz`, `model.safetensors` or its index, each perhaps
/// with `:name`.
StoredOperand read_operand(const std::string& source, bool may_lack_scales);

}  // namespace polygemm::cli
