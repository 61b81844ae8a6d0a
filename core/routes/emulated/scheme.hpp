// A product that is built from plain ones, a panel of D at a time: by residues, by parts, or as the
// real form of a complex one. Each is a pack in front of a kernel and a combine behind it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/select/candidate.hpp"
#include "core/steps/emulation/numbers.hpp"

namespace polygemm::core {

/// These count real numbers, and rows are those of the first side.
struct Extents {
  std::int64_t batch;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t depth;
};

/// What decides a result's bits. No size of panel does.
struct Method {
  Emulation kind = Emulation::off;  ///< Which leaves only a complex product's embedding.
  Element element = Element::i8;    ///< Of parts or residues.
  int parts = 0;
  bool is_fused = false;       ///< One kernel takes both parts.
  std::int64_t run_depth = 0;  ///< Otherwise the high parts are summed this many at a time.
  int least_moduli = 0;
  int most_moduli = 0;
  /// The guard decides for each element. Otherwise it sends the whole product to the fallback.
  bool guards_elements = false;
  RowLimits limits{};
  Criterion criterion{};
  double resolution = 0;  ///< Of parts.

  [[nodiscard]] bool is_emulated() const { return kind != Emulation::off; }
  [[nodiscard]] int products() const {
    return kind == Emulation::residues ? least_moduli : parts == 2 ? 3 : 1;
  }
};

/// The verdict lies at the start of the workspace, and a fallback takes what follows. The last word
/// of its space says whether C was symmetric.
inline constexpr std::size_t verdict_bytes = 256;
inline constexpr std::size_t symmetry_word_offset = verdict_bytes - sizeof(std::uint64_t);
static_assert(sizeof(RangeCheckResult) <= symmetry_word_offset);

struct Scheme {
  Method method;
  Request request;  ///< Of one panel's plain product.
  Candidate product;
  /// The same kernel as the whole product sees it: with the caller's operands, and with the
  /// workspace, bound and cost of all the blocks.
  Candidate overall{};
  Extents whole{};
  Extents panel{};
  bool is_direct = false;  ///< The kernel's own epilogue writes D.
  bool reads_first_in_place = false;
  /// The first side, then the second.
  std::array<Region, 2> profiles{};
  std::array<Region, 2> units{};
  std::array<Region, 2> packs{};
  Region sums;
  Region residues;

  [[nodiscard]] bool reduces_in_kernel() const { return request.output == Element::u8; }
};

/// The terms whose high parts, or low ones, lie side by side in a pack.
inline std::int64_t parts_together_in(const Scheme& scheme) {
  constexpr std::int64_t line_terms = 64;
  if (scheme.method.parts == 1) return Run::length;
  return scheme.method.is_fused ? parts_together : round_up(scheme.whole.depth, line_terms);
}

}  // namespace polygemm::core
