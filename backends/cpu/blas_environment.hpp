// A BLAS's threads have floating-point environments of their own. OpenBLAS's keep the one that the
// program had when they started, and OpenMP's are the program's to change at any time.
#pragma once

#include "backends/cpu/blas.hpp"

namespace polygemm::cpu {

/// Gives the threads of a BLAS the default environment for as long as it lives.
class BlasEnvironment {
 public:
  explicit BlasEnvironment(const Blas& blas);
  ~BlasEnvironment();
  BlasEnvironment(const BlasEnvironment&) = delete;
  BlasEnvironment& operator=(const BlasEnvironment&) = delete;

 private:
  /// Returns whether all of them were reached, and had the default environment already.
  bool set_in_each_thread(bool is_default) const;  // NOLINT(modernize-use-nodiscard)

  const Blas& blas_;
  /// This object is counted among the users of OpenBLAS's changed threads.
  bool is_shared_ = false;
};

}  // namespace polygemm::cpu
