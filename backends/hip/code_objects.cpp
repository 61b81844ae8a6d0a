#include "backends/hip/code_objects.hpp"

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "backends/hip/architectures.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/text.hpp"

#define POLYGEMM_EMBED(part, name)                              \
  asm(".pushsection .rodata.polygemm_" #part "_" #name          \
      ", \"a\"\n"                                               \
      ".balign 4096\n"                                          \
      "polygemm_" #part "_" #name                               \
      ":\n"                                                     \
      ".incbin \"" POLYGEMM_CODE_OBJECT_DIR "/" #name "." #part \
      ".hsaco\"\n"                                              \
      ".popsection");                                           \
  extern "C" __attribute__((visibility("hidden"))) const char polygemm_##part##_##name[];
#define POLYGEMM_ARCHITECTURE(name) \
  POLYGEMM_EMBED(wave, name)        \
  POLYGEMM_EMBED(passes, name)      \
  POLYGEMM_EMBED(strided, name) POLYGEMM_EMBED(routines, name) POLYGEMM_EMBED(skinny, name)
POLYGEMM_ARCHITECTURES
#undef POLYGEMM_ARCHITECTURE

namespace polygemm::hip {
namespace {

/// In the order of `CodeObject`.
using Images = std::array<const void*, 5>;
using Modules = std::array<hipModule_t, 5>;

/// All are loaded at once, so that no call fails for want of one after another has written to D.
void load_missing(Modules& modules, std::string_view architecture) {
#define POLYGEMM_ARCHITECTURE(name)                                        \
  {#name,                                                                  \
   {polygemm_wave_##name, polygemm_passes_##name, polygemm_strided_##name, \
    polygemm_routines_##name, polygemm_skinny_##name}},
  const std::map<std::string_view, Images> images{POLYGEMM_ARCHITECTURES};
  if (!images.contains(architecture)) {
    core::throw_unsupported("this build has no code for ", architecture,
                            "; see POLYGEMM_HIP_ARCHITECTURES, and use a ROCm that knows it");
  }
  const bool has_mfma = wave::architecture_named(architecture).unit == wave::MatrixUnit::mfma;
  for (std::size_t index = 0; index < modules.size() - (has_mfma ? 0 : 1); ++index) {
    if (modules[index] != nullptr) continue;
    hipModule_t module = nullptr;
    check(POLYGEMM_HIP(hipModuleLoadData)(&module, images.at(architecture)[index]),
          "loading the kernels");
    modules[index] = module;
  }
}

}  // namespace

hipFunction_t find_kernel(int device, std::string_view architecture, CodeObject object,
                          const std::string& name) {
  static std::mutex mutex;
  static auto& loaded = core::immortal(std::map<int, Modules>());
  static auto& kernels = core::immortal(std::map<std::pair<int, std::string>, hipFunction_t>());
  const std::scoped_lock lock(mutex);
  hipFunction_t& kernel = kernels[{device, name}];
  if (kernel != nullptr) return kernel;
  const OutsideCapture outside_capture;
  Modules& modules = loaded[device];
  load_missing(modules, architecture);
  check(POLYGEMM_HIP(hipModuleGetFunction)(&kernel, modules.at(static_cast<std::size_t>(object)),
                                           name.c_str()),
        "finding a kernel");
  return kernel;
}

}  // namespace polygemm::hip
