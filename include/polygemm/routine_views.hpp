// Lets the functions of routines.hpp take execution spaces and views. A view of rank 1 is a column.
#pragma once

#include <cstdint>

#include "polygemm/routines.hpp"
#include "polygemm/views.hpp"

namespace polygemm::detail {

template <ExecutionSpace Space>
struct Erased<Space> {
  static Queue queue(const Space& space) { return queue_of(space); }

  static Outcome run(const Queue& queue, const RoutineCall& call, const Options& options) {
    const ProfilingRegion region("polygemm::" + to_string(call.routine));
    return run_routine(queue, call, options);
  }
};

template <View V>
struct Erased<V> {
  static auto matrix(const V& view) {
    if constexpr (static_cast<int>(V::rank) == 1) {
      return row_major(view.data(), static_cast<std::int64_t>(view.extent(0)), 1,
                       static_cast<std::int64_t>(view.stride(0)));
    } else {
      return matrix_of(view);
    }
  }

  static Pivots pivots(const V& view) {
    static_assert(static_cast<int>(V::rank) == 1, "the pivots are a view of rank 1");
    if (!view.span_is_contiguous())
      throw Error(ErrorCode::invalid_argument, "the view of pivots has gaps; use a dense one");
    return {view.data(), static_cast<std::int64_t>(view.extent(0))};
  }
};

template <class Inner>
  requires is_bare<Inner>
struct Erased<Transposed<Inner>> {
  static auto matrix(const Transposed<Inner>& view) {
    return transposed(Erased<Inner>::matrix(view.inner));
  }
};

}  // namespace polygemm::detail
