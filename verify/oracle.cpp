#include "verify/oracle.hpp"

#include <algorithm>
#include <cmath>
#include <complex>
#include <iomanip>
#include <numbers>
#include <optional>
#include <sstream>
#include <tuple>
#include <utility>
#include <vector>

#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::verify {
namespace {

using Wide = long double;
using Complex = std::complex<Wide>;

/// A row of A or a column of B, in the format that the product is judged against.
struct Line {
  std::vector<Wide> elements;   ///< With their block scales.
  std::vector<Wide> imaginary;  ///< Empty in a real product.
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

/// Whether two others of its four along K are larger, or as large and earlier. NaN is the largest.
bool is_pruned(const Operand& panel, std::int64_t batch, std::int64_t row, std::int64_t k) {
  const auto rank = [&](std::int64_t index) {
    const double magnitude = std::abs(stored_factors(panel, batch, row, index).value());
    return std::tuple{std::isnan(magnitude), std::isnan(magnitude) ? 0 : magnitude, -index};
  };
  int above = 0;
  for (std::int64_t other = k / 4 * 4; other < std::min(k / 4 * 4 + 4, panel.values.cols); ++other)
    above += rank(other) > rank(k) ? 1 : 0;
  return above >= 2;
}

std::vector<Line> lines_of(const Operand& panel, Format used, const Rounding& rounding,
                           std::int64_t batch, const std::vector<std::int64_t>& rows) {
  const bool prunes = std::exchange(used.sparsity, Sparsity::dense) != Sparsity::dense;
  std::optional<ReferenceQuantizer> quantizer;
  if (used != panel.format) quantizer.emplace(panel, batch, used, rounding);
  const double floor = least_normal(used.element);
  std::vector<Line> lines;
  for (const std::int64_t row : rows) {
    Line& line = lines.emplace_back();
    for (std::int64_t k = 0; k < panel.values.cols; ++k) {
      auto [element, block_scale, outer_scale] =
          quantizer ? quantizer->at(row, k) : stored_factors(panel, batch, row, k);
      if (prunes && is_pruned(panel, batch, row, k)) element = 0;
      line.scale = outer_scale;
      line.unscaled.push_back(element);
      line.elements.push_back(Wide{element} * block_scale);
      line.magnitudes.push_back(
          element == 0 ? 0 : Wide{std::max(std::abs(element), floor)} * std::abs(block_scale));
    }
  }
  return lines;
}

/// The same for a complex product, in which a real operand has zeros for its imaginary parts.
std::vector<Line> complex_lines_of(const Operand& panel, const Format& used, std::int64_t batch,
                                   const std::vector<std::int64_t>& rows) {
  const Format component{.element = component_of(used.element), .sparsity = used.sparsity};
  std::vector<Line> lines = lines_of(part_of(panel.values, false), component, {}, batch, rows);
  const std::vector<Line> others =
      lines_of(part_of(panel.values, true), component, {}, batch, rows);
  for (std::size_t row = 0; row < lines.size(); ++row) {
    Line& line = lines[row];
    line.imaginary.resize(line.elements.size());
    for (std::size_t k = 0; k < line.elements.size() && is_complex(panel.values.element); ++k) {
      line.imaginary[k] = panel.is_conjugated ? -others[row].elements[k] : others[row].elements[k];
      line.magnitudes[k] = std::hypot(line.magnitudes[k], others[row].magnitudes[k]);
      if (line.unscaled[k] == 0 || (others[row].unscaled[k] != 0 &&
                                    std::abs(others[row].unscaled[k]) < std::abs(line.unscaled[k])))
        line.unscaled[k] = others[row].unscaled[k];
    }
  }
  return lines;
}

Complex read_complex(const ConstMatrix& matrix, std::int64_t batch, std::int64_t row,
                     std::int64_t col) {
  return {read(part_of(matrix, false), batch, row, col),
          is_complex(matrix.element) ? read(part_of(matrix, true), batch, row, col) : 0};
}

/// A real factor leaves the parts apart, so that an infinity in one stays there.
Complex times(const Scalar& factor, Complex number) {
  const Complex by_real = Wide{factor.real} * number;
  return factor.imag == 0 ? by_real
                          : by_real + Wide{factor.imag} * Complex{-number.imag(), number.real()};
}

/// Most numbers here are real, and `hypot` is slow.
Wide modulus(Complex number) {
  return number.imag() == 0 ? std::abs(number.real()) : std::abs(number);
}

struct Expectation {
  Complex exact;
  Wide allowed;
  Wide size = 0;  ///< |alpha||A||B| + |beta||C|.
};

struct Biases {
  Wide sum = 0;
  Wide size = 0;

