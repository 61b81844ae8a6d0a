#include "core/routes/routines/symmetric.hpp"

#include <algorithm>
#include <cstdint>

#include "core/base/overlap.hpp"
#include "core/base/tiling.hpp"
#include "core/operands/scales.hpp"

namespace polygemm::core {
namespace {

using Image = CombineStep::Mirror;

/// The squares on a diagonal, and how their other triangle is left alone.
struct Squares {
  enum class Method : std::uint8_t { plain_step, triangle_kernel, through_workspace };

  std::int64_t side;
  Method method;
};

using Method = Squares::Method;

/// The ways to try: each method on all of the diagonal, its halves, its quarters and so on. The
/// first method ignores the options, and only the last is open to every backend and arithmetic.
class Ways {
 public:
  Ways(const Work& work, std::int64_t side)
      : side_(side), methods_(work.may_multiply_plainly() ? all_methods : all_methods - 1) {
    while (side >> (sides_ - 1) >= least_side) ++sides_;
  }

  [[nodiscard]] int count() const { return methods_ * sides_; }

  [[nodiscard]] Squares at(int way) const {
    const std::int64_t side = ceil_div(side_, std::int64_t{1} << way % sides_);
    return {std::min(round_up(side, side > 4 * least_side ? least_side : 32), side_),
            static_cast<Method>(all_methods - methods_ + way / sides_)};
  }

 private:
  static constexpr std::int64_t least_side = 128;
  static constexpr int all_methods = static_cast<int>(Method::through_workspace) + 1;

  std::int64_t side_;
  int methods_;
  int sides_ = 1;
};

void update_plainly(Work& work, const RankUpdate& update, const Stairs& stairs) {
  const Factor& a = update.a;
  work.run(PlainProductStep{stairs.at_rows(a.matrix), stairs.at_cols(update.b.value_or(a).matrix),
                            stairs.blocks_of(update.c), update.alpha, update.beta, a.is_conjugated,
                            a.is_conjugated != update.is_hermitian, true,
                            update.b ? Image::adds : Image::none, update.is_hermitian});
}

Update product_of(const RankUpdate& update, const Stairs& stairs, const Factor& first,
                  const Factor& second) {
  return {update.alpha, first.with(stairs.at_rows(first.matrix)),
          second.with(stairs.at_cols(second.matrix)).mirrored(update.is_hermitian), update.beta,
          stairs.blocks_of(update.c)};
}

void update_through_workspace(Work& work, const RankUpdate& update, const Stairs& stairs) {
  Update product = product_of(update, stairs, update.a, update.b.value_or(update.a));
  const Matrix squares = product.c;
  const Scratch whole(work, aligned_like(squares, squares.element));
  product.beta = 0;
  product.c = whole.matrix();
  product.needs_only_lower = !update.b;
  work.multiply(product);
  work.run(CombineStep{.source = whole.matrix(),
                       .destination = squares,
                       .beta = update.beta,
                       .writes_only_lower = true,
                       .mirror = update.b ? Image::adds : Image::none,
                       .is_hermitian = update.is_hermitian});
}

void update_in_place(Work& work, const RankUpdate& update, const Stairs& stairs,
                     StoredHalf half = {}) {
  Update product = product_of(update, stairs, update.a, update.b.value_or(update.a));
  product.half = half;
  work.multiply(product);
  if (!update.b) return;
  Update image = product_of(update, stairs, *update.b, update.a);
  if (update.is_hermitian) image.alpha = conjugate_of(image.alpha);
  image.beta = 1;
  image.half = half;
  work.multiply(image);
}

void update_with(Work& work, const RankUpdate& update, Squares squares) {
  const Matrix& c = update.c;
  for_each_diagonal(c.cols, squares.side, [&](const Stairs& stairs) {
    switch (squares.method) {
      case Method::plain_step: return update_plainly(work, update, stairs);
      case Method::triangle_kernel:
        return update_in_place(work, update, stairs, {StoredHalf::Of::output, update.is_hermitian});
      case Method::through_workspace: return update_through_workspace(work, update, stairs);
    }
  });
  for_each_below_diagonal(c.cols, squares.side,
                          [&](const Stairs& stairs) { update_in_place(work, update, stairs); });
}

void multiply_with(Work& work, const Update& update, bool is_hermitian, Squares squares) {
  const Factor& a = update.a;
  const auto multiply = [&](const Stairs& stairs, const Factor& blocks, Scalar beta,
                            StoredHalf half = {}) {
    work.multiply({.alpha = update.alpha,
                   .a = blocks,
                   .b = update.b.with(stairs.at_cols(update.b.matrix)),
                   .beta = beta,
                   .c = stairs.at_rows(update.c),
                   .half = half});
  };
  for_each_diagonal(a.matrix.rows, squares.side, [&](const Stairs& stairs) {
    const ConstMatrix stored = stairs.blocks_of(a.matrix);
    if (squares.method == Method::triangle_kernel)
      return multiply(stairs, a.with(stored), update.beta,
                      {StoredHalf::Of::first_operand, is_hermitian});
    if (squares.method == Method::plain_step) {
      return work.run(PlainProductStep{stored, transposed(stairs.at_cols(update.b.matrix)),
                                       stairs.at_rows(update.c), update.alpha, update.beta,
                                       a.is_conjugated, update.b.is_conjugated, false, Image::fills,
                                       is_hermitian});
    }
    const Scratch whole(work, aligned_like(stored, stored.element));
    work.run(CombineStep{.source = stored,
                         .destination = whole.matrix(),
                         .mirror = Image::fills,
                         .is_hermitian = is_hermitian,
                         .conjugates = a.is_conjugated});
    multiply(stairs, {whole.matrix()}, update.beta);
  });
  for_each_below_diagonal(a.matrix.rows, squares.side, [&](const Stairs& stairs) {
    const Factor below = a.with(stairs.blocks_of(a.matrix));
    multiply(stairs, below, 1);
    multiply(stairs.mirrored(), below.mirrored(is_hermitian), 1);
  });
}

}  // namespace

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
  const Ways ways(work, c.rows);
  work.choose(
      {update.b ? Question::Kind::double_update : Question::Kind::update, {update.a.matrix, c}},
      ways.count(), [&](int way) { update_with(work, update, ways.at(way)); });
}

void multiply_symmetric(Work& work, const Update& update, bool is_hermitian) {
  if (update.alpha == 0)
    return work.run(
        CombineStep{.source = update.c, .destination = update.c, .alpha = 0, .beta = update.beta});
  const Ways ways(work, update.c.rows);
  work.choose({Question::Kind::symmetric, {update.a.matrix, update.c}}, ways.count(),
              [&](int way) { multiply_with(work, update, is_hermitian, ways.at(way)); });
}

}  // namespace polygemm::core
