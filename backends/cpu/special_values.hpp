// Looks for NaNs and infinities, at the speed of memory.
#pragma once

#include <complex>
#include <cstddef>
#include <span>

namespace polygemm::cpu {

/// The real numbers that `count` real or complex ones consist of.
template <class Number>
auto parts_of(const Number* first, std::size_t count) {
  using Real = decltype(std::real(*first));
  return std::span(reinterpret_cast<const Real*>(first), count * (sizeof(Number) / sizeof(Real)));
}

bool are_finite(std::span<const float> numbers);
bool are_finite(std::span<const double> numbers);

}  // namespace polygemm::cpu
