// The kernel of a `CombineStep`. The lanes follow the contiguous axis of each matrix, so a tile of
// the source, or of its mirror image, passes through shared memory where the destination runs the
// other way.
#pragma once

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/base/layout.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class Combine {
  using Value = core::EntryOf<E>;
  using Wide = core::WideOf<Value>;
  using Mirror = core::CombineStep::Mirror;
  static constexpr int side = combined_side;
  static constexpr int lines_at_once = block_threads / side;
  static constexpr int each = side / lines_at_once;

 public:
  using Step = core::CombineStep;
  /// The padding spreads a column over the banks.
  static constexpr int shared_bytes = side * (side + 1) * size_bytes(E);

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    const bool is_wide = step.destination.element == (is_complex(E) ? Element::c64 : Element::f64);
    for_each_tile<side>(step.destination, step.writes_only_lower, [&](const Tile& tile) {
      const Combine combine(step, tile, shared);
      is_wide ? combine.finish<Wide>() : combine.finish<core::Entry<float, Value::parts>>();
    });
  }

 private:
  POLYGEMM_DEVICE Combine(const Step& step, const Tile& tile, simt::Shared shared)
      : step_(step), tile_(tile), shared_(shared) {}

  /// Calls `body(turn, offset, below)` for the thread's elements of the tile that are written.
  template <class Body>
  POLYGEMM_DEVICE void for_each_own(const ConstMatrix& matrix, bool goes_down,
                                    const Body& body) const {
    const int row = goes_down ? along_ : line_;
    const int col = goes_down ? line_ : along_;
    std::int64_t offset =
        core::offset_of(matrix, {tile_.first.batch, tile_.first.row + row, tile_.first.col + col});
    const std::int64_t stride = lines_at_once * (goes_down ? matrix.col_stride : matrix.row_stride);
    const int lines = along_ >= (goes_down ? tile_.rows : tile_.cols) ? 0
                      : goes_down                                     ? tile_.cols
                                                                      : tile_.rows;
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; ++turn, offset += stride) {
      const int below =
          tile_.below + row - col + turn * (goes_down ? -lines_at_once : lines_at_once);
      if (line_ + turn * lines_at_once < lines && (below >= 0 || !step_.writes_only_lower))
        body(turn, offset, below);
    }
  }

  /// Leaves them in the order of the destination.
  template <class IsRead>
  POLYGEMM_DEVICE void load(Value (&values)[each], const ConstMatrix& matrix,
                            const IsRead& is_read) const {
    const bool goes_down = core::runs_down_columns(matrix);
    for_each_own(matrix, goes_down, [&](int turn, std::int64_t offset, int below) {
      if (is_read(below)) values[turn] = Value::load(matrix.data, offset);
    });
    if (goes_down == writes_down_) return;
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; ++turn)
      store_entry(shared_, ((line_ + turn * lines_at_once) * (side + 1) + along_) * size_bytes(E),
                  values[turn]);
    simt::barrier();
    POLYGEMM_UNROLL
    for (int turn = 0; turn < each; ++turn)
      values[turn] = load_entry<Value>(
          shared_, (along_ * (side + 1) + line_ + turn * lines_at_once) * size_bytes(E));
    simt::barrier();
  }

  template <class Result>
  POLYGEMM_DEVICE void finish() const {
    const core::Factors factors{step_.alpha, step_.beta};
    const Matrix& d = step_.destination;
    const bool fills = step_.mirror == Mirror::fills;
    Result before[each] = {};
    Value own[each] = {};
    Value image[each] = {};
    if (factors.reads_destination)
      for_each_own(d, writes_down_, [&](int turn, std::int64_t offset, int /*below*/) {
        before[turn] = Result::load(d.data, offset);
      });
    if (factors.reads_source)
      load(own, step_.source, [&](int below) { return !fills || below >= 0; });
    if (factors.reads_source && step_.mirror != Mirror::none)
      load(image, transposed(step_.source), [&](int below) { return !fills || below < 0; });
    for_each_own(d, writes_down_, [&](int turn, std::int64_t offset, int below) {
      core::converted<Result>(factors.apply(core::source_of(step_, own[turn], image[turn], below),
                                            core::converted<Wide>(before[turn]),
                                            step_.is_hermitian && below == 0))
          .store(d.data, offset);
    });
  }

  const Step& step_;
  Tile tile_;
  simt::Shared shared_;
  bool writes_down_ = core::runs_down_columns(step_.destination);
  int along_ = simt::thread_index() & (side - 1);
  int line_ = static_cast<int>(static_cast<unsigned>(simt::thread_index()) / side);
};

}  // namespace polygemm::routines
