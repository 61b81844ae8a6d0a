// The epilogue for one element, in double precision. It takes every output type, stride and scale;
// GPU kernels keep a faster FP32 form for the usual cases and fall back to this one.
#pragma once

#include <cstdint>

#include "backends/common/access.hpp"

namespace polygemm::common {

POLYGEMM_HD std::uint32_t wrap_to_32_bits(double integer) {
  return static_cast<std::uint32_t>(static_cast<std::int64_t>(integer));
}

POLYGEMM_HD bool is_normal(float value) {
  return fabsf(value) >= 0x1p-126F && fabsf(value) <= 0x1.fffffep127F;
}
POLYGEMM_HD bool is_normal(double value) {
  return fabs(value) >= 0x1p-1022 && fabs(value) <= 0x1.fffffffffffffp1023;
}

POLYGEMM_HD bool factors_fit_f32(const core::Epilogue& epilogue) {
  return (epilogue.alpha == 0 || is_normal(static_cast<float>(epilogue.alpha))) &&
         (epilogue.beta == 0 || is_normal(static_cast<float>(epilogue.beta)));
}

/// C is not read when beta is zero.
POLYGEMM_HD double load_c(const core::Epilogue& epilogue, Position at) {
  return epilogue.beta == 0 ? 0 : load(epilogue.c, at);
}

/// `sum` must be an integer when D is i32, which is computed modulo 2^32.
POLYGEMM_HD void finish_element(const core::Epilogue& epilogue, Position at, double sum, double c) {
  if (epilogue.d.element == Element::i32) {
    store_global(epilogue.d.data, offset_of(epilogue.d, at),
                 wrap_to_32_bits(epilogue.alpha) * wrap_to_32_bits(sum) +
                     wrap_to_32_bits(epilogue.beta) * wrap_to_32_bits(c));
    return;
  }
  const double scale = static_cast<double>(scale_of(epilogue.a_scales, at.batch, at.row)) *
                       scale_of(epilogue.b_scales, at.batch, at.col);
  // Spelled out, because compilers would each fuse it in their own way.
  store(epilogue.d, at, fma(epilogue.beta, c, epilogue.alpha * (scale * sum)));
}

POLYGEMM_HD void combine_element(const core::CombineStep& step, Position at) {
  const Matrix& d = step.epilogue.d;
  const std::int64_t index = (at.batch * d.rows + at.row) * d.cols + at.col;
  std::int64_t sum = 0;
  for (std::int64_t part = 0; part < step.count; ++part) {
    sum += load_global<std::int32_t>(step.partial_sums, part * d.batch * d.rows * d.cols + index);
  }
  finish_element(step.epilogue, at, static_cast<double>(sum), load_c(step.epilogue, at));
}

}  // namespace polygemm::common