  void add(const std::optional<ConstMatrix>& bias, std::int64_t batch, std::int64_t index) {
    const Wide term = bias ? read(*bias, batch, index, 0) : 0;
    sum += term;
    size += std::abs(term);
  }
};

Expectation expect(const Product& product, const ErrorBound& bound, const Line& a, const Line& b,
                   Complex c, const Biases& biases, bool wraps) {
  Wide sum = 0;
  Wide imaginary_sum = 0;
  Wide magnitude = 0;
  Wide flushed = 0;
  for (std::size_t k = 0; k < a.elements.size(); ++k) {
    sum += a.elements[k] * b.elements[k];
    magnitude += a.magnitudes[k] * b.magnitudes[k];
  }
  const bool flushes = bound.a_flushed_below > 0 || bound.b_flushed_below > 0;
  for (std::size_t k = 0; flushes && k < a.elements.size(); ++k) {
    if (std::abs(a.unscaled[k]) < bound.a_flushed_below ||
        std::abs(b.unscaled[k]) < bound.b_flushed_below) {
      flushed += a.imaginary.empty() ? std::abs(a.elements[k] * b.elements[k])
                                     : a.magnitudes[k] * b.magnitudes[k];
    }
  }
  for (std::size_t k = 0; k < a.imaginary.size(); ++k) {
    sum -= a.imaginary[k] * b.imaginary[k];
    imaginary_sum += a.elements[k] * b.imaginary[k] + a.imaginary[k] * b.elements[k];
  }
  if (product.d.element == Element::i32 && wraps) {
    const auto wrap = [](Wide value) {
      return static_cast<std::uint32_t>(static_cast<std::int64_t>(value));
    };
    const std::uint32_t total =
        wrap(product.alpha.real) * wrap(sum) + wrap(product.beta.real) * wrap(c.real());
    return {static_cast<Wide>(static_cast<std::int32_t>(total)), 0};
  }
  const bool multiplies = product.alpha != 0 && !a.elements.empty();
  const Wide scale = Wide{a.scale} * b.scale;
  const Wide factor = multiplies ? modulus(times(product.alpha, scale)) : 0;
  const Complex addend = times(product.beta, c);
  Complex exact =
      (multiplies ? times(product.alpha, scale * Complex{sum, imaginary_sum}) : 0) + addend;
  if (!is_complex(product.d.element)) exact.imag(0);
  exact.real(exactly_activated(product.activation, exact.real() + biases.sum));
  const Wide size = (multiplies ? factor * magnitude : 0) + modulus(addend) + biases.size;
  return {exact,
          bound.relative * size + bound.output_rounding * modulus(exact) +
              (multiplies ? (bound.sum_underflow + flushed) * factor : 0) + bound.output_underflow,
          size};
}

bool is_acceptable(Wide got, Wide exact, Wide allowed, Element output, bool equality) {
  if (std::isnan(exact)) return std::isnan(got);
  const auto in_output = [&](Wide value) { return rounded(output, static_cast<double>(value)); };
  if (equality || std::isinf(exact)) return got == in_output(exact);
  if (std::isinf(got)) return got == in_output(exact + std::copysign(allowed, got));
  return std::abs(got - exact) <= allowed;
}

bool is_acceptable(Complex got, const Expectation& expected, Element output, bool equality) {
  const Element component = component_of(output);
  const auto& [exact, allowed, size] = expected;
  if (!is_complex(output))
    return is_acceptable(got.real(), exact.real(), allowed, output, equality);
  if (!equality && std::isfinite(std::abs(got - exact))) return std::abs(got - exact) <= allowed;
  // Where one part is not finite, nothing bounds the other.
  const Wide each = std::isnan(allowed) ? std::numeric_limits<Wide>::infinity() : allowed;
  return is_acceptable(got.real(), exact.real(), each, component, equality) &&
         is_acceptable(got.imag(), exact.imag(), each, component, equality);
}

std::string spelling_of(Complex number, Element element) {
  std::ostringstream out;
  out << std::setprecision(17) << number.real();
  if (is_complex(element)) out << std::showpos << number.imag() << 'j';
  return out.str();
}

void note_worst(Wide error, const Expectation& expected, Verdict& verdict) {
  const auto share_of = [&](Wide whole) {
    return whole > 0 ? static_cast<double>(error / whole) : 0;
  };
  verdict.worst_share_of_bound = std::max(verdict.worst_share_of_bound, share_of(expected.allowed));
  verdict.worst_error = std::max(verdict.worst_error, share_of(expected.size));
}

}  // namespace

long double exactly_activated(Activation activation, long double x) {
  const auto times_logistic = [&](long double y) { return x / (1 + std::exp(-y)); };
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::gelu: return x * std::erfc(-x / std::numbers::sqrt2_v<long double>) / 2;
    case Activation::gelu_tanh:
      return times_logistic(std::sqrt(8 / std::numbers::pi_v<long double>) *
                            (x + 0.044715L * x * x * x));
    case Activation::silu: return times_logistic(x);
  }
  return x;
}

