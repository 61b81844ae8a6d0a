// Cuts a product on host memory into blocks of D that a GPU can hold. Each block has all of K, so
// no partial sum returns to the host.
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

/// For each of the problem's matrices, whether the placement's GPU can read it in place.
std::array<bool, matrices_in_a_problem> residence_of(const Placement& placement,
                                                     const Problem& problem);

class Cut {
 public:
  /// The cut depends on the device's total memory and on the workspace limit. It never depends on
  /// free memory, which would make the bits vary.
  Cut(const Device& gpu, const Call& call, const Options& options);

  /// The same cut, applied to another problem of the same form.
  [[nodiscard]] Cut of(const Problem& host) const;

  /// The blocks of D in the order of work. Consecutive ones share their larger operand's window.
  [[nodiscard]] const std::vector<Window>& blocks() const { return blocks_; }

  /// The windows of the caller's matrices that a block reads and writes. Unused ones are empty.
  [[nodiscard]] Matrices on_host(const Window& block) const;
  /// The same windows as the GPU sees them. A pointer is null where a copy is still to be
  /// allocated.
  [[nodiscard]] Matrices on_device(const Window& block) const;
  [[nodiscard]] Problem problem_over(const Matrices& matrices) const;
  [[nodiscard]] bool is_copied(std::size_t index) const { return is_copied_.at(index); }

  /// The size of all the copies that the GPU holds at once.
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  /// The options for each block, whose workspace limit is what the copies leave.
  [[nodiscard]] const Options& options() const { return options_; }

 private:
  [[nodiscard]] std::int64_t bytes_with(const Triple& size) const;
  [[nodiscard]] Triple block_size(std::int64_t most_bytes) const;

  Problem host_;
  Options options_;
  Matrices whole_;
  std::array<bool, matrices_in_a_problem> is_copied_{};
  std::array<bool, 3> can_cut_{};
  int streamed_axis_;  ///< Consecutive blocks advance along this axis.
  std::vector<Window> blocks_;
  std::size_t bytes_;
};

/// Whether the GPU of an offloaded call uses the memory where it lies.
bool stays_in_place(const Placement& placement, const void* data);

}  // namespace polygemm::core
