// The type of a result that the caller did not name. The command and Python both choose theirs
// here, and so can any other interface that makes its own arrays. docs/languages.md states the
// rule.
#pragma once

#include <cstdint>
#include <optional>

#include "polygemm/operand.hpp"
#include "polygemm/options.hpp"
#include "polygemm/queue.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm {

/// What is known of the range of an operand's numbers. A format with scales says little about it,
/// so whoever quantises an operand can keep the range of the source beside the codes.
struct NumberRange {
  Element element = Element::f32;   ///< The numbers are within the range of this.
  std::optional<double> largest{};  ///< The largest finite magnitude, if it was measured.
};

/// On a host queue, this reads an operand that has scales or holds `f64`, `c64` or `i32`, unless
/// its pointer is null. It never waits for a GPU.
NumberRange number_range(const Queue& queue, const Operand& operand);

enum class ResultWidth : std::uint8_t {
  of_inputs,  ///< As wide as A and B are stored, as NumPy and PyTorch have it.
  of_sums,    ///< As wide as the sums of the formats that are multiplied, so 32 bits or more.
};

struct ResultHints {
  ResultWidth width = ResultWidth::of_inputs;
  std::optional<NumberRange> a_range{};  ///< By default, what `number_range` finds.
  std::optional<NumberRange> b_range{};
};

/// The element for a D that holds the result of `gemm` with these arguments, its epilogue included.
/// It is `i32` only if no element can wrap.
Element result_element(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                       Scalar beta, const std::optional<ConstMatrix>& c,
                       const Options& options = {}, const ResultHints& hints = {});

/// Types cannot tell whether a sum of floats will overflow, so a finished D is asked. If it holds
/// an infinity, this is the wider element in which to compute it again. In a GPU's memory only an
/// `f16` D is asked, which waits for the queue.
std::optional<Element> result_element_to_retry(const Queue& queue, const ConstMatrix& d);

/// The options of that second call. Where the caller left the arithmetic open, its sums are in
/// FP64.
Options options_to_retry(Options options, const Operand& a, Element wider);

/// Whether the second D has a finite number that the first could not hold. Otherwise the infinities
/// came from the inputs, and the first is the result.
bool retry_has_helped(const Queue& queue, const ConstMatrix& first, const ConstMatrix& second);

/// `f32` if that holds what `dequantize` gives for an operand of this format and range, else `f64`.
Element dequantized_element(const Format& format, const NumberRange& range);

}  // namespace polygemm
