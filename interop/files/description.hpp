// What polygemm records about a tensor that it writes, so that no format need be guessed.
#pragma once

#include <optional>
#include <string>

#include "interop/files/archive.hpp"

namespace polygemm::inline files {

struct Description {
  Format format;
  std::int64_t depth;  ///< Packed rows do not show it.
  Rotation rotation;
};

/// `name` is the tensor's without any suffix.
std::optional<Description> read_description(const Archive& archive, const std::string& name);
Metadata describing(const std::string& name, const Description& description);

}  // namespace polygemm::inline files
