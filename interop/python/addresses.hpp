// Python knows its arrays' memory as numbers.
#pragma once

#include <cstdint>

#include "polygemm/operand.hpp"

namespace polygemm::python {

inline void* pointer_to(std::uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// The pointer may be an offset from null, or end in another array, so this adds integers.
template <class Void>
void shift(Void*& pointer, std::uintptr_t bytes) {
  pointer = pointer_to(reinterpret_cast<std::uintptr_t>(pointer) + bytes);
}

/// For an operand whose codes and scales lie in one array.
inline MutableOperand shifted(MutableOperand operand, std::uintptr_t bytes) {
  shift(operand.values.data, bytes);
  if (operand.format.scaled()) shift(operand.scales.data, bytes);
  if (operand.format.tensor_scale) shift(operand.tensor_scale.data, bytes);
  return operand;
}

}  // namespace polygemm::python
