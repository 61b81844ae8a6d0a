// The parameters and the guard of each method of emulation, from the accuracy that is wanted.
#pragma once

#include <cstdint>
#include <optional>

#include "core/routes/emulated/scheme.hpp"

namespace polygemm::core {

/// What a native product of these operands would sum in.
Element native_sums_of(const Request& request);

/// The most that a request allows its sums to err, relative to |A||B|.
double allowed_sums_error(const Request& request);

/// Of a row's integers under the first `count` moduli: one over the greatest norm that they may
/// have. Infinite if rounding alone could pass that.
double resolution_of(int count, std::int64_t depth);

/// The exponent to which splitting scales the largest magnitude of each row.
int parts_top_of(Element element);

/// A method, and the error of its sums where its guard passes.
struct Bounded {
  Method method;
  double sums_error;
};

/// With as many moduli as well-scaled data needs for that error, and spares for other data.
std::optional<Bounded> by_residues(const Request& request, double allowed);

/// With moduli that depend only on the formats and on K.
Bounded reproducibly(const Request& request);

/// The error that rounding both operands to `parts` of `element` brings before any sum.
double splitting_error(Element element, int parts);

/// Adds the guard to a method whose parts are chosen. `least_error` is what it has where no part
/// underflows, and the guard lets that grow to no more than `allowed`.
Bounded by_parts(const Request& request, Method method, const Arithmetic& arithmetic,
                 double least_error, double allowed);

}  // namespace polygemm::core
