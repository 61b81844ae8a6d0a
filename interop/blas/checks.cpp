#include "interop/blas/checks.hpp"

#include <dlfcn.h>

#include <array>
#include <cctype>
#include <cstddef>
#include <cstdio>
#include <cstring>
#include <string_view>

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

Name name_of(const char* prefix, const Call& call) {
  Name name{};
  const std::string_view stem = call.signature->name;
  std::snprintf(name.data(), name.size(), "%s%c%.*s", prefix, letter_of(call.element),
                static_cast<int>(stem.size()), stem.data());
  return name;
}

/// `suffix` is null if the routine's name has none for 64 bits.
template <class Function>
Function* handler(Function* linked, const char* name, const char* suffix) {
  if (suffix != nullptr) {
    Name suffixed{};
    std::snprintf(suffixed.data(), suffixed.size(), "%s%s", name, suffix);
    void* found = dlsym(RTLD_DEFAULT, suffixed.data());
    if (found == nullptr) found = find_elsewhere(suffixed.data());
    if (found != nullptr) return reinterpret_cast<Function*>(found);
  }
  return linked != nullptr ? linked : reinterpret_cast<Function*>(find_elsewhere(name));
}

void print(const Name& routine, std::int64_t position) {
  std::fprintf(stderr, "polygemm: argument %d of %s has an illegal value\n",
               static_cast<int>(position), routine.data());
}

/// Between a row-major CBLAS call and its column-major equal.
char mirrored(const Call& call, char argument) {
  const std::string_view pairs = call.family() == Family::general  ? "mnab"
                                 : call.family() == Family::update ? ""
                                                                   : "mn";
  const std::size_t index = pairs.find(argument);
  return index == std::string_view::npos ? argument : pairs[index ^ 1U];
}

}  // namespace

void complain_as_fortran(const char* called, const Call& call, char argument) {
  const std::int64_t position = call.signature->position_of(argument);
  set_info(call, -position);
  Name routine = name_of("", call);
  for (char& letter : routine) letter = static_cast<char>(std::toupper(letter));
  const auto complain = handler(xerbla_, "xerbla_", std::strstr(called, "64"));
  if (complain == nullptr) return print(routine, position);
  // The reference pads its names with blanks.
  constexpr std::size_t length = 6;
  if (routine[length - 1] == '\0') routine[length - 1] = ' ';
  complain(routine.data(), &position, length);
}

void complain_as_cblas(const char* called, const Call& call, char argument, bool is_row_major) {
  const Name routine = name_of("cblas_", call);
  // The reference's handler mirrors a position by itself while this variable is set.
  const bool is_mirrored_later = &RowMajorStrg != nullptr && RowMajorStrg != 0;
  if (is_row_major != is_mirrored_later) argument = mirrored(call, argument);
  const int position = 1 + (argument == 0 ? 0 : call.signature->position_of(argument));
  const char* suffix = std::strstr(called, "_64");
  if (suffix == nullptr) suffix = std::strstr(called, "64");
  const auto complain = handler(cblas_xerbla, "cblas_xerbla", suffix);
  if (complain == nullptr) return print(routine, position);
  complain(position, routine.data(), "");
}

}  // namespace polygemm::drop_in
