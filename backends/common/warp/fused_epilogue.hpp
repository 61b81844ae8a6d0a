// The whole epilogue with `FusedPostOps`, in FP32, for a lane that has the same few adjacent
// columns in each of several rows of D. The element of C and D is chosen at run time, and callers
// keep their loop over rows rolled, so a kernel gets one copy of each activation.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/common/fused_terms.hpp"
#include "backends/common/warp/element_epilogue.hpp"
#include "core/steps/portable/activation.hpp"

namespace polygemm::warp {

template <int Count>
class FusedEpilogue {
  using Words = Vector<std::uint32_t, Count>;
  /// A run of 16-bit codes. Compilers would split the store of a vector of those.
  using Halves = core::CodeOfSize<2 * Count>;
  static_assert(Count == 1 || Count == 2 || Count == 4);

 public:
  /// What one row needs from memory.
  struct Row {
    int index;
    float scale;
    std::uint32_t bias;
    Words c;  ///< Narrow codes are packed into the first words.
  };

  /// `cols_left` counts from `col` to D's edge, and is positive. With `are_rows_aligned`, C and D
  /// have rows of aligned chunks, and `col` is a multiple of `Count`.
  POLYGEMM_DEVICE FusedEpilogue(const core::Epilogue& epilogue, const core::FusedPostOps& post_ops,
                                int batch, int col, int cols_left, bool are_rows_aligned)
      : epilogue_(epilogue),
        post_ops_(post_ops),
        batch_(batch),
        col_(col),
        last_(core::lesser(cols_left, Count) - 1),
        moves_vectors_(Count == 1 || (are_rows_aligned && cols_left >= Count)) {
    // A column beyond the edge repeats the last, and is never stored.
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      col_scales_[i] = core::scale_of(epilogue.b_scales, batch, col + core::lesser(i, last_));
      col_biases_[i] = common::bias_code_at(post_ops.col_bias, batch, col + core::lesser(i, last_));
    }
  }

  /// Only issues the loads, so a caller can ask for a row while it finishes the one before.
  [[nodiscard]] POLYGEMM_DEVICE Row load(int row) const {
    Row own{row,
            core::scale_of(epilogue_.a_scales, batch_, row),
            common::bias_code_at(post_ops_.row_bias, batch_, row),
            {}};
    if (epilogue_.beta != 0) own.c = load_c(row);
    return own;
  }

  POLYGEMM_DEVICE void prefetch(int row) const {
    if (epilogue_.beta != 0) simt::prefetch(c_at(row));
  }

