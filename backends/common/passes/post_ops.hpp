// A real `PostOpsStep` on a GPU. Its pieces run through each matrix as one flat array, so that
// short rows leave no lane idle.
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/fused_terms.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/passes/walk.hpp"
#include "core/steps/portable/post_ops.hpp"

namespace polygemm::common {

/// A lane's elements of one piece.
class LaneElements {
  static constexpr int most = finished_per_lane;

 public:
  POLYGEMM_DEVICE LaneElements(const Piece& piece, std::int64_t row_length)
      : batch_(piece.batch), count_(ceil_div(piece.length - simt::lane(), simt::lanes)) {
    const int wrapping_length = static_cast<int>(lesser(row_length, simt::lanes + 1));
    std::int64_t row = (piece.first + simt::lane()) / row_length;
    std::int64_t col = piece.first + simt::lane() - row * row_length;
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own) {
      rows_[own] = row;
      cols_[own] = col;
      col += simt::lanes % wrapping_length;
      row += simt::lanes / wrapping_length + (col >= row_length ? 1 : 0);
      col -= col >= row_length ? row_length : 0;
    }
  }

  POLYGEMM_DEVICE void add(const core::PostOpsStep::Term& term) {
    const double factor = factor_of(term, batch_);
    if (factor == 0) return;
    switch (term.values.element) {
      case Element::f32: return add_as<Element::f32>(term.values, factor);
      case Element::bf16: return add_as<Element::bf16>(term.values, factor);
      case Element::f16: return add_as<Element::f16>(term.values, factor);
      case Element::i32: return add_as<Element::i32>(term.values, factor);
      default: return add_as<Element::f64>(term.values, factor);
    }
  }

  /// Returns the `amax_bits` of the largest result.
  template <class Real>
  [[nodiscard]] POLYGEMM_DEVICE std::uint32_t finish(const core::PostOpsStep& step) const {
    std::uint32_t largest = 0;
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own) {
      if (own >= count_) continue;
      const Real value = activated<Real>(step.activation, sums_[own]);
      largest = greater(largest, amax_bits(value));
      const Element output = step.d.element;
      const std::int64_t offset = offset_of(step.d, at(own));
      if (output == Element::bf16) store_global(step.d.data, offset, simt::to_bf16(value));
      if (output == Element::f16) store_global(step.d.data, offset, simt::to_f16(value));
      if (output == Element::f32) store_global(step.d.data, offset, static_cast<float>(value));
      if (output == Element::f64) store_global<double>(step.d.data, offset, value);
    }
    return largest;
  }

 private:
  [[nodiscard]] POLYGEMM_DEVICE Position at(int own) const {
    return {batch_, rows_[own], cols_[own]};
  }

  /// All loads are issued before the first is used.
  template <Element E>
  POLYGEMM_DEVICE void add_as(const ConstMatrix& values, double factor) {
    using Code = CodeOfSize<size_bytes(E)>;
    Code codes[most];
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own)
      codes[own] = own < count_ ? load_global<Code>(values.data, offset_of(values, at(own))) : 0;
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own) {
      if constexpr (E == Element::f16) {
        sums_[own] = fma(factor, static_cast<double>(simt::from_f16(codes[own])), sums_[own]);
      } else {
        sums_[own] = fma(factor, detail::decode(E, codes[own]), sums_[own]);
      }
    }
  }

  std::int64_t batch_;
  int count_;
  std::int64_t rows_[most] = {};
  std::int64_t cols_[most] = {};
  double sums_[most] = {};
};

template <class Real>
POLYGEMM_DEVICE void apply_post_ops(const core::PostOpsStep& step, const Pieces& pieces) {
  std::uint32_t largest = 0;
  for_each_piece(pieces, [&](const Piece& piece) {
    LaneElements elements(piece, step.d.cols);
    POLYGEMM_UNROLL_BY(1)
    for (const core::PostOpsStep::Term& term : step.terms) elements.add(term);
    largest = greater(largest, elements.finish<Real>(step));
  });
  raise_amax_together(step.amax, largest);
}

}  // namespace polygemm::common
