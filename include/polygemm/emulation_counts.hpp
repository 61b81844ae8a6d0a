// What ran. A plan names an emulation, but the data decides on the device whether it is used.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

namespace polygemm {

/// How a product, or an element of its result, was computed. All but the first are reasons why it
/// was not emulated.
enum class EmulationOutcome : std::uint8_t {
  emulated,
  not_planned,    ///< The plan had no emulation. Its `refused` says why.
  out_of_range,   ///< A number was not finite, or was near the ends of its format's range.
  too_spread,     ///< A row's magnitudes differ too widely for the error bound.
  native_better,  ///< The bound would hold, but a native sum could be exact or more accurate.
};
inline constexpr std::array emulation_outcomes{
    EmulationOutcome::emulated, EmulationOutcome::not_planned, EmulationOutcome::out_of_range,
    EmulationOutcome::too_spread, EmulationOutcome::native_better};

/// The enumerator's name.
std::string to_string(EmulationOutcome outcome);

struct EmulationCounts {
  struct Count {
    std::uint64_t products = 0;  ///< One that is emulated in part counts as emulated.
    std::uint64_t elements = 0;  ///< Of D.

    friend bool operator==(const Count&, const Count&) = default;
  };
  std::array<Count, emulation_outcomes.size()> by_outcome{};

  Count& operator[](EmulationOutcome outcome) {
    return by_outcome.at(static_cast<std::size_t>(outcome));
  }
  const Count& operator[](EmulationOutcome outcome) const {
    return by_outcome.at(static_cast<std::size_t>(outcome));
  }
  [[nodiscard]] Count total() const;
  /// The counts in words, on one line.
  [[nodiscard]] std::string explain() const;

  EmulationCounts operator+(EmulationCounts other) const;
  /// What was counted between two readings.
  EmulationCounts operator-(const EmulationCounts& earlier) const;
  friend bool operator==(const EmulationCounts&, const EmulationCounts&) = default;
};

/// Starts or stops counting the products of all threads, and returns whether they were counted
/// before. No call waits for it: a GPU counts in its own memory, by one more small launch.
bool count_emulation(bool is_on = true);

/// The totals so far. It waits for no queue, so a product that a GPU has not reached is missing.
EmulationCounts emulation_counts();

}  // namespace polygemm
