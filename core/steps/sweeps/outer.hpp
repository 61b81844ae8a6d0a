// The sweeps for the post-ops of a complex D, and for the copies of a pointer batch.
#pragma once

#include <cstdint>

#include "core/steps/outer_steps.hpp"
#include "core/steps/portable/complex_terms.hpp"
#include "core/steps/portable/epilogue.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {

/// A `PostOpsStep` for a complex D, which has no activation and no amax.
struct ComplexPostOps {
  PostOpsStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.d); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = position_in(step.d, index);
    Scalar sum = 0;
    for (const PostOpsStep::Term& term : step.terms) {
      Scalar factor = term.factor;
      if (factor != 0 && term.factor_in_memory.data != nullptr)
        factor = multiply_add(factor, load_number(term.factor_in_memory, {at.batch, 0, 0}), 0);
      if (factor != 0) sum = multiply_add(factor, load_number(term.values, at), sum);
    }
    const Element component = component_of(step.d.element);
    for (int part = 0; part < 2; ++part) {
      store_code(step.d.data, size_bytes(component), 2 * offset_of(step.d, at) + part,
                 detail::encode(component, canonical(part == 0 ? sum.real : sum.imag)));
    }
  }
};

struct CopyPointerBatch {
  PointerBatchCopyStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.strided); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = position_in(step.strided, index);
    void* const matrix = load_pointer<void>(step.pointers, at.batch);
    const int bytes = size_bytes(component_of(step.strided.element));
    const int parts = is_complex(step.strided.element) ? 2 : 1;
    for (int part = 0; part < parts; ++part) {
      const std::int64_t there = parts * offset_of(step.each, at) + part;
      const std::int64_t here = parts * offset_of(step.strided, at) + part;
      if (step.scatters) {
        store_code(matrix, bytes, there, load_code(step.strided.data, bytes, here));
      } else {
        store_code(step.strided.data, bytes, here, load_code(matrix, bytes, there));
      }
    }
  }
};

}  // namespace polygemm::core
