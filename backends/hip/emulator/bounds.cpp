#include "backends/hip/emulator/bounds.hpp"

#include <algorithm>
#include <functional>
#include <span>
#include <utility>

#include "core/steps/portable/source.hpp"
#include "core/steps/stream_k.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::emulator {
namespace {

using core::blocks_along;

struct Collector {
  Bounds bounds;

  void reads(const ConstMatrix& matrix) { bounds.allow(matrix, false); }
  void writes(const ConstMatrix& matrix) { bounds.allow(matrix, true); }
  void allow_bytes(const void* data, std::int64_t bytes, bool written) {
    bounds.allow({data, Element::u8, 1, bytes, 0, 1}, written);
  }

  template <class Item>
  void allow_items(const Item* items, std::int64_t count, bool written) {
    allow_bytes(items, count * std::int64_t{sizeof(Item)}, written);
  }

  void reads(const core::Predicate& predicate) {
    allow_bytes(predicate.word, sizeof *predicate.word, false);
  }

  void reads(const core::RowScales& scales, std::int64_t rows, std::int64_t batch) {
    reads(ConstMatrix{scales.data, Element::f32, rows, 1, scales.row_stride, 0, batch,
                      scales.batch_stride});
  }

  static ConstMatrix grid_of(const core::BlockScales& scales, const ConstMatrix& operand) {
    return {scales.data,
            scales.encoding == ScaleEncoding::f32 ? Element::f32 : Element::u8,
            blocks_along(operand.rows, scales.block.rows),
            blocks_along(operand.cols, scales.block.depth),
            scales.row_stride,
            scales.col_stride,
            operand.batch,
            scales.batch_stride};
  }

  void allow_tiled(const ConstMatrix& grid, const core::ScaleTiling& tiling, bool written) {
    ConstMatrix tiles = grid;
    tiles.rows = core::ceil_div(grid.rows, tiling.tile_rows);
    tiles.cols = core::ceil_div(grid.cols, tiling.tile_cols);
    allow_bytes(grid.data,
                span_bytes(tiles) + std::int64_t{tiling.tile_rows} * tiling.tile_cols - 1, written);
  }

  void reads(const core::Source& source) {
    const ConstMatrix& values = source.matrix.values;
    reads(values);
    reads(source.matrix.scales, values.rows, values.batch);
    reads(grid_of(source.blocks, values));
  }

  void finishes(const core::Epilogue& epilogue) {
    writes(epilogue.d);
    reads(epilogue.c);
    reads(epilogue.a_scales, epilogue.d.rows, epilogue.d.batch);
    reads(epilogue.b_scales, epilogue.d.cols, epilogue.d.batch);
  }

  void applies(const core::FusedPostOps& post_ops) {
    for (const ConstMatrix& column :
         {post_ops.alpha, post_ops.beta, post_ops.row_bias, post_ops.col_bias})
      reads(column);
    allow_bytes(post_ops.amax, sizeof *post_ops.amax, true);
  }

  void operator()(const core::ScaleStep& step) {
    reads(step.source);
    writes(step.scales);
  }

  void operator()(const core::PackStep& step) {
    reads(core::Source{step.source});
    writes(step.destination);
    reads(step.divisors, step.destination.rows, step.destination.batch);
    reads(step.predicate);
  }

  void operator()(const core::SplitKReduceStep& step) {
    ConstMatrix in_whole_chunks = step.sums;
    in_whole_chunks.cols = step.sums.row_stride;
    reads(in_whole_chunks);
    applies(step.post_ops);
    reads(step.predicate);
    finishes(step.epilogue);
  }

  void operator()(const core::QuantizeStep& step) {
    reads(step.source);
    writes(step.codes);
    bounds.allow(grid_of(step.scales, step.codes), step.found_scales != nullptr);
    reads(step.tensor_largest, 1, step.codes.batch);
    allow_bytes(step.seen_largest, sizeof(float), true);
  }

