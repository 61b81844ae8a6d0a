// Derives each emulation method's parameters, and the limits of its range check, from the accuracy
// that is wanted.
#pragma once

#include <cstdint>
#include <optional>

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// The row statistics count real terms in 32 bits.
inline constexpr std::int64_t deepest_emulation = std::int64_t{1} << 29;

/// The accumulator that a native product of these operands would use.
Element native_sums_of(const Request& request);

/// The most that a request allows its sums to err, relative to |A||B|.
double allowed_sums_error(const Request& request);

/// The resolution that the method's first `count` moduli give: one over the largest norm that a
/// row's integers may have. It is infinite if rounding to integers could alone exceed that norm.
double resolution_of(const Method& method, int count, std::int64_t depth);

/// What each count of the method's moduli offers.
Offers offers_of(const Method& method);

EarlyResidues early_residues_of(const Method& method);

/// How far a sample's largest term must fall short for no offer to be likely to pass it.
int hopeless_binades(const Offers& offers);

/// The exponent to which splitting scales the largest magnitude of each row.
int parts_top_of(Element element);

/// A method, and the relative error of its sums for data that passes its range check.
struct Bounded {
  Method method;
  double sums_error;
};

/// Residues with as many moduli as well-scaled data needs for an error of `allowed`, and spare ones
/// for other data. A normwise accuracy needs no spares.
std::optional<Bounded> by_residues(const Request& request, double allowed, bool guards_elements);

/// Residues with a count of moduli that depends only on the formats and on K.
Bounded reproducibly(const Request& request);

/// Whether a kernel for FP8 adds products of digits without any rounding, over a block of a K of
/// `depth`.
bool sums_digits_exactly(const Candidate& product, std::int64_t depth);

/// The error from rounding both operands to `parts` parts of `element`, before any summation.
double splitting_error(Element element, int parts);

/// Adds the range check to a method whose parts are chosen. `least_error` is its error when no part
/// underflows, and the check lets underflow raise that to at most `allowed`. A normwise accuracy
/// gets nothing if some data could raise it further.
std::optional<Bounded> by_parts(const Request& request, Method method, const Arithmetic& arithmetic,
                                double least_error, double allowed);

/// Three bf16 parts, in a kernel with these sums. The method says whether that fuses them, or takes
/// them in runs.
Bounded by_three_parts(const Request& request, Method method, const Arithmetic& arithmetic,
                       const Sequence& sequence);

}  // namespace polygemm::core
