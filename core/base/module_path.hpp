// Where the library looks for its backend modules: in its own folder.
#pragma once

#include <dlfcn.h>

#include <filesystem>
#include <string_view>

#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"
#include "polygemm/inventory.hpp"

namespace polygemm::core {

inline const std::filesystem::path& library_folder() {
  static const auto& folder = immortal([] {
    // The version string lies in the library's image, whichever module compiled this function.
    Dl_info info{};
    if (dladdr(version(), &info) == 0) return std::filesystem::path();
    std::error_code ignored;
    return std::filesystem::absolute(info.dli_fname, ignored).parent_path();
  }());
  return folder;
}

/// The version in the name keeps the library from loading another release's module.
inline std::filesystem::path module_path(std::string_view backend) {
  return library_folder() / text("libpolygemm-", backend, "-", version(), ".so");
}

}  // namespace polygemm::core
