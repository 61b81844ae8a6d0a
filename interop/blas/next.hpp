// The BLAS that would have served a call if this library were not there.
#pragma once

#include <array>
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

/// A Fortran routine's arguments are all addresses. Those that it does not have are ignored.
using Addresses = std::array<const void*, most_arguments>;

struct Next {
  const char* name;  ///< Of the routine that was called.
  void* routine = nullptr;
  /// It has that name too. Otherwise it is a Fortran routine that stands in for one.
  bool is_namesake = false;
  /// A name without an underscore may be that of any function, and this one is not a BLAS's.
  bool is_a_stranger = false;
  const void* caller = nullptr;  ///< An address in the code that made the call.

  [[nodiscard]] bool exists() const { return routine != nullptr; }
  /// How the report names it.
  [[nodiscard]] const char* place() const { return exists() ? "next" : "cpu"; }
  /// For a valid call that is not the program's own as it came, such as one block of it. If there
  /// is no routine, a plain loop serves. A namesake in CBLAS must be a GEMM.
  void operator()(const Call& call) const;
  /// For a Fortran routine. It adds the lengths of the strings.
  void operator()(const Signature& signature, Addresses arguments) const;
  /// The width of the integers that its LAPACK writes, which a plain name does not tell.
  [[nodiscard]] int integer_bytes(const Call& call) const;
};

/// Finds, and remembers, the next routine for one exported name. It takes no lock of its own,
/// because a library's constructor may multiply while it holds the dynamic linker's.
class NextFinder {
 public:
  /// `fortran_name` is the routine's in a BLAS of the same kind, and `plain_name` the reference's.
  constexpr NextFinder(const char* name, const char* fortran_name, const char* plain_name,
                       bool is_wide)
      : name_(name), fortran_name_(fortran_name), plain_name_(plain_name), is_wide_(is_wide) {}

  /// For a routine of a GPU's library, which nothing can stand in for.
  constexpr explicit NextFinder(const char* name) : NextFinder(name, nullptr, nullptr, false) {}

  /// `caller` is an address in the code that made the call. It matters where libraries that were
  /// opened apart, such as Python's extensions, each bring a BLAS of their own.
  Next next_for(const void* caller) {
    const Known* const known = known_for(caller);
    Next next = known != nullptr ? known->next : search(reinterpret_cast<std::uintptr_t>(caller));
    next.caller = caller;
    return next;
  }

  /// The same in a few instructions, if it is a namesake and has been found before. Otherwise null.
  [[nodiscard]] void* known_namesake(const void* caller) const {
    const Known* const known = known_for(caller);
    return known != nullptr && known->next.is_namesake ? known->next.routine : nullptr;
  }

 private:
  /// The answer for the callers in a range of addresses.
  struct Known {
    std::uintptr_t begin;
    std::uintptr_t end;
    Next next;
    const Known* earlier = nullptr;
  };

  [[nodiscard]] const Known* known_for(const void* caller) const {
    const auto address = reinterpret_cast<std::uintptr_t>(caller);
    const Known* known = known_;
    while (known != nullptr && (address < known->begin || address >= known->end))
      known = known->earlier;
    return known;
  }

  Next search(std::uintptr_t caller);
  [[nodiscard]] Next search_from(const char* library) const;
  [[nodiscard]] bool is_a_stranger(const Next& next) const;

  const char* name_;
  const char* fortran_name_;
  const char* plain_name_;
  bool is_wide_;  ///< Its integers have 64 bits.
  std::atomic<const Known*> known_ = nullptr;
};

/// The first definition of `name` outside this library: later in the program's own search, or else
/// in any loaded library. An extension of Python's, such as NumPy, keeps its BLAS out of the first.
void* find_elsewhere(const char* name);

/// The definition of `name` in the library that holds `address`, or in one that it depends on.
void* find_beside(const void* address, const char* name);

}  // namespace polygemm::drop_in
