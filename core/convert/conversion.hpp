// A conversion whose checks are separate from its work, so that a GEMM can check it before writing
// anything.
#pragma once

#include "core/runtime/placement.hpp"

namespace polygemm::core {

class CheckedConversion {
 public:
  /// Checks everything except where the memory is. It keeps a reference to `options`.
  CheckedConversion(const Operand& source, const MutableOperand& result,
                    const QuantizeOptions& options);

  void require_reachable(const Placement& placement) const;
  void run(const Placement& placement) const;

 private:
  Operand source_;
  MutableOperand result_;
  const QuantizeOptions& options_;
};

}  // namespace polygemm::core
