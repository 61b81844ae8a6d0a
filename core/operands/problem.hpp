// One product with its types erased, and the checks that it must pass before any work starts.
#pragma once

#include <cstdint>

#include "core/operands/scales.hpp"
#include "core/steps/multiply.hpp"
#include "polygemm/options.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

/// D = alpha A B + beta C, oriented as the caller passed it so that errors match their view.
struct Problem {
  Scalar alpha = 1;
  Operand a;
  Operand b;
  Scalar beta = 0;
  ConstMatrix c;
  Matrix d;
  const FusedPostOps* fused_post_ops = nullptr;  ///< Only for a route that can fuse them.
  /// B is A's transpose or adjoint, and what lies above D's diagonal may be left with any contents.
  bool needs_only_lower = false;
  /// A, or C and D, of which only the lower triangle may be touched. Only `product_if_any` heeds
  /// it.
  StoredHalf half{};

  friend bool operator==(const Problem&, const Problem&) = default;
};

/// Calls `visit` on every matrix that a problem can have, used or not.
template <class Visit>
void for_each_matrix_of(Problem& problem, const Visit& visit) {
  for (Operand* operand : {&problem.a, &problem.b}) {
    for (ConstMatrix* matrix :
         {&operand->values, &operand->scales, &operand->tensor_scale, &operand->compressed.kept,
          &operand->compressed.positions, &operand->residues.planes})
      visit(*matrix);
    ConstMatrix source{operand->residues.source};
    visit(source);
    operand->residues.source = source.data;
  }
  visit(problem.c);
  visit(problem.d);
}

/// The formats whose exact product the call asks for.
Format a_format_of(const Problem& problem, const Options& options);
Format b_format_of(const Problem& problem, const Options& options);

/// Whether A or B is 2:4, as stored or as the options name it.
bool has_sparsity(const Problem& problem, const Options& options);

/// Whether a rows x K operand comes with residues of its own values, along that K. The images of a
/// conjugate would lie in each other's planes.
inline bool has_residues(const Operand& operand) {
  const auto& [planes, source, is_normwise] = operand.residues;
  const ConstMatrix& values = operand.values;
  return planes.rows > 0 && source == values.data && planes.rows == values.rows &&
         planes.cols == values.cols && planes.col_stride == 1 && values.col_stride == 1 &&
         values.batch == 1 && !operand.is_conjugated;
}

/// Casts away const, for a D that is only planned for, or that the caller did pass as writable.
inline Matrix as_output(const ConstMatrix& d) {
  return {const_cast<void*>(d.data),
          d.element,
          d.rows,
          d.cols,
          d.row_stride,
          d.col_stride,
          d.batch,
          d.batch_stride};
}

/// Checks extents, strides and formats. Pointers may be null.
void validate_description(const Problem& problem, const Options& options);

/// The caller's workspace as a matrix of bytes, or an empty one. Throws if it is misaligned or has
/// no size.
ConstMatrix checked_workspace(const Workspace& workspace);

/// Checks that the pointers which will be used are not null, and that outputs overlap nothing else.
void validate_memory(const Problem& problem, const Workspace& workspace);

/// A stand-in for `data` that shows only its alignment, and `marker` in the bits above.
inline void* alignment_of(const void* data, std::uintptr_t marker = 0) {
  constexpr std::uintptr_t largest_alignment = 32;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): never dereferenced.
  return reinterpret_cast<void*>(marker * largest_alignment +
                                 reinterpret_cast<std::uintptr_t>(data) % largest_alignment);
}

}  // namespace polygemm::core
