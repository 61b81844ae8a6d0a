#include "backends/common/passes/launches.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "backends/common/passes/run_launches.hpp"
#include "backends/common/warp/arguments.hpp"
#include "core/base/layout.hpp"

namespace polygemm::common {
namespace {

using Kind = Pass::Kind;

constexpr std::int64_t most_blocks = 1 << 20;

void launch(const PassLauncher& launcher, const Pass& pass, const PassArguments& arguments) {
  const Pieces& pieces = arguments.pieces();
  const std::int64_t blocks =
      pass.kind == Kind::pack_turning
          ? pieces.count / pieces.lines * ceil_div(pieces.lines, square_side)
          : ceil_div(pieces.count, pass_threads / launcher.lanes);
  launcher(pass, std::min(blocks, most_blocks), arguments);
}

bool try_realigning(core::PackStep step, const PassLauncher& launcher) {
  if (runs_down_columns(step.destination)) {
    step.source.values = transposed(step.source.values);
    step.destination = transposed(step.destination);
  }
  if (step.source.values.col_stride != 1 || !has_aligned_rows(step.destination, chunk_bytes)) {
    return false;
  }
  step.source.values = as_rows_of_bytes(step.source.values);
  step.destination = as_rows_of_bytes(step.destination);
  const Pieces pieces(step.destination, false, chunks_in_flight * launcher.lanes * chunk_bytes);
  launch(launcher, {Kind::pack_realigning}, PassArguments(step, pieces));
  return true;
}

bool fits(const Reader& reader, const core::PackStep& step) {
  using Method = Reader::Method;
  if (reader.code_bytes != size_bytes(step.destination.element)) return false;
  if (reader.method == Method::copy) return is_copy(step);
  if (reader.method == Method::convert) return true;
  const bool has_scales = step.source.scales.data != nullptr || step.divisors.data != nullptr;
  return reader.from == step.source.values.element && reader.rounding == step.rounding &&
         reader.to == step.destination.element && reader.recoding == step.recoding &&
         (reader.method == Method::folded || !has_scales);
}

/// The rows that one thread block takes: enough to use whole sectors of a column-major operand, and
/// to give every thread several runs if rows are short.
int statistics_rows_per_block(const core::Numbers& numbers) {
  // With more, the resident blocks' rows would leave the cache before their second pass.
  constexpr std::int64_t block_bytes = 32 << 10;
  const std::int64_t terms_per_block =
      block_bytes / std::max(size_bytes(numbers.stored.element), 4);
  if (numbers.stored.rows > 1 && numbers.stored.row_stride < numbers.stored.col_stride)
    return most_statistics_rows;
  int rows = 1;
  while (rows < most_statistics_rows && rows * numbers.depth() < terms_per_block) rows *= 2;
  return rows;
}

/// A launch whose predicate fails still takes about a microsecond for each thousand blocks.
std::int64_t most_blocks_under(const core::Predicate& predicate) {
  constexpr std::int64_t if_it_usually_holds = 1 << 12;
  if (predicate.word == nullptr) return most_blocks;
  return predicate.level > 0 ? most_predicated_blocks : if_it_usually_holds;
}

/// Takes each step by its fastest passes, and otherwise by sweeps.
struct StepLauncher {
  const PassLauncher& launcher;

  template <class Work>
  void operator()(const Work& work) const {
    if constexpr (requires { work.items(); }) {
      const std::int64_t blocks = ceil_div(work.items(), pass_threads);
      launcher({.kind = Kind::sweep, .sweep = index_of_sweep<Work>()},
               std::min(blocks, most_blocks_under(predicate_of(work.step))), PassArguments(work));
    } else {
      break_down(work, *this);
    }
  }

  void operator()(const core::QuantizeStep& step) const {
    if (!quantize_runs(step, launcher)) break_down(step, *this);
  }

  void operator()(const core::WidenBothStep& step) const {
    core::ShiftRowsStep shifts = shifts_of(step);
    for (std::size_t side = 0; side < step.sides.size(); ++side) {
      if (finds_shifts_while_widening(step.sides[side], launcher.lanes)) shifts.sides[side] = {};
    }
    (*this)(shifts);
    const auto done = widen_runs(step, launcher);
    for (std::size_t side = 0; side < done.size(); ++side)
      (*this)(WidenElements{step.sides[side], done[side]});
  }

  void operator()(const core::ShiftRowsStep& step) const {
    launcher({Kind::shift_rows},
             std::min(ceil_div(items_of(step), pass_threads / launcher.lanes),
                      most_blocks_under(step.predicate)),
             PassArguments(step));
  }

  void operator()(const core::RepairStep& step) const {
    // A prime count of blocks cannot fall into step with the squares of one column.
    constexpr std::int64_t most_repairing_blocks = 389;
    const Matrix& d = step.product.epilogue.d;
    const std::int64_t squares =
        d.batch * ceil_div(d.rows, repair_side) * ceil_div(d.cols, repair_side);
    launcher({Kind::repair}, std::min(squares, most_repairing_blocks), PassArguments(step));
  }

  void operator()(const core::ScaleStep& step) const {
    if (raise_largest_by_runs(step, launcher)) return;
    const bool finds_scales = step.goal == core::ScaleStep::Goal::scales;
    if (finds_scales) (*this)(Fill{{step.scales, 0}});
    ConstMatrix walked = step.source.matrix.values;
    const bool down_columns = runs_down_columns(walked);
    if (down_columns) walked.cols = ceil_div(walked.cols, sweep_cols);
    const Pieces pieces(walked, down_columns, launcher.lanes * (down_columns ? 1 : sweep_cols));
    const Pass folded = raising_from(walked.element);
    const bool folds = is_plain(step.source) && std::ranges::count(passes, folded) > 0;
    launch(launcher, folds ? folded : Pass{Kind::raise_scales}, PassArguments(step, pieces));
    if (!finds_scales) return;
    launch(launcher, {Kind::finish_scales},
           PassArguments(step, Pieces(step.scales, true, launcher.lanes)));
  }

