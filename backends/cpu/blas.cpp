#include "backends/cpu/blas.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include "core/base/blocked_signals.hpp"
#include "core/base/text.hpp"

namespace polygemm::cpu {
namespace {

constexpr const char* usual_library = "libopenblas.so.0";
/// On RHEL and Fedora the usual name is the serial build's, and these have threads.
constexpr std::array threaded_libraries{"libopenblasp.so.0", "libopenblaso.so.0"};

void* open_library(const char* name, int flags = 0) {
  return dlopen(name, RTLD_NOW | RTLD_LOCAL | flags);
}

bool has_threads(void* library) {
  void* const kind_of_threads = dlsym(library, "openblas_get_parallel");
  return kind_of_threads != nullptr && reinterpret_cast<int (*)()>(kind_of_threads)() != 0;
}

void* open_threaded(int flags) {
  for (const char* name : threaded_libraries) {
    if (void* const library = open_library(name, flags)) return library;
  }
  return nullptr;
}

/// A build that the program has already loaded comes first, since a second one would bind to its
/// symbols. Then comes the usual name, under which a user's own installation is found, unless it is
/// serial.
void* open_openblas() {
  if (void* const loaded = open_threaded(RTLD_NOLOAD)) return loaded;
  if (void* const loaded = open_library(usual_library, RTLD_NOLOAD)) return loaded;
  if (void* const usual = open_library(usual_library)) {
    if (has_threads(usual)) return usual;
    dlclose(usual);
  }
  void* const threaded = open_threaded(0);
  return threaded != nullptr ? threaded : open_library(usual_library);
}

}  // namespace

// The system's libblas.so.3 is not tried: it may be the reference BLAS, which is slower than the
// systolic backend, or a library that hands its products back to this one.
Blas::Blas() {
  const char* const named = std::getenv("POLYGEMM_BLAS");
  const bool is_named = named != nullptr && *named != '\0';
  const std::string library = is_named ? named : "OpenBLAS";
  if (library == "none") {
    failure_ = "POLYGEMM_BLAS is none";
    return;
  }
  // It starts its threads as it is loaded. It is never closed, because they outlive any call.
  const core::BlockedSignals blocked;
  handle_ = is_named ? open_library(named) : open_openblas();
  if (handle_ == nullptr) {
    failure_ = core::text(dlerror(), "; install OpenBLAS, or name a BLAS in POLYGEMM_BLAS");
    return;
  }
  const auto routines_of = [this](const std::string& prefix, const char* dot,
                                  const char* conjugating_dot) {
    const auto find = [&](const char* name) { return dlsym(handle_, (prefix + name).c_str()); };
    return Routines{find("gemm"), find("gemv"), find(dot), find(conjugating_dot)};
  };
  real_ = {routines_of("cblas_s", "dot", "dot"), routines_of("cblas_d", "dot", "dot")};
  complex_ = {routines_of("cblas_c", "dotu_sub", "dotc_sub"),
              routines_of("cblas_z", "dotu_sub", "dotc_sub")};
  if (!has_gemm<float>() || !has_gemm<double>()) {
    failure_ = core::text(library, " has no cblas_sgemm and cblas_dgemm");
  }
  thread_count_ =
      reinterpret_cast<decltype(thread_count_)>(dlsym(handle_, "openblas_get_num_threads"));
  run_on_threads_ = reinterpret_cast<decltype(run_on_threads_)>(dlsym(handle_, "gotoblas_pthread"));
  run_on_team_ = reinterpret_cast<decltype(run_on_team_)>(dlsym(handle_, "GOMP_parallel"));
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
