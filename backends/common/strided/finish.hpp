// The epilogue of the strided kernels. It works in double, and rounds each result once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/strided/arguments.hpp"
#include "backends/common/strided/numbers.hpp"
#include "core/steps/portable/complex_result.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::strided {

/// Where an element of D lies, and that of C.
struct Destination {
  bool is_inside;
  std::byte* d;
  const std::byte* c;
  bool is_real = false;  ///< It lies on a Hermitian diagonal.
};

/// `E` is the operands' element, and `Real` the type of the accumulators. Unless
/// `IsAligned`, a complex C or D need be aligned only to its parts.
template <Element E, class Real, bool MayBeWide = true, bool IsAligned = true>
class Finish {
  static constexpr int parts = parts_of<E>;
  static constexpr bool is_double = sizeof(Real) == 8;
  static constexpr Element wide = is_complex(E) ? (is_double ? Element::c64 : Element::c32)
                                                : (is_double ? Element::f64 : Element::f32);
  using Value = Number<double, parts>;

 public:
  /// `destination_of(index)` says where `sums[index]` goes.
  template <int Count, class DestinationOf>
  static POLYGEMM_DEVICE void store(const Output& output, const Number<Real, parts> (&sums)[Count],
                                    const DestinationOf& destination_of) {
    // This gives the same bits, and conversions to and from double are slow.
    if (!is_double && output.is_plain) return store_rounded(output, sums, destination_of);
    Value values[Count];
    POLYGEMM_UNROLL
    for (int index = 0; index < Count; ++index) values[index] = widened<double, wide>(sums[index]);
    if (!is_double || !output.is_plain) apply_factors(output, values, destination_of);
    store_rounded(output, values, destination_of);
  }

  /// The same for an output that is not plain. `bias_of(index)` is added before the rounding.
  template <int Count, class DestinationOf, class BiasOf>
  static POLYGEMM_DEVICE void store(const Output& output, const Number<Real, parts> (&sums)[Count],
                                    const DestinationOf& destination_of, const BiasOf& bias_of) {
    Value values[Count];
    POLYGEMM_UNROLL
    for (int index = 0; index < Count; ++index) values[index] = widened<double, wide>(sums[index]);
    apply_factors(output, values, destination_of);
    POLYGEMM_UNROLL
    for (int index = 0; index < Count; ++index) values[index] = values[index] + bias_of(index);
    store_rounded(output, values, destination_of);
  }

 private:
  template <class Part>
  static POLYGEMM_DEVICE Number<Part, parts> as_it_counts(Number<Part, parts> number,
                                                          const Destination& at) {
    if (parts == 2 && at.is_real) number.parts[parts - 1] = 0;
    return number;
  }

  template <Element C>
  static POLYGEMM_DEVICE Stored<C> read(const std::byte* from) {
    if constexpr (IsAligned) {
      return load<C>(from);
    } else {
      return {core::load_global<RealOf<C>>(from, 0), core::load_global<RealOf<C>>(from, 1)};
    }
  }

  template <Element D>
  static POLYGEMM_DEVICE void write(std::byte* to, Stored<D> number) {
    if constexpr (IsAligned) {
      core::store_global(to, 0, number);
    } else {
      core::store_global(to, 0, number.parts[0]);
      core::store_global(to, 1, number.parts[1]);
    }
  }

  template <class Result, int Count, class DestinationOf>
  static POLYGEMM_DEVICE void store_rounded(const Output& output, const Result (&values)[Count],
                                            const DestinationOf& destination_of) {
    with_element(output, [&]<Element D> {
      POLYGEMM_UNROLL
      for (int index = 0; index < Count; ++index) {
        const Destination to = destination_of(index);
        const Stored<D> stored = as_it_counts(rounded<D>(values[index]), to);
        if (to.is_inside) write<D>(to.d, stored);
      }
    });
  }

  template <class Body>
  static POLYGEMM_DEVICE void with_element(const Output& output, const Body& body) {
    if (wide == E || (MayBeWide && output.is_wide)) return body.template operator()<wide>();
    if constexpr (wide != E) body.template operator()<E>();
  }

  template <int Count, class DestinationOf>
  static POLYGEMM_DEVICE void apply_factors(const Output& output, Value (&values)[Count],
                                            const DestinationOf& destination_of) {
    // All loads of C come before the stores to D, because the compiler must assume that they alias.
    with_element(output, [&]<Element C> {
      Stored<C> stored[Count] = {};
      POLYGEMM_UNROLL
      for (int index = 0; index < Count; ++index) {
        const Destination to = destination_of(index);
        if (output.reads_c && to.is_inside) stored[index] = read<C>(to.c);
      }
      POLYGEMM_UNROLL
      for (int index = 0; index < Count; ++index) {
        const Stored<C> c = as_it_counts(stored[index], destination_of(index));
        values[index] = result_of(output, values[index], widened<double, C>(c));
      }
    });
    if constexpr (E == wide && !is_double) {
      // A NaN of C's, or one that this epilogue makes, must be the one that FP32 arithmetic gives.
      POLYGEMM_UNROLL
      for (int index = 0; index < Count * parts; ++index) {
        double& part = values[index / parts].parts[index % parts];
        part = core::canonical(part);
      }
    }
  }

  static POLYGEMM_DEVICE Value result_of(const Output& output, Value sum, Value c) {
    if constexpr (parts == 1) {
      return {fma(output.beta[0], c.parts[0], output.alpha[0] * sum.parts[0])};
    } else {
      const Value total = widened<double, Element::c64>(sum, output.conjugates);
      const core::Complex result =
          core::complex_result({output.alpha[0], output.alpha[1]}, {total.parts[0], total.parts[1]},
                               {output.beta[0], output.beta[1]}, {c.parts[0], c.parts[1]});
      return {result.real, result.imaginary};
    }
  }
};

}  // namespace polygemm::strided
