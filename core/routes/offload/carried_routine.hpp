// Carries a routine on host memory through a GPU. Its matrices cross once each way, and whole.
#pragma once

#include <array>
#include <cstddef>
#include <functional>

#include "core/operands/routine_call.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// Where a routine's matrices lie on the GPU. One that is there already stays in place.
class RoutineCopies {
 public:
  /// Without a placement, none is taken to be there.
  RoutineCopies(const RoutineCall& call, const Placement* placement);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] bool is_copied(std::size_t index) const { return is_copied_.at(index); }
  /// The call on copies from `memory` on. With null, they are only described.
  [[nodiscard]] RoutineCall on_device(std::byte* memory) const;

 private:
  RoutineCall call_;
  std::array<bool, 4> is_copied_{};
  std::array<std::size_t, 4> offsets_{};
  std::size_t bytes_ = 0;
};

using RunOnDevice = std::function<Outcome(const Placement&, const RoutineCall&)>;

/// Unless it throws `Interrupted`, a failure leaves all that the call reads as it was.
Outcome carry_routine(const Placement& placement, const RoutineCall& call, const RunOnDevice& run);

}  // namespace polygemm::core
