// Reproduces the bits of a GPU's strided kernel, whose sums are chains of fused multiply-adds in an
// order that its shape fixes.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "backends/systolic/multiply.hpp"
#include "core/base/threads.hpp"
#include "core/steps/portable/complex_result.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::systolic {
namespace {

using core::Complex;
using core::Position;

Complex number_at(const ConstMatrix& matrix, Position at) {
  const Element part = component_of(matrix.element);
  const bool has_two = is_complex(matrix.element);
  const std::int64_t first = core::offset_of(matrix, at) * (has_two ? 2 : 1);
  const auto part_at = [&](std::int64_t offset) {
    return detail::decode(part, core::load_code(matrix.data, size_bytes(part), offset));
  };
  return {part_at(first), has_two ? part_at(first + 1) : 0};
}

void store_number(const Matrix& matrix, Position at, Complex number) {
  const Element part = component_of(matrix.element);
  const bool has_two = is_complex(matrix.element);
  const std::int64_t first = core::offset_of(matrix, at) * (has_two ? 2 : 1);
  core::store_code(matrix.data, size_bytes(part), first, detail::encode(part, number.real));
  if (has_two)
    core::store_code(matrix.data, size_bytes(part), first + 1,
                     detail::encode(part, number.imaginary));
}

template <class Real>
class StridedReplay {
  using Pair = std::array<Real, 2>;

 public:
  StridedReplay(const core::StridedShape& shape, const core::MultiplyStep& step)
      : step_(step), together_(shape.has_tiles() ? shape.terms : 1), slices_(shape.slices()) {}

  void finish_row(std::int64_t batch, std::int64_t row) {
    read(step_.a, batch, row, false, a_);
    for (std::int64_t col = 0; col < step_.b.rows; ++col) {
      // The kernel takes a conjugated A as the conjugate of a product with a conjugated B.
      read(step_.b, batch, col, step_.conjugates_a != step_.conjugates_b, b_);
      const Pair sum = sum_of_slices();
      store_number(step_.epilogue.d, {batch, row, col},
                   result_at({batch, row, col}, {sum[0], step_.conjugates_a ? -sum[1] : sum[1]}));
    }
  }

 private:
  static void read(const ConstMatrix& operand, std::int64_t batch, std::int64_t row,
                   bool conjugates, std::vector<Pair>& to) {
    to.resize(operand.cols);
    for (std::int64_t k = 0; k < operand.cols; ++k) {
      const Complex number = number_at(operand, {batch, row, k});
      to[k] = {static_cast<Real>(number.real),
               static_cast<Real>(conjugates ? -number.imaginary : number.imaginary)};
    }
  }

  /// One instruction's terms, with A's real parts first.
  void add_terms(std::int64_t first, std::int64_t end, Pair& sum) const {
    for (std::int64_t k = first; k < end; ++k)
      sum = {std::fma(a_[k][0], b_[k][0], sum[0]), std::fma(a_[k][0], b_[k][1], sum[1])};
    for (std::int64_t k = first; k < end && is_complex(step_.a.element); ++k)
      sum = {std::fma(-a_[k][1], b_[k][1], sum[0]), std::fma(a_[k][1], b_[k][0], sum[1])};
  }

  Pair sum_of_slices() {
    sums_.assign(slices_, {0, 0});
    const auto depth = std::ssize(a_);
    for (std::int64_t k = 0; k < depth; k += together_)
      add_terms(k, std::min(k + together_, depth), sums_[k % slices_]);
    for (int distance = 1; distance < slices_; distance *= 2) {
      for (int slice = 0; slice < slices_; slice += 2 * distance) {
        const Pair other = sums_[slice + distance];
        sums_[slice] = {sums_[slice][0] + other[0], sums_[slice][1] + other[1]};
      }
    }
    return sums_.front();
  }

  [[nodiscard]] Complex result_at(Position at, Complex sum) const {
    const core::Epilogue& epilogue = step_.epilogue;
    const bool reads_c = epilogue.beta != 0 || epilogue.beta_imaginary != 0;
    const Complex result = core::complex_result(
        {epilogue.alpha, epilogue.alpha_imaginary}, sum, {epilogue.beta, epilogue.beta_imaginary},
        reads_c ? number_at(epilogue.c, at) : Complex{0, 0});
    return {core::canonical(result.real), core::canonical(result.imaginary)};
  }

  const core::MultiplyStep& step_;
  int together_;
  int slices_;
  std::vector<Pair> a_;
  std::vector<Pair> b_;
  std::vector<Pair> sums_;
};

template <class Real>
void replay_in(const core::StridedShape& shape, const core::MultiplyStep& step,
               const Queue& queue) {
  const Matrix& d = step.epilogue.d;
  core::parallel_for(
      queue, d.batch * d.rows, [&] { return StridedReplay<Real>(shape, step); },
      [&](StridedReplay<Real>& replay, std::int64_t line) {
        replay.finish_row(line / d.rows, line % d.rows);
      });
}

}  // namespace

void replay_strided(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                    const Queue& queue) {
  if (!core::holds(step.predicate)) return;
  if (kernel.arithmetic.accumulator == Element::f64)
    return replay_in<double>(kernel.strided, step, queue);
  replay_in<float>(kernel.strided, step, queue);
}

}  // namespace polygemm::systolic
