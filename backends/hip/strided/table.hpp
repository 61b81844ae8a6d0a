// The strided kernels of AMD's GPUs.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "backends/common/strided/table.hpp"
#include "backends/hip/wave/table.hpp"

namespace polygemm::strided::amd {

/// Two blocks share the 64 KiB of LDS.
constexpr Entry fitted(Element first, Element second, int rows,
                       const char* family = "mfma-fitted") {
  return {family, first, second, component_of(second) == Element::f64 ? Element::f64 : Element::f32,
          fitted_shape(64, {16, 16, 4}, rows, 32, 32 << 10)};
}

constexpr Entry tiled(Element element) {
  return {"mfma",
          element,
          element,
          component_of(element),
          {.loop = core::StridedLoop::tiled,
           .threads = 256,
           .per_processor = 2,
           .rows = 32,
           .cols = 32,
           .terms = 4,
           .atom_rows = 16,
           .atom_cols = 16,
           .shared_bytes = 32 << 10}};
}

/// For waves of 32 lanes.
constexpr Entry fitted_by_fma(Element first, Element second, int cols,
                              const char* family = "fma-fitted") {
  return {family, first, second, component_of(second),
          fitted_shape(32, {16, 8, 1}, 32, cols, 32 << 10)};
}

inline constexpr auto fma_entries = [] {
  auto all = portable_entries(20 << 10, 32 << 10);
  // The compiler keeps an address for each load in flight, and so many leave no room for a third
  // block.
  for (Entry& entry : all) {
    if (entry.shape.terms >= 16) entry.shape.per_processor = 2;
  }
  return all;
}();

inline constexpr auto entries = joined(
    fma_entries, std::array{
                     fitted(Element::f64, Element::f64, 48),
                     fitted(Element::f32, Element::f32, 48),
                     fitted(Element::c64, Element::c64, 32),
                     fitted(Element::c32, Element::c32, 32),
                     fitted(Element::f64, Element::c64, 32),
                     fitted(Element::f32, Element::c32, 32),
                     fitted(Element::f16, Element::f16, 48),
                     fitted(Element::bf16, Element::bf16, 48),
                     for_lists(fitted(Element::c64, Element::c64, 16, "mfma-groups-fitted")),
                     for_lists(fitted(Element::c32, Element::c32, 32, "mfma-groups-fitted")),
                     tiled(Element::c64),
                     tiled(Element::c32),
                     fitted_by_fma(Element::c64, Element::c64, 16),
                     fitted_by_fma(Element::c32, Element::c32, 24),
                     for_lists(fitted_by_fma(Element::c64, Element::c64, 8, "fma-groups-fitted")),
                     for_lists(fitted_by_fma(Element::c32, Element::c32, 16, "fma-groups-fitted")),
                 });

constexpr bool uses_mfma(const Entry& entry) {
  return std::string_view(entry.family).starts_with("mfma");
}

constexpr bool has(const wave::Architecture& architecture, const Entry& entry) {
  return !entry.shape.has_tiles() ||
         uses_mfma(entry) == (architecture.unit == wave::MatrixUnit::mfma);
}

/// The place in `wave::instances` of a kernel whose instruction multiplies that element.
constexpr int instruction_for(const wave::Architecture& architecture, Element element) {
  return static_cast<int>(
      std::ranges::find_if(wave::instances,
                           [&](const warp::Instance& instance) {
                             return instance.a.element == element &&
                                    wave::families[instance.family].architecture.name ==
                                        architecture.name;
                           }) -
      wave::instances.begin());
}

}  // namespace polygemm::strided::amd
