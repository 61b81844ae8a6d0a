// What the warp-level kernels on NVIDIA GPUs share with their launcher.
#pragma once

#include "backends/common/warp/arguments.hpp"
#include "backends/cuda/cache_policy.hpp"
#include "backends/cuda/runtime.hpp"

namespace polygemm::mma {

struct Boxes {
  CUtensorMap map;

  bool is_batched;
};

struct BoxArguments : warp::Arguments {
  Boxes a_boxes;
  Boxes b_boxes;
  cuda::CachePolicy policy;
};

/// The kernels of one source file, compiled for one `Reach`.
struct Unit {
  const void* (*kernel_of)(int instance);  ///< Null for an instance of another unit.
};

}  // namespace polygemm::mma
