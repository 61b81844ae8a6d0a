#pragma once

#include <string>

#include "cli/files/tensor.hpp"

namespace polygemm::cli {

/// Reads `x.npy`, `x.mtx`, or `model.safetensors` or its index, either perhaps with `:tensor`.
StoredOperand read_operand(const std::string& source, bool may_lack_scales);

}  // namespace polygemm::cli
