#pragma once

#include "interop/blas/engine.hpp"

namespace polygemm::drop_in {

/// Loads it on first use. If that fails, one that passes every call on stands in.
const Engine& engine();

}  // namespace polygemm::drop_in
