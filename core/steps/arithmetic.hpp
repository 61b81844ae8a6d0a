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
    pairwise,        ///< Products are added in a tree, then to the sum. Subnormals flush to zero.
    aligned,         ///< Products and sum are aligned to the largest of them, and truncated.
    aligned_apart,   ///< As `aligned` for the products alone; the sum is added as IEEE does.
    widened_halves,  ///< As `aligned_apart`, on FP8 widened to FP16, in two interleaved halves.
    late,            ///< Products are aligned and truncated, then added to the sum, rounding down.
    late_halves,     ///< As `late`, with even and odd terms summed separately.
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
  /// The lowest exponent to which a block of terms is aligned, however small they are.
  int least_exponent = -1022;

  [[nodiscard]] constexpr bool flushes() const { return rule == Rule::pairwise; }
  [[nodiscard]] constexpr bool aligns() const { return aligned_bits > 0; }
  /// Whether alignment truncates the running sum too, and not only the products.
  [[nodiscard]] constexpr bool cuts_the_sum() const {
    return aligns() && rule != Rule::aligned_apart && rule != Rule::widened_halves;
  }
  /// The aligned bits that an error bound relies on: one fewer if the model is unconfirmed.
  [[nodiscard]] constexpr int trusted_bits() const {
    return aligned_bits - (basis == Basis::captured ? 0 : 1);
  }
};

struct NativeElement {
  Element element;
  std::string_view mnemonic;
};

/// Replaces `{a}` and `{b}` in an instruction's name with the mnemonics of the two elements.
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

/// All known instructions. Where two of an architecture take the same element, the one that its
/// fastest kernels use comes first.
std::span<const MatrixCore> matrix_cores();

/// The arithmetic of the architecture's first instruction for `element` whose name starts with
/// `family`, or else of its first for `element`. Throws if there is none.
Arithmetic arithmetic_of(std::string_view architecture, Element element,
                         std::string_view family = {});

}  // namespace polygemm::core
