#include "core/loader.hpp"

#include <dlfcn.h>

#include <filesystem>
#include <mutex>
#include <vector>

#include "core/lifetime.hpp"
#include "core/loaded_library.hpp"
#include "core/text.hpp"

namespace polygemm::core {
namespace {

std::filesystem::path library_directory() {
  static const char anchor = 0;
  Dl_info info{};
  if (dladdr(&anchor, &info) == 0) return {};
  return std::filesystem::absolute(info.dli_fname).parent_path();
}

LoadedModule open_module(const GpuModule& module) {
  // The version in the name keeps a core from loading a module with another `Backend` layout.
  const auto path =
      library_directory() / text("libpolygemm-", module.backend, "-", POLYGEMM_VERSION, ".so");
  if (!std::filesystem::exists(path)) {
    return {nullptr,
            text("this build has no ", module.backend, " backend (", path.string(),
                 " is missing); build again with ",
                 module.is_emulator() ? "Boost.Context" : "the vendor's toolkit", " installed")};
  }
  // Never closed: the vendor runtimes do not survive being unloaded.
  void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = handle == nullptr ? nullptr : dlsym(handle, module_entry_name);
  if (entry == nullptr) return {nullptr, dlerror()};
  try {
    return {reinterpret_cast<ModuleEntry>(entry)(), {}};
  } catch (const Error& error) {
    return {nullptr, error.what()};
  }
}

}  // namespace

const LoadedModule& load(const GpuModule& module) {
  struct Slot {
    std::once_flag once;
    LoadedModule loaded;
  };
  static auto& slots = immortal(std::vector<Slot>(gpu_modules().size()));
  Slot& slot = slots[static_cast<std::size_t>(&module - gpu_modules().data())];
  std::call_once(slot.once, [&] { slot.loaded = open_module(module); });
  return slot.loaded;
}

bool driver_is_loaded(const GpuModule& module) {
  return !loaded_library(module.driver_library).empty();
}

}  // namespace polygemm::core
