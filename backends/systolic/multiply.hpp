// The three ways in which the systolic backend multiplies. Where two take a kernel, they give the
// same bits.
#pragma once

#include <cstdint>

#include "backends/common/host/reader.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "polygemm/systolic.hpp"

namespace polygemm::systolic {

/// For a kernel of the kind `decoding`, whose sums are plain chains of fused multiply-adds.
void multiply_functionally(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                           const Queue& queue);

/// For any other kernel, of this backend or a GPU's. It reproduces the kernel's rounding from its
/// descriptor.
void replay(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
            const Queue& queue);

/// The same for a GPU's kernel of the kind `strided`.
void replay_strided(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                    const Queue& queue);

struct Stepping {
  Chip chip;
  Format a;
  Format b;
  const Progress& progress;
};

/// Simulates the arrays, for a kernel of this backend. Returns the cycles of the busiest array.
std::int64_t multiply_by_steps(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                               const Queue& queue, const Stepping& stepping);

/// The kernel's arithmetic, unless a scale out of FP32's range sends the step to double.
inline core::Arithmetic arithmetic_for(const core::KernelDescriptor& kernel,
                                       const core::MultiplyStep& step) {
  core::Arithmetic arithmetic = kernel.arithmetic;
  if (kernel.is(core::KernelKind::decoding) && arithmetic.accumulator == Element::f32 &&
      host::needs_double(step)) {
    arithmetic.accumulator = Element::f64;
  }
  return arithmetic;
}

/// Whether the sums start as C, which the epilogue then leaves out.
inline bool starts_from_c(const core::KernelDescriptor& kernel, const core::Epilogue& epilogue) {
  const bool c_fits = kernel.arithmetic.accumulator == Element::f64 ||
                      (epilogue.c.element != Element::f64 && epilogue.c.element != Element::i32);
  return kernel.sequence.starts_from_c && epilogue.alpha == 1 && epilogue.beta == 1 && c_fits &&
         epilogue.a_scales.data == nullptr && epilogue.b_scales.data == nullptr;
}

/// A sum as the accumulator holds it.
inline double as_held(const core::Arithmetic& arithmetic, double sum) {
  if (arithmetic.accumulator != Element::i32) return sum;
  return static_cast<std::int32_t>(static_cast<std::int64_t>(sum));
}

}  // namespace polygemm::systolic
