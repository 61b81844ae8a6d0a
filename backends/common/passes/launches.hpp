// Turns the steps that pass over memory into launches of the rows of `passes`.
#pragma once

#include <functional>

#include "backends/common/passes/table.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::common {

struct PassLauncher {
  int lanes;
  std::function<void(int index, int blocks, const PassArguments& arguments)> launch;
};

void launch_passes(const core::ScaleStep& step, const PassLauncher& launcher);
void launch_passes(const core::PackStep& step, const PassLauncher& launcher);
void launch_passes(const core::CombineStep& step, const PassLauncher& launcher);

/// Gives a backend these steps. It need only say how to launch a pass on a queue.
template <class Base>
class WithPasses : public Base {
 public:
  void run(const core::ScaleStep& step, const Queue& queue) const final {
    launch_passes(step, pass_launcher(queue));
  }
  void run(const core::PackStep& step, const Queue& queue) const final {
    launch_passes(step, pass_launcher(queue));
  }
  void run(const core::CombineStep& step, const Queue& queue) const final {
    launch_passes(step, pass_launcher(queue));
  }

 private:
  [[nodiscard]] virtual PassLauncher pass_launcher(const Queue& queue) const = 0;
};

}  // namespace polygemm::common
