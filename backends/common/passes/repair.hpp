// A `RepairStep` on a GPU. A thread block takes a square of D, and skips it unless one of its
// elements needs repair. The squares are small, so that a single row still occupies the whole GPU.
// Each sum is one chain of multiply-adds in the order of K, as in the step's definition.
//
//   Shared memory   [first operand's numbers, by row] [the second's] [each one's decoded codes]
#pragma once

#include <cstdint>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"
#include "core/steps/sweeps/repair.hpp"

namespace polygemm::common {

class SquareRepair {
 public:
  POLYGEMM_DEVICE SquareRepair(const core::RepairStep& step, simt::Shared shared)
      : step_(step), product_(step.product), d_(step.product.epilogue.d), shared_(shared) {}

  POLYGEMM_DEVICE void run() const {
    tabulate_codes(0, product_.a.element);
    tabulate_codes(1, product_.b.element);
    simt::barrier();
    const std::int64_t down = ceil_div(d_.rows, repair_side);
    const std::int64_t across = ceil_div(d_.cols, repair_side);
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t index = simt::block_index(); index < d_.batch * down * across;
         index += simt::block_count()) {
      const Position corner{index / across / down, index / across % down * repair_side,
                            index % across * repair_side};
      if (needs_repair(corner)) repair(corner);
    }
  }

 private:
  static constexpr int run_terms = 8;  ///< A thread decodes so many consecutive terms of a row.
  static constexpr int runs = repair_depth / run_terms;
  static constexpr int half = repair_side / 2;  ///< A thread's rows and columns are so far apart.
  static_assert(half * half == pass_threads && repair_side * runs == pass_threads &&
                repair_codes == pass_threads);

  struct alignas(chunk_bytes) Pair {
    double terms[2];
  };

  /// The pairs that neighbouring threads store at once are neighbours, and so in different banks.
  static POLYGEMM_DEVICE int offset_of_pair(int side, int row, int run, int pair) {
    return (side * repair_side + row) * repair_row_bytes + (pair * runs + run) * chunk_bytes;
  }
  static POLYGEMM_DEVICE int offset_of_code(int side, int code) {
    return 2 * repair_side * repair_row_bytes + (side * repair_codes + code) * 8;
  }

  POLYGEMM_DEVICE void tabulate_codes(int side, Element element) const {
    const int bits = size_bits(element);
    const int code = simt::thread_index();
    if (bits <= 8 && code < 1 << bits)
      shared_.store(offset_of_code(side, code), detail::decode(element, code));
  }

  /// Every warp reads all of the square's rows and columns, so all threads get the same answer.
  [[nodiscard]] POLYGEMM_DEVICE bool needs_repair(Position corner) const {
    const int own = simt::lane() % repair_side;
    Excess excess = excess_at(step_, {corner.batch, lesser(corner.row + own, d_.rows - 1),
                                      lesser(corner.col + own, d_.cols - 1)});
    POLYGEMM_UNROLL_BY(1)
    for (int distance = 1; distance < repair_side; distance *= 2)
      excess = merged(excess, excess_from(simt::shuffle_xor(bits_of(excess), distance)));
    return exceeds(excess, step_.limit);
  }

  POLYGEMM_DEVICE void repair(Position corner) const {
    const int row = simt::thread_index() / half;
    const int col = simt::thread_index() % half;
    double sums[4] = {};
    Run a = run_at(product_.a, product_.a_blocks, corner.batch, corner.row);
    Run b = run_at(product_.b, product_.b_blocks, corner.batch, corner.col);
    const auto depth = static_cast<int>(product_.a.cols);
    // Each turn loads its terms, and adds those of the turn before while they arrive.
    POLYGEMM_UNROLL_BY(1)
    for (int k = 0;; k += repair_depth) {
      load(product_.a, product_.a_blocks, k, a);
      load(product_.b, product_.b_blocks, k, b);
      if (k > 0) {
        add_terms(row, col, sums);
        simt::barrier();
      }
      if (k >= depth) break;
      stage(0, product_.a, product_.a_blocks, {corner.batch, corner.row, k}, a);
      stage(1, product_.b, product_.b_blocks, {corner.batch, corner.col, k}, b);
      simt::barrier();
    }
    POLYGEMM_UNROLL_BY(1)
    for (int index = 0; index < 4; ++index) {
      const Position at{corner.batch, corner.row + row + std::int64_t{index / 2} * half,
                        corner.col + col + std::int64_t{index % 2} * half};
      if (at.row < d_.rows && at.col < d_.cols && exceeds(excess_at(step_, at), step_.limit))
        finish_element(product_.epilogue, at, sums[0], load_c(product_.epilogue, at));
      // Registers cannot be indexed at run time.
      POLYGEMM_UNROLL
      for (int i = 0; i < 3; ++i) sums[i] = sums[i + 1];
    }
  }

  /// A thread's terms. Those of narrow elements under one scale are loaded ahead, all at once.
  struct Run {
    std::int64_t row_offset;
    std::int64_t scales_offset;
    int bits;  ///< Of an element, or zero if the terms are not loaded ahead.
    std::uint32_t codes[run_terms];
    std::uint32_t scale_code;

