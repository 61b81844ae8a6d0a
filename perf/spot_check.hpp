// Judges sampled elements of a result that stays on its machine. The rules are those of
// verify/oracle.hpp, but that needs whole matrices on the host. Here the host works out the sampled
// rows and columns from their arrays, a piece of K at a time, and fetches only the sampled results.
#pragma once

#include "perf/arrays.hpp"
#include "verify/oracle.hpp"

namespace polygemm::perf {

/// D = A B + beta C, where `a` and `b` both have K along their rows and hold finite numbers.
struct Computed {
  OperandArrays& a;
  OperandArrays& b;
  double beta;
  const Array& c;
  ConstMatrix d;  ///< On the machine.
};

/// `equality` demands the correctly rounded result. Otherwise the plan's bound must hold.
verify::Verdict spot_check(const verify::Machine& machine, const Computed& product,
                           const Plan& plan, bool equality);

}  // namespace polygemm::perf
