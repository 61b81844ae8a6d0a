// Turns a problem's operands into a kernel's arguments.
#pragma once

#include <cstddef>

#include "core/operands/problem.hpp"
#include "core/runtime/placement.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// One operand of a multiply, as rows x K.
struct Side {
  ScaledMatrix matrix;
  BlockScales blocks{};
  const Conversion* conversion = nullptr;
  ConstMatrix positions{};
  bool is_conjugated = false;
};

Side side_of(const Operand& operand);

/// With `swapped`, the step computes the transpose of D from B and A.
MultiplyStep step_of(const Problem& problem, Side a, Side b, bool swapped);

/// The multiply that reads the operands where they are.
MultiplyStep unpacked_step(const Problem& problem, bool swapped);

/// The workspace regions in which `side` holds `given` quantised to the format `used`.
MutableOperand quantized_copy(const Operand& given, const Format& used, const OperandFeed& side,
                              std::byte* workspace);

}  // namespace polygemm::core
