// Data for the tests of emulation, and a product that hands back its numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <functional>
#include <vector>

#include "tests/support/on_device.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {

using Values = verify::TestMatrix::Values;

/// Full significands, over `binades` of magnitude. They depend only on the place and the seed, and
/// on no library's mathematics.
inline Values scattered(std::uint64_t seed, int binades = 2) {
  return [=](std::int64_t row, std::int64_t col) {
    std::uint64_t bits = (seed << 48) + (row << 24) + col;
    for (int round = 0; round < 3; ++round) bits = (bits ^ bits >> 29) * 0xd6e8feb86659fd93 + 1;
    const double fraction = 1 + std::ldexp(static_cast<double>(bits >> 12), -52);
    return std::ldexp((bits >> 11 & 1) == 0 ? fraction : -fraction,
                      -static_cast<int>((bits >> 1 & 1023) % binades));
  };
}

/// The same, but each call gives another number, as the two parts of a complex one need.
inline Values one_after_another(std::uint64_t seed, int binades = 2) {
  return [next = scattered(seed, binades), count = std::int64_t{0}](
             std::int64_t, std::int64_t) mutable { return next(0, count++); };
}

inline Values with_one(const Values& others, std::int64_t at_row, std::int64_t at_col,
                       double value) {
  return [=](std::int64_t row, std::int64_t col) {
    return row == at_row && col == at_col ? value : others(row, col);
  };
}

struct RealProduct {
  Element element;
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Values a;
  Values b;
};

/// The codes of A B, row by row.
inline std::vector<std::uint64_t> codes_of(const verify::Subject& subject,
                                           const RealProduct& product) {
  const auto& [element, m, n, k, a_values, b_values] = product;
  const verify::TestMatrix a(subject.machine, {element, m, k}, a_values);
  const verify::TestMatrix b(subject.machine, {element, k, n}, b_values);
  verify::TestMatrix d(subject.machine, {element, m, n});
  gemm(subject.machine.queue(), 1, a.on_machine(), b.on_machine(), 0, d.on_machine(),
       subject.options());
  const ConstMatrix result = d.download();
  std::vector<std::uint64_t> codes(m * n);
  for (std::int64_t i = 0; i < m * n; ++i) codes[i] = verify::read_code(result, 0, i / n, i % n);
  return codes;
}

/// What `work` multiplied. It must wait for its products.
inline EmulationCounts counted(const std::function<void()>& work) {
  const EmulationCounts before = emulation_counts();
  const bool was_counting = count_emulation();
  work();
  count_emulation(was_counting);
  return emulation_counts() - before;
}

inline verify::Subject with(verify::Subject subject, const Accuracy& accuracy,
                            Emulation emulation = Emulation::automatic) {
  subject.kernel.accuracy = accuracy;
  subject.emulation = emulation;
  return subject;
}

/// Whether the device has the kernel that fuses three parts.
inline bool has_three_parts(const DeviceInfo& device) {
  return std::ranges::any_of(inventory().kernels, [&](const KernelInfo& kernel) {
    return kernel.name.starts_with("wgmma.f32-three-parts") &&
           verify::device_for({device}, kernel) != nullptr;
  });
}

}  // namespace polygemm::test
