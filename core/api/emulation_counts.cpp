// Sums of counts, and counts in words.
#include "polygemm/emulation_counts.hpp"

#include <cmath>

#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"

namespace polygemm {
namespace {

struct OutcomeWords {
  const char* name;
  const char* reason;
};

constexpr std::array<OutcomeWords, emulation_outcomes.size()> outcome_words{{
    {"emulated", ""},
    {"not_planned", "had no emulation in their plan"},
    {"out_of_range", "met a number that is not finite or is near the ends of its range"},
    {"too_spread", "met magnitudes that spread too far, which a normwise accuracy allows"},
    {"native_better", "could be more accurate natively, which a normwise accuracy ignores"},
}};

/// A share reads as none or as all only if it is.
std::string percent_of(std::uint64_t part, std::uint64_t whole) {
  if (part == 0 || part == whole) return part == 0 ? "0%" : "100%";
  const double percent = 100 * static_cast<double>(part) / static_cast<double>(whole);
  if (percent < 0.1 || percent > 99.9) return percent < 0.1 ? "under 0.1%" : "over 99.9%";
  return core::text(std::round(10 * percent) / 10, "%");
}

}  // namespace

std::string to_string(EmulationOutcome outcome) {
  return outcome_words.at(static_cast<std::size_t>(outcome)).name;
}

EmulationCounts::Count EmulationCounts::total() const {
  Count all;
  for (const Count& count : by_outcome)
    all = {all.products + count.products, all.elements + count.elements};
  return all;
}

std::string EmulationCounts::explain() const {
  const core::DefaultFloatEnvironment environment;
  const Count all = total();
  const Count& emulated = (*this)[EmulationOutcome::emulated];
  std::string words =
      core::text("emulated ", emulated.products, " of ", all.products, " products and ",
                 percent_of(emulated.elements, all.elements), " of the elements");
  for (const EmulationOutcome outcome : emulation_outcomes) {
    const std::uint64_t elements = (*this)[outcome].elements;
    if (outcome == EmulationOutcome::emulated || elements == 0) continue;
    words += core::text("; ", percent_of(elements, all.elements), " ",
                        outcome_words.at(static_cast<std::size_t>(outcome)).reason);
  }
  return words;
}

EmulationCounts EmulationCounts::operator+(EmulationCounts other) const {
  for (const EmulationOutcome outcome : emulation_outcomes) {
    other[outcome].products += (*this)[outcome].products;
    other[outcome].elements += (*this)[outcome].elements;
  }
  return other;
}

EmulationCounts EmulationCounts::operator-(const EmulationCounts& earlier) const {
  EmulationCounts later = *this;
  for (const EmulationOutcome outcome : emulation_outcomes) {
    later[outcome].products -= earlier[outcome].products;
    later[outcome].elements -= earlier[outcome].elements;
  }
  return later;
}

}  // namespace polygemm
