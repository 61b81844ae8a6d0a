#include "perf/families.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <vector>

namespace polygemm::perf {
namespace {

using Index = std::int64_t;
using Entry = Family::Entry;

std::uint64_t bits_at(const Place& at, std::uint64_t seed) {
  return hashed((2 * seed + (at.is_imaginary ? 1 : 0)) << 48, at.batch, at.row, at.col);
}

/// Only the random numbers are complex, so every other term passes through this.
double real_term(const Place& at, double value) { return at.is_imaginary ? 0 : value; }

template <int Seed>
double gaussian(const Place& at, Index /*order*/) {
  constexpr std::size_t count = 1 << 16;
  static const std::vector<double> pool = [] {
    std::vector<double> drawn(count);
    std::ranges::generate(drawn, normal_values(Seed));
    return drawn;
  }();
  return pool[bits_at(at, Seed) % count];
}

constexpr Entry g = gaussian<1>;
constexpr Entry h = gaussian<2>;

/// From one up to two.
double uniform(const Place& at, Index /*order*/) {
  return 1 + 0x1p-52 * static_cast<double>(bits_at(at, 3) >> 12);
}

double identity(const Place& at, Index /*order*/) {
  return real_term(at, at.row == at.col ? 1 : 0);
}

/// The permutation that exchanges neighbours in pairs.
double exchanges(const Place& at, Index order) {
  const Index other = at.col ^ 1;
  return real_term(at, at.row == (other < order ? other : at.col) ? 1 : 0);
}

template <Entry Of>
double turned(const Place& at, Index order) {
  return Of({at.batch, at.col, at.row, at.is_imaginary}, order);
}

template <Entry Of, int Added>
double with_diagonal(const Place& at, Index order) {
  return Of(at, order) + Added * identity(at, order);
}

template <Entry Of>
double positive_part(const Place& at, Index order) {
  return std::max(Of(at, order), 0.0);
}

/// The discrete cosine transform of the fourth type, which is orthogonal.
double cosines(const Place& at, Index order) {
  const auto n = static_cast<double>(order);
  const Index eighths = (2 * at.row + 1) * (2 * at.col + 1) % (8 * order);
  return real_term(
      at, std::sqrt(2 / n) * std::cos(std::numbers::pi / 4 * static_cast<double>(eighths) / n));
}

double graded(const Place& at, Index order) {
  return cosines(at, order) *
         std::pow(1e-8, static_cast<double>(at.col) / static_cast<double>(order));
}

/// Between the random points of the unit cube that the row and the column stand for.
double squared_distance(const Place& at) {
  constexpr int bits = 21;
  std::uint64_t one = hashed(0, at.batch, at.row, 0);
  std::uint64_t other = hashed(0, at.batch, at.col, 0);
  double sum = 0;
  for (int axis = 0; axis < 3; ++axis, one >>= bits, other >>= bits) {
    const double step =
        (static_cast<double>(one % (1U << bits)) - static_cast<double>(other % (1U << bits))) /
        (1U << bits);
    sum += step * step;
  }
  return sum;
}

double coulomb(const Place& at, Index /*order*/) {
  return real_term(at, 1 / (std::sqrt(squared_distance(at)) + 0.01));
}

double gaussian_kernel(const Place& at, Index /*order*/) {
  return real_term(at, std::exp(-squared_distance(at) / 0.02));
}

double lower_triangle(const Place& at, Index order) { return at.col <= at.row ? g(at, order) : 0; }

double unit_row(const Place& at, Index order) { return (at.row == 0 ? identity : g)(at, order); }

/// Its entries have the sizes of those in the factor of G G^T / n + I.
double cholesky_factor(const Place& at, Index order) {
  if (at.col >= at.row) return 1.35 * identity(at, order);
  return 0.6 * g(at, order) / std::sqrt(static_cast<double>(order));
}

/// Between two sites of the smallest cubic lattice that has `order` of them.
Index hops(Index one, Index other, Index order) {
  const auto side = static_cast<Index>(std::ceil(std::cbrt(static_cast<double>(order) - 0.5)));
  Index count = 0;
  for (int axis = 0; axis < 3; ++axis, one /= side, other /= side)
    count += std::abs(one % side - other % side);
  return count;
}

double hamiltonian(const Place& at, Index order) {
  if (at.is_imaginary) return 0;
  if (at.row != at.col) return hops(at.row, at.col, order) == 1 ? -1 : 0;
  return (hops(at.row, 0, order) % 2 == 0 ? 2 : -2) + 0.3 * g(at, order);
}

/// Both the states of a disordered lattice and its density matrix decay exponentially.
double decaying(const Place& at, Index order) {
  return (at.row < at.col ? g : turned<g>)(at, order) *
         std::exp(-0.7 * static_cast<double>(hops(at.row, at.col, order)));
}

double stencil(const Place& at, Index /*order*/) {
  return real_term(at, at.row == at.col ? 2 : std::abs(at.row - at.col) == 1 ? -1 : 0);
}

constexpr auto family_table = std::to_array<Family>({
    {"orthogonal", cosines, g},
    {"graded", graded, turned<cosines>},
    {"coulomb", coulomb, g},
    {"dominant", with_diagonal<g, 1000>, with_diagonal<g, 1000>},
    {"triangular", lower_triangle, h},
    {"half-zeros", positive_part<g>, positive_part<h>},
    {"unit-row", unit_row, h},
    {"cholesky", cholesky_factor, turned<cholesky_factor>},
    {"kernel", gaussian_kernel, g},
    {"hamiltonian", hamiltonian, decaying},
    {"density", decaying, decaying},
    {"stencil", stencil, uniform},
    {"identity", uniform, identity},
    {"permutation", uniform, exchanges},
    {"shifted", with_diagonal<uniform, 15000>, identity},
});

}  // namespace

std::span<const Family> families() { return family_table; }

}  // namespace polygemm::perf
