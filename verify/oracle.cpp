#include "verify/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <optional>
#include <sstream>
#include <vector>

#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::verify {
namespace {

using Wide = long double;

/// A row of A or a column of B, in the format that the product is judged against.
struct Line {
  std::vector<Wide> elements;  ///< With their block scales.
  std::vector<double> unscaled;
  std::vector<Wide> magnitudes;  ///< With subnormals raised, as the bound defines them.
  double scale = 1;
};

std::vector<std::int64_t> samples(std::int64_t extent, std::int64_t most) {
  const std::int64_t count = std::min(extent, most);
  std::vector<std::int64_t> indices;
  for (std::int64_t i = 0; i < count; ++i) {
    // The offset keeps the samples from falling on one place of every tile.
    const std::int64_t gap = extent / count;
    indices.push_back(i + 1 == count ? extent - 1 : i * extent / count + i * 37 % gap);
  }
  return indices;
}

std::vector<Line> lines_of(const Operand& panel, const Format& used, const Rounding& rounding,
                           std::int64_t batch, const std::vector<std::int64_t>& rows) {
  std::optional<ReferenceQuantizer> quantizer;
  if (used != panel.format) quantizer.emplace(panel, batch, used, rounding);
  const double floor = least_normal(used.element);
  std::vector<Line> lines;
  for (const std::int64_t row : rows) {
    Line& line = lines.emplace_back();
    for (std::int64_t k = 0; k < panel.values.cols; ++k) {
      const auto [element, block_scale, outer_scale] =
          quantizer ? quantizer->at(row, k) : stored_factors(panel, batch, row, k);
      line.scale = outer_scale;
      line.unscaled.push_back(element);
      line.elements.push_back(Wide{element} * block_scale);
      line.magnitudes.push_back(
          element == 0 ? 0 : Wide{std::max(std::abs(element), floor)} * std::abs(block_scale));
    }
  }
  return lines;
}

struct Expectation {
  Wide exact;
  Wide allowed;
};

Expectation expect(const Product& product, const ErrorBound& bound, const Line& a, const Line& b,
                   double c) {
  Wide sum = 0;
  Wide magnitude = 0;
  Wide flushed = 0;
  for (std::size_t k = 0; k < a.elements.size(); ++k) {
    sum += a.elements[k] * b.elements[k];
    magnitude += a.magnitudes[k] * b.magnitudes[k];
    if (std::abs(a.unscaled[k]) < bound.a_flushed_below ||
        std::abs(b.unscaled[k]) < bound.b_flushed_below) {
      flushed += std::abs(a.elements[k] * b.elements[k]);
    }
  }
  if (product.d.element == Element::i32) {
    const auto wrap = [](Wide value) {
      return static_cast<std::uint32_t>(static_cast<std::int64_t>(value));
    };
    const std::uint32_t total = wrap(product.alpha) * wrap(sum) + wrap(product.beta) * wrap(c);
    return {static_cast<Wide>(static_cast<std::int32_t>(total)), 0};
  }
  const bool multiplies = product.alpha != 0 && !a.elements.empty();
  const Wide factor = multiplies ? Wide{product.alpha} * a.scale * b.scale : 0;
  const Wide addend = Wide{product.beta} * c;
  const Wide exact = (multiplies ? factor * sum : 0) + addend;
  const Wide size = (multiplies ? std::abs(factor) * magnitude : 0) + std::abs(addend);
  return {exact, bound.relative * size + bound.output_rounding * std::abs(exact) +
                     (multiplies ? (bound.sum_underflow + flushed) * std::abs(factor) : 0) +
                     bound.output_underflow};
}

bool is_acceptable(double got, const Expectation& expected, Element output, bool equality) {
  if (std::isnan(expected.exact)) return std::isnan(got);
  const auto in_output = [&](Wide value) { return rounded(output, static_cast<double>(value)); };
  if (equality || std::isinf(expected.exact)) return got == in_output(expected.exact);
  if (std::isinf(got))
    return got == in_output(expected.exact + std::copysign(expected.allowed, got));
  return std::abs(got - expected.exact) <= expected.allowed;
}

}  // namespace

Verdict judge(const Product& product, const Plan& plan, const Standard& standard) {
  const ConstMatrix& d = product.d;
  const auto rows = samples(d.rows, standard.samples_per_axis);
  const auto cols = samples(d.cols, standard.samples_per_axis);
  Verdict verdict;
  Wide squared_error = 0;
  Wide squared_exact = 0;
  for (const std::int64_t batch : samples(d.batch, standard.samples_per_axis)) {
    const auto a = lines_of(product.a, plan.a_format, plan.rounding, batch, rows);
    const auto b = lines_of(transposed(product.b), plan.b_format, plan.rounding, batch, cols);
    for (std::size_t index = 0; index < rows.size() * cols.size(); ++index) {
      const std::size_t i = index / cols.size();
      const std::size_t j = index % cols.size();
      const double c = product.beta == 0 ? 0 : read(product.c, batch, rows[i], cols[j]);
      const Expectation expected = expect(product, plan.error_bound, a[i], b[j], c);
      const double got = read(d, batch, rows[i], cols[j]);
      const Wide error = std::abs(got - expected.exact);
      ++verdict.checked;
      verdict.not_finite += std::isfinite(got) ? 0 : 1;
      if (std::isfinite(error)) {
        squared_error += error * error;
        squared_exact += expected.exact * expected.exact;
        const double share =
            expected.allowed > 0 ? static_cast<double>(error / expected.allowed) : 0;
        verdict.worst_share_of_bound = std::max(verdict.worst_share_of_bound, share);
      }
      if (is_acceptable(got, expected, d.element, standard.equality) || verdict.failed++ > 0)
        continue;
      std::ostringstream failure;
      failure << std::setprecision(10) << "D(" << rows[i] << ", " << cols[j] << ") of matrix "
              << batch << " is " << got << ", but should be " << expected.exact;
      if (!standard.equality) failure << " within " << expected.allowed;
      verdict.first_failure = failure.str();
    }
  }
  if (squared_exact > 0) {
    verdict.relative_error = static_cast<double>(std::sqrt(squared_error / squared_exact));
  }
  return verdict;
}

}  // namespace polygemm::verify