Verdict judge(const Product& product, const Plan& plan, const Standard& standard) {
  const ConstMatrix& d = product.d;
  const auto rows = samples(d.rows, standard.samples_per_axis);
  const auto cols = samples(d.cols, standard.samples_per_axis);
  Verdict verdict;
  Wide squared_error = 0;
  Wide squared_exact = 0;
  for (const std::int64_t batch : samples(d.batch, standard.samples_per_axis)) {
    const auto side = [&](const Operand& panel, const Format& used, const auto& lines) {
      return is_complex(d.element) ? complex_lines_of(panel, used, batch, lines)
                                   : lines_of(panel, used, plan.rounding, batch, lines);
    };
    const auto a = side(product.a, plan.a_format, rows);
    const auto b = side(transposed(product.b), plan.b_format, cols);
    for (std::size_t index = 0; index < rows.size() * cols.size(); ++index) {
      const std::size_t i = index / cols.size();
      const std::size_t j = index % cols.size();
      const Complex c = product.beta == 0 ? 0 : read_complex(product.c, batch, rows[i], cols[j]);
      Biases biases;
      biases.add(product.row_bias, batch, rows[i]);
      biases.add(product.col_bias, batch, cols[j]);
      const Expectation expected =
          expect(product, plan.error_bound, a[i], b[j], c, biases, standard.wraps);
      const Complex got = read_complex(d, batch, rows[i], cols[j]);
      const Wide error = modulus(got - expected.exact);
      ++verdict.checked;
      verdict.not_finite += std::isfinite(modulus(got)) ? 0 : 1;
      if (std::isfinite(error)) {
        squared_error += error * error;
        squared_exact += std::norm(expected.exact);
        note_worst(error, expected, verdict);
      }
      if (is_acceptable(got, expected, d.element, standard.equality) || verdict.failed++ > 0)
        continue;
      std::ostringstream failure;
      failure << std::setprecision(10) << "D(" << rows[i] << ", " << cols[j] << ") of matrix "
              << batch << " is " << spelling_of(got, d.element) << ", but should be "
              << spelling_of(expected.exact, d.element);
      if (!standard.equality) failure << " within " << expected.allowed;
      verdict.first_failure = failure.str();
    }
  }
  // Any error in a result that should be all zeros is infinite.
  if (squared_error > 0) {
    verdict.relative_error = static_cast<double>(std::sqrt(squared_error / squared_exact));
  }
  return verdict;
}

}  // namespace polygemm::verify
