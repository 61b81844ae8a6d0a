#include "backends/hip/code_objects.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"

#define POLYGEMM_CODE_OBJECT(architecture)                    \
  asm(".pushsection .rodata.polygemm_" #architecture          \
      ", \"a\"\n"                                             \
      ".balign 4096\n"                                        \
      "polygemm_" #architecture                               \
      ":\n"                                                   \
      ".incbin \"" POLYGEMM_CODE_OBJECT_DIR "/" #architecture \
      ".hsaco\"\n"                                            \
      ".popsection");                                         \
  extern "C" __attribute__((visibility("hidden"))) const char polygemm_##architecture[];
POLYGEMM_CODE_OBJECTS
#undef POLYGEMM_CODE_OBJECT

namespace polygemm::hip {
namespace {

hipModule_t load_module(std::string_view architecture) {
#define POLYGEMM_CODE_OBJECT(architecture) {#architecture, polygemm_##architecture},
  const std::map<std::string_view, const void*> images{POLYGEMM_CODE_OBJECTS};
  if (!images.contains(architecture)) {
    core::throw_unsupported("this build has no code for ", architecture,
                            "; see POLYGEMM_HIP_ARCHITECTURES, and use a ROCm that knows it");
  }
  hipModule_t module = nullptr;
  check(POLYGEMM_HIP(hipModuleLoadData)(&module, images.at(architecture)), "loading the kernels");
  return module;
}

}  // namespace

hipFunction_t find_kernel(int device, std::string_view architecture, const std::string& name) {
  static std::mutex mutex;
  static auto& modules = core::immortal(std::map<int, hipModule_t>());
  static auto& kernels = core::immortal(std::map<std::pair<int, std::string>, hipFunction_t>());
  const std::scoped_lock lock(mutex);
  hipFunction_t& kernel = kernels[{device, name}];
  if (kernel != nullptr) return kernel;
  const OutsideCapture outside_capture;
  hipModule_t& module = modules[device];
  if (module == nullptr) module = load_module(architecture);
  check(POLYGEMM_HIP(hipModuleGetFunction)(&kernel, module, name.c_str()), "finding a kernel");
  return kernel;
}

}  // namespace polygemm::hip
