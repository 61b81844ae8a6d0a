// The steps that the routines other than GEMM run between their products. All take `f32`, `f64`,
// `c32` and `c64` at any strides, and every backend gives the same bits.
#pragma once

#include <cstdint>
#include <variant>

#include "polygemm/matrix.hpp"
#include "polygemm/scalar.hpp"

namespace polygemm::core {

/// The largest triangle that one step solves with or multiplies by, and the largest that it
/// factorises.
inline constexpr int most_triangle_side = 128;
POLYGEMM_HD constexpr int most_cholesky_side(Element element) {
  return element == Element::c64 ? 64 : 128;
}

/// Those steps take so many columns at a time. In a solve, each such *slab* of B's rows is added to
/// what the earlier slabs have taken from it, and only then is substituted.
inline constexpr int slab_side = 16;

/// The columns of the widest panel that one step factorises by LU.
POLYGEMM_HD constexpr int most_panel_cols(Element element) {
  return element == Element::c64 ? 16 : 32;
}

/// D = alpha S + beta D, computed in double. Neither is read if its factor is zero. They may differ
/// in precision.
struct CombineStep {
  enum class Mirror : std::uint8_t {
    none,
    fills,  ///< Only the source's lower triangle is stored, and its image stands for the other.
    adds,   ///< S is the source plus its image.
  };

  ConstMatrix source;
  Matrix destination;
  Scalar alpha = 1;
  Scalar beta = 0;
  bool writes_only_lower = false;
  Mirror mirror = Mirror::none;
  bool is_hermitian = false;  ///< The image is conjugated, and both diagonals are real.
  bool conjugates = false;    ///< The source is conjugated first.
};

/// C = alpha A B^T + beta C by plain multiply-adds, for a product so small that launches count
/// most. Unlike a GEMM kernel, it can keep to a triangle.
struct PlainProductStep {
  ConstMatrix a;
  ConstMatrix b;
  Matrix c;
  Scalar alpha = 1;
  Scalar beta = 0;
  bool conjugates_a = false;
  bool conjugates_b = false;
  bool writes_only_lower = false;
  /// As in a `CombineStep`. It `fills` A, or `adds` the image of the whole product.
  CombineStep::Mirror mirror = CombineStep::Mirror::none;
  bool is_hermitian = false;
};

/// B becomes alpha A B, or the X of A X = alpha B by substitution. A is triangular.
struct TriangleStep {
  ConstMatrix a;
  Matrix b;
  Scalar alpha = 1;
  bool solves = false;
  bool is_upper = false;
  bool is_unit = false;
  bool conjugates = false;  ///< A is conjugated first.
};

/// Where a factorisation keeps LAPACK's `info`. It is zero until the first pivot fails.
struct FirstFailure {
  std::int64_t* info;
  std::int64_t first_col;  ///< The step's first column in the whole matrix.
};

/// Overwrites the lower triangle with its Cholesky factor, unless a pivot has failed before. One
/// that fails here stays on the diagonal, with zeros below it.
struct CholeskyStep {
  Matrix a;
  FirstFailure failure;
};

/// A whole matrix's pivots, as in LAPACK.
struct PivotList {
  void* data;
  int bytes_each;
};

/// Exchanges rows `first` up to `first + count` with their pivots, in turn. A pivot that is no row
/// of the matrix is passed over.
struct SwapRowsStep {
  Matrix a;  ///< With all of the matrix's rows.
  PivotList pivots;
  std::int64_t first;
  std::int64_t count;
  bool reverses = false;  ///< The last goes first.
};

/// Factorises `cols` columns by LU with partial pivoting, from the diagonal down. Of equally large
/// pivots it takes the first.
struct PanelStep {
  /// All of the matrix's rows, in the columns where they are to be exchanged.
  Matrix a;
  std::int64_t col;  ///< Where the panel starts within those.
  int cols;
  PivotList pivots;
  FirstFailure failure;
  /// Of `panel_exchange_words`, for a GPU. It must be zeroed before a matrix's first panel.
  std::uint64_t* exchange;
};

/// A thread block of a panel takes so many rows, until a GPU can hold no more such blocks.
inline constexpr int panel_block_rows = 256;
inline constexpr int most_panel_blocks = 512;
/// What a block tells the others of its best row: its key, where it lies, and its numbers.
inline constexpr int panel_record_words = 4 + 64;

constexpr std::int64_t panel_exchange_words(std::int64_t rows) {
  const std::int64_t blocks = (rows + panel_block_rows - 1) / panel_block_rows;
  return blocks <= 1
             ? 0
             : 2 * panel_record_words * (blocks < most_panel_blocks ? blocks : most_panel_blocks);
}

/// Folds each row into the few columns of `totals`, which is `f64`. With C of those, column c gets
/// the sum or the largest of the magnitudes in the columns c, c + C and so on. NaN is the largest.
struct FoldStep {
  ConstMatrix source;
  Matrix totals;
  bool takes_largest = false;
  bool has_only_lower = false;  ///< The upper triangle is the image of the lower.
};

using RoutineStep = std::variant<CombineStep, PlainProductStep, TriangleStep, CholeskyStep,
                                 SwapRowsStep, PanelStep, FoldStep>;

/// The element that the step reads.
inline Element element_of_step(const RoutineStep& step) {
  return std::visit(
      [](const auto& own) {
        if constexpr (requires { own.source; }) {
          return own.source.element;
        } else {
          return own.a.element;
        }
      },
      step);
}

}  // namespace polygemm::core
