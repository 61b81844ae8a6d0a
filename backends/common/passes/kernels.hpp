// The kernel body for each entry of `passes`.
#pragma once

#include "backends/common/core_names.hpp"
#include "backends/common/passes/chains.hpp"
#include "backends/common/passes/deep_split_k.hpp"
#include "backends/common/passes/early_residues.hpp"
#include "backends/common/passes/pack.hpp"
#include "backends/common/passes/post_ops.hpp"
#include "backends/common/passes/quantize_runs.hpp"
#include "backends/common/passes/repair.hpp"
#include "backends/common/passes/row_statistics.hpp"
#include "backends/common/passes/scales.hpp"
#include "backends/common/passes/shallow.hpp"
#include "backends/common/passes/split_k.hpp"
#include "backends/common/passes/warp_team.hpp"
#include "backends/common/passes/widen_runs.hpp"

namespace polygemm::common {

template <class Sweep>
POLYGEMM_DEVICE void run_sweep(const Sweep& sweep) {
  if (!holds(predicate_of(sweep.step))) return;
  const std::int64_t items = sweep.items();
  POLYGEMM_UNROLL_BY(1)
  for (std::int64_t index = std::int64_t{simt::block_index()} * pass_threads + simt::thread_index();
       index < items; index += std::int64_t{simt::block_count()} * pass_threads) {
    sweep.run(index);
  }
}

template <int Index>
struct PassKernel {
  using Arguments = PassArguments;
  static constexpr int threads = pass_threads;
  static constexpr int shared_bytes = shared_bytes_of(passes[Index]);

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const Pieces& pieces = arguments.pieces();
    if constexpr (kind == Kind::pack_straight || kind == Kind::pack_turning ||
                  kind == Kind::pack_realigning) {
      pack(arguments.work<core::PackStep>(), pieces, shared);
    } else if constexpr (kind == Kind::raise_scales) {
      auto step = arguments.work<core::ScaleStep>();
      if constexpr (knows_source) step.source.matrix.values.element = source;
      raise_scales<knows_source>(step, pieces);
    } else if constexpr (kind == Kind::finish_scales) {
      finish_scales(arguments.work<core::ScaleStep>(), pieces);
    } else if constexpr (kind == Kind::split_k_reduction || kind == Kind::split_k_post_ops) {
      reduce_splits<kind == Kind::split_k_post_ops>(arguments.work<core::SplitKReduceStep>(),
                                                    pieces);
    } else if constexpr (kind == Kind::deep_split_k_reduction) {
      reduce_deep_splits(arguments.work<DeepReduction>(), shared);
    } else if constexpr (kind == Kind::post_ops) {
      apply_post_ops<std::conditional_t<source == Element::f64, double, float>>(
          arguments.work<core::PostOpsStep>(), pieces);
    } else if constexpr (kind == Kind::quantize_runs) {
      RunQuantizer<Index>(arguments.work<QuantizeRuns>(), shared).run_patch();
    } else if constexpr (kind == Kind::widen_runs) {
      widen_runs(arguments.work<WidenRunsOfTwo>());
    } else if constexpr (kind == Kind::shift_rows) {
      shift_rows_by_warps(arguments.work<core::ShiftRowsStep>());
    } else if constexpr (kind == Kind::repair) {
      const auto& step = arguments.work<core::RepairStep>();
      if (holds(predicate_of(step))) SquareRepair(step, shared).run();
    } else if constexpr (kind == Kind::row_statistics) {
      run_row_statistics<RowStatisticsPass>(arguments.work<RowStatisticsPlan>(), shared);
    } else if constexpr (kind == Kind::row_statistics_and_residues) {
      run_row_statistics<EarlyResiduesPass<core::ResidueForm::plain>>(
          arguments.work<RowStatisticsPlan>(), shared);
    } else if constexpr (kind == Kind::row_statistics_and_2m_residues) {
      run_row_statistics<EarlyResiduesPass<core::ResidueForm::by_2m>>(
          arguments.work<RowStatisticsPlan>(), shared);
    } else if constexpr (kind == Kind::finish_row_statistics) {
      finish_row_statistics(arguments.work<RowStatisticsPlan>());
    } else if constexpr (kind == Kind::chains) {
      const auto& step = arguments.work<core::ChainsStep>();
      if (holds(step.predicate)) Chains(step, shared).run();
    } else if constexpr (kind == Kind::shallow) {
      const auto& product = arguments.work<warp::Arguments>();
      if (holds(product.predicate)) ShallowProduct<source>(product, shared).run();
    } else {
      run_sweep(arguments.work<std::tuple_element_t<sweep, Sweeps>>());
    }
  }

 private:
  using Kind = Pass::Kind;
  static constexpr Kind kind = passes[Index].kind;
  static constexpr bool knows_source = passes[Index].reader.method == Reader::Method::folded;
  static constexpr Element source = passes[Index].reader.from;
  static constexpr Element destination = passes[Index].reader.to;

  static constexpr int sweep = passes[Index].sweep;

  static POLYGEMM_DEVICE void pack(const core::PackStep& step, const Pieces& pieces,
                                   [[maybe_unused]] simt::Shared shared) {
    if (!holds(step.predicate)) return;
    if constexpr (kind == Kind::pack_straight) pack_straight<PackReader<Index>>(step, pieces);
    if constexpr (kind == Kind::pack_turning) pack_turning<PackReader<Index>>(step, pieces, shared);
    if constexpr (kind == Kind::pack_realigning) pack_realigning(step, pieces);
  }

  static POLYGEMM_DEVICE void widen_runs(const WidenRunsOfTwo& both) {
    const bool is_first = simt::block_index() < both.first_blocks;
    const WidenRuns& plan = both.sides[is_first ? 0 : 1];
    if (!holds(plan.step.predicate)) return;
    RunWidener<source, destination>(plan).run_pieces(
        simt::block_index() - (is_first ? 0 : both.first_blocks),
        is_first ? both.first_blocks : simt::block_count() - both.first_blocks);
  }
};

}  // namespace polygemm::common
