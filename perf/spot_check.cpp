#include "perf/spot_check.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <iomanip>
#include <numeric>
#include <sstream>
#include <utility>

#include "core/base/threads.hpp"
#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::perf {
namespace {

using Wide = long double;
using WideComplex = std::complex<Wide>;
using Indices = std::vector<std::int64_t>;

constexpr std::int64_t piece_terms = 256;

/// They include the first and the last. Equal extents get the same, so a square's diagonal is seen.
Indices spread_over(std::int64_t extent, std::int64_t most) {
  const std::int64_t count = std::min(extent, most);
  Indices indices;
  for (std::int64_t i = 0; i + 1 < count; ++i) {
    // The offset keeps the samples from falling on one place of every tile.
    indices.push_back(i * extent / count + i * 37 % (extent / count));
  }
  indices.push_back(extent - 1);
  return indices;
}

struct Samples {
  Samples(const ConstMatrix& d, std::int64_t depth) {
    constexpr std::int64_t most_per_axis = 32;
    constexpr double usual_terms = 1 << 24;
    batches = spread_over(d.batch, most_per_axis);
    const auto per_axis = static_cast<std::int64_t>(std::clamp<double>(
        std::sqrt(usual_terms / static_cast<double>(depth * std::ssize(batches))), 3,
        most_per_axis));
    rows = spread_over(d.rows, per_axis);
    cols = spread_over(d.cols, per_axis);
  }

  [[nodiscard]] std::size_t per_matrix() const { return rows.size() * cols.size(); }
  [[nodiscard]] std::size_t size() const { return batches.size() * per_matrix(); }
  [[nodiscard]] Place operator[](std::size_t index) const {
    return {batches[index / per_matrix()], rows[index / cols.size() % rows.size()],
            cols[index % cols.size()]};
  }

  Indices batches;
  Indices rows;
  Indices cols;
};

/// Some neighbours along K of a row of A or a column of B, with their block scales.
struct Piece {
  std::array<double, piece_terms> real;
  std::array<double, piece_terms> imaginary;
  std::array<double, piece_terms> magnitude;  ///< With subnormals raised, as the bound has it.
  std::array<bool, piece_terms> may_be_flushed;
  double outer_scale;
};

/// An operand in the format that the product is judged against.
class UsedPanel {
 public:
  UsedPanel(OperandArrays& arrays, Format used, const Rounding& rounding, double flushed_below)
      : values_(arrays.values),
        prunes_(std::exchange(used.sparsity, Sparsity::dense) != Sparsity::dense),
        used_(used),
        rounding_(rounding),
        flushed_below_(flushed_below),
        least_normal_(verify::least_normal(component_of(used.element))) {
    // Only a conversion that involves scales needs the whole operand. Otherwise one zero stands in
    // for its values, which come from their array.
    static constexpr std::uint64_t zero = 0;
    const Matrix& shape = values_.shape();
    host_ = {{&zero, shape.element, shape.rows, shape.cols},
             arrays.dense_format(),
             arrays.scales.in({}),
             arrays.tensor_scale.in({})};
    if (is_rescaled()) host_ = arrays.in({});
  }

  /// If so, each reader first scans whole blocks, so there should be few readers.
  [[nodiscard]] bool is_rescaled() const {
    return used_ != host_.format && (used_.scaled() || host_.format.scaled());
  }

  [[nodiscard]] std::optional<verify::ReferenceQuantizer> quantizer_for(std::int64_t batch) const {
    if (!is_rescaled()) return std::nullopt;
    return verify::ReferenceQuantizer(host_, batch, used_, rounding_);
  }