    [[nodiscard]] POLYGEMM_DEVICE bool is_loaded(const ConstMatrix& values, int k) const {
      return bits != 0 && own_term(k) + run_terms <= values.cols;
    }
    [[nodiscard]] POLYGEMM_DEVICE std::int64_t offset(const ConstMatrix& values, int k) const {
      return row_offset + own_term(k) * values.col_stride;
    }
  };

  static POLYGEMM_DEVICE int own_term(int k) { return k + simt::thread_index() % runs * run_terms; }
  static POLYGEMM_DEVICE std::int64_t own_row(const ConstMatrix& values, std::int64_t first) {
    return lesser(first + simt::thread_index() / runs, values.rows - 1);
  }

  static POLYGEMM_DEVICE Run run_at(const ConstMatrix& values, const BlockScales& scales,
                                    std::int64_t batch, std::int64_t first_row) {
    const Position start{batch, own_row(values, first_row), 0};
    const int bits = size_bits(values.element);
    const bool loads_ahead = (bits == 4 || bits == 8 || values.element == Element::bf16) &&
                             (scales.data == nullptr || scales.block.depth % run_terms == 0);
    return {offset_of(values, start),
            scales.data == nullptr ? 0 : offset_of(scales, block_at(scales, start)),
            loads_ahead ? bits : 0,
            {},
            0};
  }

  static POLYGEMM_DEVICE void load(const ConstMatrix& values, const BlockScales& scales, int k,
                                   Run& run) {
    if (!run.is_loaded(values, k)) return;
    std::int64_t offset = run.offset(values, k);
    POLYGEMM_UNROLL
    for (int i = 0; i < run_terms; ++i, offset += values.col_stride) {
      run.codes[i] = run.bits == 16 ? load_global<std::uint16_t>(values.data, offset)
                                    : load_global<std::uint8_t>(
                                          values.data, run.bits == 4 ? offset >> 1 : offset);
    }
    if (scales.data == nullptr) return;
    const int block = scales.block.depth == Block::whole ? 0 : own_term(k) / scales.block.depth;
    run.scale_code = scale_code(scales, run.scales_offset + block * scales.col_stride);
  }

  /// Terms beyond K are zeros.
  POLYGEMM_DEVICE void stage(int side, const ConstMatrix& values, const BlockScales& scales,
                             Position corner, const Run& run) const {
    const auto k = static_cast<int>(corner.col);
    const auto place_of = [side](int term) {
      return offset_of_pair(side, simt::thread_index() / runs, simt::thread_index() % runs,
                            term / 2) +
             term % 2 * 8;
    };
    if (!run.is_loaded(values, k)) {
      POLYGEMM_UNROLL_BY(1)
      for (int i = 0; i < run_terms; ++i) {
        const Position at{corner.batch, own_row(values, corner.row), own_term(k) + i};
        shared_.store(place_of(i),
                      at.col < values.cols ? load_packed(values, at) * scale_of(scales, at) : 0);
      }
      return;
    }
    const int bits = run.bits;
    const double scale = scales.data == nullptr ? 1 : scale_value(scales, run.scale_code);
    const auto offset = static_cast<std::uint32_t>(run.offset(values, k));
    const auto number = [&](int i) {
      std::uint32_t code = run.codes[i];
      if (bits == 16) return detail::decode(Element::bf16, code) * scale;
      if (bits == 4)
        code = code >> (offset + i * static_cast<std::uint32_t>(values.col_stride)) % 2 * 4 & 0xf;
      return shared_.load<double>(offset_of_code(side, static_cast<int>(code))) * scale;
    };
    POLYGEMM_UNROLL
    for (int i = 0; i < run_terms; i += 2)
      shared_.store(place_of(i), Pair{{number(i), number(i + 1)}});
  }

  POLYGEMM_DEVICE void add_terms(int row, int col, double (&sums)[4]) const {
    POLYGEMM_UNROLL_BY(1)
    for (int run = 0; run < runs; ++run) {
      POLYGEMM_UNROLL
      for (int pair = 0; pair < run_terms / 2; ++pair) {
        const Pair a[] = {shared_.load<Pair>(offset_of_pair(0, row, run, pair)),
                          shared_.load<Pair>(offset_of_pair(0, row + half, run, pair))};
        const Pair b[] = {shared_.load<Pair>(offset_of_pair(1, col, run, pair)),
                          shared_.load<Pair>(offset_of_pair(1, col + half, run, pair))};
        POLYGEMM_UNROLL
        for (int i = 0; i < 8; ++i)
          sums[i % 4] = fma(a[i % 4 / 2].terms[i / 4], b[i % 2].terms[i / 4], sums[i % 4]);
      }
    }
  }

  const core::RepairStep& step_;
  const core::ExactStep& product_;
  const Matrix& d_;
  simt::Shared shared_;
};

}  // namespace polygemm::common
