// Looks for NaNs, infinities and numbers that could overflow, at the speed of memory.
#pragma once

#include <complex>
#include <cstddef>
#include <limits>
#include <span>
#include <type_traits>

namespace polygemm::cpu {

/// The real numbers that `count` real or complex ones consist of.
template <class Number>
auto parts_of(const Number* first, std::size_t count) {
  using Real = decltype(std::real(*first));
  constexpr std::size_t each = std::is_same_v<Number, Real> ? 1 : 2;
  return std::span(reinterpret_cast<const Real*>(first), count * each);
}

/// Whether every magnitude is less than `limit`, which that of a NaN is not.
bool are_below(std::span<const float> numbers, float limit);
bool are_below(std::span<const double> numbers, double limit);

template <class Real>
bool are_finite(std::span<const Real> numbers) {
  return are_below(numbers, std::numeric_limits<Real>::infinity());
}

}  // namespace polygemm::cpu
