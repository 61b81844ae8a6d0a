// Makes one call of whichever BLAS the cpu backend would load.
#include <cstdio>

#include "backends/cpu/blas.hpp"

int main() {
  const polygemm::cpu::Blas blas;
  if (!blas.failure().empty()) {
    std::puts(blas.failure().c_str());
    return 1;
  }
  const double one = 1;
  double product = 0;
  blas.gemm<double>(1, 1, 1, 1, {&one, 1, false}, {&one, 1, false}, 0, &product, 1);
}
