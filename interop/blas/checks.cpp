#include "interop/blas/checks.hpp"

#include <dlfcn.h>

#include <array>
#include <cctype>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <utility>

#include "interop/blas/next.hpp"

// Naming these makes a linker export a program's own. Their integers may have either width, and on
// a little-endian machine a wide one serves for both.
extern "C" {
[[gnu::weak, gnu::visibility("default")]] void xerbla_(const char* routine,
                                                       const std::int64_t* position,
                                                       std::size_t length);
[[gnu::weak, gnu::visibility("default")]] void cblas_xerbla(std::int64_t position,
                                                            const char* routine, const char* form,
                                                            ...);
[[gnu::weak, gnu::visibility("default")]] extern int RowMajorStrg;
}

namespace polygemm::drop_in {
namespace {

using Name = std::array<char, sizeof "cblas_xerbla_64_">;

Name joined(const char* first, char letter, const char* last) {
  Name name{};
  std::snprintf(name.data(), name.size(), "%s%c%s", first, letter, last);
  return name;
}

template <class Function>
Function* handler(Function* linked, const char* name, const char* suffix) {
  if (std::strstr(suffix, "64") != nullptr) {
    const Name suffixed = joined(name, suffix[0], &suffix[1]);
    void* found = dlsym(RTLD_DEFAULT, suffixed.data());
    if (found == nullptr) found = find_elsewhere(suffixed.data());
    if (found != nullptr) return reinterpret_cast<Function*>(found);
  }
  return linked != nullptr ? linked : reinterpret_cast<Function*>(find_elsewhere(name));
}

const char* after(const char* stem, const char* called) {
  return std::strstr(called, stem) + std::strlen(stem);
}

void print(const Name& routine, int position) {
  std::fprintf(stderr, "polygemm: argument %d of %s has an illegal value\n", position,
               routine.data());
}

/// Between a row-major CBLAS call and its column-major equal.
int mirrored(int position) {
  for (const auto& [first, second] : std::array<std::pair<int, int>, 2>{{{4, 5}, {9, 11}}}) {
    if (position == first || position == second) return first + second - position;
  }
  return position;
}

}  // namespace

void complain_as_fortran(const char* called, Element element, int position) {
  const auto letter = static_cast<char>(std::toupper(letter_of(element)));
  const auto complain = handler(xerbla_, "xerbla_", after("gemm_", called));
  if (complain == nullptr) return print(joined("", letter, "GEMM"), position);
  const Name routine = joined("", letter, "GEMM ");
  const std::int64_t wide = position;
  complain(routine.data(), &wide, std::strlen(routine.data()));
}

void complain_as_cblas(const char* called, Element element, int position, bool is_row_major) {
  const Name routine = joined("cblas_", letter_of(element), "gemm");
  // The reference's handler mirrors a position by itself while this variable is set.
  const bool is_mirrored_later = &RowMajorStrg != nullptr && RowMajorStrg != 0;
  if (is_row_major != is_mirrored_later) position = mirrored(position);
  const auto complain = handler(cblas_xerbla, "cblas_xerbla", after("gemm", called));
  if (complain == nullptr) return print(routine, position);
  complain(position, routine.data(), "");
}

}  // namespace polygemm::drop_in
