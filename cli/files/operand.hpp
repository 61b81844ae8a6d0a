#pragma once

#include <string>

#include "cli/files/tensor.hpp"

namespace polygemm::cli {

/// Reads `x.npy`, `model.safetensors` or `model.safetensors:tensor`. `may_widen` says that the
/// values will be converted, so they need not be of a type that a kernel takes.
StoredOperand read_operand(const std::string& source, bool may_widen, bool may_lack_scales);

}  // namespace polygemm::cli
