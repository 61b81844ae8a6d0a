// A matrix in a safetensors checkpoint. It is read only if all that belongs to its layer is
// understood: layer.hpp finds the tensors, conventions.hpp explains them, and marks.hpp checks what
// the checkpoint says about itself.
#pragma once

#include <string>

#include "interop/files/archive.hpp"

namespace polygemm::inline files {

/// Reads one tensor, and the scales that stand beside it. An empty `name` means the file's only
/// matrix. No other layer is read. `may_lack_scales` lets a tensor with none stand for its own
/// numbers.
StoredOperand read_checkpoint(const std::string& path, const std::string& name,
                              bool may_lack_scales);

/// `operand` must be row-major, with K along its rows.
void write_checkpoint(StoredOperand operand, OutputFile& file);

}  // namespace polygemm::inline files
