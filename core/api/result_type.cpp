// Chooses a result's type in two steps. The inputs' types give a first choice, much as NumPy's
// promotion does. That is then widened for as long as it is known to be too narrow. What is not
// known beforehand shows as an infinity in the result.
#include "polygemm/result_type.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "core/base/float_environment.hpp"
#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/precision.hpp"
#include "core/base/text.hpp"
#include "core/convert/non_finite.hpp"
#include "core/operands/scales.hpp"
#include "core/operands/validation.hpp"
#include "core/steps/portable/source.hpp"

namespace polygemm {
namespace {

struct NumberSummary {
  double largest_finite = 0;
  bool is_all_finite = true;
};

/// `operand` must be real, and rows x K.
NumberSummary summarize_numbers(const Operand& operand) {
  const core::Source source = core::source_of(operand);
  const ConstMatrix& values = source.matrix.values;
  // Walking along the finer axis keeps the reads in cache.
  const bool goes_down = core::runs_down_columns(values);
  const ConstMatrix lines = goes_down ? transposed(values) : values;
  NumberSummary summary;
  for (std::int64_t line = 0; line < lines.batch * lines.rows; ++line) {
    const std::int64_t batch = line / lines.rows;
    const std::int64_t across = line % lines.rows;
    for (std::int64_t along = 0; along < lines.cols; ++along) {
      const double magnitude = std::abs(
          core::value_of(source, {batch, goes_down ? along : across, goes_down ? across : along}));
      if (std::isfinite(magnitude)) {
        summary.largest_finite = std::max(summary.largest_finite, magnitude);
      } else {
        summary.is_all_finite = false;
      }
    }
  }
  return summary;
}

ConstMatrix imaginary_parts_of(const ConstMatrix& matrix) {
  ConstMatrix parts = core::real_parts(matrix);
  parts.data = static_cast<const char*>(parts.data) + size_bytes(parts.element);
  return parts;
}

double largest_finite_part(const Operand& operand) {
  if (!is_complex(operand.format.element)) return summarize_numbers(operand).largest_finite;
  return std::max(summarize_numbers(core::real_parts(operand.values)).largest_finite,
                  summarize_numbers(imaginary_parts_of(operand.values)).largest_finite);
}

/// Every result is searched for infinities, so this compares bits and decodes nothing.
template <class Word>
bool has_infinity_in_words(const ConstMatrix& matrix) {
  constexpr Word magnitude_bits = std::numeric_limits<Word>::max() >> 1;
  const int fraction_bits = 8 * sizeof(Word) - 1 - detail::traits(matrix.element).exponent_bits;
  const auto infinity = static_cast<Word>(magnitude_bits >> fraction_bits << fraction_bits);
  Word found = 0;
  for (std::int64_t line = 0; line < matrix.batch * matrix.rows; ++line) {
    const Word* const row = static_cast<const Word*>(matrix.data) +
                            line / matrix.rows * matrix.batch_stride +
                            line % matrix.rows * matrix.row_stride;
    for (std::int64_t col = 0; col < matrix.cols; ++col) {
      Word word = 0;
      std::memcpy(&word, row + col * matrix.col_stride, sizeof word);
      found |= (word & magnitude_bits) == infinity ? 1 : 0;
    }
  }
  return found != 0;
}

bool has_infinity_in(const ConstMatrix& real) {
  return size_bytes(real.element) == 2 ? has_infinity_in_words<std::uint16_t>(real)
                                       : has_infinity_in_words<std::uint32_t>(real);
}

double largest_magnitude_of(Element element) {
  return std::max(detail::largest_value(element), -detail::lowest_value(element));
}

/// Every integer up to this is exact in a floating-point `element`.
double largest_exact_integer(Element element) { return 1 / core::unit_roundoff(element); }

/// The magnitude to assume for these numbers when estimating the result. Unsearched numbers with
/// the range of `f32` count as one, because their worst case would make every result `f64`. Such a
/// result is searched for overflow afterwards.
double weight_of(const NumberRange& range) {
  if (range.largest) return *range.largest;
  const bool has_range_of_f32 =
      detail::traits(range.element).exponent_bits == detail::traits(Element::f32).exponent_bits;
  return has_range_of_f32 ? 1 : largest_magnitude_of(range.element);
}

/// Whether `element` keeps a magnitude at its full precision. Zero, infinity and NaN always fit.
bool is_in_range_of(Element element, double magnitude) {
  return magnitude == 0 || !std::isfinite(magnitude) ||
         (magnitude >= core::least_normal(element) && magnitude <= detail::largest_value(element));
}

bool is_plain_integer(const Format& format) {
  return is_integer(format.element) && !format.scaled();
}

bool is_wide_float(Element element) { return !is_integer(element) && size_bytes(element) >= 2; }

bool is_an_i32(const Scalar& factor) {
  return factor.imag == 0 && factor.real == std::trunc(factor.real) &&
         std::abs(factor.real) <= detail::largest_value(Element::i32);
}

double magnitude_of_factor(const Scalar& factor) { return std::hypot(factor.real, factor.imag); }

bool is_capturing(const Queue& queue) {
  if (queue.platform == Platform::host) return false;
  const core::Placement placement(queue, {});
  return placement.backend().may_replay(placement.queue());
}

/// The largest magnitude of a real D in a GPU's memory. It waits for the queue.
float largest_on_the_gpu(const Queue& queue, const ConstMatrix& d, core::ScaleStep::Goal goal) {
  if (core::is_empty(d)) return 0;
  const core::Placement placement(queue, {});
  placement.require_reachable("D", d.data);
  return core::largest_magnitudes(placement, core::source_of(d), goal, false).front();
}

class ResultChoice {
 public:
  ResultChoice(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b, Scalar beta,
               const std::optional<ConstMatrix>& c, const Options& options,
               const ResultHints& hints)
      : queue_(queue),
        alpha_(alpha),
        beta_(c ? beta : 0),
        sides_{{{a, options.a_format.value_or(options.operands.value_or(a.format)), hints.a_range},
                {transposed(b), options.b_format.value_or(options.operands.value_or(b.format)),
                 hints.b_range}}},
        c_(c),
        epilogue_(options.epilogue),
        follows_inputs_(hints.width == ResultWidth::of_inputs) {
    is_complex_ = alpha_.imag != 0 || beta_.imag != 0;
    for (const Side& side : sides_) {
      is_complex_ =
          is_complex_ || is_complex(side.stored.format.element) || is_complex(side.used.element);
      if (follows_inputs_) count(side.stored.format.element);
      // Whoever names a format of 32 bits or more asks for that width, whatever is stored.
      if (size_bytes(side.used.element) >= 4) count(side.used.element);
    }
    has_float_operand_ = !floats_.empty();
    if (c) count(c->element);
    for (const auto& vector :
         {epilogue_.alpha, epilogue_.beta, epilogue_.row_bias, epilogue_.col_bias}) {
      if (vector) count(vector->element);
    }
  }

