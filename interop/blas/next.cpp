// Nothing here throws, or fails for want of memory, as no exception may reach a caller in C or
// Fortran.
#include "interop/blas/next.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <bit>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <tuple>

#include "core/base/blocked_signals.hpp"
#include "interop/blas/plain_loop.hpp"
#include "interop/blas/program_state.hpp"

namespace polygemm::drop_in {
namespace {

constexpr std::uintptr_t last_address = std::numeric_limits<std::uintptr_t>::max();

/// The program may close its BLAS, while the routine is remembered for good.
void* kept_loaded(void* symbol) {
  Dl_info home{};
  if (symbol != nullptr && dladdr(symbol, &home) != 0)
    dlopen(home.dli_fname, RTLD_LAZY | RTLD_LOCAL | RTLD_NOLOAD);
  return symbol;
}

void* find_later(const char* name) { return kept_loaded(dlsym(RTLD_NEXT, name)); }

/// A library that only depends on the one that has the symbol, such as a plugin, may still be
/// closed.
void* find_in(const char* library, int flags, const char* name) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_LOCAL | flags);
  if (handle == nullptr) return nullptr;
  void* const symbol = dlsym(handle, name);
  Dl_info home{};
  const bool is_usable =
      symbol != nullptr && dladdr(symbol, &home) != 0 &&
      std::string_view(basename(home.dli_fname)).find(own_stem) == std::string_view::npos;
  void* const found = is_usable ? kept_loaded(symbol) : nullptr;
  dlclose(handle);
  return found;
}

using Path = std::array<char, PATH_MAX>;

void copy_path(const char* from, Path& to) { std::snprintf(to.data(), to.size(), "%s", from); }

std::optional<Path> loaded_library(int index) {
  struct Search {
    int left;
    Path path{};
  } search{index};
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
    auto& [left, path] = *static_cast<Search*>(state);
    if (left-- > 0) return 0;
    copy_path(object->dlpi_name, path);
    return 1;
  };
  if (dl_iterate_phdr(visit, &search) == 0) return {};
  return search.path;
}

/// A library's segment, or the gap between two segments, where code made at run time lies.
struct Region {
  std::uintptr_t inside;
  std::uintptr_t begin = 0;
  std::uintptr_t end = last_address;
  Path library{};  ///< Empty for a gap, and for the executable.
};

Region region_around(std::uintptr_t address) {
  Region found{address};
  const auto visit = [](dl_phdr_info* object, std::size_t /*size*/, void* state) {
    auto& [inside, begin, end, library] = *static_cast<Region*>(state);
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD) continue;
      const std::uintptr_t first = object->dlpi_addr + segment.p_vaddr;
      const std::uintptr_t after = first + segment.p_memsz;
      if (after <= inside) {
        begin = std::max(begin, after);
      } else if (first > inside) {
        end = std::min(end, first);
      } else {
        begin = first;
        end = after;
        copy_path(object->dlpi_name, library);
        return 1;
      }
    }
    return 0;
  };
  dl_iterate_phdr(visit, &found);
  return found;
}

/// A linker drops the BLAS of a program that calls only the routines that are here. RHEL and Fedora
/// have the first two names, for the builds of OpenBLAS that have threads.
void* find_in_system(const char* name, bool is_wide) {
  constexpr std::array narrow{"libopenblasp.so.0", "libopenblaso.so.0", "libopenblas.so.0",
                              "libblas.so.3", "liblapack.so.3"};
  constexpr std::array wide{"libopenblasp64.so.0", "libopenblaso64.so.0", "libopenblas64.so.0",
                            "libblas64.so.3", "liblapack64.so.3"};
  const core::BlockedSignals blocked;
  for (const char* library : is_wide ? wide : narrow) {
    if (void* const symbol = find_in(library, 0, name)) return symbol;
  }
  return nullptr;
}

template <class Factor>
void call_cblas(void* routine, const Call& call, Factor alpha, Factor beta) {
  const auto code_of = [](Operation operation) {
    return cblas::first_operation +
           static_cast<int>(cblas::operations.find(static_cast<char>(operation)));
  };
  using Gemm = void (*)(int, int, int, Slot, Slot, Slot, Factor, const void*, Slot, const void*,
                        Slot, Factor, const void*, Slot);
  reinterpret_cast<Gemm>(routine)(cblas::col_major, code_of(call.a_operation),
                                  code_of(call.b_operation), call.m, call.n, call.k, alpha, call.a,
                                  call.lda, call.b, call.ldb, beta, call.c, call.ldc);
}

const void* address_of(const Call& call, char role) {
  switch (role) {
    case 's': return &call.side;
    case 'u': return &call.triangle;
    case 't': return &call.a_operation;
    case 'o': return &call.b_operation;
    case 'd': return &call.diagonal;
    case 'm': return &call.m;
    case 'n': return &call.n;
    case 'k': return &call.k;
    case 'x': return call.alpha;
    case 'y': return call.beta;
    case 'A': return call.a;
    case 'B': return call.b;
    case 'C': return call.c;
    case 'a': return &call.lda;
    case 'b': return &call.ldb;
    case 'c': return &call.ldc;
    case 'P': return call.pivots;
    default: return call.info;
  }
}

