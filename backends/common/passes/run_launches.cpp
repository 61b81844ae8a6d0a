#include "backends/common/passes/run_launches.hpp"

#include <algorithm>
#include <bit>
#include <optional>

#include "backends/common/passes/runs.hpp"
#include "core/steps/portable/quantization.hpp"

namespace polygemm::common {
namespace {

using Job = QuantizeRuns::Job;

// These keep indices in 32 bits, and HIP's count of threads too.
constexpr std::int64_t longest_side = std::int64_t{1} << 30;
constexpr std::int64_t most_blocks = std::int64_t{1} << 23;

/// The base-two logarithm of the number of runs in `depth`, if that is a power of two.
std::optional<int> bits_of_runs(std::int32_t depth, int run) {
  const auto runs = static_cast<unsigned>(depth / run);
  if (depth % run != 0 || !std::has_single_bit(runs)) return std::nullopt;
  return std::countr_zero(runs);
}

NarrowFloat scale_float(ScaleEncoding encoding) {
  return NarrowFloat(detail::scale_traits(encoding));
}

bool is_read_in_runs(const core::Source& source) {
  const ConstMatrix& values = source.matrix.values;
  const Element element = values.element;
  return (element == Element::bf16 || element == Element::f16 || element == Element::f32 ||
          element == Element::f64) &&
         is_plain(source) && source.matrix.scales.data == nullptr && count_of(values) > 0 &&
         std::max(values.rows, values.cols) < longest_side;
}

bool launch_patches(const core::QuantizeStep& step, Job job, int block_bits, bool counts_all,
                    const PassLauncher& launcher) {
  const ConstMatrix& source = step.source.matrix.values;
  const std::int64_t runs = ceil_div(source.cols, quantized_run);
  int across_bits = block_bits;
  // Lanes follow the source's contiguous axis, as far as the blocks of scales allow.
  if (job != Job::tall_blocks && !runs_down_columns(source)) {
    constexpr int widest_bits = 6;
    const auto needed_bits = static_cast<int>(std::bit_width(static_cast<std::uint64_t>(runs - 1)));
    across_bits = std::max(block_bits, std::min(needed_bits, widest_bits));
  }
  const int rows_at_once = pass_threads >> across_bits;
  const int patch_rows = job == Job::tall_blocks
                             ? step.scales.block.rows
                             : quantized_turns(size_bytes(source.element)) * rows_at_once;
  const std::int64_t across = ceil_div(runs, std::int64_t{1} << across_bits);
  const std::int64_t down = ceil_div(source.rows, patch_rows);
  if (source.batch * across * down > most_blocks) return false;

  const Element element = step.codes.element;
  const int bits = size_bits(element);
  const QuantizeRuns plan{
      .step = step,
      .job = job,
      .across_bits = across_bits,
      .block_bits = block_bits,
      .patch_rows = patch_rows,
      .patches_across = static_cast<std::uint32_t>(across),
      .patches_down = static_cast<std::uint32_t>(down),
      .loads_chunks = has_aligned_rows(source, chunk_bytes),
      .whole_runs = static_cast<int>(source.cols / quantized_run),
      .lanes_per_block = job == Job::row_blocks ? 1 << block_bits : 1,
      .bits = bits,
      .code_bytes_per_turn = rows_at_once * step.codes.row_stride * bits / 8,
      .scales_per_turn = rows_at_once * step.scales.row_stride,
      .scale = scale_float(step.scales.encoding),
      .counts_non_finite = counts_all,
      .nan_code = static_cast<std::uint32_t>(detail::encode(element, detail::quiet_nan())),
      .infinity_code = detail::has_nan(element)
                           ? static_cast<std::uint32_t>(detail::encode(element, detail::infinity()))
                           : 0,
      .element_bits_in_f32 =
          is_integer(element) ? 0 : ~0U << (23 - detail::traits(element).fraction_bits)};
  const Pass folded = quantizing_bf16(Format{element}.per_block(1, 0, step.scales.encoding));
  const bool folds = source.element == Element::bf16 && job == Job::row_blocks &&
                     std::ranges::count(passes, folded) > 0;
  launcher(folds ? folded : quantizing_from(size_bytes(source.element)),
           source.batch * across * down, PassArguments(plan));
  return true;
}

std::optional<WidenRuns> plan_widening(const core::WidenStep& step, int lanes) {
  const Pass pass = widening_runs(step.codes.element, step.destination.element);
  if (std::ranges::count(passes, pass) == 0 || step.blocks.block.rows != 1 ||
      step.blocks.encoding == ScaleEncoding::f32 ||
      (step.destination.element == Element::e5m2 && !step.shifts.is_used())) {
    return std::nullopt;
  }
  const int run = widened_run(step.destination.element);
  const int run_bytes = run * size_bits(step.codes.element) / 8;
  const std::optional<int> block_bits = bits_of_runs(step.blocks.block.depth, run);
  const std::int64_t runs = step.codes.cols / run;
  const std::int64_t per_row = ceil_div(runs, std::int64_t{widened_runs_at_once} * lanes);
  const std::int64_t pieces = step.codes.batch * step.codes.rows * per_row;
  if (!block_bits || 1 << *block_bits > lanes || pieces == 0 || pieces > longest_side ||
      step.codes.cols > longest_side || !has_aligned_rows(step.codes, run_bytes & -run_bytes) ||
      !has_aligned_rows(step.destination, chunk_bytes)) {
    return std::nullopt;
  }
  // Every piece of a row would read all of its scales, which is too many in a longer one.
  constexpr std::int64_t most_scales = 512;
  const std::int64_t scales = ceil_div(step.codes.cols, step.blocks.block.depth);
  return WidenRuns{step,
                   static_cast<int>(runs),
                   static_cast<std::uint32_t>(per_row),
                   static_cast<std::uint32_t>(pieces),
                   *block_bits,
                   scale_float(step.blocks.encoding),
                   step.shifts.is_used() && scales <= most_scales};
}

}  // namespace

bool quantize_runs(const core::QuantizeStep& step, const PassLauncher& launcher) {
  const int bits = size_bits(step.codes.element);
  if (!is_read_in_runs(step.source) || bits < 4 || bits > 8 || !step.saturates ||
      step.is_stochastic)
    return false;
  const int run_bytes = quantized_run * bits / 8;
  if (!has_aligned_rows(step.codes, run_bytes & -run_bytes)) return false;
  if (step.found_scales == nullptr)
    return launch_patches(step, Job::given_scales, 0, false, launcher);

  constexpr int narrowest_warp_bits = 5;
  const Block& block = step.scales.block;
  const std::optional<int> block_bits = bits_of_runs(block.depth, quantized_run);
  if (!block_bits || *block_bits > narrowest_warp_bits) return false;
  if (block.rows == 1)
    return launch_patches(step, Job::row_blocks, *block_bits, counts_non_finite(step), launcher);
  // A smaller block of scales would leave most threads idle.
  const bool is_tall =
      block.rows >= pass_threads / 8 >> *block_bits && block.rows > 1 && block.rows < longest_side;
  return is_tall && launch_patches(step, Job::tall_blocks, *block_bits, false, launcher);
}

bool pack_by_runs(const core::PackStep& step, const PassLauncher& launcher) {
  if (step.rounding != step.destination.element || step.recoding != core::Recoding::none ||
      step.predicate.word != nullptr || runs_down_columns(step.source.values)) {
    return false;
  }
  const core::RowScales& divisors = step.divisors;
  return quantize_runs({.source = {step.source},
                        .codes = step.destination,
                        .scales = {divisors.data,
                                   divisors.row_stride,
                                   0,
                                   divisors.batch_stride,
                                   {1, Block::whole},
                                   ScaleEncoding::f32}},
                       launcher);
}

bool raise_largest_by_runs(const core::ScaleStep& step, const PassLauncher& launcher) {
  using Goal = core::ScaleStep::Goal;
  if ((step.goal != Goal::largest && step.goal != Goal::largest_finite) ||
      !is_read_in_runs(step.source) || step.scales.rows != 1)
    return false;
  core::QuantizeStep search{.source = step.source, .codes = {}, .found_scales = step.scales.data};
  ConstMatrix& values = search.source.matrix.values;
  if (runs_down_columns(values)) values = transposed(values);
  search.scales.batch_stride = step.scales.batch > 1 ? step.scales.batch_stride : 0;
  return launch_patches(search, Job::find_largest, 0, counts_non_finite(step), launcher);
}

std::optional<core::WidenStep> as_widening(const core::PackStep& step, int lanes) {
  const ConstMatrix& codes = step.source.values;
  if (step.rounding != codes.element || step.recoding != core::Recoding::none ||
      step.source.scales.data != nullptr || step.divisors.data != nullptr)
    return std::nullopt;
  // Absent scales read as the E8M0 code of one.
  const core::BlockScales ones{.block = mxfp8.block, .encoding = mxfp8.scale};
  const core::WidenStep widening{
      .codes = codes, .blocks = ones, .destination = step.destination, .predicate = step.predicate};
  return plan_widening(widening, lanes) ? std::optional(widening) : std::nullopt;
}

bool finds_shifts_while_widening(const core::WidenStep& step, int lanes) {
  const std::optional<WidenRuns> plan = plan_widening(step, lanes);
  return plan && plan->finds_shifts;
}

std::array<std::int64_t, 2> widen_runs(const core::WidenBothStep& step,
                                       const PassLauncher& launcher) {
  const std::array plans{plan_widening(step.sides[0], launcher.lanes),
                         plan_widening(step.sides[1], launcher.lanes)};
  const auto pass_of = [](const WidenRuns& plan) {
    return widening_runs(plan.step.codes.element, plan.step.destination.element);
  };
  const auto blocks_of = [&](const WidenRuns& plan) {
    return std::min(
        ceil_div<std::int64_t>(plan.pieces, pass_threads / launcher.lanes),
        plan.step.predicate.word != nullptr ? most_predicated_blocks / 2 : most_blocks / 2);
  };
  const auto launch = [&](const WidenRuns& first, const WidenRuns& second,
                          std::int64_t second_blocks) {
    const WidenRunsOfTwo both{{first, second}, static_cast<std::uint32_t>(blocks_of(first))};
    launcher(pass_of(first), blocks_of(first) + second_blocks, PassArguments(both));
  };
  const auto& [a, b] = plans;
  if (a && b && pass_of(*a) == pass_of(*b)) {
    launch(*a, *b, blocks_of(*b));
  } else {
    if (a) launch(*a, *a, 0);
    if (b) launch(*b, *b, 0);
  }
  const auto cols_of = [](const std::optional<WidenRuns>& plan) {
    return plan ? std::int64_t{plan->runs} * widened_run(plan->step.destination.element) : 0;
  };
  return {cols_of(a), cols_of(b)};
}

}  // namespace polygemm::common
