// The BLAS that would have served a call if this library were not there.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

/// How the file names of this library start, for both widths of integers.
inline constexpr std::string_view own_stem = "libpolygemm_blas";

/// An integer argument. On a little-endian machine a wide one serves a BLAS of either width.
using Slot = std::int64_t;

/// Fortran passes the length of each string at the end.
using FortranRoutine = void (*)(const void* trans_a, const void* trans_b, const void* m,
                                const void* n, const void* k, const void* alpha, const void* a,
                                const void* lda, const void* b, const void* ldb, const void* beta,
                                void* c, const void* ldc, std::size_t, std::size_t);
template <class Factor>
using CblasRoutine = void (*)(int layout, int trans_a, int trans_b, Slot m, Slot n, Slot k,
                              Factor alpha, const void* a, Slot lda, const void* b, Slot ldb,
                              Factor beta, void* c, Slot ldc);

struct Next {
  const char* name;  ///< Of the routine that was called.
  void* routine = nullptr;
  /// It has that name too. Otherwise it is a Fortran routine that stands in for one.
  bool is_namesake = false;

  [[nodiscard]] bool exists() const { return routine != nullptr; }
  /// How the report names it.
  [[nodiscard]] const char* place() const { return exists() ? "next" : "cpu"; }
  /// For a valid call that is not the program's own as it came, such as one block of it. If there
  /// is no routine, a plain loop serves.
  void operator()(const Call& call) const;
};

/// Finds, and remembers, the next routine for one exported name. It takes no lock of its own,
/// because a library's constructor may multiply while it holds the dynamic linker's.
class NextFinder {
 public:
  constexpr NextFinder(const char* name, const char* fortran_name, bool is_wide)
      : name_(name), fortran_name_(fortran_name), is_wide_(is_wide) {}

  /// `caller` is an address in the code that made the call. It matters where libraries that were
  /// opened apart, such as Python's extensions, each bring a BLAS of their own.
  Next next_for(const void* caller) {
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    for (const Known* known = known_; known != nullptr; known = known->earlier) {
      if (address >= known->begin && address < known->end) return known->next;
    }
    return search(address);
  }

 private:
  /// The answer for the callers in a range of addresses.
  struct Known {
    std::uintptr_t begin;
    std::uintptr_t end;
    Next next;
    const Known* earlier = nullptr;
  };

  Next search(std::uintptr_t caller);
  [[nodiscard]] Next search_from(const char* library) const;

  const char* name_;
  const char* fortran_name_;
  bool is_wide_;  ///< Its integers have 64 bits.
  std::atomic<const Known*> known_ = nullptr;
};

/// The first definition of `name` outside this library: later in the program's own search, or else
/// in any loaded library. An extension of Python's, such as NumPy, keeps its BLAS out of the first.
void* find_elsewhere(const char* name);

}  // namespace polygemm::drop_in
