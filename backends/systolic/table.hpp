// The kernels of the systolic backend, which run on any CPU: for the host itself, for the TPUs, and
// for each GPU instruction a *bare chain*, which applies it to all of K in order with no promotion.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "backends/common/host/descriptors.hpp"
#include "core/base/text.hpp"
#include "core/targets/catalogue.hpp"

namespace polygemm::systolic {

inline core::KernelDescriptor chain_of(const core::MatrixCore& core) {
  constexpr core::Tile tile{32, 64, 64};
  const double cycles_per_term = host::host_costs()["cpu.chain_cycles_per_term"];
  std::string architecture(core.architecture);
  std::erase(architecture, '_');
  core::KernelDescriptor descriptor{
      .name = core::text("chain.", core.name, ".", architecture),
      .backend = core::systolic_name,
      .architecture = core.architecture,
      .instruction = std::string(core.instruction),
      .evidence = core::Evidence::emulated,
      .elements = core.elements,
      .feed = {.any_strides = true},
      .tile = tile,
      .arithmetic = core.arithmetic,
      .sequence = {.starts_from_c = core.arithmetic.rule != core::Arithmetic::Rule::integer},
      .largest_extent = std::int64_t{1} << 36,
      .cycles_per_k_tile = cycles_per_term * tile.m * tile.n * tile.k,
      .cycles_per_epilogue = host::epilogue_cycles_of(tile),
      .cycles_per_f64_epilogue = host::epilogue_cycles_of(tile),
      .variant = 0,
      .extensions = core::Extensions{}.with(core::Extension::spans)};
  // Sub-byte elements are widened to FP8, which holds them exactly.
  std::erase_if(descriptor.elements,
                [](const core::NativeElement& native) { return size_bytes(native.element) == 0; });
  return descriptor;
}

inline void append_descriptors(std::vector<core::KernelDescriptor>& descriptors) {
  const double f32_rate = host::host_costs()["cpu.systolic_f32_rate"];
  for (const core::KernelDescriptor& descriptor :
       host::decoding_descriptors("systolic", core::systolic_name, f32_rate))
    descriptors.push_back(descriptor);
  for (core::KernelDescriptor& descriptor :
       host::decoding_descriptors("mxu", core::systolic_name, f32_rate)) {
    descriptor.architecture = "tpu";
    descriptor.evidence = core::Evidence::emulated;
    if (descriptor.arithmetic.accumulator == Element::f32)
      descriptor.elements.insert(descriptor.elements.begin(), {Element::bf16, "bf16"});
    descriptors.push_back(descriptor);
  }
  for (const core::MatrixCore& core : core::matrix_cores()) descriptors.push_back(chain_of(core));
}

}  // namespace polygemm::systolic
