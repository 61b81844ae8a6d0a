// The numbers that a weight-only kernel gives to a matrix instruction which flushes subnormals. It
// sums a row or column that has any others in double, so the planner needs no range check for it.
#pragma once

namespace polygemm::core {

/// Every widened weight must be a multiple of two to this power.
inline constexpr int weight_quantum_exponent = -40;

/// An activation that is not zero must be at least two to this power. The last of its eight bits,
/// times the weights' quantum, is then a normal FP32 number, and so is every sum that is not zero.
inline constexpr int least_activation_exponent = -126 - weight_quantum_exponent + 7;

}  // namespace polygemm::core
