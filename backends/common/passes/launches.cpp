#include "backends/common/passes/launches.hpp"

#include <algorithm>
#include <cstdint>

#include "backends/common/layout.hpp"
#include "backends/common/quantization.hpp"

namespace polygemm::common {
namespace {

using Kind = Pass::Kind;

void launch(const PassLauncher& launcher, const Pass& pass, const PassArguments& arguments) {
  constexpr std::int64_t most_blocks = 1 << 20;
  const Pieces& pieces = arguments.pieces;
  const std::int64_t blocks =
      pass.kind == Kind::pack_turning
          ? pieces.count / pieces.lines * ceil_div(pieces.lines, square_side)
          : ceil_div(pieces.count, pass_threads / launcher.lanes);
  if (blocks == 0) return;
  launcher.launch(static_cast<int>(std::ranges::find(passes, pass) - passes.begin()),
                  static_cast<int>(std::min(blocks, most_blocks)), arguments);
}

template <class Void>
BasicMatrix<Void> as_rows_of_bytes(BasicMatrix<Void> matrix) {
  const int bytes = size_bytes(matrix.element);
  matrix.element = Element::u8;
  matrix.cols *= bytes;
  matrix.row_stride *= bytes;
  matrix.batch_stride *= bytes;
  return matrix;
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
  launch(launcher, {Kind::pack_realigning}, {.pieces = pieces, .pack = step});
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

}  // namespace

void launch_passes(const core::ScaleStep& step, const PassLauncher& launcher) {
  const PassArguments each{.pieces = Pieces(step.scales, true, launcher.lanes), .scale = step};
  launch(launcher, {Kind::clear_scales}, each);

  ConstMatrix walked = step.source.values;
  const bool down_columns = runs_down_columns(walked);
  if (down_columns) walked.cols = ceil_div(walked.cols, sweep_cols);
  const Pieces pieces(walked, down_columns, launcher.lanes * (down_columns ? 1 : sweep_cols));
  const Pass folded = raising_from(walked.element);
  launch(launcher, std::ranges::count(passes, folded) > 0 ? folded : Pass{Kind::raise_scales},
         {.pieces = pieces, .scale = step});

  launch(launcher, {Kind::finish_scales}, each);
}

void launch_passes(const core::PackStep& step, const PassLauncher& launcher) {
  if (is_copy(step) && try_realigning(step, launcher)) return;
  const Reader& reader =
      *std::ranges::find_if(readers, [&](const Reader& row) { return fits(row, step); });
  const bool down_columns = runs_down_columns(step.destination);
  const bool turns = down_columns != runs_down_columns(step.source.values);
  const Pieces pieces(step.destination, down_columns, turns ? square_side : 32 * launcher.lanes);
  launch(launcher, {turns ? Kind::pack_turning : Kind::pack_straight, reader},
         {.pieces = pieces, .pack = step});
}

void launch_passes(const core::CombineStep& step, const PassLauncher& launcher) {
  launch(launcher, {Kind::combine},
         {.pieces = Pieces(step.epilogue.d, false, 4 * launcher.lanes), .combine = step});
}

}  // namespace polygemm::common
