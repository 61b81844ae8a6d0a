#include "interop/blas/host.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <new>
#include <string_view>
#include <utility>

#include "interop/blas/program_state.hpp"
#include "interop/blas/settings.hpp"

namespace polygemm::drop_in {
namespace {

using Count = int (*)();

/// GFLOP/s of one thread in FP64, with vectors of 512 bits, of 256 bits, and of 128 bits or less.
constexpr int widest_rate = 50;
constexpr int wide_rate = 35;
constexpr int narrow_rate = 13;

int rate_of_this_processor() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return widest_rate;
  return __builtin_cpu_supports("fma") ? wide_rate : narrow_rate;
#else
  return wide_rate;
#endif
}

/// An OpenBLAS that is older than the processor may fall back to the kernels of a far older one.
int rate_of_kernels(std::string_view name) {
  constexpr auto narrow = std::to_array<std::string_view>(
      {"Katmai", "Prescott", "Core2", "Penryn", "Nehalem", "Barcelona"});
  if (std::ranges::count(narrow, name) > 0) return narrow_rate;
  return name == "Haswell" || name == "Zen" ? wide_rate : rate_of_this_processor();
}

/// OpenBLAS's own functions have the prefix and the suffix of its routines.
void* find_in_openblas(const Next& next, const char* stem) {
  for (const char* prefix : {"", "scipy_"}) {
    for (const char* suffix : {"", "64_"}) {
      std::array<char, 64> name{};
      std::snprintf(name.data(), name.size(), "%sopenblas_%s%s", prefix, stem, suffix);
      if (void* const found = find_beside(next.routine, name.data())) return found;
    }
  }
  return nullptr;
}

/// What one place in the program calls, and from which runtime its threads are.
struct Site {
  const void* caller = nullptr;
  const void* routine = nullptr;
  int thread_rate = 0;
  Count blas_threads = nullptr;
  Count team_size = nullptr;
  const Site* earlier = nullptr;
};

Site look_around(const Next& next) {
  const KeptProgramState kept;
  const auto kernels = reinterpret_cast<const char* (*)()>(find_in_openblas(next, "get_corename"));
  void* threads = find_in_openblas(next, "get_num_threads");
  if (threads == nullptr) threads = find_beside(next.routine, "MKL_Get_Max_Threads");
  // A wheel brings an OpenMP runtime of its own, which only its own libraries see.
  void* team = dlsym(RTLD_DEFAULT, "omp_get_num_threads");
  if (team == nullptr) team = find_beside(next.caller, "omp_get_num_threads");
  return {next.caller, next.routine,
          kernels != nullptr ? rate_of_kernels(kernels()) : rate_of_this_processor(),
          reinterpret_cast<Count>(threads), reinterpret_cast<Count>(team)};
}

/// It takes no lock, for the reason that a `NextFinder` takes none.
Site site_of(const Next& next) {
  static std::atomic<const Site*> newest = nullptr;
  for (const Site* site = newest; site != nullptr; site = site->earlier) {
    if (site->caller == next.caller && site->routine == next.routine) return *site;
  }
  const Site found = look_around(next);
  const KeptErrno kept;
  if (auto* const lasting = new (std::nothrow) Site(found)) {
    lasting->earlier = newest;
    while (!newest.compare_exchange_weak(lasting->earlier, lasting)) continue;
  }
  return found;
}

}  // namespace

Host host_of(const Next& next) {
  const Site site = site_of(next);
  const int team = site.team_size != nullptr ? std::max(site.team_size(), 1) : 1;
  const int threads = site.blas_threads != nullptr ? site.blas_threads() : settings().threads;
  return {.thread_rate = settings().rates.thread.value_or(site.thread_rate),
          .threads = std::max(threads / team, 1),
          .team = team};
}

}  // namespace polygemm::drop_in
