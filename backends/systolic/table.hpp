// The kernels of the systolic backend, which run on any CPU.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "core/kernel_table.hpp"

namespace polygemm::systolic {

inline constexpr core::Tile tile{64, 64, 64};

inline void append_rows(std::vector<core::KernelRow>& rows) {
  using Kind = core::Summation::Kind;
  const auto add = [&](const char* name, std::vector<core::NativeElement> elements,
                       core::Summation summation, double terms_per_cycle) {
    rows.push_back({.name = name,
                    .backend = "systolic",
                    .architecture = "host",
                    .instruction = "multiply-add.{a}.{b}",
                    .evidence = core::Evidence::hardware,
                    .elements = std::move(elements),
                    .feed = {.any_layout = true},
                    .tile = tile,
                    .summation = summation,
                    .largest_extent = std::int64_t{1} << 36,
                    .cycles_per_k_tile = tile.m * tile.n * tile.k / terms_per_cycle,
                    .cycles_per_epilogue = 10.0 * tile.m * tile.n,
                    .cycles_per_f64_epilogue = 10.0 * tile.m * tile.n,
                    .variant = 0});
  };
  add("systolic.f32", {{Element::f32, "f32"}}, {Kind::ieee, Element::f32}, 4);
  add("systolic.f64", {{Element::f64, "f64"}}, {Kind::ieee, Element::f64}, 2);
  // A double holds every sum of 2^36 products of bytes exactly.
  add("systolic.int8", {{Element::i8, "i8"}, {Element::u8, "u8"}}, {Kind::integer, Element::f64},
      2);
}

}  // namespace polygemm::systolic
