// Turns a multiply step into the jobs of the Blackwell kernel.
#pragma once

#include <algorithm>
#include <functional>

#include "backends/cuda/tcgen05/roles.hpp"
#include "core/steps/kernel_descriptor.hpp"

namespace polygemm::tcgen05 {

inline void for_each_job(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                         const std::function<void(const Job&)>& launch) {
  const Form form{static_cast<Kind>(kernel.variant), kernel.tile.n};
  const auto bytes_of = [&](const ConstMatrix& operand, int rows) {
    return rows * kernel.tile.k * size_bits(operand.element) / 8 + form.side_scale_bytes();
  };
  warp::for_each_launch(kernel, step, {}, [&](int tiles, const warp::Arguments& product) {
    launch({product, static_cast<std::uint32_t>(tiles), form,
            instruction_descriptor(form, step.a.element, step.b.element),
            std::min(kernel.tile.k, tile_k_bytes),
            bytes_of(step.a, tile_m) + bytes_of(step.b, form.tile_n)});
  });
}

}  // namespace polygemm::tcgen05
