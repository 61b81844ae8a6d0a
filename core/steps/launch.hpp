#pragma once

#include <functional>

#include "core/steps/multiply.hpp"

namespace polygemm::core {

struct KernelDescriptor;

/// A multiply with all of its set-up done. It runs the step that it was bound to, or one that
/// differs only in addresses (each aligned as before, with C at D if it was) and, unless D is i32,
/// in factors that were and remain normal FP32 numbers other than one.
using Launch = std::function<void(const MultiplyStep&)>;

}  // namespace polygemm::core
