// A small product of PyTorch's tensors takes far longer to describe in Python than to launch. So
// the package leaves each description here, and a later call that differs only in its addresses
// reuses it. Any other call is turned away, to be checked and described in full.
#pragma once

#include <nanobind/nanobind.h>

namespace polygemm::python {

void bind_recent_calls(nanobind::module_& module);

}  // namespace polygemm::python
