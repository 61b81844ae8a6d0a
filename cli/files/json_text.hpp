#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "cli/files/file.hpp"

namespace polygemm::cli {

/// Reads text that should be JSON. It is first looked over, in little time and memory, and refused
/// if it is nested too deeply or its brackets stay open. A parsed form would take many times more.
std::string read_json_text(InputFile& file, std::uint64_t offset, std::uint64_t count,
                           std::string_view what);

}  // namespace polygemm::cli