  template <class Sum>
  POLYGEMM_DEVICE void finish(const Row& row, const Sum (&sums)[Count]) {
    float values[Count];
    scale(row, sums, values);
    const float row_bias = common::widened(post_ops_.row_bias.element, row.bias);
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i)
      values[i] =
          values[i] + row_bias + common::widened(post_ops_.col_bias.element, col_biases_[i]);
    core::with_known(post_ops_.activation, [&](auto activation) {
      POLYGEMM_UNROLL
      for (float& value : values) value = core::Activations<float>::of(activation, value);
    });
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i)
      largest_ = core::greater(largest_, i <= last_ ? core::amax_bits(values[i]) : 0);
    store(row.index, values);
  }

  /// Call this after the last `finish`.
  POLYGEMM_DEVICE void raise_amax() const { common::raise_amax(post_ops_.amax, largest_); }

 private:
  [[nodiscard]] POLYGEMM_DEVICE bool is_wide() const { return epilogue_.d.element == Element::f32; }

  [[nodiscard]] POLYGEMM_DEVICE std::int64_t bytes_to(const ConstMatrix& matrix, int row) const {
    return core::offset_of(matrix, {batch_, row, col_}) << (is_wide() ? 2 : 1);
  }
  [[nodiscard]] POLYGEMM_DEVICE const std::byte* c_at(int row) const {
    return static_cast<const std::byte*>(epilogue_.c.data) + bytes_to(epilogue_.c, row);
  }

  [[nodiscard]] POLYGEMM_DEVICE Words load_c(int row) const {
    const std::byte* const from = c_at(row);
    if (moves_vectors_ && is_wide()) return core::load_global<Words>(from, 0);
    Words words{};
    if (moves_vectors_) {
      const auto halves = core::load_global<Halves>(from, 0);
      words.items[0] = static_cast<std::uint32_t>(halves);
      if constexpr (Count > 2) words.items[1] = static_cast<std::uint32_t>(halves >> 32);
      return words;
    }
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      const std::int64_t index = core::lesser(i, last_) * epilogue_.c.col_stride;
      if (is_wide()) {
        words.items[i] = core::load_global<std::uint32_t>(from, index);
      } else {
        words.items[i / 2] |= std::uint32_t{core::load_global<std::uint16_t>(from, index)}
                              << i % 2 * 16;
      }
    }
    return words;
  }

  /// Applies alpha, the scales and beta C as `ElementEpilogue` does, or in double if one of the
  /// factors is out of FP32's range or the sums are doubles.
  template <class Sum>
  POLYGEMM_DEVICE void scale(const Row& row, const Sum (&sums)[Count],
                             float (&values)[Count]) const {
    const float of_row = static_cast<float>(epilogue_.alpha) * row.scale;
    const auto beta = static_cast<float>(epilogue_.beta);
    bool usable =
        !std::is_same_v<Sum, double> && core::is_normal(of_row) && core::factors_fit_f32(epilogue_);
    float c[Count];
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      c[i] = common::widened(epilogue_.d.element,
                             is_wide() ? row.c.items[i] : row.c.items[i / 2] >> i % 2 * 16);
      const float factor = of_row * col_scales_[i];
      usable &= core::is_normal(factor);
      values[i] = fmaf(factor, static_cast<float>(sums[i]), beta * c[i]);
    }
    if (__builtin_expect(static_cast<int>(usable), 1) != 0) return;
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      values[i] = static_cast<float>(core::finished(
          epilogue_, static_cast<double>(row.scale) * col_scales_[i], sums[i], c[i]));
    }
  }

  POLYGEMM_DEVICE void store(int row, const float (&values)[Count]) const {
    const Matrix& d = epilogue_.d;
    std::byte* const to = static_cast<std::byte*>(d.data) + bytes_to(d, row);
    Words words;
    std::uint64_t halves = 0;
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) words.items[i] = detail::bit_cast<std::uint32_t>(values[i]);
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; i += 2) {
      const float second = values[core::lesser(i + 1, Count - 1)];
      const std::uint64_t pair = d.element == Element::f16
                                     ? simt::to_half_pair<true>(values[i], second)
                                     : simt::to_half_pair<false>(values[i], second);
      halves |= pair << 16 * i;
    }
    if (moves_vectors_) {
      return is_wide() ? core::store_global(to, 0, words)
                       : core::store_global(to, 0, static_cast<Halves>(halves));
    }
    POLYGEMM_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (i > last_) continue;
      is_wide()
          ? core::store_global(to, i * d.col_stride, words.items[i])
          : core::store_global(to, i * d.col_stride, static_cast<std::uint16_t>(halves >> 16 * i));
    }
  }

  const core::Epilogue& epilogue_;
  const core::FusedPostOps& post_ops_;
  int batch_;
  int col_;
  int last_;  ///< The last of the lane's columns that lies in D.
  bool moves_vectors_;
  float col_scales_[Count] = {};
  std::uint32_t col_biases_[Count] = {};
  std::uint32_t largest_ = 0;
};

/// Finishes one element whose sum FP32 may not hold, with any post-ops that a kernel fuses.
POLYGEMM_DEVICE void finish_exact_sum(const core::Epilogue& epilogue,
                                      const core::FusedPostOps& post_ops, core::Position at,
                                      double sum) {
  if (!post_ops.has_more_than_factors())
    return core::finish_element(epilogue, at, sum, core::load_c(epilogue, at));
  FusedEpilogue<1> fused(epilogue, post_ops, static_cast<int>(at.batch), static_cast<int>(at.col),
                         1, false);
  const double sums[] = {sum};
  fused.finish(fused.load(static_cast<int>(at.row)), sums);
  fused.raise_amax();
}

}  // namespace polygemm::warp