  void read(Place first, std::int64_t count, std::optional<verify::ReferenceQuantizer>& quantizer,
            Piece& piece) const {
    const bool has_two_parts = is_complex(host_.values.element);
    for (std::int64_t index = 0; index < count; ++index, ++first.col) {
      const verify::Factors factors = quantizer ? quantizer->at(first.row, first.col) : at(first);
      const double real = is_pruned(first) ? 0 : factors.element;
      const Place second{first.batch, first.row, first.col, true};
      const double imaginary = has_two_parts && !is_pruned(second) ? at(second).element : 0;
      const Wide raised_real = raised(real);
      const Wide raised_imaginary = raised(imaginary);
      const Wide modulus =
          imaginary == 0
              ? raised_real
              : std::sqrt(raised_real * raised_real + raised_imaginary * raised_imaginary);
      piece.real[index] = real * factors.block_scale;
      piece.imaginary[index] = imaginary * factors.block_scale;
      piece.magnitude[index] = static_cast<double>(modulus) * std::abs(factors.block_scale);
      piece.may_be_flushed[index] = is_flushed(real) || is_flushed(imaginary);
      piece.outer_scale = factors.outer_scale;
    }
  }

 private:
  [[nodiscard]] verify::Factors at(const Place& place) const {
    verify::Factors factors;
    if (host_.format.scaled())
      factors = verify::stored_factors(host_, place.batch, place.row, place.col);
    factors.element = values_.at(place);
    if (used_.element != host_.format.element) {
      factors.element =
          verify::rounded(component_of(used_.element), factors.element, rounding_.saturate);
    }
    return factors;
  }

  /// Whether two others of its four along K are larger, or as large and earlier.
  [[nodiscard]] bool is_pruned(const Place& place) const {
    if (!prunes_) return false;
    const auto rank = [&](std::int64_t k) {
      return std::pair{std::abs(values_.at({place.batch, place.row, k, place.is_imaginary})), -k};
    };
    const std::int64_t first = place.col / 4 * 4;
    int above = 0;
    for (std::int64_t other = first; other < std::min(first + 4, host_.values.cols); ++other)
      above += rank(other) > rank(place.col) ? 1 : 0;
    return above >= 2;
  }

  [[nodiscard]] double raised(double part) const {
    return part == 0 ? 0 : std::max(std::abs(part), least_normal_);
  }

  [[nodiscard]] bool is_flushed(double part) const {
    return part != 0 && std::abs(part) < flushed_below_;
  }

  const Array& values_;
  bool prunes_;
  Format used_;
  Rounding rounding_;
  double flushed_below_;
  double least_normal_;
  Operand host_;
};

/// Of one element of A B, before the outer scales.
struct Sum {
  WideComplex exact;
  Wide magnitude = 0;
  Wide flushed = 0;  ///< The size of the terms that the hardware may drop.
  Wide scale = 1;
  Wide a_squares = 0;  ///< For a normwise bound, as is the next.
  Wide b_squares = 0;

