// What the tests of epilogues share.
#pragma once

#include <array>
#include <cstdint>

#include "tests/support/emulated_products.hpp"

namespace polygemm::test {

inline constexpr std::array activations{Activation::none, Activation::relu, Activation::gelu,
                                        Activation::gelu_tanh, Activation::silu};

inline Values constant(double value) {
  return [=](std::int64_t /*row*/, std::int64_t /*col*/) { return value; };
}

}  // namespace polygemm::test
