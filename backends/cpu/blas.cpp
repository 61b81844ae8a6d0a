#include "backends/cpu/blas.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>

#include "core/text.hpp"

namespace polygemm::cpu {

// The system's libblas.so.3 is not tried: it may be the reference, which is slower than our own
// loop, or a library that hands its products back to this one.
Blas::Blas() {
  const char* named = std::getenv("POLYGEMM_BLAS");
  const std::string library = named == nullptr || *named == '\0' ? "libopenblas.so.0" : named;
  if (library == "none") {
    failure_ = "POLYGEMM_BLAS is none";
    return;
  }
  // Never closed, because its threads outlive any call.
  handle_ = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle_ == nullptr) {
    failure_ = core::text(dlerror(), "; install OpenBLAS, or name a BLAS in POLYGEMM_BLAS");
    return;
  }
  sgemm_ = dlsym(handle_, "cblas_sgemm");
  dgemm_ = dlsym(handle_, "cblas_dgemm");
  if (sgemm_ == nullptr || dgemm_ == nullptr) {
    failure_ = core::text(library, " has no cblas_sgemm and cblas_dgemm");
  }
  thread_count_ =
      reinterpret_cast<decltype(thread_count_)>(dlsym(handle_, "openblas_get_num_threads"));
  run_on_threads_ = reinterpret_cast<decltype(run_on_threads_)>(dlsym(handle_, "gotoblas_pthread"));
}

ParallelFor Blas::threads() const {
  if (thread_count_ == nullptr || run_on_threads_ == nullptr) return {};
  const auto run = [](const void* context, std::int64_t count, ParallelFor::Body body,
                      const void* state) {
    const auto& blas = *static_cast<const Blas*>(context);
    std::atomic<std::int64_t> next = 0;
    auto work = [&] {
      for (std::int64_t index = next++; index < count; index = next++) body(state, index);
    };
    // The BLAS orders its threads in ways that C++, and so a sanitizer, cannot see.
    static std::atomic<unsigned> handovers = 0;
    ++handovers;
    blas.run_on_threads_(
        static_cast<int>(std::min<std::int64_t>(count, blas.thread_count_())),
        [](void* each) {
          ++handovers;
          (*static_cast<decltype(work)*>(each))();
          ++handovers;
        },
        &work, 0);
    ++handovers;
  };
  return {run, this};
}

bool Blas::use_threads(int count) const {
  void* const set = dlsym(handle_, "openblas_set_num_threads");
  if (set != nullptr) reinterpret_cast<void (*)(int)>(set)(count);
  return set != nullptr;
}

}  // namespace polygemm::cpu
