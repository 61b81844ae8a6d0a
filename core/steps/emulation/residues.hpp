// The sweeps that make residues: of an operand's numbers, and of a kernel's sums.
#pragma once

#include <cstdint>

#include "core/steps/emulation/complex_epilogue.hpp"
#include "core/steps/emulation/digits.hpp"
#include "core/steps/emulation/residue_writer.hpp"

namespace polygemm::core {

template <ResidueForm Form>
struct FindResidues {
  static constexpr bool by_2m = ResidueWriter<Form>::by_2m;
  static constexpr bool by_strassen = ResidueWriter<Form>::by_strassen;
  static constexpr int runs = ResidueWriter<Form>::runs;
  using Piece = RunOf<Run::length / runs>;

  ResiduesStep step;
  PackRuns<by_2m ? Run::length / 2 : Piece::length, Piece::length> places{
      step, (by_2m ? 2 : 1) * step.packed.cols};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = places.at(index);
    if (at.col < 0) return;
    Run integers[runs];
    POLYGEMM_UNROLLED
    for (int half = 0; half < runs; ++half)
      integers[half] = integers_at({at.batch, at.row + half * step.packed.rows, at.col});
    ResidueWriter<Form>(step.packed, step.side)
        .write(integers, is_early() ? step.early.moduli : load_field(step.range_check->moduli), at);
  }

 private:
  [[nodiscard]] POLYGEMM_HD bool is_early() const { return step.range_check == nullptr; }

  /// The row's first run records its unit. An unfit row becomes zeros for Strassen's method, which
  /// adds it to another.
  [[nodiscard]] POLYGEMM_HD Run integers_at(Position at) const {
    const int copies = by_2m ? copies_of_each_row(step.numbers) : 1;
    at.row *= copies;
    if (by_strassen && step.corner.row + at.row >= step.numbers.rows()) return {};
    Run integers;
    POLYGEMM_UNROLLED
    for (int half = 0; half < runs; ++half) {
      const auto piece =
          read_run<Piece>(step, {at.batch, at.row, at.col + half * step.packed.cols});
      POLYGEMM_UNROLLED
      for (int i = 0; i < Piece::length; ++i)
        integers.terms[half * Piece::length + i] = piece.terms[i];
    }
    const std::int64_t index = statistics_index(step, at);
    const RowStatistics& statistics = step.statistics.data[index];
    const int top = load_field(statistics.top);
    const int unit =
        unit_of(load_field(statistics.norm),
                is_early() ? step.early.resolution : load_field(step.range_check->resolution));
    if (at.col == 0) {
      for (int copy = 0; copy < copies; ++copy)
        store_agreed<std::int32_t>(step.statistics.units, index + copy, top + unit);
    }
    if (by_strassen && load_field(statistics.spread.reach) > 2 * Spread::exponent_bias) return {};
    return as_integers(integers, top, unit);
  }
};

struct ReduceSums {
  ReduceStep step;
  BlockNeighbours places{step.residues};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position at = places.at(index);
    const Reducer reduce(step.moduli, static_cast<int>(at.batch));
    const std::int64_t end = lesser(at.col + Neighbours::count, step.residues.cols);
    for (; at.col < end; ++at.col) {
      const std::int64_t offset = offset_of(step.residues, at);
      const int earlier =
          step.accumulates ? load_global<std::uint8_t>(step.residues.data, offset) : 0;
      store_global(step.residues.data, offset,
                   static_cast<std::uint8_t>(reduce(sum_at(at, reduce) + earlier)));
    }
  }

 private:
  [[nodiscard]] POLYGEMM_HD std::int32_t sum_at(Position at, const Reducer& reduce) const {
    if (step.sums.element == Element::i32)
      return load_global<std::int32_t>(step.sums.data, offset_of(step.sums, at));
    std::int32_t sums[digit_products];
    POLYGEMM_UNROLLED
    for (std::int32_t& sum : sums) {
      sum = static_cast<std::int32_t>(load_global<float>(step.sums.data, offset_of(step.sums, at)));
      at.batch += step.residues.batch;
    }
    return congruent_sum(reduce, sums);
  }
};

}  // namespace polygemm::core
