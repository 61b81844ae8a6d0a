// Block scales to and from the layouts of other libraries.
#include "polygemm/quantize.hpp"

#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/operands/validation.hpp"
#include "core/runtime/placement.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm {
namespace {

struct Foreign {
  Matrix grid;  ///< The scales with their padding. The strides step over tiles.
  core::ScaleTiling tiling;
  Format format;  ///< The format as that layout has it, which may have lower blocks.
  std::int64_t bytes;
};

/// `operand` is rows x K.
Foreign foreign_layout(const Operand& operand, ScaleLayout layout) {
  core::validate_operand("the operand", operand, KAxis::along_rows);
  Format format = operand.format;
  const bool is_f32 = format.scale == ScaleEncoding::f32;
  const bool suits = layout == ScaleLayout::deepgemm_f32     ? is_f32
                     : layout == ScaleLayout::deepgemm_ue8m0 ? format.scale == ScaleEncoding::e8m0
                                                             : format.scaled() && !is_f32;
  if (!suits) {
    core::throw_invalid_argument(
        "the operand is in ", to_string(format),
        ", whose scales that layout does not hold; deepgemm_f32 takes FP32 scales, "
        "deepgemm_ue8m0 takes e8m0, and blackwell any of one byte");
  }
  // The layouts for one-byte scales repeat a block's scale for each of its rows.
  if (!is_f32) format.block.rows = 1;
  const ConstMatrix& values = operand.values;
  Matrix grid = core::scales_layout(format, values.rows, values.cols, values.batch);
  core::ScaleTiling tiling;
  if (layout == ScaleLayout::blackwell) {
    tiling = core::blackwell_tiling;
    grid.rows = core::round_up(grid.rows, tiling.tile_rows);
    grid.cols = core::round_up(grid.cols, tiling.tile_cols);
    grid = core::in_tiles(grid, tiling);
  } else if (format.block.rows == 1) {
    // The 32-bit words of scales are column-major, and each column starts on 16 bytes.
    tiling.tile_cols = is_f32 ? 1 : 4;
    grid.rows = core::round_up(grid.rows, 4);
    grid.cols = core::round_up(grid.cols, tiling.tile_cols);
    grid.row_stride = tiling.tile_cols;
    grid.col_stride = tiling.tile_cols * grid.rows;
  }
  grid.batch_stride = grid.rows * grid.cols;
  return {grid, tiling, format, core::count_of(grid) * size_bytes(grid.element)};
}

void run(const Queue& queue, const core::CopyScalesStep& step, const Foreign& foreign,
         const void* memory, const ConstMatrix& scales) {
  const ConstMatrix flat{memory, foreign.grid.element, 1, core::count_of(foreign.grid), 0, 1};
  const core::Named theirs{"the other layout", flat};
  const core::Named ours{"the scale matrix", scales};
  core::validate_matrix(theirs.role, flat);
  core::require_present({theirs, ours});
  core::require_apart(theirs, {ours});
  const core::Placement placement(queue, {});
  placement.require_reachable(theirs.role, theirs.operand);
  placement.require_reachable(ours.role, ours.operand);
  placement.backend().run(step, placement.queue());
}

}  // namespace

std::size_t scale_bytes(const Operand& operand, ScaleLayout layout) {
  const core::DefaultFloatEnvironment environment;
  return static_cast<std::size_t>(foreign_layout(core::with_k_along_rows(operand), layout).bytes);
}

void export_scales(const Queue& queue, const Operand& from, ScaleLayout layout, void* to) {
  const core::DefaultFloatEnvironment environment;
  const Operand operand = core::with_k_along_rows(from);
  Foreign foreign = foreign_layout(operand, layout);
  foreign.grid.data = to;
  run(queue,
      {core::block_scales_of(operand.scales, operand.format),
       {},
       foreign.grid,
       foreign.tiling,
       foreign.format.block,
       operand.format.scale,
       operand.values.rows,
       operand.values.cols,
       0},
      foreign, to, operand.scales);
}

void import_scales(const Queue& queue, const void* from, ScaleLayout layout,
                   const MutableOperand& to) {
  const core::DefaultFloatEnvironment environment;
  const MutableOperand operand = core::with_k_along_rows(to);
  const Foreign foreign = foreign_layout(operand, layout);
  core::validate_writable("the scale matrix", operand.scales);
  if (operand.scales.batch != operand.values.batch) {
    core::throw_invalid_argument("the operand is a batch of ", operand.values.batch,
                                 ", and needs scales for each matrix");
  }
  ConstMatrix grid = foreign.grid;
  grid.data = from;
  run(queue,
      {core::block_scales_of(grid, foreign.format),
       foreign.tiling,
       operand.scales,
       {},
       operand.format.block,
       operand.format.scale,
       operand.values.rows,
       operand.values.cols},
      foreign, from, operand.scales);
}

}  // namespace polygemm
