// The names and shapes in which checkpoints hold a quantised matrix. docs/command-line.md lists
// them.
#pragma once

#include <string>

#include "cli/files/archive.hpp"

namespace polygemm::cli {

/// Reads one tensor, and the scales that stand beside it. An empty `name` means the file's only
/// matrix. Nothing else of the file is read.
StoredOperand read_checkpoint(const std::string& path, const std::string& name,
                              bool may_lack_scales);

/// `operand` must be row-major, with K along its rows.
void write_checkpoint(StoredOperand operand, OutputFile& file);

}  // namespace polygemm::cli
