// Macros that let the compiler vectorise the host's loops, and helpers that do not prevent it.
#pragma once

#include <cstdint>

#include "core/steps/emulation/complex_epilogue.hpp"
#include "polygemm/detail/codec.hpp"

// Compiles a function, with all that it calls, again for processors that have AVX2 or AVX-512.
// Every version gives the same bits. Clang leaves out the constructors that such a function calls.
#if !defined(__x86_64__) || defined(__clang__)
#define POLYGEMM_VECTORIZED
#elif __GNUC__ >= 12
#define POLYGEMM_VECTORIZED \
  __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), flatten))
#else
#define POLYGEMM_VECTORIZED __attribute__((target_clones("fma", "default"), flatten))
#endif

// For a short loop whose iterations are independent. Unrolled, it would stay scalar.
#ifdef __clang__
#define POLYGEMM_ACROSS_LANES
#else
#define POLYGEMM_ACROSS_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

namespace polygemm::host {

/// The greatest power of two up to |value|: zero for a zero, and infinite unless it is finite.
POLYGEMM_HD double binade_of(double value) {
  constexpr std::uint64_t exponent_field = std::uint64_t{0x7ff} << 52;
  return detail::bit_cast<double>(detail::bit_cast<std::uint64_t>(value) & exponent_field);
}

using core::canonical;

}  // namespace polygemm::host
