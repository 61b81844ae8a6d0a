// The plan of a product that is built from plain ones, a block of D at a time: by residues, by
// parts, or as the real embedding of a complex product. Each block packs its operands, runs a
// kernel, and turns the kernel's sums into D.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/select/candidate.hpp"
#include "core/steps/emulation/numbers.hpp"
#include "core/steps/splitting.hpp"

namespace polygemm::core {

/// Extents in real numbers. The rows are those of the kernel's first operand, which may be B.
struct Extents {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t depth;
};

/// Everything that decides the result's bits. The size of the blocks does not.
struct Method {
  Emulation kind = Emulation::off;  ///< `off` means only the embedding of a complex product.
  Element element = Element::i8;    ///< The element of the parts or residues.
  int parts = 0;
  bool is_fused = false;  ///< One kernel computes all the products of parts.
  /// Otherwise the high parts are multiplied in runs of this many terms.
  std::int64_t run_depth = 0;
  int least_moduli = 0;
  int most_moduli = 0;
  /// Each modulus has two products of the complex product's own extents, in place of the embedding.
  bool is_by_2m = false;
  /// The range check decides for each element. Otherwise one failure sends the whole product to the
  /// fallback.
  bool guards_elements = false;
  /// It takes data that an earlier method has refused, whose range check decides for both.
  bool is_second = false;
  RowLimits limits{};
  Criterion criterion{};
  double resolution = 0;  ///< For parts only. That of residues depends on the count of moduli.

  [[nodiscard]] bool is_emulated() const { return kind != Emulation::off; }
  [[nodiscard]] bool checks_range() const { return is_emulated() && !is_second; }
  [[nodiscard]] bool scales_rows() const { return is_emulated() && parts != 3; }
  /// A *plane* is one matrix of a block's pack, or of its residues. Each modulus has so many.
  [[nodiscard]] int planes_each() const { return is_by_2m ? 2 : 1; }
  [[nodiscard]] int least_planes() const { return least_moduli * planes_each(); }
  [[nodiscard]] int most_planes() const { return most_moduli * planes_each(); }
  [[nodiscard]] int products() const {
    return kind == Emulation::residues ? least_planes()
           : parts > 1                 ? 1 + splitting_into(parts).mixed_count
                                       : 1;
  }
  /// The extents of each of the kernel's products for this block.
  [[nodiscard]] Extents plane_of(const Extents& block) const {
    return {block.batch, block.rows, block.cols / planes_each(), block.depth / planes_each()};
  }
};

/// The `RangeCheckResult` lies at the start of the workspace, and a fallback uses what follows. The
/// last word of this space records whether C was symmetric.
inline constexpr std::size_t range_check_bytes = 256;
inline constexpr std::size_t symmetry_word_offset = range_check_bytes - sizeof(std::uint64_t);
static_assert(sizeof(RangeCheckResult) <= symmetry_word_offset);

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
  /// For the kernel's first operand, then its second.
  std::array<Region, 2> statistics{};
  std::array<Region, 2> units{};
  std::array<Region, 2> packs{};
  Region sums;
  Region residues;

  [[nodiscard]] bool reduces_in_kernel() const { return request.output == Element::u8; }
};

/// How many consecutive terms have their high parts, or their low parts, contiguous in a pack.
inline std::int64_t parts_together_in(const Scheme& scheme) {
  constexpr std::int64_t line_terms = 64;
  if (scheme.method.parts == 1) return Run::length;
  return scheme.method.is_fused ? splitting_into(scheme.method.parts).together
                                : round_up(scheme.whole.depth, line_terms);
}

/// The elements in a packed row of `depth` terms.
inline std::int64_t packed_depth(const Scheme& scheme, std::int64_t depth) {
  const int parts = scheme.method.parts;
  return parts > 1 ? splitting_into(parts).slots * round_up(depth, parts_together_in(scheme))
                   : depth;
}

}  // namespace polygemm::core
