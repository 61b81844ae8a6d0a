// Turns conversions into steps on a backend. The arguments must be valid, with K along their rows.
#pragma once

#include "core/operands/scales.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Whether `pack` can make that conversion.
bool is_a_pack(const Format& from, const Format& to, const Rounding& rounding);

/// Whether rounding to `format` turns what is too large into its largest number.
bool saturates(const Format& format, const QuantizeOptions& options);

/// Writes `source` to `codes`, rounded to `element`. Finds `scales` first unless they are empty.
void pack(const Placement& placement, const ScaledMatrix& source, Element element,
          const Matrix& codes, const Matrix& scales = {}, Recoding recoding = Recoding::none,
          Predicate predicate = {});

/// `leeway` is that of `QuantizeStep`.
void quantize(const Placement& placement, const Source& source, const MutableOperand& result,
              const QuantizeOptions& options, double leeway = 0);

/// `result` has the source's format, and gets its codes and scales.
void copy(const Placement& placement, const Operand& source, const MutableOperand& result);

void compare(const Placement& placement, const Source& source, const Operand& result,
             Statistics* statistics);

}  // namespace polygemm::core
