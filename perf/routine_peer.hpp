// The routines of cuBLAS and cuSOLVER, as a program would call them at its best: in place where it
// can be, and with its handles and workspace made beforehand.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "verify/machine.hpp"

namespace polygemm::perf {

class RoutinePeer {
 public:
  /// The matrices are column-major. A mixed solve is taken in FP64, unless `refines`.
  RoutinePeer(const verify::Machine& machine, const RoutineCall& call, bool refines);

  /// A factorisation waits for its `info`, as ours does.
  void run() const { run_(); }

 private:
  template <class Number, class Real>
  void prepare(const verify::Machine& machine, const RoutineCall& call, bool refines);
  template <class T>
  T* borrow(const verify::Machine& machine, std::size_t bytes);

  std::function<void()> run_;
  std::vector<verify::Memory> memory_;
};

}  // namespace polygemm::perf
