#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "interop/files/file.hpp"

namespace polygemm::inline files {

/// Whether text is nested shallowly enough to be parsed, and closes its brackets.
bool is_sound_json(std::string_view text);

/// Reads text that should be JSON. It is first looked over, in little time and memory, and refused
/// if it is nested too deeply or its brackets stay open. A parsed form would take many times more.
std::string read_json_text(InputFile& file, std::uint64_t offset, std::uint64_t count,
                           std::string_view what);

}  // namespace polygemm::inline files
