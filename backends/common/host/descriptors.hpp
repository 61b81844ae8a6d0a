// What the descriptors of the kernels that run on the CPU have in common.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "core/steps/kernel_descriptor.hpp"
#include "core/targets/cost_table.hpp"

namespace polygemm::host {

inline const core::CostTable& host_costs() { return core::costs_of("host").table; }

inline double epilogue_cycles_of(const core::Tile& tile) {
  return host_costs()["cpu.cycles_per_output"] * tile.m * tile.n;
}

/// One descriptor each for integers, FP32 and FP64, in that order. `f32_rate` is in terms per
/// processor and cycle.
inline std::vector<core::KernelDescriptor> decoding_descriptors(const std::string& family,
                                                                std::string_view backend,
                                                                double f32_rate) {
  using Rule = core::Arithmetic::Rule;
  // Only the cost model and the conformance suite see this, as panels adapt to the product.
  constexpr core::Tile tile{48, 64, 64};
  const auto describe = [&](const char* name, std::vector<core::NativeElement> elements,
                            core::Arithmetic arithmetic, double rate) {
    return core::KernelDescriptor{.name = family + "." + name,
                                  .backend = backend,
                                  .architecture = "host",
                                  .instruction = "multiply-add.{a}.{b}",
                                  .evidence = core::Evidence::hardware,
                                  .elements = std::move(elements),
                                  .feed = {},
                                  .tile = tile,
                                  .arithmetic = arithmetic,
                                  .largest_extent = std::int64_t{1} << 36,
                                  .cycles_per_k_tile = tile.m * tile.n * tile.k / rate,
                                  .cycles_per_epilogue = epilogue_cycles_of(tile),
                                  .cycles_per_f64_epilogue = epilogue_cycles_of(tile),
                                  .variant = 0,
                                  .kind = core::KernelKind::decoding,
                                  .extensions = core::Extensions{}.with(core::Extension::spans)};
  };
  // A double holds every sum of 2^36 products of bytes exactly.
  return {describe("int8", {{Element::i8, "i8"}, {Element::u8, "u8"}},
                   {Rule::integer, Element::f64}, f32_rate / 2),
          describe("f32", {{Element::f32, "f32"}}, {Rule::fused, Element::f32}, f32_rate),
          describe("f64", {{Element::f64, "f64"}}, {Rule::fused, Element::f64}, f32_rate / 2)};
}

}  // namespace polygemm::host
