#include "backends/cpu/special_values.hpp"

#include <bit>
#include <cstdint>
#include <limits>

#include "backends/common/host/vectors.hpp"

namespace polygemm::cpu {
namespace {

/// Adding one to an exponent of all ones carries into the sign.
template <class Bits, class Real>
POLYGEMM_HD bool have_finite_exponents(std::span<const Real> numbers) {
  constexpr auto exponent = std::bit_cast<Bits>(std::numeric_limits<Real>::infinity());
  constexpr auto one = std::bit_cast<Bits>(std::numeric_limits<Real>::min());
  Bits carries = 0;
  for (const Real number : numbers) carries |= (std::bit_cast<Bits>(number) & exponent) + one;
  return (carries & (exponent + one)) == 0;
}

}  // namespace

POLYGEMM_VECTORIZED bool are_finite(std::span<const float> numbers) {
  return have_finite_exponents<std::uint32_t>(numbers);
}
POLYGEMM_VECTORIZED bool are_finite(std::span<const double> numbers) {
  return have_finite_exponents<std::uint64_t>(numbers);
}

}  // namespace polygemm::cpu
