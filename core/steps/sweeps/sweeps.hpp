// A sweep is a loop over independent items: it has a `step`, a count of `items`, and `run(index)`.
// The host spreads the items over its threads and a GPU over its grid, so a step that is written as
// sweeps runs on every backend with the same bits. This header lists all sweeps, and maps each step
// to its own.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "core/steps/emulation/count_outcomes.hpp"
#include "core/steps/emulation/launch_spans.hpp"
#include "core/steps/emulation/parts.hpp"
#include "core/steps/emulation/range_check.hpp"
#include "core/steps/emulation/reconstruction.hpp"
#include "core/steps/emulation/residues.hpp"
#include "core/steps/emulation/screen.hpp"
#include "core/steps/emulation/tile_verdicts.hpp"
#include "core/steps/sweeps/copy_scales.hpp"
#include "core/steps/sweeps/groups.hpp"
#include "core/steps/sweeps/mirror.hpp"
#include "core/steps/sweeps/outer.hpp"
#include "core/steps/sweeps/quantize.hpp"
#include "core/steps/sweeps/range_checks.hpp"
#include "core/steps/sweeps/repair.hpp"
#include "core/steps/sweeps/row_shifts.hpp"
#include "core/steps/sweeps/sparse.hpp"
#include "core/steps/sweeps/widen.hpp"

namespace polygemm::core {

/// Fills a matrix of FP32.
struct Fill {
  FillStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.matrix); }
  POLYGEMM_HD void run(std::int64_t index) const {
    store_global(step.matrix.data, offset_of(step.matrix, position_in(step.matrix, index)),
                 static_cast<float>(step.value));
  }
};

/// Those that a GPU runs as they are.
using Sweeps =
    std::tuple<Fill, FindBlockScales, RoundCodes, FinishTensorScales, RollHistory, Tally,
               WidenElements, CopyScales, Decide, TakeSamples, Screen, RateTiles, ChooseModuli,
               PackMagnitudes, Score, FindSpans, FindResidues<ResidueForm::plain>,
               FindResidues<ResidueForm::by_2m>, FindResidues<ResidueForm::by_strassen>,
               SplitIntoParts, SplitIntoThreeParts<true>, SplitIntoThreeParts<false>, Embed,
               SplitIntoDigits, ReduceSums, Reconstruct<ResidueForm::plain>,
               Reconstruct<ResidueForm::by_2m>, Reconstruct<ResidueForm::by_strassen>, Gather,
               CountProducts, CountTiles, CountMarks, ComplexPostOps, CopyPointerBatch, Prune,
               Expand, CheckSparsity, Mirror, FindLowerSpans, DivideRows, ExactGroups,
               CheckOperands<ElementCheck>, CheckOperands<PartnerCheck>>;

template <class Sweep, std::size_t Index = 0>
constexpr int index_of_sweep() {
  if constexpr (std::is_same_v<Sweep, std::tuple_element_t<Index, Sweeps>>) {
    return Index;
  } else {
    return index_of_sweep<Sweep, Index + 1>();
  }
}

template <class Step>
POLYGEMM_HD Predicate predicate_of(const Step& step) {
  if constexpr (requires { step.predicate; }) {
    return step.predicate;
  } else {
    return {};
  }
}

// Each of these calls `run` with the sweeps, or the simpler steps, that make up a step.

void break_down(const QuantizeStep& step, const auto& run) {
  if (step.seen_largest != nullptr) {
    run(ScaleStep{step.source, step.codes.element, row_major(step.seen_largest, 1, 1),
                  ScaleStep::Goal::largest_finite});
  }
  if (step.found_scales != nullptr) run(FindBlockScales{step});
  if (step.codes.data != nullptr) run(RoundCodes{step});
}

void break_down(const WidenBothStep& step, const auto& run) {
  run(shifts_of(step));
  for (const WidenStep& side : step.sides) run(WidenElements{side});
}

void break_down(const FillStep& step, const auto& run) { run(Fill{step}); }
void break_down(const TensorScaleStep& step, const auto& run) { run(FinishTensorScales{step}); }
void break_down(const HistoryStep& step, const auto& run) { run(RollHistory{step}); }
void break_down(const TallyStep& step, const auto& run) { run(Tally{step}); }
void break_down(const CopyScalesStep& step, const auto& run) { run(CopyScales{step}); }
void break_down(const ShiftRowsStep& step, const auto& run) { run(ShiftRows{step}); }
void break_down(const RepairStep& step, const auto& run) { run(Repair{step}); }
void break_down(const DecideStep& step, const auto& run) { run(Decide{step}); }
void break_down(const SampleStep& step, const auto& run) { run(TakeSamples{step}); }
void break_down(const ScreenStep& step, const auto& run) { run(Screen{step}); }
void break_down(const RateTilesStep& step, const auto& run) { run(RateTiles{step}); }
void break_down(const ChooseModuliStep& step, const auto& run) { run(ChooseModuli{step}); }
void break_down(const MagnitudesStep& step, const auto& run) { run(PackMagnitudes{step}); }
void break_down(const ScoreStep& step, const auto& run) { run(Score{step}); }
void break_down(const SpansStep& step, const auto& run) { run(FindSpans{step}); }
void break_down(const CountTilesStep& step, const auto& run) { run(CountTiles{step}); }

template <template <ResidueForm> class Sweep>
void run_form_of(const auto& step, const auto& run) {
  using enum ResidueForm;
  if (step.form == plain) return run(Sweep<plain>{step});
  step.form == by_2m ? run(Sweep<by_2m>{step}) : run(Sweep<by_strassen>{step});
}

void break_down(const ResiduesStep& step, const auto& run) { run_form_of<FindResidues>(step, run); }
void break_down(const PartsStep& step, const auto& run) {
  if (step.count < 3) return run(SplitIntoParts{step});
  step.together == in_three_parts.together ? run(SplitIntoThreeParts<true>{step})
                                           : run(SplitIntoThreeParts<false>{step});
}
void break_down(const EmbedStep& step, const auto& run) { run(Embed{step}); }
void break_down(const DigitsStep& step, const auto& run) { run(SplitIntoDigits{step}); }
void break_down(const ReduceStep& step, const auto& run) { run(ReduceSums{step}); }
void break_down(const ReconstructStep& step, const auto& run) {
  run_form_of<Reconstruct>(step, run);
}
void break_down(const GatherStep& step, const auto& run) { run(Gather{step}); }
void break_down(const CountProductsStep& step, const auto& run) { run(CountProducts{step}); }
void break_down(const CountMarksStep& step, const auto& run) { run(CountMarks{step}); }
void break_down(const PointerBatchCopyStep& step, const auto& run) { run(CopyPointerBatch{step}); }
void break_down(const MirrorStep& step, const auto& run) { run(Mirror{step}); }
void break_down(const LowerSpansStep& step, const auto& run) { run(FindLowerSpans{step}); }
void break_down(const DivideRowsStep& step, const auto& run) { run(DivideRows{step}); }
void break_down(const ExactGroupsStep& step, const auto& run) { run(ExactGroups{step}); }
void break_down(const PruneStep& step, const auto& run) { run(Prune{step}); }
void break_down(const ExpandStep& step, const auto& run) { run(Expand{step}); }
void break_down(const CheckSparsityStep& step, const auto& run) { run(CheckSparsity{step}); }
template <class Check>
void break_down(const RangeCheckStep<Check>& step, const auto& run) {
  run(CheckOperands<Check>{step});
}

}  // namespace polygemm::core
