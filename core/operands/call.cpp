#include "core/operands/call.hpp"

#include <algorithm>
#include <cstddef>

#include "core/steps/scale_windows.hpp"

namespace polygemm::core {
namespace {

/// Replaces the pointer by a stand-in that keeps only its alignment. The stand-in is not null, so
/// adding an offset to it gives the alignment of a part.
template <class Void>
void keep_alignment(BasicMatrix<Void>& matrix) {
  if (matrix.data != nullptr) matrix.data = alignment_of(matrix.data, 1);
}

Scalar class_of_alpha(const Scalar& alpha) {
  constexpr double far_from_one = 0x1p64;
  const double real = alpha.real == 0 ? 0 : is_near_one(alpha.real) ? 1 : far_from_one;
  return {real, alpha.imag != 0 ? 1.0 : 0.0};
}

}  // namespace

Call form_of(Call call) {
  Problem& problem = call.problem;
  problem.alpha = class_of_alpha(problem.alpha);
  problem.beta = {problem.beta != 0 ? 1.0 : 0.0, problem.beta.imag != 0 ? 1.0 : 0.0};
  if (problem.beta == 0) problem.c = {};
  problem.fused_post_ops = nullptr;
  for_each_matrix_of(problem, [](auto& matrix) { keep_alignment(matrix); });

  EpilogueOptions& epilogue = call.epilogue;
  for (auto* vector : {&epilogue.alpha, &epilogue.beta, &epilogue.row_bias, &epilogue.col_bias}) {
    if (*vector) (*vector)->data = nullptr;
  }
  if (epilogue.amax != nullptr) epilogue.amax = static_cast<float*>(alignment_of(nullptr, 1));
  call.continues_amax = false;
  call.quantized = nullptr;
  if (call.groups) call.groups = nullptr;
  call.group_scales = {};

  // The form records that A and B share one list, because that saves a copy.
  auto& [a, b, c] = call.lists;
  const bool is_shared = a && *a != nullptr && a == b;
  for (PointerList& list : call.lists) {
    if (list) list = nullptr;
  }
  if (is_shared) a = b = static_cast<const void* const*>(alignment_of(nullptr, 1));
  return call;
}

Operand with_group_scales(const ConstMatrix& values, const Format& format, bool is_b,
                          const Strided<const float>& scales) {
  if (!format.scaled()) return values;
  ConstMatrix grid = is_b ? transposed(scales_layout(format, values.cols, values.rows, 1))
                          : scales_layout(format, values.rows, values.cols, 1);
  grid.data = scales.data;
  grid.row_stride = scales.row_stride;
  grid.col_stride = scales.col_stride;
  return {values, format, grid};
}

ConstMatrix column_of(const std::optional<ConstVector>& vector) {
  if (!vector) return {};
  return {vector->data,  vector->element,     vector->size, 1, vector->stride, 0,
          vector->batch, vector->batch_stride};
}

FusedPostOps fused_post_ops_of(const EpilogueOptions& epilogue, Element accumulator) {
  const auto column = [](const std::optional<ConstVector>& vector) {
    return without_unused_strides(column_of(vector));
  };
  return {.alpha = column(epilogue.alpha),
          .beta = column(epilogue.beta),
          .row_bias = column(epilogue.row_bias),
          .col_bias = column(epilogue.col_bias),
          .activation = epilogue.activation,
          .is_in_double = component_of(accumulator) == Element::f64,
          .amax = epilogue.amax};
}

Matrix accumulators_of(const Problem& problem, const Options& options) {
  const bool is_double =
      std::ranges::any_of(std::array{a_format_of(problem, options).element,
                                     b_format_of(problem, options).element, problem.d.element},
                          [](Element element) { return component_of(element) == Element::f64; });
  if (is_complex(problem.d.element))
    return aligned_like(problem.d, is_double ? Element::c64 : Element::c32);
  return aligned_like(problem.d, is_double ? Element::f64 : Element::f32);
}

EpilogueOptions epilogue_of_part(EpilogueOptions epilogue, std::int64_t first, std::int64_t count) {
  for (auto* each : {&epilogue.alpha, &epilogue.beta, &epilogue.row_bias, &epilogue.col_bias}) {
    if (!*each || (*each)->batch == 1) continue;
    ConstVector& vector = **each;
    vector.batch = count;
    if (vector.data == nullptr) continue;
    vector.data = static_cast<const std::byte*>(vector.data) +
                  first * vector.batch_stride * size_bytes(vector.element);
  }
  return epilogue;
}

}  // namespace polygemm::core
