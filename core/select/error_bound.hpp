// The terms of a route's elementwise bound. docs/accuracy.md derives each.
#pragma once

#include <cstdint>

#include "core/base/precision.hpp"
#include "core/select/candidate.hpp"

namespace polygemm::core {

/// (1 + first)(1 + second) - 1, without losing small errors.
double compound(double first, double second);
/// (1 + u)^count - 1.
double repeated(double u, std::int64_t count);

/// The error of summing `k` terms, relative to the sum of their magnitudes.
double summation_error(const Arithmetic& arithmetic, const Sequence& sequence, std::int64_t k);

/// The bound after the epilogue, for sums with the relative error `sums_error`. `precision` is that
/// of the epilogue, and is f64 for one that works in double for any output.
ErrorBound finished_bound(double sums_error, Element output, Element precision = Element::f32);

ErrorBound error_bound(const Request& request, const Candidate& candidate);

/// Extends the bound of a product in `sums` through the post-ops, to a result in `output`. The
/// magnitudes that the new bound is relative to include the biases.
ErrorBound bound_after_epilogue(ErrorBound bound, Activation activation, Element sums,
                                Element output);

/// Loosens `bound` so that it also covers `other`.
void widen(ErrorBound& bound, const ErrorBound& other);

/// Turns a bound on the real and imaginary parts into one on the complex modulus.
ErrorBound on_the_modulus(const Request& request, ErrorBound bound);

}  // namespace polygemm::core