  void finds(const core::RowShifts& shifts, const ConstMatrix& codes) {
    const std::int64_t rows = codes.batch * codes.rows;
    allow_bytes(shifts.scales, rows * std::int64_t{sizeof(float)}, true);
    allow_bytes(shifts.excesses, rows * std::int64_t{sizeof(core::Excess)}, true);
    const core::ShiftReport& report = shifts.report;
    for (const std::uint64_t* word : {report.excess, report.verdict, report.doubt, report.shifted})
      allow_bytes(word, sizeof *word, true);
  }

  void operator()(const core::WidenStep& step) {
    reads(core::Source{{step.codes, {}}, step.blocks});
    writes(step.destination);
    finds(step.shifts, step.codes);
    reads(step.predicate);
  }

  void operator()(const core::WidenBothStep& step) {
    for (const core::WidenStep& side : step.sides) (*this)(side);
  }

  void operator()(const core::FillStep& step) { writes(step.matrix); }
  void operator()(const core::TensorScaleStep& step) { writes(step.scales); }

  void operator()(const core::HistoryStep& step) {
    writes(row_major(step.delayed.history, 1, step.delayed.length));
    writes(step.scales);
  }

  void operator()(const core::TallyStep& step) {
    constexpr std::int64_t bytes = sizeof(Statistics);
    reads(step.source);
    reads(step.result);
    allow_bytes(step.parts, step.part_count * bytes, false);
    allow_bytes(step.tallies, step.count * bytes, true);
  }

  void operator()(const core::CopyScalesStep& step) {
    const ConstMatrix operand{nullptr, Element::u8, step.operand_rows, step.depth,
                              0,       0,           step.to.batch};
    allow_tiled(grid_of(step.from, operand), step.from_tiling, false);
    allow_tiled(step.to, step.to_tiling, true);
  }

  void operator()(const core::ShiftRowsStep& step) {
    for (const core::ShiftRowsStep::Side& side : step.sides) {
      reads(core::Source{{side.codes, {}}, side.blocks});
      finds(side.shifts, side.codes);
      if (side.copy.to.data != nullptr) (*this)(side.copy);
    }
    reads(step.predicate);
  }

  void operator()(const core::RepairStep& step) {
    const core::ExactStep& product = step.product;
    reads(core::Source{{product.a, {}}, product.a_blocks});
    reads(core::Source{{product.b, {}}, product.b_blocks});
    finishes(product.epilogue);
    reads(product.predicate);
    const Matrix& d = product.epilogue.d;
    for (const auto& [side, lines] : {std::pair{step.of_rows, d.rows}, {step.of_cols, d.cols}})
      reads(ConstMatrix{side.excesses, Element::i32, lines, 1, 1, 0, d.batch, side.batch_stride});
  }

  void reads(const core::ElementCheck& check) {
    reads(core::Source{check.source});
    reads(check.divisors, check.source.values.rows, check.source.values.batch);
  }
  void reads(const core::PartnerCheck& check) {
    reads(check.values);
    allow_bytes(check.report.excess, sizeof *check.report.excess, false);
  }

  template <class Check>
  void operator()(const core::RangeCheckStep<Check>& step) {
    reads(step.a);
    reads(step.b);
    allow_bytes(step.word, sizeof *step.word, true);
    reads(step.predicate);
  }

  void reads(const core::Numbers& numbers) {
    ConstMatrix stored = numbers.stored;
    reads(core::Source{{stored, {}}, numbers.blocks});
    stored.data = static_cast<const std::byte*>(stored.data) + size_bytes(stored.element);
    if (numbers.has_imaginary) reads(stored);
  }

  void allow(const core::RowStatisticsArray& statistics, std::int64_t rows, std::int64_t batch,
             bool written) {
    const std::int64_t count = (batch - 1) * statistics.batch_stride + rows;
    allow_bytes(statistics.data, count * std::int64_t{sizeof(core::RowStatistics)}, written);
    allow_bytes(statistics.units, count * std::int64_t{sizeof(float)}, true);
  }

  /// Allows `count` matrices like `block`, one after another, with the padding of their rows.
  void allow_blocks(ConstMatrix block, std::int64_t count, bool written) {
    block.cols = block.row_stride;
    block.batch *= count;
    bounds.allow(block, written);
  }

