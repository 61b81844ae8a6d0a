// The kernel of a `PlainProductStep`. The square of threads is laid twice each way over a
// tile of C. Each stage of K is loaded to registers during the one before, and passes through
// shared memory.
#pragma once

#include <cstdint>

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class PlainProduct {
  using Value = core::EntryOf<E>;
  using Wide = core::WideOf<Value>;
  static constexpr int square = 16;
  static constexpr int side = product_side;
  static constexpr int each = side / square;
  static constexpr int loads = 4;  ///< By each thread, of each operand.
  static constexpr int stage_terms = loads / each * square;
  /// In shared memory, the rows of one thread lie side by side, so that it reads them together. The
  /// padding spreads a row's terms over the banks.
  static constexpr int together = core::lesser(each, EntryChunk<Value>::count);
  static constexpr int term_bytes = (side + together) * size_bytes(E);
  static constexpr int operand_bytes = stage_terms * term_bytes;

  static constexpr bool uses_tensor_cores = has_f64_tensor_cores && E == Element::f64;

 public:
  using Step = core::PlainProductStep;
  static constexpr int shared_bytes = 2 * operand_bytes;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    for_each_tile<side>(step.c, step.writes_only_lower,
                        [&](const Tile& tile) { PlainProduct(step, tile, shared).run_tile(); });
  }

 private:
  POLYGEMM_DEVICE PlainProduct(const Step& step, const Tile& tile, simt::Shared shared)
      : step_(step), product_{step}, tile_(tile), shared_(shared) {}

  static POLYGEMM_DEVICE int offset_of(int row, int turn) {
    return (turn / together * square * together + row * together + turn % together) * size_bytes(E);
  }

  /// A thread's share of one operand. Rows beyond the edge repeat the last, and are never stored.
  struct Loader {
    const ConstMatrix& matrix;
    SquarePlace place;
    std::int64_t rows[each];
    std::int64_t offsets[each];
    Value held[loads];

    POLYGEMM_DEVICE Loader(const ConstMatrix& own, std::int64_t batch, std::int64_t first_row,
                           int count)
        : matrix(own), place(place_in_square(own)) {
      POLYGEMM_UNROLL
      for (int turn = 0; turn < each; ++turn) {
        rows[turn] = first_row + core::lesser(place.row + turn * square, count - 1);
        offsets[turn] = core::offset_of(own, {batch, rows[turn], place.col});
      }
    }

    [[nodiscard]] POLYGEMM_DEVICE std::int64_t below(std::int64_t k, int index) const {
      return rows[index % each] - (k + index / each * square + place.col);
    }

    /// Terms beyond K are zeros.
    template <bool Fills>
    POLYGEMM_DEVICE void load(std::int64_t k) {
      const auto left = static_cast<int>(core::lesser<std::int64_t>(matrix.cols - k, stage_terms));
      POLYGEMM_UNROLL
      for (int index = 0; index < loads; ++index) {
        std::int64_t offset =
            offsets[index % each] + (k + index / each * square) * matrix.col_stride;
        if (Fills && below(k, index) < 0)
          offset += below(k, index) * (matrix.col_stride - matrix.row_stride);
        held[index] = {};
        if (index / each * square + place.col < left)
          held[index] = Value::load(matrix.data, offset);
      }
    }

    template <class Change>
    POLYGEMM_DEVICE void write(simt::Shared shared, int start, const Change& change) const {
      POLYGEMM_UNROLL
      for (int index = 0; index < loads; ++index)
        store_entry(shared,
                    start + (index / each * square + place.col) * term_bytes +
                        offset_of(place.row, index % each),
                    change(index));
    }
  };

  POLYGEMM_DEVICE void run_tile() {
    POLYGEMM_UNROLL_BY(1)
    for (int pass = 0; pass < product_.passes(); ++pass) {
      const ConstMatrix first = pass == 0 ? step_.a : step_.b;
      const ConstMatrix second = pass == 0 ? step_.b : step_.a;
      Loader a(first, tile_.first.batch, tile_.first.row, tile_.rows);
      Loader b(second, tile_.first.batch, tile_.first.col, tile_.cols);
      const auto load = [&](std::int64_t k) {
        step_.mirror == core::CombineStep::Mirror::fills ? a.template load<true>(k)
                                                         : a.template load<false>(k);
        b.template load<false>(k);
      };
      load(0);
      POLYGEMM_UNROLL_BY(1)
      for (std::int64_t k = 0; k < second.cols; k += stage_terms) {
        a.write(shared_, 0, [&](int index) {
          return product_.first_factor(a.held[index], pass, a.below(k, index));
        });
        b.write(shared_, operand_bytes,
                [&](int index) { return b.held[index].conjugate(step_.conjugates_b); });
        simt::barrier();
        load(k + stage_terms);
        if constexpr (uses_tensor_cores) {
          add_stage_on_tensor_cores();
        } else {
          add_stage();
        }
        simt::barrier();
      }
    }
    finish();
  }

  POLYGEMM_DEVICE void read(Value (&values)[each], int start, int row) const {
    struct alignas(together * sizeof(Value)) Neighbours {
      Value values[together];
    };
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; turn += together) {
      const auto neighbours = shared_.load<Neighbours>(start + offset_of(row, turn));
      POLYGEMM_UNROLL
      for (int index = 0; index < together; ++index)
        values[turn + index] = neighbours.values[index];
    }
  }

  POLYGEMM_DEVICE void add_stage() {
    constexpr int unrolled = 8;
    POLYGEMM_UNROLL_BY(1)
    for (int first = 0; first < stage_terms; first += unrolled) {
      POLYGEMM_UNROLL
      for (int term = 0; term < unrolled; ++term) {
        Value of_rows[each];
        Value of_cols[each];
        read(of_rows, (first + term) * term_bytes, place_.row);
        read(of_cols, operand_bytes + (first + term) * term_bytes, place_.col);
        POLYGEMM_UNROLL
        for (int index = 0; index < each * each; ++index)
          sums_[index] = sums_[index].plus(of_rows[index % each], of_cols[index / each]);
      }
    }
  }

  /// On tensor cores, a thread's rows lie 16 apart, as do the two lines in a chunk of shared
  /// memory. The lanes take 8 lines in the order 0, 4, 1, 5 and so on, so that their chunks lie in
  /// different banks. A warp has 16 x 8 sums.
  static POLYGEMM_DEVICE int lane() { return simt::thread_index() % 32; }
  static POLYGEMM_DEVICE int own_line() { return lane() / 4 % 2 * 4 + lane() / 8; }
  static POLYGEMM_DEVICE SquarePlace warp_corner() {
    const int warp = simt::thread_index() / 32;
    return {warp % 2 * 8, warp / 2 * 8};
  }

  POLYGEMM_DEVICE void add_stage_on_tensor_cores() {
    const auto start_of = [](int corner) {
      return lane() % 4 * term_bytes + offset_of(corner % square + own_line(), corner / square);
    };
    const int rows_at = start_of(warp_corner().row);
    const int cols_at = operand_bytes + start_of(warp_corner().col);
    POLYGEMM_UNROLL
    for (int term = 0; term < stage_terms; term += 4) {
      const auto rows = shared_.load<EntryChunk<double>>(rows_at + term * term_bytes);
      TensorCores<Value>::add_four_terms(sums_, rows.values,
                                         shared_.load<double>(cols_at + term * term_bytes));
    }
  }

  /// Where in the tile the thread's first sum lies, and how far from that each other one.
  [[nodiscard]] POLYGEMM_DEVICE SquarePlace first_place() const {
    if (!uses_tensor_cores) return place_in_square(step_.c);
    return {warp_corner().row + own_line(), warp_corner().col + lane() % 4};
  }
  static POLYGEMM_DEVICE SquarePlace distance_of(int sum) {
    if (!uses_tensor_cores) return {sum % each * square, sum / each * square};
    return {sum / 2 * 16, sum % 2 * 4};
  }

  POLYGEMM_DEVICE void finish() const {
    const Matrix& c = step_.c;
    const core::Factors factors = product_.factors();
    const std::int64_t corner = core::offset_of(
        c, {tile_.first.batch, tile_.first.row + place_.row, tile_.first.col + place_.col});
    const auto for_each_own = [&](const auto& body) {
      POLYGEMM_UNROLL
      for (int index = 0; index < each * each; ++index) {
        const SquarePlace distance = distance_of(index);
        const int row = distance.row + place_.row;
        const int col = distance.col + place_.col;
        const int below = tile_.below + row - col;
        if (row < tile_.rows && col < tile_.cols && (below >= 0 || !step_.writes_only_lower))
          body(index, corner + distance.row * c.row_stride + distance.col * c.col_stride, below);
      }
    };
    Value before[each * each] = {};
    if (factors.reads_destination)
      for_each_own([&](int index, std::int64_t offset, int /*below*/) {
        before[index] = Value::load(c.data, offset);
      });
    for_each_own([&](int index, std::int64_t offset, int below) {
      core::converted<Value>(factors.apply(core::converted<Wide>(sums_[index]),
                                           core::converted<Wide>(before[index]),
                                           product_.has_real_diagonal() && below == 0))
          .store(c.data, offset);
    });
  }

  const Step& step_;
  core::PlainProduct<Value> product_;
  Tile tile_;
  simt::Shared shared_;
  SquarePlace place_ = first_place();
  Value sums_[each * each] = {};
};

}  // namespace polygemm::routines
