// A call of `quantize`, with its checks apart from its work.
#pragma once

#include "core/runtime/placement.hpp"

namespace polygemm::core {

class CheckedConversion {
 public:
  /// Checks all but where the memory is. It refers to `options`.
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
