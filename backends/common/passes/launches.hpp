// Turns the steps that pass over memory into launches of the entries of `passes`.
#pragma once

#include <functional>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "core/steps/backend.hpp"

namespace polygemm::common {

/// A pass whose predicate is false should finish in one wave of blocks.
inline constexpr std::int64_t most_predicated_blocks = 512;

struct PassLauncher {
  int lanes;
  std::function<void(int index, int blocks, const PassArguments& arguments)> launch;

  /// `pass` must be an entry of `passes`.
  void operator()(const Pass& pass, std::int64_t blocks, const PassArguments& arguments) const;
};

void launch_passes(const core::Step& step, const PassLauncher& launcher);

/// Binds a kernel of the kind `shallow`, which is launched as a pass.
core::Launch bind_shallow(const core::KernelDescriptor& kernel, PassLauncher launcher);

/// Implements `Backend::run` by passes. A backend need only say how to launch one on a queue.
template <class Base>
class WithPasses : public Base {
 public:
  void run(const core::Step& step, const Queue& queue) const final {
    launch_passes(step, pass_launcher(queue));
  }

 private:
  [[nodiscard]] virtual PassLauncher pass_launcher(const Queue& queue) const = 0;
};

}  // namespace polygemm::common
