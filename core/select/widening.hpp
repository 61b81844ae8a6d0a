// Which of a kernel's elements holds an operand's numbers without loss.
#pragma once

#include "core/base/precision.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// Whether small numbers are lost unless a range check keeps them from the kernel. A weight-only
/// kernel looks for them itself.
bool flushes_unseen(const KernelDescriptor& kernel);

/// Below this, an element loses bits to flushing, or to a low part that bf16 cannot hold.
double least_whole(const KernelDescriptor& kernel, Element native);

// If one of `natives` holds `element` exactly, records it in `side` and returns true.

bool choose_exact_element(Element element, std::span<const NativeElement> natives,
                          const KernelDescriptor& kernel, OperandFeed& side);

/// The same for the elements times their block scales. FP8 instructions have narrower accumulators,
/// so folding into FP8 needs `allows_fp8`.
bool choose_folded_element(const Format& format, std::span<const NativeElement> natives,
                           const KernelDescriptor& kernel, bool allows_fp8, OperandFeed& side);

}  // namespace polygemm::core
