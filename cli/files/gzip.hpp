// Files that gzip may have compressed.
#pragma once

#include <memory>
#include <string>

#include "interop/files/file.hpp"

namespace polygemm::cli {

/// Gives the unpacked content if the file starts with gzip's signature. That is read through once
/// first, in little memory, since gzip records no size that could be trusted.
std::unique_ptr<Input> open_unpacked(const std::string& path);

}  // namespace polygemm::cli
