// A `PostOpsStep` in loops that vectorise.
#include "backends/common/host/post_ops.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/common/host/codecs.hpp"
#include "backends/common/host/vectors.hpp"
#include "backends/common/passes/pieces.hpp"
#include "core/base/threads.hpp"
#include "core/steps/portable/post_ops.hpp"

namespace polygemm::host {
namespace {

template <class Real, Activation Kind>
POLYGEMM_HD std::uint32_t activate_as(std::span<double> sums) {
  std::uint32_t largest = 0;
  for (double& sum : sums) {
    const Real value = core::activated<Real>(Kind, sum);
    largest = std::max(largest, core::amax_bits(value));
    sum = value;
  }
  return largest;
}

template <class Real>
POLYGEMM_HD std::uint32_t activate(Activation activation, std::span<double> sums) {
  switch (activation) {
    case Activation::none: break;
    case Activation::relu: return activate_as<Real, Activation::relu>(sums);
    case Activation::gelu: return activate_as<Real, Activation::gelu>(sums);
    case Activation::gelu_tanh: return activate_as<Real, Activation::gelu_tanh>(sums);
    case Activation::silu: return activate_as<Real, Activation::silu>(sums);
  }
  return activate_as<Real, Activation::none>(sums);
}

/// Returns the `amax_bits` of the largest result.
POLYGEMM_VECTORIZED std::uint32_t finish_piece(const core::PostOpsStep& step,
                                               const common::Piece& piece) {
  std::array<double, piece_length> sum_buffer;
  std::array<double, piece_length> term_buffer;
  const std::span sums(sum_buffer.data(), piece.length);
  const std::span values(term_buffer.data(), piece.length);
  std::ranges::fill(sums, 0);
  for (const core::PostOpsStep::Term& term : step.terms) {
    const double factor = core::factor_of(term, piece.batch);
    if (factor == 0) continue;
    decode(term.values, {piece.at(0)}, values);
    for (int i = 0; i < piece.length; ++i) sums[i] = std::fma(factor, values[i], sums[i]);
  }
  const std::uint32_t largest = step.is_in_double ? activate<double>(step.activation, sums)
                                                  : activate<float>(step.activation, sums);
  encode(sums, step.d, piece.at(0));
  return largest;
}

}  // namespace

void apply_post_ops(const core::PostOpsStep& step, const Queue& queue) {
  constexpr std::int64_t pieces_per_task = 256;
  const common::Pieces pieces(step.d, false, piece_length);
  std::uint32_t amax = 0;
  core::parallel_for(queue, core::ceil_div(pieces.count, pieces_per_task), [&](std::int64_t task) {
    const std::int64_t end = std::min(pieces.count, (task + 1) * pieces_per_task);
    std::uint32_t largest = 0;
    for (std::int64_t index = task * pieces_per_task; index < end; ++index)
      largest = std::max(largest, finish_piece(step, pieces.at(index)));
    core::raise_to(amax, largest);
  });
  if (step.amax != nullptr && amax > core::amax_bits(*step.amax))
    *step.amax = detail::bit_cast<float>(amax);
}

}  // namespace polygemm::host
