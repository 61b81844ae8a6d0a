// How a matrix instruction adds products to a running sum. The error bounds, the CPU's models of
// GPUs and the wave emulator all read these same parameters. docs/rounding.md has the rules.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "polygemm/element.hpp"

namespace polygemm::core {

struct Arithmetic {
  enum class Rule : std::uint8_t {
    fused,           ///< A chain of IEEE fused multiply-adds.
    integer,         ///< Exact while the sum fits the accumulator.
    pairwise,        ///< A tree of IEEE additions, then the sum. Subnormals become zero throughout.
    aligned,         ///< Products and sum are aligned to the largest of them, and cut off.
    aligned_apart,   ///< The same from zero, and the sum is then added as IEEE does.
    widened_halves,  ///< The same for FP8 as FP16, in two halves that take pairs of terms in turn.
    late,            ///< Products are aligned and cut off, then meet the sum rounding down.
    late_halves,     ///< The same, with even and odd terms summed apart.
  };
  /// How well the rule is known.
  enum class Basis : std::uint8_t {
    captured,   ///< It reproduces results from the hardware, or is a standard's.
    published,  ///< It follows a published model that no results at hand confirm.
    assumed,
  };

  Rule rule = Rule::fused;
  Element accumulator = Element::f32;
  int block_terms = 1;
  int aligned_bits = 0;  ///< Fraction bits that survive alignment.
  Basis basis = Basis::captured;
  int least_exponent = -1022;  ///< To which a block is aligned, however small its terms are.

  [[nodiscard]] constexpr bool flushes() const { return rule == Rule::pairwise; }
  [[nodiscard]] constexpr bool aligns() const { return aligned_bits > 0; }
  /// Whether alignment cuts the running sum too, and not only the products.
  [[nodiscard]] constexpr bool cuts_the_sum() const {
    return aligns() && rule != Rule::aligned_apart && rule != Rule::widened_halves;
  }
  /// A bound does not count on the last bit of a model that is not confirmed.
  [[nodiscard]] constexpr int trusted_bits() const {
    return aligned_bits - (basis == Basis::captured ? 0 : 1);
  }
};

struct NativeElement {
  Element element;
  std::string_view mnemonic;
};

/// Fills the `{a}` and `{b}` of an instruction.
inline std::string with_elements(std::string instruction, const NativeElement& a,
                                 const NativeElement& b) {
  using Filling = std::pair<std::string_view, NativeElement>;
  for (const auto& [slot, native] : {Filling{"{a}", a}, Filling{"{b}", b}}) {
    const std::size_t position = instruction.find(slot);
    if (position != std::string::npos) instruction.replace(position, slot.size(), native.mnemonic);
  }
  return instruction;
}

/// One kind of instruction of one GPU architecture.
struct MatrixCore {
  std::string_view architecture;
  std::string_view name;
  std::string_view instruction;  ///< `{a}` and `{b}` stand for the elements' mnemonics.
  std::vector<NativeElement> elements;
  Arithmetic arithmetic;
};

/// Where two take the same element, the one that a GPU's fastest products use comes first.
std::span<const MatrixCore> matrix_cores();

/// That of the first core for `element` whose instruction starts with `family`, or of the first
/// for `element` if there is no such. Throws if the architecture has none.
Arithmetic arithmetic_of(std::string_view architecture, Element element,
                         std::string_view family = {});

}  // namespace polygemm::core