  void packs(const core::OperandPack& pack, std::int64_t count) {
    reads(pack.numbers);
    allow(pack.statistics, pack.numbers.rows(), pack.numbers.stored.batch, false);
    allow_blocks(pack.packed, count, true);
    reads(pack.predicate);
  }

  void finishes(const core::Epilogue& epilogue,
                const std::array<core::RowStatisticsArray, 2>& statistics) {
    const Matrix& d = epilogue.d;
    finishes(epilogue);
    allow(statistics[0], d.rows, d.batch, false);
    allow(statistics[1], is_complex(d.element) ? 2 * d.cols : d.cols, d.batch, false);
  }

  /// The verdicts of `batch` matrices.
  void allow(const core::VerdictTiles& tiles, std::int64_t batch, bool written) {
    for (int side = 0; side < 2; ++side) {
      const std::int64_t bands = tiles.counts.at(side) * (tiles.are_batched.at(side) ? batch : 1);
      allow_items(tiles.bands.at(side), bands, written);
    }
    allow_items(tiles.verdicts, batch * tiles.counts[0] * tiles.counts[1], written);
  }

  void reads(const core::ElementRangeCheck& guard, std::int64_t batch) {
    allow_items(guard.range_check, 1, false);
    allow(guard.tiles, batch, false);
  }

  void operator()(const core::RowStatisticsStep& step) {
    for (const core::RowStatisticsStep::Side& side : step.sides) {
      reads(side.numbers);
      allow(side.statistics, side.numbers.rows(), side.numbers.stored.batch, true);
      allow_blocks(side.packed, std::int64_t{step.early.moduli} * planes_of(step.early.form), true);
      allow_items(side.kept, side.numbers.stored.rows, false);
    }
    reads(step.early.predicate);
    allow_items(&step.range_check->worst, 1, true);
    allow(step.tiles,
          std::max(step.sides[0].numbers.stored.batch, step.sides[1].numbers.stored.batch), true);
    reads(step.predicate);
  }

  void operator()(const core::DecideStep& step) { allow_items(step.range_check, 1, true); }

  void operator()(const core::SampleStep& step) {
    for (const core::Numbers& side : step.sides) reads(side);
    allow_items(step.totals, 1, true);
  }

  void operator()(const core::ScreenStep& step) {
    allow_items(step.totals, 1, false);
    allow_items(step.range_check, 1, true);
  }

  void operator()(const core::RateTilesStep& step) {
    allow(step.guard.tiles, step.batch, true);
    allow_items(step.totals, 1, true);
    reads(step.predicate);
  }

  void operator()(const core::ChooseModuliStep& step) {
    allow_items(step.totals, 1, false);
    allow_items(step.range_check, 1, true);
  }

  void operator()(const core::MagnitudesStep& step) { packs(step, 1); }

  void operator()(const core::ScoreStep& step) {
    const std::int64_t matrices = step.corner.batch + step.sums.batch;
    reads(step.sums);
    allow(step.guard.tiles, matrices, true);
    allow(step.guard.statistics[0], step.corner.row + step.sums.rows, matrices, false);
    allow(step.guard.statistics[1], step.corner.col + step.sums.cols, matrices, false);
    reads(step.predicate);
  }

  void operator()(const core::SpansStep& step) {
    const int products = step.halves[0] > 0 ? planes_of(core::ResidueForm::by_strassen) : 1;
    allow_items(step.spans, products * step.batch * step.counts[0] * step.counts[1], true);
    reads(step.guard, step.corner.batch + step.batch);
  }

  void operator()(const core::LowerSpansStep& step) {
    allow_items(step.spans, step.down * step.across, true);
  }

  void operator()(const core::CountTilesStep& step) {
    allow_bytes(step.counts, sizeof(EmulationCounts), true);
    reads(step.guard, step.d.batch);
  }

  void operator()(const core::ResiduesStep& step) {
    const std::int64_t moduli =
        step.range_check == nullptr ? step.early.moduli : step.range_check->moduli;
    packs(step, moduli * planes_of(step.form));
    allow_items(step.range_check, 1, false);
  }

  void operator()(const core::DigitsStep& step) {
    allow_blocks(step.residues, 1, false);
    allow_blocks(step.digits, 1, true);
    reads(step.predicate);
  }

