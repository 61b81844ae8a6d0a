// Turns Kokkos execution spaces and views into the untyped descriptions that the library takes.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <string>
#include <type_traits>

#include "polygemm/matrix.hpp"
#include "polygemm/queue.hpp"

template <>
struct polygemm::ElementOf<Kokkos::complex<double>> : ElementConstant<Element::c64> {};
template <>
struct polygemm::ElementOf<Kokkos::complex<float>> : ElementConstant<Element::c32> {};

// Where Kokkos has no 16-bit type of its own, these names are aliases of float.
#if defined(KOKKOS_HALF_T_IS_FLOAT) && !KOKKOS_HALF_T_IS_FLOAT
template <>
struct polygemm::ElementOf<Kokkos::Experimental::half_t> : ElementConstant<Element::f16> {};
#endif
#if defined(KOKKOS_BHALF_T_IS_FLOAT) && !KOKKOS_BHALF_T_IS_FLOAT
template <>
struct polygemm::ElementOf<Kokkos::Experimental::bhalf_t> : ElementConstant<Element::bf16> {};
#endif

namespace polygemm::detail {

template <class T>
concept ExecutionSpace = Kokkos::is_execution_space<T>::value;

template <class T>
concept View = Kokkos::is_view<T>::value;

template <class Space>
void run_in_space(const void* context, std::int64_t count, ParallelFor::Body body,
                  const void* state) {
  const auto& space = *static_cast<const Space*>(context);
  using Policy = Kokkos::RangePolicy<Space, Kokkos::IndexType<std::int64_t>>;
  Kokkos::parallel_for("polygemm::tiles", Policy(space, 0, count),
                       [=](std::int64_t index) { body(state, index); });
  space.fence();
}

/// The queue refers to `space`, which must outlive it.
template <ExecutionSpace Space>
Queue queue_of(const Space& space) {
  static_assert(Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible,
                "polygemm has no backend for this execution space");
  return Queue::host({&run_in_space<Space>, &space});
}

#ifdef KOKKOS_ENABLE_CUDA
inline Queue queue_of(const Kokkos::Cuda& space) {
  return Queue::cuda(space.cuda_stream(), space.cuda_device());
}
#endif

#ifdef KOKKOS_ENABLE_HIP
// Kokkos 4 moved the space out of its experimental namespace.
#if KOKKOS_VERSION >= 40000
using HipSpace = Kokkos::HIP;
#else
using HipSpace = Kokkos::Experimental::HIP;
#endif
inline Queue queue_of(const HipSpace& space) {
  return Queue::hip(space.hip_stream(), space.hip_device());
}
#endif

/// The first index of a rank-3 view counts the batch.
template <View V>
MatrixOf<typename V::value_type> matrix_of(const V& view) {
  constexpr int rank = static_cast<int>(V::rank);
  static_assert(rank == 2 || rank == 3, "a matrix is a view of rank 2, or of rank 3 for a batch");
  const auto extent = [&](int axis) { return static_cast<std::int64_t>(view.extent(axis)); };
  const auto stride = [&](int axis) { return static_cast<std::int64_t>(view.stride(axis)); };
  const MatrixOf<typename V::value_type> matrix{
      view.data(),      element_of<typename V::value_type>,
      extent(rank - 2), extent(rank - 1),
      stride(rank - 2), stride(rank - 1)};
  return rank == 3 ? matrix.batched(extent(0), stride(0)) : matrix;
}

/// Shows a call to Kokkos's profiling tools.
class ProfilingRegion {
 public:
  explicit ProfilingRegion(const std::string& label) { Kokkos::Profiling::pushRegion(label); }
  ~ProfilingRegion() { Kokkos::Profiling::popRegion(); }
  ProfilingRegion(const ProfilingRegion&) = delete;
  ProfilingRegion& operator=(const ProfilingRegion&) = delete;
};

}  // namespace polygemm::detail
