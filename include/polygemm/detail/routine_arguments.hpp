// The parameters of the functions in routines.hpp. Each converts from a raw description, or from
// any type for which `Erased` is specialised, as it is for those of Kokkos.
#pragma once

#include <concepts>
#include <type_traits>

#include "polygemm/routine_call.hpp"

namespace polygemm::detail {

/// A specialisation has `queue` and `run`, or `matrix`, or `pivots`.
template <class T>
struct Erased;

struct Where {
  Queue queue;
  Outcome (*runner)(const Queue&, const RoutineCall&, const Options&) = &run_routine;

  Where(const Queue& own) : queue(own) {}
  /// It refers to `space`, which must outlive it.
  template <class Space>
    requires requires(const Space& space) { Erased<Space>::queue(space); }
  Where(const Space& space) : queue(Erased<Space>::queue(space)), runner(&Erased<Space>::run) {}

  // NOLINTNEXTLINE(modernize-use-nodiscard): most routines have no outcome to speak of.
  Outcome run(const RoutineCall& call, const Options& options) const {
    return runner(queue, call, options);
  }
};

template <class Void>
struct MatrixArgument {
  BasicMatrix<Void> matrix;

  template <class Other>
    requires std::convertible_to<Other*, Void*>
  MatrixArgument(const BasicMatrix<Other>& own) : matrix(own) {}
  template <class T>
    requires requires(const T& view) {
      { Erased<T>::matrix(view) } -> std::convertible_to<BasicMatrix<Void>>;
    }
  MatrixArgument(const T& view) : matrix(Erased<T>::matrix(view)) {}
};

using Input = MatrixArgument<const void>;
using Output = MatrixArgument<void>;

template <bool AreWritten>
struct PivotsArgument {
  Pivots pivots;

  template <class Integer>
    requires(!(AreWritten && std::is_const_v<Integer>))
  PivotsArgument(Integer* first) : pivots(first) {}
  template <class T>
    requires(!(AreWritten && std::is_const_v<typename T::value_type>)) &&
            requires(const T& view) { Erased<T>::pivots(view); }
  PivotsArgument(const T& view) : pivots(Erased<T>::pivots(view)) {}
};

using PivotsIn = PivotsArgument<false>;
using PivotsOut = PivotsArgument<true>;

}  // namespace polygemm::detail
