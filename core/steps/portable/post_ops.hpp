// The parts of a `PostOpsStep` that the host and the GPUs share, so that they give the same bits.
#pragma once

#include <cstdint>

#include "core/steps/outer_steps.hpp"
#include "core/steps/portable/activation.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::core {

/// The whole factor of a term, for a real D.
POLYGEMM_HD double factor_of(const PostOpsStep::Term& term, std::int64_t batch) {
  if (term.factor.real == 0 || term.factor_in_memory.data == nullptr) return term.factor.real;
  return term.factor.real * load(term.factor_in_memory, {batch, 0, 0});
}

template <class Real>
POLYGEMM_HD Real activated(Activation activation, double sum) {
  const Real value = Activations<Real>::of(activation, static_cast<Real>(sum));
  // NOLINTNEXTLINE(misc-redundant-expression): false for a NaN.
  return value == value ? value : static_cast<Real>(canonical(detail::quiet_nan()));
}

/// The FP32 code of the magnitude. As integers, these order magnitudes, with NaN above infinity.
template <class Real>
POLYGEMM_HD std::uint32_t amax_bits(Real value) {
  return detail::bit_cast<std::uint32_t>(static_cast<float>(value)) & 0x7fffffff;
}

}  // namespace polygemm::core
