// The split-K reduction on a GPU for integers, and for real sums of up to `split_totals` splits,
// with the bits of `reduce_splits_at`. It follows a product that may take only microseconds, so it
// is tuned for latency: a thread takes a whole chunk of sums, and has many splits' loads in flight.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/fused_terms.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/portable/split_k.hpp"

namespace polygemm::common {

/// The totals of one thread, which are adjacent in a row of D.
class Totals {
  static constexpr int most = chunk_bytes / 4;

 public:
  /// Issues the loads of the scales early, so that their latency overlaps that of the sums.
  POLYGEMM_DEVICE Totals(const core::Epilogue& epilogue, const Piece& piece)
      : piece_(piece), row_scale_(scale_of(epilogue.a_scales, piece.batch, piece.line)) {
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own)
      col_scales_[own] = scale_of(epilogue.b_scales, piece.batch, position_of(own).col);
  }

  template <class Sum, int Width, int AtOnce>
  POLYGEMM_DEVICE void add_splits(const core::SplitKReduceStep& step) {
    struct alignas(sizeof(Sum) * Width) Sums {
      Sum items[Width];
    };
    TotalOf<Sum> totals[Width] = {};
    const Sum* next = static_cast<const Sum*>(step.sums.data) + offset_of(step.sums, piece_.at(0));
    POLYGEMM_UNROLL_BY(1)
    for (auto left = static_cast<int>(step.count); left > 0; left -= AtOnce) {
      Sums sums[AtOnce] = {};
      POLYGEMM_UNROLL
      for (int split = 0; split < AtOnce; ++split, next += split_stride(step)) {
        if (split < left) sums[split] = load_global<Sums>(next, 0);
      }
      // A total is never a negative zero, so adding the zeros of the padding changes nothing.
      POLYGEMM_UNROLL
      for (int index = 0; index < AtOnce * Width; ++index)
        totals[index % Width] += sums[index / Width].items[index % Width];
    }
    POLYGEMM_UNROLL
    for (int own = 0; own < Width; ++own) totals_[own] = static_cast<double>(totals[own]);
  }

  POLYGEMM_DEVICE void finish(const core::Epilogue& epilogue) {
    const Element output = epilogue.d.element;
    if (epilogue.beta == 0 || epilogue.c.element == output) {
      if (output == Element::bf16 && finish_as<Element::bf16>(epilogue)) return;
      if (output == Element::f32 && finish_as<Element::f32>(epilogue)) return;
      if (output == Element::f64 && finish_as<Element::f64>(epilogue)) return;
      if (output == Element::f16 && finish_as<Element::f16>(epilogue)) return;
    }
    for_each_total([&](Position at, double total) { finish_total(epilogue, at, total); });
  }

  /// It uses up the totals.
  template <class Body>
  POLYGEMM_DEVICE void for_each_total(const Body& body) {
    POLYGEMM_UNROLL_BY(1)
    for (int offset = 0; offset < piece_.length; ++offset) {
      body(piece_.at(offset), totals_[0]);
      // Registers cannot be indexed, so the next total is shifted into the first place.
      POLYGEMM_UNROLL
      for (int own = 1; own < most; ++own) totals_[own - 1] = totals_[own];
    }
  }

 private:
  [[nodiscard]] POLYGEMM_DEVICE Position position_of(int own) const {
    return piece_.at(lesser(own, piece_.length - 1));
  }

  /// Like `finish_total`, with every load ahead of the stores. If a result is NaN it stores nothing
  /// and returns false, because the hardware's conversions keep fewer of a NaN's bits than the
  /// codec does.
  template <Element E>
  [[nodiscard]] POLYGEMM_DEVICE bool finish_as(const core::Epilogue& epilogue) const {
    using Code = CodeOfSize<size_bytes(E)>;
    double values[most] = {};
    bool are_numbers = true;
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own) {
      double c = 0;
      if (epilogue.beta != 0) {
        const Code code =
            load_global<Code>(epilogue.c.data, offset_of(epilogue.c, position_of(own)));
        c = E == Element::f16 ? simt::from_f16(code) : detail::decode(E, code);
      }
      values[own] =
          finished(epilogue, static_cast<double>(row_scale_) * col_scales_[own], totals_[own], c);
      are_numbers &= values[own] == values[own];  // NOLINT(misc-redundant-expression)
    }
    if (!are_numbers) return false;
    std::int64_t offset = offset_of(epilogue.d, piece_.at(0));
    POLYGEMM_UNROLL
    for (int own = 0; own < most; ++own, offset += epilogue.d.col_stride) {
      const auto code = E == Element::bf16  ? simt::to_bf16(values[own])
                        : E == Element::f16 ? simt::to_f16(values[own])
                                            : detail::encode(E, values[own]);
      if (own < piece_.length) store_global(epilogue.d.data, offset, static_cast<Code>(code));
    }
    return true;
  }

  Piece piece_;
  float row_scale_;
  float col_scales_[most] = {};
  double totals_[most] = {};
};

/// A bias is seldom in the cache, and its load would otherwise start only after the last sum's.
POLYGEMM_DEVICE void prefetch_bias(const ConstMatrix& bias, std::int64_t batch,
                                   std::int64_t index) {
  if (bias.cols == 0) return;
  simt::prefetch(static_cast<const std::byte*>(bias.data) +
                 offset_of(bias, {batch, index, 0}) * size_bytes(bias.element));
}

/// Each piece is one element or one chunk of sums, and is for one thread. Post-ops have a kernel of
/// their own, so that they cost the plain one no registers.
template <bool HasPostOps>
POLYGEMM_DEVICE void reduce_splits(const core::SplitKReduceStep& step, const Pieces& pieces) {
  if (!holds(step.predicate)) return;
  std::uint32_t largest = 0;
  POLYGEMM_UNROLL_BY(1)
  for (std::int64_t index = std::int64_t{simt::block_index()} * pass_threads + simt::thread_index();
       index < pieces.count; index += std::int64_t{simt::block_count()} * pass_threads) {
    Piece piece = pieces.at(index);
    // As a constant, this folds away.
    piece.down_columns = false;
    Totals totals(step.epilogue, piece);
    if constexpr (HasPostOps) {
      prefetch_bias(step.post_ops.row_bias, piece.batch, piece.line);
      prefetch_bias(step.post_ops.col_bias, piece.batch, piece.first);
    }
    with_sum_type(step, [&](auto zero) {
      using Sum = decltype(zero);
      if (pieces.piece_length > 1)
        return totals.add_splits<Sum, chunk_bytes / sizeof(Sum), 8>(step);
      totals.add_splits<Sum, 1, 16>(step);
    });
    if constexpr (HasPostOps) {
      totals.for_each_total([&](Position at, double total) {
        largest = greater(largest, finish_with_post_ops(step.epilogue, step.post_ops, at, total));
      });
    } else {
      totals.finish(step.epilogue);
    }
  }
  if constexpr (HasPostOps) raise_amax_together(step.post_ops.amax, largest);
}

}  // namespace polygemm::common
