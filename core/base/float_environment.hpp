// The library computes in IEEE's default environment, whatever its caller has set: it rounds to
// nearest, keeps subnormals and traps nothing. Its codecs, residues and bounds are wrong in any
// other, and its planner and range checks raise flags that say nothing about the caller's product.
#pragma once

#include <cfenv>
#include <cstring>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace polygemm::core {

/// Gives this thread the default environment for as long as it lives, and then restores the
/// caller's, flags included. Every exported function that computes begins with one. So does each
/// task of a `parallel_for`.
///
/// Its functions are never inlined, so that the compiler moves no work across them.
class DefaultFloatEnvironment {
 public:
#ifdef __x86_64__
  // Saving the whole environment would take a third of a microsecond. The x87 unit has no work
  // here, so its flags stay as they are, and only the C library looks at its modes.
  [[gnu::noinline]] DefaultFloatEnvironment() : vector_state_(_mm_getcsr()) {
    constexpr unsigned default_vector_state = 0x1f80;
    fegetmode(&modes_);
    fesetmode(FE_DFL_MODE);
    _mm_setcsr(default_vector_state);
  }
  [[gnu::noinline]] ~DefaultFloatEnvironment() {
    fesetmode(&modes_);
    _mm_setcsr(vector_state_);
  }
#else
  [[gnu::noinline]] DefaultFloatEnvironment() {
    fegetmode(&modes_);
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  [[gnu::noinline]] ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }
#endif
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

  /// Whether the thread's own modes were the default ones already.
  [[nodiscard]] bool changed_nothing() const {
#ifdef __x86_64__
    constexpr unsigned flags = 0x3f;
    return (vector_state_ | flags) == (_mm_getcsr() | flags);
#else
    femode_t now{};
    fegetmode(&now);
    return std::memcmp(&now, &modes_, sizeof now) == 0;
#endif
  }

 private:
  femode_t modes_{};
#ifdef __x86_64__
  unsigned vector_state_;
#else
  std::fenv_t callers_{};
#endif
};

}  // namespace polygemm::core
