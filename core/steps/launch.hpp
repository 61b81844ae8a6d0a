// The handle by which a backend's kernel is launched, once it has been bound to its arguments.
#pragma once

#include <functional>

#include "core/steps/multiply.hpp"

namespace polygemm::core {

struct KernelDescriptor;

/// A kernel launch with all of its set-up done. It accepts the step that it was bound to, or one
/// that differs only in its addresses and factors. Each address must be aligned as before, and C
/// must alias D if it did. Unless D is i32, a factor may change if it was and remains a normal FP32
/// number other than one.
using Launch = std::function<void(const MultiplyStep&)>;

}  // namespace polygemm::core