  [[nodiscard]] Element element() const {
    const Element real = real_element();
    if (!is_complex_) return real;
    return real == Element::f64 ? Element::c64 : Element::c32;
  }

 private:
  struct Side {
    Operand stored;  ///< Rows x K.
    Format used;
    std::optional<NumberRange> range;
  };

  void count(Element element) {
    is_complex_ = is_complex_ || is_complex(element);
    if (is_wide_float(element)) floats_.push_back(component_of(element));
  }

  [[nodiscard]] Element real_element() const {
    if (std::ranges::count(floats_, Element::f64) > 0) return Element::f64;
    const bool multiplies_integers =
        !has_float_operand_ && is_plain_integer(sides_[0].used) && is_plain_integer(sides_[1].used);
    const double integer_c = largest_integer_c();
    const Element first = multiplies_integers ? for_integers(integer_c) : for_floats();
    if (first == Element::i32 || first == Element::f64) return first;
    if (!is_within_range_of_f32()) return Element::f64;
    for (const Element element : {first, Element::f32}) {
      if (is_in_range_of(element, magnitude_of_factor(alpha_)) &&
          is_in_range_of(element, magnitude_of_factor(beta_)) &&
          integer_c <= largest_exact_integer(element))
        return element;
    }
    return Element::f64;
  }

