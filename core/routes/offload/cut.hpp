// Cuts a product on host memory into panels of D that a GPU can hold. Each has all of K, so no
// partial sum returns to the host.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/operands/call.hpp"
#include "core/routes/offload/transfer.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

/// The values, scales and tensor scale of A and then of B, followed by C and D.
using Matrices = std::array<ConstMatrix, matrices_in_a_problem>;
inline constexpr std::size_t c_index = 6;
inline constexpr std::size_t d_index = 7;

/// Those of the problem's matrices that the placement's GPU can read where they are.
std::array<bool, matrices_in_a_problem> residence_of(const Placement& placement,
                                                     const Problem& problem);

class Cut {
 public:
  /// It depends on the device's size and on the workspace limit, and never on free memory.
  Cut(const Device& gpu, const Call& call, const Options& options);

  /// The same cut of another problem of that form.
  [[nodiscard]] Cut of(const Problem& host) const;

  /// In their order of work. Neighbours share the larger of their two operands' windows.
  [[nodiscard]] const std::vector<Window>& panels() const { return panels_; }

  /// What a panel reads and writes in the caller's memory. The rest is empty.
  [[nodiscard]] Matrices on_host(const Window& panel) const;
  /// The same as the GPU sees it. A pointer is null where a copy belongs.
  [[nodiscard]] Matrices on_device(const Window& panel) const;
  [[nodiscard]] Problem problem_over(const Matrices& matrices) const;
  [[nodiscard]] bool is_copied(std::size_t index) const { return is_copied_.at(index); }

  /// Of all the copies that the GPU holds at once.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// With what the copies leave of the workspace limit.
  [[nodiscard]] const Options& options() const { return options_; }

 private:
  [[nodiscard]] std::int64_t bytes_with(const Triple& size) const;
  [[nodiscard]] Triple panel_size(std::int64_t most_bytes) const;

  Problem host_;
  Options options_;
  Matrices whole_;
  std::array<bool, matrices_in_a_problem> is_copied_{};
  std::array<bool, 3> can_cut_{};
  int streamed_axis_;  ///< The panels follow each other along it.
  std::vector<Window> panels_;
  std::size_t bytes_;
};

}  // namespace polygemm::core
