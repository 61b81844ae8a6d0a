#pragma once

#include <string>

#include "cli/files/file.hpp"
#include "cli/files/tensor.hpp"

namespace polygemm::cli {

/// Reads one tensor, and the scales that stand beside it under a conventional name. An empty `name`
/// means the file's only matrix. Nothing else of the file is read.
StoredOperand read_safetensors(InputFile& file, const std::string& name);

}  // namespace polygemm::cli
