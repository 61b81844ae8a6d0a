// Chooses between a native route and the emulations of a dense product.
#pragma once

#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

/// The best route that emulates nothing, unless an emulation is asked for, or meets the accuracy
/// and is faster.
Choice choose_native_or_emulated(const Request& request, const Vetting& failure_of);

}  // namespace polygemm::core
