// Turns the arguments of an exported routine into a call, and hands that to the engine.
#pragma once

#include "interop/blas/engine.hpp"

namespace polygemm::drop_in {

/// What one exported name stands for.
struct Symbol {
  const Signature* signature;
  Element element;
  int integer_bytes;
  NextFinder finder;
};

void from_fortran(const Symbol& symbol, const Next& next, const Addresses& arguments);

/// `arguments` follow the layout, and are addresses as Fortran's would be.
void from_cblas(const Symbol& symbol, const Next& next, int layout, const Addresses& arguments,
                const PassOn& pass_on);

}  // namespace polygemm::drop_in
