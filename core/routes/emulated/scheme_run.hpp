// What every run of a `Scheme` has: its operands as real numbers, its epilogue and its workspace.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/routes/emulated/scheme.hpp"
#include "core/runtime/placement.hpp"

namespace polygemm::core {

Numbers numbers_of(const Operand& operand, const Format& used, Embedding embedding);
Embedding embedding_of(const Request& request, int side);
Epilogue unscaled_epilogue_of(const Problem& problem, bool swapped);
/// The exponent of the format's least positive number.
int least_bit_of(const Format& format);
FillStep clearing_of(RangeCheckResult* range_check);

class SchemeRun {
 public:
  /// It quantises the operands that need it.
  SchemeRun(const Placement& where, const Problem& problem, const Request& request,
            const Scheme& planned, std::byte* memory);

  void run(const Step& step) const { placement.backend().run(step, placement.queue()); }
  void multiply(const MultiplyStep& step) const;
  /// The step that writes the kernel's accumulators to `sums`, with no epilogue.
  [[nodiscard]] static MultiplyStep bare_product(const ConstMatrix& a, const ConstMatrix& b,
                                                 const Matrix& sums, Predicate predicate);

  [[nodiscard]] Matrix placed(const Region& region) const {
    return core::placed(region, workspace);
  }
  /// Views `count` of the region's planes, from number `first` on, as one batch. Each has the
  /// matrices of `extents`.
  [[nodiscard]] Matrix planes_in(const Region& region, const Extents& extents,
                                 std::int64_t first = 0, std::int64_t count = 1) const;
  /// The same for planes of the operand on that side, which are its rows by K.
  [[nodiscard]] Matrix packs_in(const Region& region, int side, const Extents& extents,
                                std::int64_t first = 0, std::int64_t count = 1) const;

  [[nodiscard]] ElementRangeCheck guard() const;
  [[nodiscard]] RowStatisticsStep statistics_step() const;
  void count_products() const;

  /// Holds if the first method takes any of the product.
  [[nodiscard]] Predicate is_taken() const { return {&range_check->is_passed_over, 0, 0}; }
  /// Holds if any of the product is left to the next method.
  [[nodiscard]] Predicate is_refused() const { return {&range_check->refusals, 0, 1}; }

  /// Calls `pack` for each operand's part of a block, unless it is the last one that was packed,
  /// and then `body`. The corner of a part is a row and a term. `body` gets the block's corner in
  /// D, and its first term.
  void for_each_block(const Extents& block, const auto& pack, const auto& body) const {
    const Extents& whole = scheme.whole;
    std::array<std::optional<Corner>, 2> packed;
    const auto take = [&](const Corner& corner) {
      for (std::int64_t k = 0; k < whole.depth; k += block.depth) {
        const Extents extents{std::min(block.batch, whole.batch - corner.batch),
                              std::min(block.rows, whole.rows - corner.row),
                              std::min(block.cols, whole.cols - corner.col),
                              std::min(block.depth, whole.depth - k)};
        for (int side = 0; side < 2; ++side) {
          const Corner part{corner.batch, side == 0 ? corner.row : corner.col, k};
          if (packed.at(side) != part) pack(side, part, extents);
          packed.at(side) = part;
        }
        body(corner, k, extents);
      }
    };
    const std::int64_t across = ceil_div(whole.cols, block.cols);
    for (std::int64_t batch = 0; batch < whole.batch; batch += block.batch) {
      for (std::int64_t row = 0; row < whole.rows; row += block.rows) {
        for (std::int64_t turn = 0; turn < across; ++turn) {
          // Alternate rows of blocks run backwards, so that each reuses the last pack of the second
          // operand.
          const std::int64_t col = row / block.rows % 2 == 0 ? turn : across - 1 - turn;
          take({batch, row, col * block.cols});
        }
      }
    }
  }

  [[nodiscard]] OperandPack operand_pack(int side, const Corner& corner, const Matrix& packed,
                                         Predicate predicate) const {
    return {sides.at(side).numbers, sides.at(side).statistics, corner, packed, predicate};
  }

  const Placement& placement;
  const Scheme& scheme;
  const Method& method;
  std::byte* workspace;
  /// In the backend's memory, so the host may only take the addresses of its fields.
  RangeCheckResult* range_check;
  EmulationCounts::Count* counts;  ///< Also in the backend's memory, or null.
  Epilogue epilogue;
  std::array<RowStatisticsStep::Side, 2> sides{};
  bool needs_only_lower;
  ConstMatrix first_values;
  std::array<ConstMatrix, 2> kept{};  ///< The planes that the caller keeps, if this run takes them.
};

/// Runs a scheme by parts, or an embedding. It writes only what `from` leaves to it.
void run_in_floats(const SchemeRun& run, const Handover& from);

/// Runs a scheme by residues, and returns the spans of its fallback, with the kernel's rows and
/// columns.
TileSpans run_in_residues(const SchemeRun& run);

}  // namespace polygemm::core
