#include "cli/chip.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "interop/files/bad_input.hpp"

namespace polygemm::cli {
namespace {

void parse_array(const std::string& spelling, systolic::Chip& chip) {
  const char* const end = spelling.data() + spelling.size();
  const auto rows = std::from_chars(spelling.data(), end, chip.rows);
  if (rows.ec == std::errc() && rows.ptr != end && *rows.ptr == 'x') {
    const auto cols = std::from_chars(rows.ptr + 1, end, chip.cols);
    if (cols.ec == std::errc() && cols.ptr == end) return;
  }
  bad_input("--array is '{}', but must be RxC in whole numbers, as in 128x128", spelling);
}

}  // namespace

systolic::Chip chip_of(const std::string& target, const ChipArguments& changes) {
  systolic::Chip chip = systolic::chip_of(target);
  if (changes.array.empty() && !changes.arrays && !changes.clock_mhz) return chip;
  if (!changes.array.empty()) parse_array(changes.array, chip);
  chip.arrays = changes.arrays.value_or(chip.arrays);
  chip.published_peak = 0;
  if (changes.clock_mhz) {
    if (!(*changes.clock_mhz > 0) || !std::isfinite(*changes.clock_mhz))
      bad_input("--clock is {}, but must be a positive number of MHz", *changes.clock_mhz);
    chip.cycles_per_second = *changes.clock_mhz * 1e6;
    chip.derivation = Derivation::closed;
  }
  return chip;
}

std::string describe(const systolic::Chip& chip) {
  return fmt::format("{} {} of {}x{} cells{}", chip.arrays, chip.arrays == 1 ? "array" : "arrays",
                     chip.rows, chip.cols,
                     chip.cycles_per_second > 0
                         ? fmt::format(" at {:g} MHz", chip.cycles_per_second / 1e6)
                         : ", no public clock");
}

std::array<Share, 8> shares_of(const systolic::Timing& timing) {
  return {{{"useful", "useful work", timing.useful},
           {"padding", "padding", timing.padding},
           {"idle_arrays", "idle arrays", timing.idle_arrays},
           {"fill_and_drain", "fill and drain", timing.fill_and_drain},
           {"weight_loads", "weight loads", timing.weight_loads},
           {"extra_passes", "extra passes", timing.extra_passes},
           {"memory", "memory", timing.memory},
           {"vector_unit", "vector unit", timing.vector_unit}}};
}

}  // namespace polygemm::cli