  void add(const Sum& other) {
    a_squares += other.a_squares;
    b_squares += other.b_squares;
    exact += other.exact;
    magnitude += other.magnitude;
    flushed += other.flushed;
    scale = other.scale;
  }
};

Wide squares_of(const Piece& piece, std::int64_t count) {
  Wide squares = 0;
  for (std::int64_t k = 0; k < count; ++k) squares += Wide{piece.magnitude[k]} * piece.magnitude[k];
  return squares;
}

Sum sum_of(const Piece& a, const Piece& b, std::int64_t count, bool has_two_parts,
           const ErrorBound& bound) {
  const bool flushes = bound.a_flushed_below > 0 || bound.b_flushed_below > 0;
  Wide real = 0;
  Wide imaginary = 0;
  double magnitude = 0;
  double flushed = 0;
  for (std::int64_t k = 0; k < count; ++k) {
    real += Wide{a.real[k]} * b.real[k];
    magnitude += a.magnitude[k] * b.magnitude[k];
  }
  for (std::int64_t k = 0; has_two_parts && k < count; ++k) {
    real -= Wide{a.imaginary[k]} * b.imaginary[k];
    imaginary += Wide{a.real[k]} * b.imaginary[k] + Wide{a.imaginary[k]} * b.real[k];
  }
  for (std::int64_t k = 0; flushes && k < count; ++k) {
    if (a.may_be_flushed[k] || b.may_be_flushed[k])
      flushed += std::hypot(a.real[k], a.imaginary[k]) * std::hypot(b.real[k], b.imaginary[k]);
  }
  return {{real, imaginary},
          magnitude,
          flushed,
          Wide{a.outer_scale} * b.outer_scale,
          bound.is_normwise ? squares_of(a, count) : 0,
          bound.is_normwise ? squares_of(b, count) : 0};
}

/// Threads share the work as split-K does. The slices depend on the shape alone, so the sums do
/// too.
std::vector<Sum> sums_at(const Samples& samples, const Computed& product, const Plan& plan) {
  constexpr std::int64_t usual_tasks = 64;
  const ErrorBound& bound = plan.error_bound;
  const UsedPanel a(product.a, plan.a_format, plan.rounding, bound.a_flushed_below);
  const UsedPanel b(product.b, plan.b_format, plan.rounding, bound.b_flushed_below);
  const std::int64_t depth = product.a.values.shape().cols;
  const std::int64_t pieces = (depth + piece_terms - 1) / piece_terms;
  const std::int64_t matrices = std::ssize(samples.batches);
  const std::int64_t slices =
      a.is_rescaled() || b.is_rescaled() ? 1 : std::min(usual_tasks / matrices, pieces);
  std::vector<Sum> sums(slices * samples.size());
  core::parallel_for(Queue::host(), slices * matrices, [&](std::int64_t task) {
    const std::int64_t batch = samples.batches[task % matrices];
    auto a_quantizer = a.quantizer_for(batch);
    auto b_quantizer = b.quantizer_for(batch);
    std::vector<Piece> rows(samples.rows.size());
    Piece col;
    for (std::int64_t piece = task / matrices; piece < pieces; piece += slices) {
      const std::int64_t k = piece * piece_terms;
      const std::int64_t count = std::min(piece_terms, depth - k);
      for (std::size_t i = 0; i < rows.size(); ++i)
        a.read({batch, samples.rows[i], k}, count, a_quantizer, rows[i]);
      for (std::size_t j = 0; j < samples.cols.size(); ++j) {
        b.read({batch, samples.cols[j], k}, count, b_quantizer, col);
        for (std::size_t i = 0; i < rows.size(); ++i) {
          sums[task * samples.per_matrix() + i * samples.cols.size() + j].add(
              sum_of(rows[i], col, count, is_complex(product.d.element), bound));
        }
      }
    }
  });
  for (std::size_t index = samples.size(); index < sums.size(); ++index)
    sums[index % samples.size()].add(sums[index]);
  sums.resize(samples.size());
  return sums;
}

std::vector<WideComplex> fetched_at(const Samples& samples, const verify::Machine& machine,
                                    const ConstMatrix& d) {
  // Fetching a gap this long takes about as long as starting another copy.
  constexpr std::int64_t longest_gap_bytes = 32 << 10;
  const std::int64_t element_bytes = size_bytes(d.element);
  using Offset = std::pair<std::int64_t, std::size_t>;  // In bytes, and which sample lies there.
  std::vector<Offset> by_offset;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const Place at = samples[index];
    by_offset.emplace_back(
        (at.batch * d.batch_stride + at.row * d.row_stride + at.col * d.col_stride) * element_bytes,
        index);
  }
  std::ranges::sort(by_offset);
  std::vector<WideComplex> values(samples.size());
  std::vector<std::byte> run;
  for (auto next = by_offset.begin(); next != by_offset.end();) {
    auto last =
        std::adjacent_find(next, by_offset.end(), [](const Offset& one, const Offset& other) {
          return other.first - one.first > longest_gap_bytes;
        });
    if (last == by_offset.end()) --last;
    const std::int64_t start = next->first;
    run.resize(last->first + element_bytes - start);
    machine.copy(run.data(), static_cast<const std::byte*>(d.data) + start, run.size());
    for (; next <= last; ++next) {
      const ConstMatrix one{&run[next->first - start], d.element, 1, 1};
      values[next->second] = {
          verify::read(verify::part_of(one, false), 0, 0, 0),
          is_complex(d.element) ? verify::read(verify::part_of(one, true), 0, 0, 0) : 0};
    }
  }
  return values;
}