  /// The largest magnitude in a C of integers that is read, or else zero.
  [[nodiscard]] double largest_integer_c() const {
    if (!c_ || beta_ == 0 || !is_integer(c_->element)) return 0;
    return weight_of(number_range(queue_, *c_));
  }

  [[nodiscard]] double depth() const { return static_cast<double>(sides_[0].stored.values.cols); }

  /// Integer sums are exact, so the result must be too, for the largest values of the formats.
  [[nodiscard]] Element for_integers(double integer_c) const {
    const double sum = depth() * largest_magnitude_of(sides_[0].used.element) *
                       largest_magnitude_of(sides_[1].used.element);
    const double total = magnitude_of_factor(alpha_) * sum + magnitude_of_factor(beta_) * integer_c;
    if (!floats_.empty())
      return std::max(sum, total) <= largest_exact_integer(Element::f32) ? Element::f32
                                                                         : Element::f64;
    const bool fits_i32 = is_an_i32(alpha_) && is_an_i32(beta_) && epilogue_ == EpilogueOptions{} &&
                          total <= detail::largest_value(Element::i32);
    return fits_i32 && !has_non_finite(sides_[0].stored) && !has_non_finite(sides_[1].stored)
               ? Element::i32
               : Element::f64;
  }

  /// Floats that are rounded to integers may hold a NaN, which only a result of floats can show.
  [[nodiscard]] bool has_non_finite(const Operand& operand) const {
    if (is_plain_integer(operand.format) || is_complex(operand.format.element) ||
        queue_.platform != Platform::host || operand.values.data == nullptr)
      return false;
    core::require_present({{"an input", operand}});
    return !summarize_numbers(core::with_k_along_rows(operand)).is_all_finite;
  }

  /// A 16-bit type if all the floating-point inputs have it and no operand exceeds its range;
  /// otherwise f32.
  [[nodiscard]] Element for_floats() const {
    if (!follows_inputs_ || floats_.empty()) return Element::f32;
    const Element shared = floats_.front();
    const auto stays_within = [&](const Side& side) {
      const Format& stored = side.stored.format;
      if (!stored.scaled()) return stored.element != Element::i32 || is_plain_integer(side.used);
      if (is_wide_float(stored.element)) return false;
      return shared == Element::bf16 ||
             largest_magnitude_of(range_of(side).element) <= detail::largest_value(shared);
    };
    const bool keeps_16_bits = size_bytes(shared) == 2 &&
                               std::ranges::count(floats_, shared) == std::ssize(floats_) &&
                               std::ranges::all_of(sides_, stays_within);
    // The result of a graph cannot be searched for overflow and retried, so it is not f16.
    if (!keeps_16_bits || (shared == Element::f16 && is_capturing(queue_))) return Element::f32;
    return shared;
  }

  [[nodiscard]] NumberRange range_of(const Side& side) const {
    return side.range ? *side.range : number_range(queue_, side.stored);
  }

  /// Scales and alpha are applied in double, so they can carry a product beyond the range of `f32`.
  [[nodiscard]] bool is_within_range_of_f32() const {
    // In long double, no product of three doubles overflows or underflows.
    const long double term = static_cast<long double>(magnitude_of_factor(alpha_)) *
                             weight_of(range_of(sides_[0])) * weight_of(range_of(sides_[1]));
    if (term == 0 || !std::isfinite(term)) return true;
    return term >= std::numeric_limits<float>::min() &&
           term * depth() <= std::numeric_limits<float>::max();
  }

