#include "backends/cpu/special_values.hpp"

#include <bit>
#include <cstdint>

#include "backends/common/host/vectors.hpp"

namespace polygemm::cpu {
namespace {

/// Magnitudes have the order of their bits, so one that reaches the limit carries into the sign.
template <class Bits, class Real>
POLYGEMM_HD bool have_lesser_bits(std::span<const Real> numbers, Real limit) {
  constexpr auto sign = std::bit_cast<Bits>(-Real{0});
  const Bits room = sign - std::bit_cast<Bits>(limit);
  Bits carries = 0;
  for (const Real number : numbers) carries |= (std::bit_cast<Bits>(number) & ~sign) + room;
  return (carries & sign) == 0;
}

}  // namespace

POLYGEMM_VECTORIZED bool are_below(std::span<const float> numbers, float limit) {
  return have_lesser_bits<std::uint32_t>(numbers, limit);
}
POLYGEMM_VECTORIZED bool are_below(std::span<const double> numbers, double limit) {
  return have_lesser_bits<std::uint64_t>(numbers, limit);
}

}  // namespace polygemm::cpu