struct Expected {
  WideComplex exact;
  Wide allowed = 0;
  Wide size = 0;  ///< |A||B| + |beta||C|, or the same in norms if the bound is.
};

Expected expected_of(const Sum& sum, const Computed& product, Place at, const ErrorBound& bound) {
  WideComplex addend = product.c.at(at);
  at.is_imaginary = true;
  if (is_complex(product.d.element)) addend.imag(product.c.at(at));
  addend *= product.beta;
  const WideComplex exact = sum.scale * sum.exact + addend;
  // The library promises an `i32` result modulo 2^32.
  if (product.d.element == Element::i32)
    return {static_cast<Wide>(static_cast<std::int32_t>(static_cast<std::int64_t>(exact.real())))};
  const Wide magnitude =
      bound.is_normwise ? std::sqrt(sum.a_squares) * std::sqrt(sum.b_squares) : sum.magnitude;
  const Wide size = std::abs(sum.scale) * magnitude + std::abs(addend);
  return {exact,
          bound.relative * size + bound.output_rounding * std::abs(exact) +
              (bound.sum_underflow + sum.flushed) * std::abs(sum.scale) + bound.output_underflow,
          size};
}

bool is_right(WideComplex got, const Expected& expected, Element output, bool equality) {
  const auto part_is_right = [&](Wide part, Wide exact) {
    const auto in_output = [&](Wide value) {
      return verify::rounded(component_of(output), static_cast<double>(value));
    };
    if (equality) return part == in_output(exact);
    if (std::isinf(part)) return part == in_output(exact + std::copysign(expected.allowed, part));
    return std::abs(part - exact) <= expected.allowed;
  };
  const Wide error = std::abs(got - expected.exact);
  if (!equality && std::isfinite(error)) return error <= expected.allowed;
  return part_is_right(got.real(), expected.exact.real()) &&
         part_is_right(got.imag(), expected.exact.imag());
}

std::string failure_at(const Place& at, WideComplex got, const Expected& expected, Element output,
                       bool equality) {
  std::ostringstream out;
  const auto spell = [&](WideComplex number) {
    out << std::setprecision(17) << number.real();
    if (is_complex(output)) out << std::showpos << number.imag() << 'j' << std::noshowpos;
  };
  out << "D(" << at.row << ", " << at.col << ") of matrix " << at.batch << " is ";
  spell(got);
  out << ", but should be ";
  spell(expected.exact);
  if (!equality) out << " within " << std::setprecision(10) << expected.allowed;
  return out.str();
}

}  // namespace

verify::Verdict spot_check(const verify::Machine& machine, const Computed& product,
                           const Plan& plan, bool equality) {
  const Samples samples(product.d, product.a.values.shape().cols);
  const std::vector<Sum> sums = sums_at(samples, product, plan);
  const std::vector<WideComplex> results = fetched_at(samples, machine, product.d);
  const Element output = product.d.element;
  verify::Verdict verdict;
  for (std::size_t index = 0; index < samples.size(); ++index) {
    const Expected expected = expected_of(sums[index], product, samples[index], plan.error_bound);
    const Wide error = std::abs(results[index] - expected.exact);
    ++verdict.checked;
    const auto note = [&](double& worst, Wide whole) {
      if (std::isfinite(error) && whole > 0)
        worst = std::max(worst, static_cast<double>(error / whole));
    };
    note(verdict.worst_error, expected.size);
    note(verdict.worst_share_of_bound, expected.allowed);
    if (!is_right(results[index], expected, output, equality) && verdict.failed++ == 0)
      verdict.first_failure =
          failure_at(samples[index], results[index], expected, output, equality);
  }
  return verdict;
}

}  // namespace polygemm::perf
