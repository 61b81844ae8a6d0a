// The kernel for an entry of a table of strided kernels.
#pragma once

#include <cstdint>

#include "backends/common/strided/fitted_loop.hpp"
#include "backends/common/strided/interleaved_loop.hpp"
#include "backends/common/strided/tiny_loop.hpp"
#include "backends/common/strided/vector_loop.hpp"

namespace polygemm::strided {

/// Only the fitted loop has an `Atom`, or a `First` that differs from `Second`.
template <Element First, Element Second, core::StridedShape Shape, class Atom>
struct Kernel {
  using Arguments = strided::Arguments;
  static constexpr int threads = Shape.threads;
  static constexpr int per_processor = Shape.per_processor;
  static constexpr int shared_bytes = Shape.shared_bytes;

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    using enum core::StridedLoop;
    if (!core::holds(arguments.predicate)) return;
    if constexpr (Shape.loop == fitted) {
      FittedLoop<First, Second, Atom, Shape>::run(arguments, shared);
    } else if constexpr (Shape.loop == vector) {
      run_tiles<VectorLoop<Second, Shape>>(arguments, shared);
    } else if constexpr (Shape.loop == tiny) {
      run_tiles<TinyLoop<Second, Shape>>(arguments, shared);
    } else {
      InterleavedLoop<Second, Shape>::run(arguments, shared);
    }
  }

 private:
  /// A grid may have fewer thread blocks than the product needs.
  template <class Loop>
  static POLYGEMM_DEVICE void run_tiles(const Arguments& arguments, simt::Shared shared) {
    const auto count = static_cast<std::uint32_t>(arguments.tiles.count);
    POLYGEMM_UNROLL_BY(1)
    for (std::uint32_t index = simt::block_index(); index < count; index += simt::block_count())
      Loop::run_tile(arguments, static_cast<int>(index), shared);
  }
};

}  // namespace polygemm::strided
