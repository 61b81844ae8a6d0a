// The BLAS that would have served a call if this library were not there.
#pragma once

#include "interop/blas/call.hpp"

namespace polygemm::drop_in {

class Next {
 public:
  /// Looks for the routine that was called, and then for its Fortran form.
  Next(const char* name, const char* fortran_name, bool is_wide);

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] bool exists() const { return routine_ != nullptr; }
  void operator()(const Call& call) const;

 private:
  const char* name_;
  void* routine_;
  bool is_cblas_;
  bool is_wide_;  ///< Its integers have 64 bits.
};

/// The first definition of `name` outside this library: later in the program's own search, or else
/// in any loaded library. An extension of Python's, such as NumPy, keeps its BLAS out of the first.
void* find_elsewhere(const char* name);

}  // namespace polygemm::drop_in
