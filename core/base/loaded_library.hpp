// Finds out which shared libraries the process has loaded, without loading any.
#pragma once

#include <link.h>

#include <string>
#include <string_view>

namespace polygemm::core {

/// The path of a library in this process whose file name starts with `stem`, or nothing.
inline std::string loaded_library(std::string_view stem) {
  struct Search {
    std::string_view stem;
    std::string_view found;
  } search{stem, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
        auto& own = *static_cast<Search*>(state);
        const std::string_view path = object->dlpi_name;
        if (!path.substr(path.rfind('/') + 1).starts_with(own.stem)) return 0;
        own.found = path;
        return 1;
      },
      &search);
  return std::string(search.found);
}

}  // namespace polygemm::core
