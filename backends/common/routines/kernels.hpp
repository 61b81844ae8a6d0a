// The kernel body for each of `routines::entries`.
#pragma once

#include <tuple>

#include "backends/common/routines/cholesky.hpp"
#include "backends/common/routines/combine.hpp"
#include "backends/common/routines/panel.hpp"
#include "backends/common/routines/plain_product.hpp"
#include "backends/common/routines/swap_rows.hpp"
#include "backends/common/routines/triangle.hpp"

namespace polygemm::routines {

template <Element E>
struct Fold {
  using Step = core::FoldStep;
  static constexpr int shared_bytes = 0;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared /*shared*/) {
    const Matrix& totals = step.totals;
    const bool goes_down = core::runs_down_columns(step.source);
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index =
             std::int64_t{simt::block_index()} * block_threads + simt::thread_index();
         index < totals.rows * totals.cols;
         index += std::int64_t{simt::block_count()} * block_threads) {
      core::fold_into<E>(step, goes_down ? index % totals.rows : index / totals.cols,
                         goes_down ? index / totals.rows : index % totals.cols);
    }
  }
};

/// In the order of `Entry::Kind`.
template <Element E>
using Bodies = std::tuple<Combine<E>, PlainProduct<E>, Triangle<E, false>, Triangle<E, true>,
                          Cholesky<E>, SwapRows<E>, Panel<E>, Fold<E>>;

template <int Index>
struct Kernel {
  static constexpr Entry entry = entries[Index];
  using Body = std::tuple_element_t<static_cast<std::size_t>(entry.kind), Bodies<entry.element>>;
  using Arguments = routines::Arguments;
  static constexpr int threads = block_threads;
  static constexpr int shared_bytes = Body::shared_bytes;

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    Body::run(arguments.step<typename Body::Step>(), shared);
  }
};

}  // namespace polygemm::routines
