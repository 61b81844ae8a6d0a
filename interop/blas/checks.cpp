#include "interop/blas/checks.hpp"

#include <dlfcn.h>

#include <array>
#include <cctype>
#include <cstddef>
#include <cstdio>
#include <string>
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

template <class Function>
Function* handler(Function* linked, const std::string& name, std::string_view suffix) {
  if (suffix.find("64") != std::string_view::npos) {
    const std::string suffixed = name + std::string(suffix);
    void* found = dlsym(RTLD_DEFAULT, suffixed.c_str());
    if (found == nullptr) found = find_elsewhere(suffixed.c_str());
    if (found != nullptr) return reinterpret_cast<Function*>(found);
  }
  return linked != nullptr ? linked : reinterpret_cast<Function*>(find_elsewhere(name.c_str()));
}

std::string_view after(std::string_view stem, std::string_view called) {
  return called.substr(called.find(stem) + stem.size());
}

void print(const std::string& routine, int position) {
  std::fprintf(stderr, "polygemm: argument %d of %s has an illegal value\n", position,
               routine.c_str());
}

/// Between a row-major CBLAS call and its column-major equal.
int mirrored(int position) {
  for (const auto& [first, second] : std::array<std::pair<int, int>, 2>{{{4, 5}, {9, 11}}}) {
    if (position == first || position == second) return first + second - position;
  }
  return position;
}

}  // namespace

void complain_as_fortran(std::string_view called, Element element, int position) {
  const std::string routine =
      static_cast<char>(std::toupper(letter_of(element))) + std::string("GEMM ");
  const auto complain = handler(xerbla_, "xerbla_", after("gemm_", called));
  if (complain == nullptr) return print(routine.substr(0, 5), position);
  const std::int64_t wide = position;
  complain(routine.c_str(), &wide, routine.size());
}

void complain_as_cblas(std::string_view called, Element element, int position, bool is_row_major) {
  const std::string routine = std::string("cblas_") + letter_of(element) + "gemm";
  // The reference's handler mirrors a position by itself while this variable is set.
  const bool is_mirrored_later = &RowMajorStrg != nullptr && RowMajorStrg != 0;
  if (is_row_major != is_mirrored_later) position = mirrored(position);
  const auto complain = handler(cblas_xerbla, "cblas_xerbla", after("gemm", called));
  if (complain == nullptr) return print(routine, position);
  complain(position, routine.c_str(), "");
}

}  // namespace polygemm::drop_in
