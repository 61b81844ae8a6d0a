// A sweep is work in independent items: it has a `step`, a count of `items`, and `run(index)`. The
// host spreads them over its threads and a GPU over its grid, so a step that is written as sweeps
// runs on every backend with the same bits.
#pragma once

#include <cstdint>
#include <tuple>
#include <type_traits>

#include "backends/common/emulation/parts.hpp"
#include "backends/common/emulation/residues.hpp"
#include "backends/common/sweeps/guards.hpp"
#include "backends/common/sweeps/mirror.hpp"
#include "backends/common/sweeps/outer.hpp"
#include "backends/common/sweeps/quantize.hpp"
#include "backends/common/sweeps/sparse.hpp"
#include "backends/common/sweeps/widen.hpp"

namespace polygemm::common {

/// Of FP32 entries.
struct Fill {
  core::FillStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.matrix); }
  POLYGEMM_HD void run(std::int64_t index) const {
    store_global(step.matrix.data, offset_of(step.matrix, position_in(step.matrix, index)),
                 static_cast<float>(step.value));
  }
};

using Sweeps = std::tuple<Fill, FindBlockScales, RoundCodes, FinishTensorScales, RollHistory, Tally,
                          FindRowScales, WidenElements, CopyScales, MultiplyExactly, Decide,
                          FindResidues, SplitIntoParts, Embed, ReduceSums, Reconstruct, Gather,
                          ComplexEpilogue, CopyListed, Prune, Expand, CheckSparsity, Mirror,
                          CheckOperands<core::ElementCheck>, CheckOperands<core::ScaleCheck>>;

template <class Sweep, std::size_t Index = 0>
constexpr int index_of_sweep() {
  if constexpr (std::is_same_v<Sweep, std::tuple_element_t<Index, Sweeps>>) {
    return Index;
  } else {
    return index_of_sweep<Sweep, Index + 1>();
  }
}

template <class Step>
POLYGEMM_HD core::Gate gate_of(const Step& step) {
  if constexpr (requires { step.gate; }) {
    return step.gate;
  } else {
    return {};
  }
}

// Each of these calls `run` with the sweeps, or the simpler steps, that make up a step.

void break_down(const core::QuantizeStep& step, const auto& run) {
  if (step.seen_largest != nullptr) {
    run(core::ScaleStep{step.source, step.codes.element, row_major(step.seen_largest, 1, 1),
                        core::ScaleStep::Goal::largest_finite});
  }
  if (step.found_scales != nullptr) run(FindBlockScales{step});
  if (step.codes.data != nullptr) run(RoundCodes{step});
}

void break_down(const core::WidenBothStep& step, const auto& run) {
  for (const core::WidenStep& side : step.sides) {
    run(FindRowScales{side});
    run(WidenElements{side});
  }
}

void break_down(const core::FillStep& step, const auto& run) { run(Fill{step}); }
void break_down(const core::TensorScaleStep& step, const auto& run) {
  run(FinishTensorScales{step});
}
void break_down(const core::HistoryStep& step, const auto& run) { run(RollHistory{step}); }
void break_down(const core::TallyStep& step, const auto& run) { run(Tally{step}); }
void break_down(const core::CopyScalesStep& step, const auto& run) { run(CopyScales{step}); }
void break_down(const core::ExactStep& step, const auto& run) { run(MultiplyExactly{step}); }
void break_down(const core::DecideStep& step, const auto& run) { run(Decide{step}); }
void break_down(const core::ResiduesStep& step, const auto& run) { run(FindResidues{step}); }
void break_down(const core::PartsStep& step, const auto& run) { run(SplitIntoParts{step}); }
void break_down(const core::EmbedStep& step, const auto& run) { run(Embed{step}); }
void break_down(const core::ReduceStep& step, const auto& run) { run(ReduceSums{step}); }
void break_down(const core::ReconstructStep& step, const auto& run) { run(Reconstruct{step}); }
void break_down(const core::GatherStep& step, const auto& run) { run(Gather{step}); }
void break_down(const core::ListedCopyStep& step, const auto& run) { run(CopyListed{step}); }
void break_down(const core::MirrorStep& step, const auto& run) { run(Mirror{step}); }
void break_down(const core::PruneStep& step, const auto& run) { run(Prune{step}); }
void break_down(const core::ExpandStep& step, const auto& run) { run(Expand{step}); }
void break_down(const core::CheckSparsityStep& step, const auto& run) { run(CheckSparsity{step}); }
template <class Check>
void break_down(const core::GuardStep<Check>& step, const auto& run) {
  run(CheckOperands<Check>{step});
}

}  // namespace polygemm::common