  void operator()(const core::PartsStep& step) { packs(step, 1); }
  void operator()(const core::EmbedStep& step) { packs(step, 1); }

  void operator()(const core::ReduceStep& step) {
    reads(step.sums);
    writes(step.residues);
    reads(step.predicate);
  }

  void operator()(const core::ReconstructStep& step) {
    allow_blocks(step.residues, std::int64_t{step.guard.range_check->moduli} * planes_of(step.form),
                 false);
    reads(step.guard, step.epilogue.d.batch);
    finishes(step.epilogue, step.guard.statistics);
  }

  void operator()(const core::GatherStep& step) {
    allow_blocks(step.sums, step.count, false);
    finishes(step.epilogue, step.statistics);
    reads(step.predicate);
  }

  void operator()(const core::ChainsStep& step) {
    for (const core::Numbers& side : step.sides) reads(side);
    Matrix marks = step.marks;
    if (step.marks_pairs) marks.cols /= 2;
    writes(marks);
    reads(step.guard, step.epilogue.d.batch);
    finishes(step.epilogue, step.guard.statistics);
    applies(step.post_ops);
  }

  void operator()(const core::CountProductsStep& step) {
    allow_bytes(step.counts, sizeof(EmulationCounts), true);
    allow_bytes(step.guard.range_check, sizeof *step.guard.range_check, false);
  }

  void operator()(const core::CountMarksStep& step) {
    allow_bytes(step.counts, sizeof(EmulationCounts), true);
    reads(step.marks);
    const std::int64_t matrices = step.corner.batch + step.marks.batch;
    reads(step.guard, matrices);
    allow(step.guard.statistics[0], step.corner.row + step.marks.rows, matrices, false);
    allow(step.guard.statistics[1], step.corner.col + step.width * step.marks.cols, matrices,
          false);
  }

  void operator()(const core::MirrorStep& step) {
    bounds.allow(step.matrix, step.mismatch == nullptr);
    allow_bytes(step.mismatch, sizeof *step.mismatch, true);
    reads(step.predicate);
  }

  void operator()(const core::PostOpsStep& step) {
    for (const core::PostOpsStep::Term& term : step.terms) {
      reads(term.values);
      reads(term.factor_in_memory);
    }
    writes(step.d);
    allow_bytes(step.amax, sizeof *step.amax, true);
  }

  void allow_pointer_batch(const void* const* pointers, ConstMatrix each, std::int64_t count,
                           bool written) {
    if (pointers == nullptr) return;
    allow_bytes(static_cast<const void*>(pointers), count * std::int64_t{sizeof *pointers}, false);
    for (std::int64_t index = 0; index < count; ++index) {
      each.data = pointers[index];
      bounds.allow(each, written);
    }
  }

  void operator()(const core::PointerBatchCopyStep& step) {
    allow_pointer_batch(step.pointers, step.each, step.strided.batch, step.scatters);
    bounds.allow(step.strided, !step.scatters);
  }

  void operator()(const core::PruneStep& step) {
    reads(step.ranked);
    reads(step.codes);
    writes(step.pruned);
    writes(step.compressed.kept);
    writes(step.compressed.positions);
  }

  void operator()(const core::ExpandStep& step) {
    reads(step.compressed.kept);
    reads(step.compressed.positions);
    writes(step.dense);
  }

  void operator()(const core::CheckSparsityStep& step) {
    reads(step.values);
    reads(step.positions);
    writes(step.faults);
  }

  void allow_groups(const void* list, std::int64_t count, Element input, Element output) {
    if (list == nullptr) return;
    allow_bytes(list, count * std::int64_t{sizeof(Group<void>)}, false);
    for (const Group<void>& group : std::span(static_cast<const Group<void>*>(list), count)) {
      if (group.m <= 0 || group.n <= 0) continue;
      const auto& [m, n, k, a, b, c, scale] = group;
      writes({c.data, output, m, n, c.row_stride, c.col_stride});
      if (k <= 0) continue;
      reads(ConstMatrix{a.data, input, m, k, a.row_stride, a.col_stride});
      reads(ConstMatrix{b.data, input, k, n, b.row_stride, b.col_stride});
    }
  }

