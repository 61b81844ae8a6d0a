// The precision and range of each element. The three that return a double give zero for integers.
#pragma once

#include <cmath>

#include "polygemm/element.hpp"

namespace polygemm::core {

inline double unit_roundoff(Element element) {
  return is_integer(element) ? 0 : std::ldexp(1.0, -detail::traits(element).fraction_bits - 1);
}

inline double least_normal(Element element) {
  return is_integer(element) ? 0 : std::ldexp(1.0, 1 - detail::traits(element).bias);
}

inline double least_positive(Element element) {
  return std::ldexp(least_normal(element), -detail::traits(element).fraction_bits);
}

inline int significant_bits(Element element) {
  const detail::ElementTraits t = detail::traits(element);
  if (!is_integer(element)) return t.fraction_bits + 1;
  return t.storage_bits - (t.encoding == detail::Encoding::signed_integer ? 1 : 0);
}

}  // namespace polygemm::core
