// The strided kernels of NVIDIA's GPUs.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "backends/common/strided/table.hpp"

namespace polygemm::strided::nvidia {

/// The instruction that a kernel multiplies with. The build compiles the kernels of one together.
enum class Unit : std::uint8_t { fma, mma_m8, mma_m16, mma_halves };

constexpr Unit unit_of(const Entry& entry) {
  const std::string_view family = entry.family;
  if (family.starts_with("mma-m8-")) return Unit::mma_m8;
  if (!family.starts_with("mma-")) return Unit::fma;
  return size_bytes(entry.first) == 2 ? Unit::mma_halves : Unit::mma_m16;
}

constexpr Entry fitted(const char* family, Element first, Element second, Element sums, int rows,
                       int cols) {
  constexpr int half_of_hoppers = 113 << 10;
  Entry entry{family, first, second, sums};
  const Unit unit = unit_of(entry);
  const int terms = unit == Unit::fma ? 1 : unit == Unit::mma_halves ? 16 : 4;
  entry.shape = fitted_shape(32, {16, 8, terms}, rows, cols, half_of_hoppers);
  return entry;
}

// Two blocks leave each thread 168 registers, of which the sums can have 96. Where the FP64 tensor
// cores are as fast as FP32 FMA, they take f32 too, and need a fraction of its loads.
// clang-format off
inline constexpr std::array fitted_entries{
    fitted("mma-fitted", Element::f64, Element::f64, Element::f64, 48, 32),
    fitted("mma-fitted", Element::f32, Element::f32, Element::f64, 48, 32),
    fitted("mma-fitted", Element::c64, Element::c64, Element::f64, 32, 24),
    fitted("mma-fitted", Element::c32, Element::c32, Element::f64, 32, 24),
    fitted("mma-fitted", Element::f64, Element::c64, Element::f64, 32, 24),
    fitted("mma-fitted", Element::f32, Element::c32, Element::f64, 32, 24),
    fitted("mma-fitted", Element::f16, Element::f16, Element::f32, 48, 48),
    fitted("mma-fitted", Element::bf16, Element::bf16, Element::f32, 48, 48),
    fitted("mma-m8-fitted", Element::f64, Element::f64, Element::f64, 32, 32),
    fitted("mma-m8-fitted", Element::c64, Element::c64, Element::f64, 32, 16),
    fitted("mma-m8-fitted", Element::f64, Element::c64, Element::f64, 32, 16),
    fitted("fma-fitted", Element::f32, Element::f32, Element::f32, 48, 32),
    fitted("fma-fitted", Element::c64, Element::c64, Element::f64, 32, 16),
    fitted("fma-fitted", Element::c32, Element::c32, Element::f32, 32, 24),
    fitted("fma-fitted", Element::f32, Element::c32, Element::f32, 32, 24),
    for_lists(fitted("mma-groups-fitted", Element::c64, Element::c64, Element::f64, 32, 16)),
    for_lists(fitted("mma-groups-fitted", Element::c32, Element::c32, Element::f64, 32, 16)),
    for_lists(fitted("fma-groups-fitted", Element::c64, Element::c64, Element::f64, 16, 16)),
    for_lists(fitted("fma-groups-fitted", Element::c32, Element::c32, Element::f32, 32, 16)),
};
// clang-format on

inline constexpr auto entries = joined(portable_entries(48 << 10, 96 << 10), fitted_entries);

/// The kernels of one `Unit`. Any other entry has a null function.
struct Compiled {
  const void* (*function_of)(int index);
};

}  // namespace polygemm::strided::nvidia
