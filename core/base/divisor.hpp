// Division by a number that is known before a kernel is launched.
#pragma once

#include <cstdint>

#include "polygemm/detail/portability.hpp"

namespace polygemm::core {

/// Divides numbers below 2^31 by multiplying, which is several times as fast on a GPU.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(std::int64_t value) : value_(static_cast<std::uint32_t>(value)) {
    while (std::int64_t{1} << shift_ < value) ++shift_;
    factor_ = static_cast<std::uint32_t>((((std::int64_t{1} << shift_) - value) << 32) / value + 1);
  }

  [[nodiscard]] POLYGEMM_HD int value() const { return static_cast<int>(value_); }

  /// Returns the quotient, and leaves the remainder in `number`.
  POLYGEMM_HD int take_from(int& number) const {
    const auto whole = static_cast<std::uint32_t>(number);
    const auto high = static_cast<std::uint32_t>(std::uint64_t{whole} * factor_ >> 32);
    const std::uint32_t quotient = (high + whole) >> shift_;
    number = static_cast<int>(whole - quotient * value_);
    return static_cast<int>(quotient);
  }

 private:
  std::uint32_t value_ = 1;
  std::uint32_t factor_ = 1;
  std::uint32_t shift_ = 0;
};

}  // namespace polygemm::core
