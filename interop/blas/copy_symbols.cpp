// The exported `copy` routines. transposition.hpp says why they are here. Only a long copy with a
// wide stride is worth the engine's time.
#include <algorithm>
#include <cstdint>

#include "interop/blas/engine_loader.hpp"

namespace polygemm::drop_in {
namespace {

constexpr std::int64_t fewest_elements = 2048;
constexpr std::int64_t least_increment = 512;

template <class Int>
using CopyRoutine = void (*)(const Int*, const std::byte*, const Int*, std::byte*, const Int*);

template <class Int>
bool is_long_and_wide(const Int* n, const Int* incx, const Int* incy) {
  return *n >= fewest_elements && std::max(*incx, *incy) >= least_increment;
}

template <class Int>
[[gnu::noinline]] void enter_copy(NextFinder& finder, const void* caller, int bytes, const Int* n,
                                  const std::byte* x, const Int* incx, std::byte* y,
                                  const Int* incy) {
  const Next next = finder.next_for(caller);
  const auto as_it_came = [&] {
    reinterpret_cast<CopyRoutine<Int>>(next.routine)(n, x, incx, y, incy);
  };
  if (next.is_namesake && !is_long_and_wide(n, incx, incy)) return as_it_came();
  if (*n <= 0) return;
  // A negative increment starts at the far end.
  const auto start_of = [&](std::int64_t increment) {
    return increment < 0 ? (1 - std::int64_t{*n}) * increment * bytes : 0;
  };
  const VectorCopy copy{*n,
                        bytes,
                        x + start_of(*incx),
                        y + start_of(*incy),
                        std::int64_t{*incx} * bytes,
                        std::int64_t{*incy} * bytes};
  if (!next.is_namesake) return copy.copy(0, copy.count);
  engine().copy(copy, next, PassOn(&as_it_came));
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses, bugprone-reserved-identifier): types, and given names.
#define POLYGEMM_COPY(name, Int, letter, bytes)                                           \
  extern "C" [[gnu::visibility("default")]] void name(                                    \
      const Int* n, const std::byte* x, const Int* incx, std::byte* y, const Int* incy) { \
    static constinit NextFinder finder(#name, #name, #letter "copy_", sizeof(Int) == 8);  \
    void* const known = finder.known_namesake(__builtin_return_address(0));               \
    if (known != nullptr && !is_long_and_wide(n, incx, incy))                             \
      return reinterpret_cast<CopyRoutine<Int>>(known)(n, x, incx, y, incy);              \
    enter_copy(finder, __builtin_return_address(0), bytes, n, x, incx, y, incy);          \
  }

// These are the names that NumPy's builds call.
#define POLYGEMM_COPIES(x, bytes)                          \
  POLYGEMM_COPY(x##copy_, POLYGEMM_BLAS_INTEGER, x, bytes) \
  POLYGEMM_COPY(x##copy_64_, std::int64_t, x, bytes)       \
  POLYGEMM_COPY(scipy_##x##copy_, std::int32_t, x, bytes)  \
  POLYGEMM_COPY(scipy_##x##copy_64_, std::int64_t, x, bytes)
// NOLINTEND(bugprone-macro-parentheses, bugprone-reserved-identifier)

POLYGEMM_COPIES(s, 4)
POLYGEMM_COPIES(d, 8)
POLYGEMM_COPIES(c, 8)
POLYGEMM_COPIES(z, 16)

}  // namespace polygemm::drop_in
