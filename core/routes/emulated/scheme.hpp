// The plan of a product that is built from plain ones, a block of D at a time: by residues, by
// parts, or as the real embedding of a complex product. Each block packs its operands, runs a
// kernel, and turns the kernel's sums into D.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/routes/kernel_route.hpp"
#include "core/select/candidate.hpp"
#include "core/steps/emulation/complex_epilogue.hpp"
#include "core/steps/emulation/digits.hpp"
#include "core/steps/splitting.hpp"
#include "core/steps/tile_verdict_steps.hpp"

namespace polygemm::core {

/// Extents in real numbers. The rows are those of the kernel's first operand, which may be B.
struct Extents {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t depth;
};

inline constexpr std::int64_t least_tile_side = 128;

/// Everything that decides the result's bits. The size of the blocks does not.
struct Method {
  Emulation kind = Emulation::off;  ///< `off` means only the embedding of a complex product.
  Element element = Element::i8;    ///< What the kernel takes.
  int parts = 0;
  bool is_fused = false;  ///< One kernel computes all the products of parts.
  /// Otherwise the high parts are multiplied in runs of this many terms, a power of two. Three
  /// parts take their other products in the same runs.
  std::int64_t run_depth = 0;
  int least_moduli = 0;
  int most_moduli = 0;
  /// Each modulus has two products of the complex product's own extents, in place of the embedding.
  bool is_by_2m = false;
  /// The range check decides for each element. Otherwise what fails goes to the fallback.
  bool guards_elements = false;
  /// For residues, the rows and the columns of a tile that has its own verdict.
  std::array<std::int64_t, 2> tile_sides{least_tile_side, least_tile_side};
  /// If the fallback can take single tiles. Its rows and columns are the kernel's, in real numbers.
  /// Otherwise one tile that fails sends the whole product there.
  std::optional<SpanTile> fallback_tile{};
  Prices prices{};
  bool screens = false;  ///< Samples may send the product to the fallback before it is read.
  bool may_score =
      false;  ///< A product of magnitudes may pass tiles that their rows' statistics do not.
  /// It takes data that an earlier method has refused, whose range check decides for both.
  bool is_second = false;
  RowLimits limits{};
  Criterion criterion{};
  double resolution = 0;  ///< For parts only. That of residues depends on the count of moduli.

  [[nodiscard]] bool is_emulated() const { return kind != Emulation::off; }
  [[nodiscard]] bool checks_range() const { return is_emulated() && !is_second; }
  [[nodiscard]] bool has_all_in_runs() const { return parts == 3 && !is_fused; }
  [[nodiscard]] bool scales_rows() const { return is_emulated() && parts != 3; }
  /// The real numbers that a column or a term of the kernel stands for.
  [[nodiscard]] int width() const { return is_by_2m ? 2 : 1; }
  /// The products of narrow numbers that each product of residues takes.
  [[nodiscard]] int digits() const {
    return kind == Emulation::residues && element != Element::i8 ? digit_products : 1;
  }
  [[nodiscard]] int products() const {
    return kind == Emulation::residues ? least_moduli * width() * digits()
           : parts > 1                 ? 1 + splitting_into(parts).mixed_count
                                       : 1;
  }
};

/// The moduli that the kernel's first launch for a block takes. Each later one takes one. Digits
/// take so much room that only one modulus has them at a time.
inline int moduli_at_once(const Method& method) {
  return method.digits() > 1 ? 1 : method.least_moduli;
}

/// The `RangeCheckResult` lies at the start of the workspace, then come any spans for the fallback,
/// and that uses what follows. The last word of this space records whether C was symmetric.
inline constexpr std::size_t range_check_bytes = 256;
inline constexpr std::size_t symmetry_word_offset = range_check_bytes - sizeof(std::uint64_t);
static_assert(sizeof(RangeCheckResult) <= symmetry_word_offset);

/// What residues need beside their planes, to give each tile its verdict.
struct VerdictRegions {
  Region fallback_spans;
  Region totals;  ///< This and the next three follow each other, and start as zeros.
  std::array<Region, 2> bands{};
  Region verdicts;
  Region spans;  ///< For the kernel's tiles in one block.
  /// The product of magnitudes has blocks of its own. They lie over the planes, which come later.
  Extents block{};
  std::array<Region, 2> magnitudes{};
  Region sums;
};

struct Scheme {
  Method method;
  Request request;  ///< The plain product that the kernel computes for one block.
  Candidate product;
  /// The same kernel, described for the whole product: with the caller's operands, and with the
  /// workspace, bound and cost of all the blocks.
  Candidate overall{};
  Extents whole{};
  Extents block{};
  bool is_direct = false;  ///< The kernel's own epilogue writes D.
  bool reads_first_in_place = false;
  bool is_by_strassen = false;
  /// For each operand, whether the caller keeps its statistics and its least residues.
  std::array<bool, 2> takes_kept{};
  /// Whether those of its first block are written as its statistics are gathered.
  std::array<bool, 2> packs_early{};
  /// For the kernel's first operand, then its second.
  std::array<Region, 2> statistics{};
  std::array<Region, 2> units{};
  std::array<Region, 2> packs{};
  Region sums;
  Region residues;
  std::array<Region, 2> digits{};  ///< Those of one modulus.
  VerdictRegions verdicts{};
  double kernel_seconds = 0;  ///< The kernel's part of the overall cost.

