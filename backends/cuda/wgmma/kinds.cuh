// Turns a launch's elements and layouts, which are run-time values, into an `Operands` type.
#pragma once

#include "backends/cuda/wgmma/instruction.cuh"

namespace polygemm::wgmma {

template <Element E, bool MayTurnA, class Use>
__device__ __forceinline__ void with_majors(const Arguments& arguments, const Use& use) {
  if (__builtin_expect(!MayTurnA || !arguments.a_is_mn_major, 1)) {
    if (!arguments.b_is_mn_major) return use.template operator()<Operands<E, E>>();
    return use.template operator()<Operands<E, E, Major::k, Major::mn>>();
  }
  if constexpr (MayTurnA) {
    if (!arguments.b_is_mn_major) return use.template operator()<Operands<E, E, Major::mn>>();
    use.template operator()<Operands<E, E, Major::mn, Major::mn>>();
  }
}

template <Element First, Element Second, class Use>
__device__ __forceinline__ void with_elements(const Arguments& arguments, const Use& use) {
  if (arguments.a_element == First) {
    if (arguments.b_element == First) return use.template operator()<Operands<First, First>>();
    return use.template operator()<Operands<First, Second>>();
  }
  if (arguments.b_element == First) return use.template operator()<Operands<Second, First>>();
  use.template operator()<Operands<Second, Second>>();
}

template <Family F, class Use>
__device__ __forceinline__ void with_kinds(const Arguments& arguments, const Use& use) {
  if constexpr (F == Family::f16 || F == Family::sparse_f16) {
    with_majors<Element::f16, !is_sparse(F)>(arguments, use);
  } else if constexpr (F == Family::bf16 || F == Family::sparse_bf16) {
    with_majors<Element::bf16, !is_sparse(F)>(arguments, use);
  } else if constexpr (F == Family::f16_rows) {
    use.template operator()<Operands<Element::f16, Element::f16>>();
  } else if constexpr (F == Family::bf16_blocks || F == Family::bf16_rows) {
    use.template operator()<Operands<Element::bf16, Element::bf16>>();
  } else if constexpr (F == Family::tf32) {
    use.template operator()<Operands<Element::tf32, Element::tf32>>();
  } else if constexpr (takes_integers(F)) {
    with_elements<Element::i8, Element::u8>(arguments, use);
  } else {
    with_elements<Element::e4m3, Element::e5m2>(arguments, use);
  }
}

}  // namespace polygemm::wgmma
