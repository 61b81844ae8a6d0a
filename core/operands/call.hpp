// Everything that a caller passes to `gemm` but its options, with the types erased.
#pragma once

#include <array>
#include <optional>

#include "core/operands/problem.hpp"
#include "polygemm/batches.hpp"
#include "polygemm/quantize.hpp"

namespace polygemm::core {

struct QuantizedOutput {
  MutableOperand d;
  QuantizeOptions options;
};

/// The array of pointers of a pointer batch. A strided operand has none.
using PointerList = std::optional<const void* const*>;

/// The values, scales and tensor scale of A and then of B, followed by C and D.
inline constexpr std::size_t matrices_in_a_problem = 8;

struct Call {
  /// Matrices that are given by a list have no pointer here, and groups appear as a strided batch
  /// of their typical size. A quantised D appears as its values.
  Problem problem;
  EpilogueOptions epilogue{};
  /// Set for one part of a larger call, whose amax earlier parts may have raised already.
  bool continues_amax = false;

  std::optional<Format> quantized_format{};
  const QuantizedOutput* quantized = nullptr;

  /// The lists of A, B and C. A C that has a list is D too.
  std::array<PointerList, 3> lists{};
  std::optional<const void*> groups{};  ///< An array of `Group`, one for each matrix of the batch.
  /// The lists of the groups' scales, for A and for B if their formats have scales.
  std::array<const Strided<const float>*, 2> group_scales{};

  /// In a call that is offloaded from the host, the matrices that are on the GPU already.
  std::array<bool, matrices_in_a_problem> is_resident{};

  [[nodiscard]] bool has_post_ops() const {
    return epilogue != EpilogueOptions{} || quantized_format;
  }
  [[nodiscard]] bool has_lists() const { return lists[0] || lists[1] || lists[2]; }

  friend bool operator==(const Call&, const Call&) = default;
};

/// The *form* of a call keeps only what a route may depend on: each address's alignment, and
/// whether each factor is zero or complex, and whether alpha is far from one. Calls of one form can
/// share a tree of routes.
Call form_of(Call call);

/// One group's A or B, or a batch of them, in a format that may have FP32 scales.
Operand with_group_scales(const ConstMatrix& values, const Format& format, bool is_b,
                          const Strided<const float>& scales);

/// One of an epilogue's vectors as a matrix of one column, which is empty if there is none.
ConstMatrix column_of(const std::optional<ConstVector>& vector);

/// The call's epilogue, for a kernel or a step that applies it in the precision of `accumulator`.
FusedPostOps fused_post_ops_of(const EpilogueOptions& epilogue, Element accumulator);

/// A row or a column, repeated to the extents of `d`.
inline ConstMatrix broadcast(ConstMatrix line, const ConstMatrix& d) {
  line = without_unused_strides(line);
  line.rows = d.rows;
  line.cols = d.cols;
  return line;
}

/// The layout of the product of a call with post-ops, before they are applied: in the precision of
/// the accumulators, and ordered as D is.
Matrix accumulators_of(const Problem& problem, const Options& options);

/// The part of a batch's epilogue that is for `count` matrices from number `first` on.
EpilogueOptions epilogue_of_part(EpilogueOptions epilogue, std::int64_t first, std::int64_t count);

}  // namespace polygemm::core
