// Batches given as arrays of pointers. A GPU kernel reads the matrices in place if one takes their
// elements and is predicted to be faster. Otherwise they are copied, some at a time, to a strided
// batch and back, which serves every format, accuracy and epilogue.
#pragma once

#include "core/routes/route.hpp"

namespace polygemm::core {

RoutePtr plan_pointer_batch(const Site& site, const Call& form, const Options& options);

}  // namespace polygemm::core
