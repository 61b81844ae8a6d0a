// Passes the strided batches of a workload to `gemm` as they are, by pointers, or as groups.
#pragma once

#include <cstddef>
#include <map>

#include "core/runtime/tuning_file.hpp"
#include "perf/workload.hpp"

namespace polygemm::perf {

class BatchCaller {
 public:
  /// Puts the lists of all the workload's copies on the machine, so that no call has to.
  BatchCaller(const verify::Machine& machine, Workload& workload, core::Batching batching);

  [[nodiscard]] Plan plan(const Call& call, const Options& options) const;
  void run(const Call& call, const Options& options) const;

 private:
  /// Calls `function` with the arguments that `gemm` and `plan` share.
  template <class Function>
  auto with_arguments(const Call& call, const Options& options, const Function& function) const;

  Queue queue_;
  core::Batching batching_;
  std::map<const void*, std::size_t> first_of_copy_;  ///< By its D, in matrices.
  std::size_t count_ = 0;                             ///< Of the matrices of all copies.
  verify::Memory lists_{nullptr, nullptr};  ///< Groups, or the pointers of A, of B and of D.
};

}  // namespace polygemm::perf