  [[nodiscard]] ResidueForm form() const {
    return method.is_by_2m  ? ResidueForm::by_2m
           : is_by_strassen ? ResidueForm::by_strassen
                            : ResidueForm::plain;
  }
  /// The extents of each of the kernel's products for this block.
  [[nodiscard]] Extents plane_of(const Extents& extents) const {
    const auto& [batch, rows, cols, depth] = extents;
    if (!is_by_strassen) return {batch, rows, cols / method.width(), depth / method.width()};
    // No run of terms or group of neighbours may lie in two halves.
    return {batch, ceil_div(rows, 2), round_up(ceil_div(cols, 2), Neighbours::count),
            round_up(ceil_div(depth, 2), chunk_bytes)};
  }
  [[nodiscard]] std::int64_t block_count() const {
    return ceil_div(whole.batch, block.batch) * ceil_div(whole.rows, block.rows) *
           ceil_div(whole.cols, block.cols);
  }
  /// The kernel's tiles are told what to skip.
  /// Both operands are the same rows, and one block holds them, so the first's residues serve both.
  bool shares_packs = false;

  [[nodiscard]] bool has_spans() const { return verdicts.spans.is_used(); }
  [[nodiscard]] bool reduces_in_kernel() const { return request.output == Element::u8; }
};

/// The bytes at the start of the workspace that a fallback must leave alone.
inline std::size_t kept_bytes_of(const Scheme& scheme) {
  return scheme.method.kind == Emulation::residues ? scheme.verdicts.totals.offset_bytes
                                                   : range_check_bytes;
}

/// How many consecutive terms have their high parts, or their low parts, contiguous in a pack.
inline std::int64_t parts_together_in(const Scheme& scheme) {
  constexpr std::int64_t line_terms = 64;
  if (scheme.method.parts == 1) return Run::length;
  if (scheme.method.has_all_in_runs()) return scheme.method.run_depth;
  return scheme.method.is_fused ? splitting_into(scheme.method.parts).together
                                : round_up(scheme.whole.depth, line_terms);
}

/// The elements in a packed row of `depth` terms.
inline std::int64_t packed_depth(const Scheme& scheme, std::int64_t depth) {
  const Method& method = scheme.method;
  const int slots =
      method.has_all_in_runs() ? method.products() : splitting_into(method.parts).slots;
  return method.parts > 1 ? slots * round_up(depth, parts_together_in(scheme)) : depth;
}

}  // namespace polygemm::core
