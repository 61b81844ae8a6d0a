// The part of a public `Plan` that describes a product's kernel.
#pragma once

#include "core/routes/kernel_route.hpp"

namespace polygemm::core {

/// Fills in what a plan says of its kernel: names, formats, efficiencies, warnings and refusals.
void state_facts(const Request& request, const Choice& choice, Plan& plan);

const char* label_of(Evidence evidence);

}  // namespace polygemm::core
