// Which of a kernel's elements holds an operand's numbers without loss.
#pragma once

#include "core/route.hpp"

namespace polygemm::core {

int significant_bits(Element element);

/// Below this, an element loses bits to flushing, or to a low part that bf16 cannot hold.
double least_whole(const KernelRow& kernel, Element native);

// Both fill in `route` and return true if one of `natives` does.

bool choose_exact_element(Element element, std::span<const NativeElement> natives,
                          const KernelRow& kernel, OperandRoute& route);

/// For the elements times their block scales. Folding into FP8 shortens the sums, so the caller
/// must allow it.
bool choose_folded_element(const Format& format, std::span<const NativeElement> natives,
                           const Feed& feed, bool allows_fp8, OperandRoute& route);

}  // namespace polygemm::core
