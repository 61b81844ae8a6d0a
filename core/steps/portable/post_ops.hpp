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

}  // namespace polygemm::core
