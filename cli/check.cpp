// The error bound is checked on every element while that takes seconds, and on a grid of samples
// beyond. Lost data may lie in a single element, so the search for it always covers all of D.
#include "cli/check.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "cli/progress.hpp"
#include "polygemm/result_type.hpp"
#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::cli {
namespace {

verify::Standard affordable_standard(const verify::Product& product) {
  constexpr double affordable_terms = 4e9;
  const auto depth = static_cast<double>(std::max<std::int64_t>(product.a.values.cols, 1));
  const auto batch = static_cast<double>(product.d.batch);
  verify::Standard standard{.wraps = false};
  if (static_cast<double>(product.d.rows * product.d.cols) * batch * depth > affordable_terms) {
    standard.samples_per_axis =
        std::max(16LL, std::llround(std::sqrt(affordable_terms / depth / batch)));
  }
  return standard;
}

bool is_finite_at(const Operand& panel, std::int64_t batch, std::int64_t row, std::int64_t col) {
  const ConstMatrix& values = panel.values;
  if (!is_complex(values.element))
    return std::isfinite(verify::stored_factors(panel, batch, row, col).value());
  return std::isfinite(verify::read(verify::part_of(values, false), batch, row, col)) &&
         std::isfinite(verify::read(verify::part_of(values, true), batch, row, col));
}

std::vector<bool> finite_rows_of(const Operand& panel, std::int64_t batch) {
  std::vector<bool> is_finite(panel.values.rows, true);
  for (std::int64_t row = 0; row < panel.values.rows; ++row) {
    for (std::int64_t k = 0; k < panel.values.cols && is_finite[row]; ++k)
      is_finite[row] = is_finite_at(panel, batch, row, k);
  }
  return is_finite;
}

struct Losses {
  std::int64_t count = 0;
  std::string first;

  void add(std::int64_t batch, std::int64_t row, std::int64_t col, std::string_view what) {
    if (count++ == 0) first = fmt::format("D({}, {}) of matrix {} {}", row, col, batch, what);
  }
};

/// The exact result is finite wherever all the inputs that meet in it are, and nowhere else.
Losses changes_of_finiteness(const verify::Product& product) {
  const Operand d = product.d;
  const Operand c = product.c;
  const std::string overflowed = fmt::format(
      "is infinite or NaN, though its inputs are finite; a value is beyond the range of an "
      "operand's format, of the sums or of the {} output, so name wider or scaled formats",
      name(product.d.element));
  Losses losses;
  for (std::int64_t batch = 0; batch < product.d.batch; ++batch) {
    const std::vector<bool> in_a = finite_rows_of(product.a, batch);
    const std::vector<bool> in_b = finite_rows_of(transposed(product.b), batch);
    for (std::int64_t row = 0; row < product.d.rows; ++row) {
      for (std::int64_t col = 0; col < product.d.cols; ++col) {
        const bool should_be_finite = (product.alpha == 0 || (in_a[row] && in_b[col])) &&
                                      (product.beta == 0 || is_finite_at(c, batch, row, col));
        if (is_finite_at(d, batch, row, col) == should_be_finite) continue;
        losses.add(batch, row, col,
                   should_be_finite ? std::string_view(overflowed)
                                    : "is finite, though an input is infinite or NaN");
      }
    }
  }
  return losses;
}

/// The oracle is too slow for all of a large D, so the library multiplies again, into `f64`.
Losses wrapped_elements(const verify::Product& product, const Queue& queue, Options options) {
  const auto& [alpha, a, b, beta, c, d, row_bias, col_bias, activation] = product;
  if (result_element(queue, alpha, a, b, beta, beta == 0 ? std::nullopt : std::optional(c), options,
                     {ResultWidth::of_sums}) == Element::i32)
    return {};
  std::vector<double> numbers(d.batch * d.rows * d.cols);
  const Matrix wide = row_major(numbers.data(), d.rows, d.cols).batched(d.batch, d.rows * d.cols);
  options.kernel.clear();
  options.accuracy = standard;
  options.emulation = Emulation::off;
  gemm(queue, alpha, a, b, beta, c, wide, options);
  Losses losses;
  for (std::int64_t index = 0; index < std::ssize(numbers); ++index) {
    const double number = numbers[index];
    if (verify::rounded(Element::i32, number) == number) continue;
    losses.add(index / d.cols / d.rows, index / d.cols % d.rows, index % d.cols,
               losses.count > 0 ? ""
                                : fmt::format("should be {:.0f}, but wrapped, as i32 cannot hold "
                                              "that; leave out --out-format, or name f64",
                                              number));
  }
  return losses;
}

/// Of a real operand with K along its rows. It is the count that `polygemm quantize` reports.
std::int64_t clipped_in_real(const Operand& panel, const Format& used, const Rounding& rounding) {
  const ConstMatrix& values = panel.values;
  // The product rounds the values as they are stored, and leaves them rotated. Those that are not
  // finite set no scale and are not clipped, and `quantize` would refuse them for some formats.
  std::vector<double> numbers;
  for (std::int64_t line = 0; line < values.batch * values.rows; ++line) {
    for (std::int64_t k = 0; k < values.cols; ++k) {
      const double number =
          verify::stored_factors(panel, line / values.rows, line % values.rows, k).value();
      numbers.push_back(std::isfinite(number) ? number : 0);
    }
  }
  const Matrix source = row_major(numbers.data(), values.rows, values.cols)
                            .batched(values.batch, values.rows * values.cols);
  MutableOperand rounded = preferred_layout(used, values.rows, values.cols, values.batch);
  std::vector<std::vector<std::byte>> memory;
  for (Matrix* part : {&rounded.values, &rounded.scales, &rounded.tensor_scale}) {
    if (span_bytes(*part) > 0) part->data = memory.emplace_back(span_bytes(*part)).data();
  }
  Statistics statistics;
  quantize(Queue::host(), source, rounded, {.rounding = rounding, .statistics = &statistics});
  return statistics.clipped;
}

std::int64_t clipped_in(const Operand& panel, Format used, const Rounding& rounding) {
  used.sparsity = Sparsity::dense;
  if (used == panel.format) return 0;
  used.element = component_of(used.element);
  if (!is_complex(panel.format.element)) return clipped_in_real(panel, used, rounding);
  return clipped_in_real(verify::part_of(panel.values, false), used, rounding) +
         clipped_in_real(verify::part_of(panel.values, true), used, rounding);
}

}  // namespace

Check check(const verify::Product& product, const Plan& plan, const Queue& queue,
            const Options& options) {
  const Progress progress("checking");
  const verify::Standard affordable = affordable_standard(product);
  Check result{verify::judge(product, plan, affordable)};
  result.unrounded_relative_error = result.verdict.relative_error;
  if (plan.a_format != product.a.format || plan.b_format != product.b.format) {
    Plan as_stored = plan;
    as_stored.a_format = product.a.format;
    as_stored.b_format = product.b.format;
    result.unrounded_relative_error = verify::judge(product, as_stored, affordable).relative_error;
    result.clipped = clipped_in(product.a, plan.a_format, plan.rounding) +
                     clipped_in(transposed(product.b), plan.b_format, plan.rounding);
  }
  Losses losses = changes_of_finiteness(product);
  if (losses.count > 0) {
    result.unrounded_relative_error = verify::infinity;
  } else if (product.d.element == Element::i32) {
    losses = wrapped_elements(product, queue, options);
  }
  if (losses.count > 0) {
    result.verdict.failed = std::max(result.verdict.failed, losses.count);
    result.verdict.first_failure = losses.first;
  }
  return result;
}

}  // namespace polygemm::cli