  void operator()(const core::DivideRowsStep& step) {
    const std::int64_t count = step.b.batch;
    allow_bytes(step.ends.data, count * step.ends.bytes_each, false);
    allow_items(step.groups, count + 1, true);
    allow_items(step.a_list, count + 1, true);
    allow_items(step.b_list, count + 1, true);
  }

  void operator()(const core::ExactGroupsStep& step) {
    allow_groups(step.groups, step.count, step.input, step.epilogue.d.element);
    applies(step.post_ops);
    for (const core::ListedScales& scales : {step.a_scales, step.b_scales}) {
      if (scales.list == nullptr) continue;
      const auto* const list = static_cast<const Strided<const float>*>(scales.list);
      allow_items(list, step.count, false);
      for (std::int64_t index = 0; index < step.count; ++index) {
        const Group<void>& group = static_cast<const Group<void>*>(step.groups)[index];
        if (std::min({group.m, group.n, group.k}) <= 0) continue;
        const std::int64_t rows =
            blocks_along(scales.is_of_b ? group.n : group.m, scales.block.rows);
        const std::int64_t cols = blocks_along(group.k, scales.block.depth);
        reads(ConstMatrix{list[index].data, Element::f32, scales.is_of_b ? cols : rows,
                          scales.is_of_b ? rows : cols, list[index].row_stride,
                          list[index].col_stride});
      }
    }
  }

  /// Operands are read in aligned chunks and scales by tiles or groups, and the last of each may
  /// reach into padding.
  void multiplies(const core::KernelDescriptor& kernel, const ConstMatrix& operand,
                  const core::BlockScales& scales) {
    const core::ScaleTiling& tiling = kernel.scales.tiling;
    if (scales.data != nullptr) {
      ConstMatrix grid = grid_of(scales, operand);
      if (kernel.scales.order == core::ScaleFeed::Order::k_major) {
        grid.cols = core::round_up(grid.cols, kernel.scales.group);
        grid.col_stride = 1;
      }
      allow_tiled(grid, tiling, false);
    }
    // An aligned load that has one byte of the operand may take all of its others too.
    const int bytes = kernel.feed.any_strides ? core::chunk_bytes : kernel.feed.alignment_bytes;
    const auto end = reinterpret_cast<std::uintptr_t>(operand.data) + span_bytes(operand);
    if (operand.rows * operand.cols * operand.batch > 0)
      allow_bytes(operand.data, span_bytes(operand) + static_cast<std::int64_t>(-end % bytes),
                  false);
  }
};

}  // namespace

Bounds bounds_of(const core::Step& step) {
  Collector collector;
  std::visit(std::ref(collector), step);
  return collector.bounds;
}

Bounds bounds_of(const core::KernelDescriptor& kernel, const core::MultiplyStep& step) {
  Collector collector;
  const std::size_t part_bytes =
      core::stream_k_bytes(step.stream_k, kernel.tile, kernel.arithmetic.accumulator);
  collector.allow_bytes(step.stream_k.workspace, static_cast<std::int64_t>(part_bytes), true);
  collector.multiplies(kernel, step.a, step.a_blocks);
  collector.multiplies(kernel, step.b, step.b_blocks);
  collector.reads(step.positions);
  collector.finishes(step.epilogue);
  if (step.join.epilogue != nullptr) collector.finishes(*step.join.epilogue);
  collector.allow_bytes(step.join.arrivals,
                        step.join.tiles * std::int64_t{sizeof *step.join.arrivals}, true);
  collector.reads(step.predicate);
  const Matrix& d = step.epilogue.d;
  collector.reads(step.spans.applies);
  collector.allow_items(
      step.spans.data,
      std::min<std::int64_t>(step.spans.matrices, d.batch) * step.spans.matrix_stride, false);
  collector.allow_groups(step.lists.groups, d.batch, step.a.element, d.element);
  collector.applies(step.post_ops);
  collector.allow_pointer_batch(step.lists.a, step.a, d.batch, false);
  collector.allow_pointer_batch(step.lists.b, step.b, d.batch, false);
  collector.allow_pointer_batch(step.lists.d, d, d.batch, true);
  return collector.bounds;
}

}  // namespace polygemm::emulator
