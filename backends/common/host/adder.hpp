// A GPU's `Arithmetic`, carried out on the CPU. Every number is held in a double, in which each
// step of each rule is exact up to the rounding that the rule itself makes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "core/steps/arithmetic.hpp"

namespace polygemm::host {

/// The number of sums that are computed side by side, so that the loops vectorise.
inline constexpr int lanes = 16;

/// Numbers, and the power of two by which each is aligned, in two arrays of one layout.
struct Factors {
  const double* values;
  const double* powers;

  [[nodiscard]] Factors operator+(std::ptrdiff_t offset) const {
    return {values + offset, powers + offset};
  }
};

struct FactorBuffer {
  std::vector<double> values;
  std::vector<double> powers;

  explicit FactorBuffer(std::size_t count) : values(count), powers(count) {}
  [[nodiscard]] Factors at(std::ptrdiff_t offset) const {
    return {&values[offset], &powers[offset]};
  }
};

/// Turns numbers of `element` into `Factors`: finds the power of two by which the arithmetic aligns
/// each, and flushes those that it flushes.
void make_factors(const core::Arithmetic& arithmetic, Element element, std::span<double> values,
                  double* powers);

// The next three add `depth` products, in whole blocks, to each sum of a matrix whose rows are
// `lanes` long.

/// The rows of `a` start `a_leading` apart, and `b` is `depth` x `lanes`.
void add_products(const core::Arithmetic& arithmetic, Factors a, std::ptrdiff_t a_leading,
                  Factors b, int depth, std::span<double> sums);

/// Each sum has factors of its own. For each row in turn, both hold `depth` x `lanes`.
void add_own_products(const core::Arithmetic& arithmetic, Factors a, Factors b, int depth,
                      std::span<double> sums);

/// For a sparse `a`. Its rows hold `depth` kept values, and `terms` has the row of `b` for each.
void add_kept_products(const core::Arithmetic& arithmetic, Factors a, const int* terms, Factors b,
                       int depth, std::span<double> sums);

/// How an instruction that takes E8M0 scales adds one block's sum. The scaled sum cannot overflow
/// or underflow before it is added.
inline double add_scaled(double total, double block_sum, double a_scale, double b_scale) {
  return static_cast<float>(total + block_sum * a_scale * b_scale);
}

}  // namespace polygemm::host
