#include "interop/blas/next.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace polygemm::drop_in {
namespace {

bool is_ours(void* symbol) {
  Dl_info found{};
  Dl_info own{};
  dladdr(reinterpret_cast<void*>(&is_ours), &own);
  return dladdr(symbol, &found) != 0 && found.dli_fbase == own.dli_fbase;
}

/// A library that has it stays loaded.
void* find_in(const char* library, int flags, const char* name) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL | flags);
  if (handle == nullptr) return nullptr;
  void* const symbol = dlsym(handle, name);
  if (symbol != nullptr && !is_ours(symbol)) return symbol;
  dlclose(handle);
  return nullptr;
}

using Path = std::array<char, PATH_MAX>;

/// It takes nothing from the heap, as no exception may reach a caller in C or Fortran.
std::optional<Path> loaded_library(int index) {
  struct Search {
    int left;
    Path path{};
  } search{index};
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
    auto& [left, path] = *static_cast<Search*>(state);
    if (left-- > 0) return 0;
    std::string_view(object->dlpi_name).copy(path.data(), path.size() - 1);
    return 1;
  };
  if (dl_iterate_phdr(visit, &search) == 0) return {};
  return search.path;
}

/// A linker drops the BLAS of a program that calls only the routines that are here.
void* find_in_system(const char* name, bool is_wide) {
  constexpr std::array narrow{"libopenblas.so.0", "libblas.so.3"};
  constexpr std::array wide{"libopenblas64.so.0", "libblas64.so.3"};
  for (const char* library : is_wide ? wide : narrow) {
    if (void* const symbol = find_in(library, 0, name)) return symbol;
  }
  return nullptr;
}

template <class Int>
void call_fortran(void* routine, const Call& call) {
  const auto [m, n, k, lda, ldb, ldc] = std::array{
      static_cast<Int>(call.m),   static_cast<Int>(call.n),   static_cast<Int>(call.k),
      static_cast<Int>(call.lda), static_cast<Int>(call.ldb), static_cast<Int>(call.ldc)};
  // Fortran passes the length of each string at the end.
  using Routine = void (*)(const Operation*, const Operation*, const Int*, const Int*, const Int*,
                           const void*, const void*, const Int*, const void*, const Int*,
                           const void*, void*, const Int*, std::size_t, std::size_t);
  reinterpret_cast<Routine>(routine)(&call.a_operation, &call.b_operation, &m, &n, &k, call.alpha,
                                     call.a, &lda, call.b, &ldb, call.beta, call.c, &ldc, 1, 1);
}

template <class Int, class Factor>
void call_cblas(void* routine, const Call& call, Factor alpha, Factor beta) {
  const auto code_of = [](Operation operation) {
    return cblas::first_operation +
           static_cast<int>(cblas::operations.find(static_cast<char>(operation)));
  };
  using Routine = void (*)(int, int, int, Int, Int, Int, Factor, const void*, Int, const void*, Int,
                           Factor, void*, Int);
  reinterpret_cast<Routine>(routine)(
      cblas::col_major, code_of(call.a_operation), code_of(call.b_operation),
      static_cast<Int>(call.m), static_cast<Int>(call.n), static_cast<Int>(call.k), alpha, call.a,
      static_cast<Int>(call.lda), call.b, static_cast<Int>(call.ldb), beta, call.c,
      static_cast<Int>(call.ldc));
}

template <class Int>
void call_with(void* routine, bool is_cblas, const Call& call) {
  if (!is_cblas) return call_fortran<Int>(routine, call);
  if (is_complex(call.element)) return call_cblas<Int>(routine, call, call.alpha, call.beta);
  const auto by_value = [&]<class Real>(const Real* alpha) {
    call_cblas<Int>(routine, call, *alpha, *static_cast<const Real*>(call.beta));
  };
  if (call.element == Element::f32) return by_value(static_cast<const float*>(call.alpha));
  by_value(static_cast<const double*>(call.alpha));
}

}  // namespace

void* find_elsewhere(const char* name) {
  if (void* const symbol = dlsym(RTLD_NEXT, name)) return symbol;
  // Nothing may be opened while the list is being walked, so each library takes a walk of its own.
  for (int index = 0;; ++index) {
    const auto library = loaded_library(index);
    if (!library) return nullptr;
    if (library->front() == '\0') continue;
    if (void* const symbol = find_in(library->data(), RTLD_NOLOAD, name)) return symbol;
  }
}

Next::Next(const char* name, const char* fortran_name, bool is_wide)
    : name_(name),
      routine_(find_elsewhere(name)),
      is_cblas_(routine_ != nullptr && std::string_view(name) != fortran_name),
      is_wide_(is_wide) {
  if (routine_ == nullptr) routine_ = find_elsewhere(fortran_name);
  if (routine_ != nullptr) return;
  // The system's libraries have the plain name, whichever width their integers have.
  const std::string_view full = fortran_name;
  const std::string plain(full.substr(full.find("gemm_") - 1, 6));
  routine_ = find_in_system(plain.c_str(), is_wide);
}

void Next::operator()(const Call& call) const {
  (is_wide_ ? call_with<std::int64_t> : call_with<std::int32_t>)(routine_, is_cblas_, call);
}

}  // namespace polygemm::drop_in