  void operator()(const core::PackStep& step) const {
    if ((is_copy(step) && try_realigning(step, launcher)) || pack_by_runs(step, launcher)) return;
    if (const auto widening = as_widening(step, launcher.lanes))
      return (*this)(core::WidenBothStep{{*widening, {}}});
    const Reader& reader =
        *std::ranges::find_if(readers, [&](const Reader& known) { return fits(known, step); });
    const bool down_columns = runs_down_columns(step.destination);
    const bool turns = down_columns != runs_down_columns(step.source.values);
    const Pieces pieces(step.destination, down_columns, turns ? square_side : 32 * launcher.lanes);
    launch(launcher, {turns ? Kind::pack_turning : Kind::pack_straight, reader},
           PassArguments(step, pieces));
  }

  void operator()(const core::RowStatisticsStep& step) const {
    // An operand for which `rows_of` gives zero is left to another launch.
    const auto launch_with = [&](Kind kind, const auto& rows_of) {
      RowStatisticsPlan plan{step, {rows_of(step.sides[0]), rows_of(step.sides[1])}, 0};
      const auto blocks_for = [&](int side) {
        const ConstMatrix& stored = step.sides.at(side).numbers.stored;
        const int rows = plan.rows_together.at(side);
        return rows == 0 ? 0
                         : std::min(ceil_div(stored.batch * stored.rows, rows),
                                    most_blocks_under(step.predicate));
      };
      plan.first_blocks = static_cast<std::uint32_t>(blocks_for(0));
      launcher({kind}, blocks_for(0) + blocks_for(1), PassArguments(plan));
    };
    using Side = core::RowStatisticsStep::Side;
    launch_with(Kind::row_statistics, [](const Side& side) {
      return side.kept != nullptr || side.packed.data != nullptr
                 ? 0
                 : statistics_rows_per_block(side.numbers);
    });
    const bool is_by_2m = step.early.form == core::ResidueForm::by_2m;
    launch_with(is_by_2m ? Kind::row_statistics_and_2m_residues : Kind::row_statistics_and_residues,
                [](const Side& side) {
                  const auto fitting =
                      static_cast<unsigned>(core::EarlyResidues::most_terms / side.numbers.depth());
                  return side.packed.data == nullptr
                             ? 0
                             : std::min(static_cast<int>(std::bit_floor(fitting)), most_early_rows);
                });
    launch_with(Kind::finish_row_statistics, [](const Side& /*side*/) { return pass_threads; });
  }

  void operator()(const core::ChainsStep& step) const {
    const std::int64_t squares = step.marks.batch * ceil_div(step.marks.rows, chains_side) *
                                 ceil_div(step.marks.cols, chains_side);
    launcher({Kind::chains}, std::min(squares, most_predicated_blocks), PassArguments(step));
  }

  void operator()(const core::PostOpsStep& step) const {
    if (is_complex(step.d.element)) return (*this)(ComplexPostOps{step});
    const ConstMatrix flat{nullptr, step.d.element, 1, step.d.rows * step.d.cols, 0,
                           1,       step.d.batch};
    launch(launcher, post_ops_in(step.is_in_double ? Element::f64 : Element::f32),
           PassArguments(step, Pieces(flat, false, finished_per_lane * launcher.lanes)));
  }

  void operator()(const core::SplitKReduceStep& step) const {
    const Matrix& d = step.epilogue.d;
    if (is_complex(step.sums.element) ||
        (step.count > split_totals && !is_integer(step.sums.element))) {
      const std::int64_t numbers = count_of(d) * (is_complex(d.element) ? 2 : 1);
      const DeepReduction plan{
          step, Divisor(d.cols), Divisor(d.rows), numbers,
          pass_threads / deep_threads_per_number(step.count, static_cast<double>(numbers))};
      return launcher({Kind::deep_split_k_reduction},
                      std::min(ceil_div(plan.numbers, plan.width), most_blocks),
                      PassArguments(plan));
    }
    // A small D needs all of its elements in flight at once. Post-ops take long enough for that to
    // pay until the elements fill a large GPU.
    const bool has_post_ops = step.post_ops.is_used();
    const std::int64_t few_elements = has_post_ops ? 1 << 18 : 1 << 15;
    const bool in_chunks = step.count > 0 && count_of(d) > few_elements;
    const Pieces pieces(d, false, in_chunks ? chunk_bytes / size_bytes(step.sums.element) : 1);
    launcher({has_post_ops ? Kind::split_k_post_ops : Kind::split_k_reduction},
             std::min(ceil_div(pieces.count, pass_threads), most_blocks),
             PassArguments(step, pieces));
  }
};

}  // namespace

void PassLauncher::operator()(const Pass& pass, std::int64_t blocks,
                              const PassArguments& arguments) const {
  if (blocks == 0) return;
  launch(static_cast<int>(std::ranges::find(passes, pass) - passes.begin()),
         static_cast<int>(blocks), arguments);
}

core::Launch bind_shallow(const core::KernelDescriptor& kernel, PassLauncher launcher) {
  return [&kernel, launcher = std::move(launcher)](const core::MultiplyStep& step) {
    warp::for_each_launch(kernel, step, {}, [&](int blocks, const warp::Arguments& arguments) {
      launcher(shallow_product_of(step.a.element), blocks, PassArguments(arguments));
    });
  };
}

void launch_passes(const core::Step& step, const PassLauncher& launcher) {
  std::visit(StepLauncher{launcher}, step);
}

}  // namespace polygemm::common
