// The controls of a second link of the CUDA module, whose calls of the real runtime can fail.
#pragma once

namespace polygemm::test::failing_cuda {

/// The call of that number, counted from now and from 1, fails and does nothing. Returns whether
/// the call that was named before has failed.
bool fail_call(int number);

/// The module's allocations, streams and pools.
int resources();

}  // namespace polygemm::test::failing_cuda
