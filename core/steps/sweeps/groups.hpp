// The sweeps that write a list of groups, and that multiply one without a kernel.
#pragma once

#include <cstdint>

#include "core/steps/group_steps.hpp"
#include "core/steps/portable/atomics.hpp"
#include "core/steps/portable/group_elements.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm::core {

struct DivideRows {
  DivideRowsStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return step.b.batch + 1; }

  POLYGEMM_HD void run(std::int64_t index) const {
    // A GPU cannot report bad offsets, so they are clamped to ascend within the rows.
    std::int64_t first = 0;
    for (std::int64_t before = 0; before < index; ++before) first = greater(first, end_of(before));
    const bool is_rest = index == step.b.batch;
    const std::int64_t end = is_rest ? step.a.rows : greater(first, end_of(index));
    const Position in_a{0, first, 0};
    const Position in_b{is_rest ? 0 : index, 0, 0};
    store_global(step.groups, index,
                 Group<void>{end - first, step.c.cols, is_rest ? 0 : step.a.cols,
                             from<const void>(step.a, in_a), from<const void>(step.b, in_b),
                             from<void>(step.c, in_a)});
    store_global(step.a_list, index, from<const float>(step.a_scales, in_a));
    store_global(step.b_list, index, from<const float>(step.b_scales, in_b));
  }

 private:
  [[nodiscard]] POLYGEMM_HD std::int64_t end_of(std::int64_t group) const {
    return lesser(step.ends.bytes_each == 4 ? load_global<std::int32_t>(step.ends.data, group)
                                            : load_global<std::int64_t>(step.ends.data, group),
                  step.a.rows);
  }

  template <class T, class Void>
  static POLYGEMM_HD Strided<T> from(const BasicMatrix<Void>& matrix, Position at) {
    const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(matrix.data) +
                                   offset_of(matrix, at) * size_bytes(matrix.element);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): an empty matrix may have a null pointer.
    return {reinterpret_cast<T*>(address), matrix.row_stride, matrix.col_stride};
  }
};

struct ExactGroups {
  ExactGroupsStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return step.count * step.threads_each; }

  POLYGEMM_HD void run(std::int64_t item) const {
    const std::int64_t index = item / step.threads_each;
    const auto group = load_global<Group<void>>(step.groups, index);
    Epilogue epilogue = step.epilogue;
    const int depth = apply_factors(group, step.post_ops, index, epilogue);
    Matrix& d = epilogue.d;
    d = {group.c.data,          d.element,          group_extent(group.m),
         group_extent(group.n), group.c.row_stride, group.c.col_stride};
    epilogue.c = d;
    for (std::int64_t element = item % step.threads_each; element < d.rows * d.cols;
         element += step.threads_each) {
      const Position at{0, element / d.cols, element % d.cols};
      const double sum = depth > 0 ? sum_of(group, {index, at.row, at.col}) : 0;
      const std::uint32_t bits = store_in_group(d, step.post_ops, at, {index, at.row, at.col},
                                                finished(epilogue, 1, sum, load_c(epilogue, at)));
      if (float* const amax = step.post_ops.amax)
        raise_atomically(reinterpret_cast<std::uint32_t*>(amax), bits);
    }
  }

 private:
  /// The scale of one term of a row, and the first term that has another.
  struct Run {
    double scale;
    std::int64_t end;
  };

  static POLYGEMM_HD Run run_at(const ListedScales& scales, Position at, std::int64_t depth) {
    if (scales.list == nullptr) return {1, depth};
    const Strided<const float> grid = scales_of_group(scales, at.batch);
    const std::int64_t block = block_of(at.col, scales.block.depth);
    const std::int64_t offset =
        block_of(at.row, scales.block.rows) * grid.row_stride + block * grid.col_stride;
    return {load_global<float>(grid.data, offset),
            scales.block.depth == Block::whole ? depth
                                               : lesser((block + 1) * scales.block.depth, depth)};
  }

  /// The batch of `at` is its group.
  [[nodiscard]] POLYGEMM_HD double sum_of(const Group<void>& group, Position at) const {
    const auto element = [&](const Strided<const void>& matrix, std::int64_t row,
                             std::int64_t col) {
      return detail::decode(step.input,
                            load_code(matrix.data, size_bytes(step.input),
                                      row * matrix.row_stride + col * matrix.col_stride));
    };
    double total = 0;
    for (std::int64_t k = 0; k < group.k;) {
      const Run a = run_at(step.a_scales, {at.batch, at.row, k}, group.k);
      const Run b = run_at(step.b_scales, {at.batch, at.col, k}, group.k);
      double sum = 0;
      for (; k < lesser(a.end, b.end); ++k)
        sum = fma(element(group.a, at.row, k), element(group.b, k, at.col), sum);
      total = fma(a.scale * b.scale, sum, total);
    }
    return total;
  }
};

}  // namespace polygemm::core