  Queue queue_;
  Scalar alpha_;
  Scalar beta_;
  std::array<Side, 2> sides_;
  std::optional<ConstMatrix> c_;
  EpilogueOptions epilogue_;
  bool follows_inputs_;
  std::vector<Element> floats_;  ///< The inputs' real types of 16 bits or more.
  bool has_float_operand_ = false;
  bool is_complex_ = false;
};

}  // namespace

NumberRange number_range(const Queue& queue, const Operand& operand) {
  const core::DefaultFloatEnvironment environment;
  const Element element = component_of(operand.format.element);
  const bool is_scaled = operand.format.scaled();
  NumberRange range{is_scaled && element != Element::f64 ? Element::f32 : element};
  const bool may_exceed_f32 = is_scaled || element == Element::f64 || element == Element::i32;
  if (!may_exceed_f32 || queue.platform != Platform::host || operand.values.data == nullptr)
    return range;
  const Operand oriented = core::with_k_along_rows(operand);
  core::validate_operand("an input", oriented, KAxis::along_rows);
  core::require_present({{"an input", oriented}});
  range.largest = largest_finite_part(oriented);
  // Undoing a rotation may gather a whole group into one number.
  if (operand.rotation.size > 0) *range.largest *= std::sqrt(operand.rotation.size);
  return range;
}

Element result_element(const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                       Scalar beta, const std::optional<ConstMatrix>& c, const Options& options,
                       const ResultHints& hints) {
  const core::DefaultFloatEnvironment environment;
  // A fault is reported here as `gemm` would report it, before any number is read.
  core::validate_operand("A", a, KAxis::along_rows);
  core::validate_operand("B", b, KAxis::down_columns);
  if (c) core::validate_matrix("C", *c);
  return ResultChoice(queue, alpha, a, b, beta, c, options, hints).element();
}

std::optional<Element> result_element_to_retry(const Queue& queue, const ConstMatrix& d) {
  const Element part = component_of(d.element);
  const bool is_on_the_host = queue.platform == Platform::host;
  if (is_on_the_host ? !is_wide_float(part) || part == Element::f64 : part != Element::f16)
    return {};
  const core::DefaultFloatEnvironment environment;
  core::validate_matrix("D", d);
  core::require_present({{"D", d}});
  if (d.data == nullptr) return {};
  if (!is_on_the_host) {
    if (!std::isfinite(largest_on_the_gpu(queue, d, core::ScaleStep::Goal::largest)))
      return Element::f32;
  } else if (is_complex(d.element)) {
    if (has_infinity_in(core::real_parts(d)) || has_infinity_in(imaginary_parts_of(d)))
      return Element::c64;
  } else if (has_infinity_in(d)) {
    return part == Element::f16 ? Element::f32 : Element::f64;
  }
  return {};
}

Options options_to_retry(Options options, const Operand& a, Element wider) {
  // Scaled operands need no wider format, since an f64 D brings a range check of their scales.
  const bool is_open = !options.a_format && !options.operands && options.kernel.empty() &&
                       options.target.empty() && a.format == Format{a.format.element} &&
                       options.emulation.value_or(Emulation::off) != Emulation::parts;
  if (is_open && component_of(wider) == Element::f64)
    options.a_format = Format{is_complex(a.format.element) ? Element::c64 : Element::f64};
  return options;
}

bool retry_has_helped(const Queue& queue, const ConstMatrix& first, const ConstMatrix& second) {
  const core::DefaultFloatEnvironment environment;
  for (const ConstMatrix& d : {first, second}) {
    core::validate_matrix("D", d);
    core::require_present({{"D", d}});
  }
  if (first.batch != second.batch || first.rows != second.rows || first.cols != second.cols ||
      is_complex(first.element) != is_complex(second.element))
    core::throw_invalid_argument("the second D is ", core::shape_of(second),
                                 ", but must be like the first");
  if (queue.platform != Platform::host) {
    return largest_on_the_gpu(queue, second, core::ScaleStep::Goal::largest_finite) >
           detail::largest_value(first.element);
  }
  const auto gains = [](const ConstMatrix& before, const ConstMatrix& after) {
    for (std::int64_t index = 0; index < core::count_of(before); ++index) {
      const core::Position at = core::position_in(before, index);
      if (!std::isfinite(core::load(before, at)) && std::isfinite(core::load(after, at)))
        return true;
    }
    return false;
  };
  return gains(core::real_parts(first), core::real_parts(second)) ||
         (is_complex(first.element) &&
          gains(imaginary_parts_of(first), imaginary_parts_of(second)));
}

Element dequantized_element(const Format& format, const NumberRange& range) {
  const core::DefaultFloatEnvironment environment;
  if (format.element == Element::f64 || format.element == Element::i32) return Element::f64;
  return !format.scaled() || is_in_range_of(Element::f32, weight_of(range)) ? Element::f32
                                                                            : Element::f64;
}

}  // namespace polygemm
