// The epilogue for one element, in double precision. It takes every output type, stride and scale;
// GPU kernels keep a faster FP32 form for the usual cases and fall back to this one.
#pragma once

#include <cstdint>

#include "core/steps/portable/access.hpp"

namespace polygemm::core {

POLYGEMM_HD std::uint32_t wrap_to_32_bits(double integer) {
  return static_cast<std::uint32_t>(static_cast<std::int64_t>(integer));
}

POLYGEMM_HD bool is_normal(float value) {
  return fabsf(value) >= 0x1p-126F && fabsf(value) <= 0x1.fffffep127F;
}
POLYGEMM_HD bool is_normal(double value) {
  return fabs(value) >= 0x1p-1022 && fabs(value) <= 0x1.fffffffffffffp1023;
}

/// Replaces any NaN with the one that NVIDIA's FP32 arithmetic returns, 0x7fffffff. Which of two
/// NaNs an operation keeps is otherwise up to the compiler.
POLYGEMM_HD double canonical(double value) {
  return value == value ? value : detail::bit_cast<double>(std::uint64_t{0x7fffffffe0000000});
}

POLYGEMM_HD bool factors_fit_f32(const Epilogue& epilogue) {
  return (epilogue.alpha == 0 || is_normal(static_cast<float>(epilogue.alpha))) &&
         (epilogue.beta == 0 || is_normal(static_cast<float>(epilogue.beta)));
}

template <Element E>
POLYGEMM_HD double load_as(const void* data, std::int64_t offset) {
  return detail::decode(E, load_global<CodeOfSize<size_bytes(E)>>(data, offset));
}

template <Element E>
POLYGEMM_HD void store_as(void* data, std::int64_t offset, double value) {
  store_global(data, offset, static_cast<CodeOfSize<size_bytes(E)>>(detail::encode(E, value)));
}

// Validation allows only five elements for C and D, so the next functions handle only those. A
// codec for every element would be a large part of each kernel's code and compile time.

POLYGEMM_HD double load_real(const ConstMatrix& matrix, Position at) {
  const std::int64_t offset = offset_of(matrix, at);
  if (matrix.element == Element::f64) return load_as<Element::f64>(matrix.data, offset);
  if (matrix.element == Element::f32) return load_as<Element::f32>(matrix.data, offset);
  if (matrix.element == Element::i32) return load_as<Element::i32>(matrix.data, offset);
  if (matrix.element == Element::bf16) return load_as<Element::bf16>(matrix.data, offset);
  return load_as<Element::f16>(matrix.data, offset);
}

/// C is not read when beta is zero.
POLYGEMM_HD double load_c(const Epilogue& epilogue, Position at) {
  return epilogue.beta == 0 ? 0 : load_real(epilogue.c, at);
}

/// For a floating-point D.
POLYGEMM_HD void store_d(const Matrix& d, Position at, double value) {
  const std::int64_t offset = offset_of(d, at);
  if (d.element == Element::f64) return store_as<Element::f64>(d.data, offset, value);
  if (d.element == Element::f32) return store_as<Element::f32>(d.data, offset, value);
  if (d.element == Element::bf16) return store_as<Element::bf16>(d.data, offset, value);
  store_as<Element::f16>(d.data, offset, value);
}

POLYGEMM_HD double scale_at(const Epilogue& epilogue, Position at) {
  return static_cast<double>(scale_of(epilogue.a_scales, at.batch, at.row)) *
         scale_of(epilogue.b_scales, at.batch, at.col);
}

/// For a floating-point D.
POLYGEMM_HD double finished(const Epilogue& epilogue, double scale, double sum, double c) {
  // The FMA is explicit, because compilers would otherwise each fuse this in their own way.
  return fma(epilogue.beta, c, epilogue.alpha * (scale * sum));
}

/// `sum` must be an integer when D is i32, which is computed modulo 2^32.
POLYGEMM_HD void finish_element(const Epilogue& epilogue, Position at, double sum, double c) {
  if (epilogue.d.element == Element::i32) {
    store_global(epilogue.d.data, offset_of(epilogue.d, at),
                 wrap_to_32_bits(epilogue.alpha) * wrap_to_32_bits(sum) +
                     wrap_to_32_bits(epilogue.beta) * wrap_to_32_bits(c));
    return;
  }
  store_d(epilogue.d, at, finished(epilogue, scale_at(epilogue, at), sum, c));
}

}  // namespace polygemm::core
