#include "core/routes/routines/symmetric.hpp"

#include <vector>

#include "core/base/overlap.hpp"
#include "core/base/tiling.hpp"
#include "core/operands/scales.hpp"

namespace polygemm::core {
namespace {

/// The sides to try for the squares on a diagonal: all of it, a half, a quarter and so on.
std::vector<std::int64_t> leaves_for(std::int64_t side) {
  constexpr std::int64_t least = 128;
  constexpr std::int64_t aligned = 32;
  std::vector leaves{side};
  for (std::int64_t parts = 2; side / parts >= least / 2; parts *= 2)
    leaves.push_back(round_up(ceil_div(side, parts), side / parts > 4 * least ? least : aligned));
  return leaves;
}

}  // namespace

void update_lower(Work& work, const RankUpdate& update, std::int64_t leaf) {
  const Matrix& c = update.c;
  const bool has_two = update.b.has_value();
  const Factor b = update.b.value_or(update.a);
  const auto product_of = [&update](const Stairs& stairs, const Factor& first,
                                    const Factor& second) {
    return Update{1, first.with(stairs.at_rows(first.matrix)),
                  second.with(stairs.at_cols(second.matrix)).mirrored(update.is_hermitian), 0,
                  stairs.blocks_of(update.c)};
  };
  for_each_diagonal(c.rows, leaf, [&](const Stairs& stairs) {
    Update product = product_of(stairs, update.a, b);
    const Matrix squares = product.c;
    const Scratch whole(work, aligned_like(squares, squares.element));
    product.alpha = update.alpha;
    product.c = whole.matrix();
    product.needs_only_lower = !has_two;
    work.multiply(product);
    work.run(CombineStep{.source = whole.matrix(),
                         .destination = squares,
                         .beta = update.beta,
                         .writes_only_lower = true,
                         .mirror = has_two ? CombineStep::Mirror::adds : CombineStep::Mirror::none,
                         .is_hermitian = update.is_hermitian});
  });
  for_each_below_diagonal(c.rows, leaf, [&](const Stairs& stairs) {
    Update product = product_of(stairs, update.a, b);
    product.alpha = update.alpha;
    product.beta = update.beta;
    work.multiply(product);
    if (!has_two) return;
    product = product_of(stairs, b, update.a);
    product.alpha = update.is_hermitian ? conjugate_of(update.alpha) : update.alpha;
    product.beta = 1;
    work.multiply(product);
  });
}

void update_lower(Work& work, const RankUpdate& update) {
  const Matrix& c = update.c;
  if (update.alpha == 0 || is_empty(update.a.matrix)) {
    return work.run(CombineStep{.source = c,
                                .destination = c,
                                .alpha = 0,
                                .beta = update.beta,
                                .writes_only_lower = true,
                                .is_hermitian = update.is_hermitian});
  }
  const std::vector leaves = leaves_for(c.rows);
  work.choose(
      {update.b ? Question::Kind::double_update : Question::Kind::update, {update.a.matrix, c}},
      static_cast<int>(leaves.size()),
      [&](int way) { update_lower(work, update, leaves.at(way)); });
}

void multiply_symmetric(Work& work, const Update& update, bool is_hermitian) {
  const Factor& a = update.a;
  if (update.alpha == 0)
    return work.run(
        CombineStep{.source = update.c, .destination = update.c, .alpha = 0, .beta = update.beta});
  const auto multiply = [&](const Stairs& stairs, const Factor& blocks, Scalar beta) {
    work.multiply({.alpha = update.alpha,
                   .a = blocks,
                   .b = update.b.with(stairs.at_cols(update.b.matrix)),
                   .beta = beta,
                   .c = stairs.at_rows(update.c),
                   .is_residual = update.is_residual});
  };
  const std::vector leaves = leaves_for(a.matrix.rows);
  work.choose({Question::Kind::symmetric, {a.matrix, update.c}}, static_cast<int>(leaves.size()),
              [&](int way) {
                for_each_diagonal(a.matrix.rows, leaves.at(way), [&](const Stairs& stairs) {
                  const ConstMatrix squares = stairs.blocks_of(a.matrix);
                  const Scratch whole(work, aligned_like(squares, squares.element));
                  work.run(CombineStep{.source = squares,
                                       .destination = whole.matrix(),
                                       .mirror = CombineStep::Mirror::fills,
                                       .is_hermitian = is_hermitian,
                                       .conjugates = a.is_conjugated});
                  multiply(stairs, {whole.matrix()}, update.beta);
                });
                for_each_below_diagonal(a.matrix.rows, leaves.at(way), [&](const Stairs& stairs) {
                  const Factor below = a.with(stairs.blocks_of(a.matrix));
                  multiply(stairs, below, 1);
                  multiply(stairs.mirrored(), below.mirrored(is_hermitian), 1);
                });
              });
}

}  // namespace polygemm::core