Addresses arguments_of(const Call& call) {
  Addresses arguments{};
  std::ranges::transform(call.signature->arguments, arguments.begin(),
                         [&](char role) { return address_of(call, role); });
  return arguments;
}

}  // namespace

void Next::operator()(const Signature& signature, Addresses arguments) const {
  std::fill(arguments.begin() + signature.arguments.size(), arguments.end(),
            std::bit_cast<const void*>(std::size_t{1}));
  std::apply([&](auto... each) { reinterpret_cast<void (*)(decltype(each)...)>(routine)(each...); },
             arguments);
}

int Next::integer_bytes(const Call& call) const {
  if (!exists()) return call.integer_bytes;
  // A call without elements only clears its info, and so shows how wide that is.
  std::int64_t info = -1;
  const Call empty{.signature = call.signature,
                   .element = call.element,
                   .a = call.a,
                   .b = call.b,
                   .pivots = call.pivots,
                   .info = &info};
  (*this)(*call.signature, arguments_of(empty));
  if (info == -1) return call.integer_bytes;
  return info == 0 ? 8 : 4;
}

void Next::operator()(const Call& call) const {
  if (!exists()) return multiply_in_plain_loop(call);
  if (!is_namesake || std::string_view(name).find("cblas") == std::string_view::npos)
    return (*this)(*call.signature, arguments_of(call));
  if (is_complex(call.element)) return call_cblas(routine, call, call.alpha, call.beta);
  const auto by_value = [&]<class Real>(const Real* alpha) {
    call_cblas(routine, call, *alpha, *static_cast<const Real*>(call.beta));
  };
  if (call.element == Element::f32) return by_value(static_cast<const float*>(call.alpha));
  by_value(static_cast<const double*>(call.alpha));
}

Next NextFinder::search_from(const char* library) const {
  if (*library != '\0') {
    if (void* const own = find_in(library, RTLD_NOLOAD, name_)) return {name_, own, true};
  }
  if (void* const loaded = find_elsewhere(name_)) return {name_, loaded, true};
  if (fortran_name_ == nullptr) return {name_};
  if (void* const fortran = find_elsewhere(fortran_name_)) return {name_, fortran};
  // The system's libraries have the plain names, whichever width their integers have.
  if (std::strcmp(fortran_name_, plain_name_) == 0) {
    if (void* const system = find_in_system(name_, is_wide_)) return {name_, system, true};
  }
  return {name_, find_in_system(plain_name_, is_wide_)};
}

/// A BLAS that has a name without an underscore has the usual one too.
bool NextFinder::is_a_stranger(const Next& next) const {
  if (!next.is_namesake || fortran_name_ == nullptr || std::strchr(name_, '_') != nullptr)
    return false;
  Dl_info own{};
  Dl_info usual{};
  return dladdr(next.routine, &own) == 0 ||
         dladdr(find_beside(next.routine, fortran_name_), &usual) == 0 ||
         own.dli_fbase != usual.dli_fbase;
}

Next NextFinder::search(std::uintptr_t caller) {
  const KeptProgramState kept;
  // As for the dynamic linker, the program's own search comes before that of the caller's library.
  // But a handle belongs to one version of a GPU's library, which the caller's own knows best.
  Known found{
      0, last_address, {name_, fortran_name_ == nullptr ? nullptr : find_later(name_), true}};
  if (!found.next.exists()) {
    const Region region = region_around(caller);
    found = {region.begin, region.end, search_from(region.library.data())};
  }
  found.next.is_a_stranger = is_a_stranger(found.next);
  // `new` would need the C++ library.
  if (auto* const lasting = static_cast<Known*>(std::malloc(sizeof(Known)))) {
    std::construct_at(lasting, found);
    lasting->earlier = known_;
    while (!known_.compare_exchange_weak(lasting->earlier, lasting)) continue;
  }
  return found.next;  // NOLINT(clang-analyzer-unix.Malloc): the exchange put it in the list.
}

void* find_elsewhere(const char* name) {
  if (void* const symbol = find_later(name)) return symbol;
  // Nothing may be opened while the list is being walked, so each library takes a walk of its own.
  for (int index = 0;; ++index) {
    const auto library = loaded_library(index);
    if (!library) return nullptr;
    if (library->front() == '\0') continue;
    if (void* const symbol = find_in(library->data(), RTLD_NOLOAD, name)) return symbol;
  }
}

void* find_beside(const void* address, const char* name) {
  const Region region = region_around(reinterpret_cast<std::uintptr_t>(address));
  return region.library.front() == '\0' ? nullptr
                                        : find_in(region.library.data(), RTLD_NOLOAD, name);
}

}  // namespace polygemm::drop_in
