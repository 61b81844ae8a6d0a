// A candidate says how one kernel would compute a request: how each operand reaches it, how K is
// split, the workspace that this takes, and the resulting error bound and time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/base/tiling.hpp"
#include "core/select/request.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/multiply.hpp"
#include "core/steps/portable/access.hpp"
#include "polygemm/operand.hpp"
#include "polygemm/plan.hpp"

namespace polygemm::core {

/// A matrix at an offset in the workspace. Its pointer is null, and it is empty if unused.
struct Region {
  Matrix matrix;
  std::size_t offset_bytes = 0;

  [[nodiscard]] bool is_used() const { return matrix.rows > 0; }
};

inline Matrix placed(const Region& region, std::byte* workspace) {
  Matrix matrix = region.matrix;
  if (region.is_used()) matrix.data = workspace + region.offset_bytes;
  return matrix;
}

/// How a pack multiplies block scales into a wider element.
struct Folding {
  bool is_guarded = false;  ///< Exact only for E8M0 scales within `exact`.
  Binades exact{};
  /// The element is FP8, whose range is so narrow that real rows often spread beyond it.
  bool is_narrow = false;
  bool rounds = false;  ///< The folded numbers are rounded to the kernel's element.
};

struct OperandFeed {
  NativeElement native{};
  bool narrowed = false;  ///< The kernel's element cannot hold the operand's exactly.
  bool widened = false;   ///< The kernel's element is wider than the operand's.
  Recoding recoding = Recoding::none;
  std::optional<Folding> folding{};
  bool feeds_scales = false;    ///< The kernel takes block scales on this side.
  bool rounds_on_read = false;  ///< The kernel converts the operand, in place of a pack.
  double flushed_below = 0;     ///< Smaller elements may lose some or all of their value.
  double least_kept = 0;        ///< A smaller nonzero number sends the product to the fallback.
  std::array<Region, 3> quantized{};  ///< Values, scales and tensor scale.
  Region packed;
  Region positions;  ///< A copy of the 2:4 positions, aligned for the kernel.
  /// Set if the kernel cannot take every block scale. The rows are then checked, and are shifted
  /// too if `shifts_rows`.
  std::optional<ShiftRule> shift_rule{};
  bool shifts_rows = false;
  Region row_scales;    ///< Scales per row or tensor that are found while packing or shifting.
  Region excesses;      ///< One for each shifted row.
  Region block_scales;  ///< A copy of the block scales in the kernel's layout.
  Block kernel_block;   ///< The block that each scale of that copy covers.

  [[nodiscard]] bool is_guarded() const { return folding && folding->is_guarded; }
};

/// What a route and its fallback tell the device about their data, as for a `Predicate`.
struct GuardWords {
  std::uint64_t route;   ///< Says which of the two runs, or that neither does.
  std::uint64_t repair;  ///< Says that the route runs, but that some elements need repair.
  std::uint64_t excess;  ///< This and the rest are those of a `ShiftReport`.
  std::uint64_t doubt;
  std::uint64_t shifted;
};

struct Cost {
  double seconds = 0;
  double tile_efficiency = 1;
  double wave_efficiency = 1;
  double arithmetic_intensity = 0;
  bool limited_by_memory = false;
};

/// How one kernel would take a request: its packs, splits of K and workspace, and what they cost.
struct Candidate {
  const KernelDescriptor* kernel = nullptr;
  Arithmetic arithmetic{};  ///< The kernel's, as it acts on these operands.
  OperandFeed a;
  OperandFeed b;
  /// Kernels write along rows, so a column-major D is computed as the transpose, from B and A.
  bool swapped = false;
  /// K is taken in `splits` splits of `split_depth` terms, whose partial sums are added afterwards.
  /// That is done where it is faster, or keeps integer sums from wrapping.
  std::int64_t splits = 1;
  std::int64_t split_depth = 0;
  StreamK stream_k{};  ///< In place of splits, and with no pointer.
  Fit fit{};           ///< For a `strided` kernel.
  Region sums;         ///< With stream-K it has only an offset and an element.
  bool may_wrap = false;
  /// The `GuardWords`, which send unsuitable data to a fallback, and finally to a repair in double.
  Region guard;
  Region scratch;  ///< What the kernel itself asks for.
  std::size_t workspace_bytes = 0;
  ErrorBound bound;
  Cost cost;
};

inline Element sums_element_of(const Request& request, const Arithmetic& arithmetic) {
  if (!is_complex(request)) return arithmetic.accumulator;
  return arithmetic.accumulator == Element::f64 ? Element::c64 : Element::c32;
}

/// The layout of the partial sums of `splits` splits of K, with no pointer.
inline Matrix sums_layout(const Request& request, const Candidate& candidate, std::int64_t splits) {
  const Element element = sums_element_of(request, candidate.arithmetic);
  const std::int64_t rows = candidate.swapped ? request.n() : request.m();
  const std::int64_t cols = candidate.swapped ? request.m() : request.n();
  const std::int64_t stride = round_up(cols, chunk_bytes / size_bytes(element));
  return {nullptr, element, rows, cols, stride, 1, splits * request.batch, rows * stride};
}

/// The tiles that need a word each in `JoinSplits`. Those words follow the partial sums.
inline std::int64_t joined_tiles(const Candidate& candidate) {
  if (!candidate.kernel->has(Extension::joins_splits) || candidate.splits == 1) return 0;
  const Matrix& sums = candidate.sums.matrix;
  return sums.batch / candidate.splits * ceil_div(sums.rows, candidate.fit.rows) *
         ceil_div(sums.cols, candidate.fit.cols);
}

inline bool folds_narrowly(const Candidate& candidate) {
  return (candidate.a.folding && candidate.a.folding->is_narrow) ||
         (candidate.b.folding && candidate.b.folding->is_narrow);
}

}  // namespace polygemm::core
