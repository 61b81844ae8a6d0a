#include "backends/common/routines/launches.hpp"

#include <algorithm>
#include <cstdint>

#include "core/base/tiling.hpp"

namespace polygemm::routines {
namespace {

using core::ceil_div;
using Kind = Entry::Kind;

struct StepLauncher {
  const Launcher& launcher;
  Element element;

  void launch(Kind kind, Grid grid, const Arguments& arguments) const {
    if (grid.blocks == 0) return;
    const auto index = std::ranges::find(entries, Entry{kind, element}) - entries.begin();
    launcher.launch(static_cast<int>(index), grid, arguments);
  }

  /// With more items than this allows, each block takes several.
  static Grid grid_of(std::int64_t items) {
    return {static_cast<int>(std::min<std::int64_t>(items, 1 << 20))};
  }

  void operator()(const core::CombineStep& step) const {
    const Matrix& d = step.destination;
    launch(Kind::combine,
           grid_of(d.batch * ceil_div(d.rows, combined_side) * ceil_div(d.cols, combined_side)),
           Arguments(step));
  }

  void operator()(const core::PlainProductStep& step) const {
    const Matrix& c = step.c;
    launch(Kind::product,
           grid_of(c.batch * ceil_div(c.rows, product_side) * ceil_div(c.cols, product_side)),
           Arguments(step));
  }

  void operator()(const core::TriangleStep& step) const {
    launch(step.solves ? Kind::solve : Kind::multiply,
           grid_of(step.b.batch * ceil_div(step.b.cols, triangle_cols(element))), Arguments(step));
  }

  void operator()(const core::CholeskyStep& step) const {
    launch(Kind::cholesky, {1}, Arguments(step));
  }

  void operator()(const core::SwapRowsStep& step) const {
    launch(Kind::swap_rows, grid_of(ceil_div(step.a.cols, swapped_cols(element))), Arguments(step));
  }

  /// The panel's kernel leaves every row where it was.
  void operator()(const core::PanelStep& step) const {
    const std::int64_t top = step.failure.first_col;
    const auto blocks = static_cast<int>(
        std::min<std::int64_t>({ceil_div(step.a.rows - top, core::panel_block_rows),
                                launcher.processors, core::most_panel_blocks}));
    launch(Kind::panel, {blocks, blocks > 1}, Arguments(step));
    (*this)(core::SwapRowsStep{step.a, step.pivots, top, step.cols});
  }

  void operator()(const core::FoldStep& step) const {
    launch(Kind::fold, grid_of(ceil_div(step.totals.rows * step.totals.cols, block_threads)),
           Arguments(step));
  }
};

}  // namespace

void launch_step(const core::RoutineStep& step, const Launcher& launcher) {
  std::visit(StepLauncher{launcher, core::element_of_step(step)}, step);
}

}  // namespace polygemm::routines
