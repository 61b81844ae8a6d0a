// Batches whose matrices lie anywhere, and groups of products that differ in size. Their lists are
// in memory that the call's queue reaches. docs/batches.md has the rules.
#pragma once

#include <concepts>
#include <cstdint>

#include "polygemm/format.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm {

/// Matrices of one shape. Any ordinary matrix, or strided batch, converts to this.
template <class Void>
struct BasicBatch {
  Void* const* pointers = nullptr;  ///< To each matrix, if `is_listed`.
  BasicMatrix<Void> matrices;       ///< If `is_listed`, without a pointer or a batch stride.
  bool is_listed = false;
  bool is_conjugated = false;

  constexpr BasicBatch(Void* const* list, const BasicMatrix<Void>& shape)
      : pointers(list), matrices(shape), is_listed(true) {}
  template <class Other>
    requires std::convertible_to<Other*, Void*>
  constexpr BasicBatch(const BasicMatrix<Other>& strided) : matrices(strided) {}
  template <std::same_as<void> Mutable>
  constexpr BasicBatch(const BasicBatch<Mutable>& other)
      : pointers(other.pointers),
        matrices(other.matrices),
        is_listed(other.is_listed),
        is_conjugated(other.is_conjugated) {}
};

using Batch = BasicBatch<void>;
using ConstBatch = BasicBatch<const void>;

/// For A or B. It leaves real matrices as they are.
template <class Void>
constexpr ConstBatch conjugated(const BasicBatch<Void>& batch) {
  ConstBatch result = batch;
  result.is_conjugated = is_complex(batch.matrices.element) && !batch.is_conjugated;
  return result;
}

struct MatrixShape {
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t row_stride;
  std::int64_t col_stride;
};

template <class T>
auto by_pointers(T* const* pointers, std::int64_t count, const MatrixShape& shape) {
  using Void = std::conditional_t<std::is_const_v<T>, const void, void>;
  return BasicBatch<Void>(
      reinterpret_cast<Void* const*>(pointers),
      {nullptr, element_of<T>, shape.rows, shape.cols, shape.row_stride, shape.col_stride, count});
}

template <class T>
struct Strided {
  T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t col_stride = 0;
};

/// C = alpha scale A B + beta C, where A is m x k and B is k x n. A kernel may fill it in.
template <class Input, class Output = Input>
struct Group {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Strided<const Input> a{};
  Strided<const Input> b{};
  Strided<Output> c{};
  double scale = 1;
};

/// Chooses the kernel. Groups of any other size are still right.
struct TypicalSize {
  std::int64_t m = 256;
  std::int64_t n = 256;
  std::int64_t k = 256;
};

/// The FP32 scales of each group's A, or of its B. They are oriented as their values are.
struct GroupScales {
  Format format{};  ///< Such as `e4m3.per_row()`. The operand has no scales unless this has.
  const Strided<const float>* list = nullptr;  ///< One entry for each group.
};

struct Groups {
  const void* list = nullptr;  ///< Of `Group<Input, Output>`, which have these elements.
  std::int64_t count = 0;
  Element input = Element::f32;
  Element output = Element::f32;
  TypicalSize typical{};
  bool conjugates_a = false;  ///< These two hold for every group.
  bool conjugates_b = false;
  GroupScales a_scales{};
  GroupScales b_scales{};
};

template <class Input, class Output>
constexpr Groups groups(const Group<Input, Output>* list, std::int64_t count,
                        const TypicalSize& typical = {}) {
  return {list, count, element_of<Input>, element_of<Output>, typical};
}

/// For each group, the row at which it ends and the next one starts.
struct RowOffsets {
  const void* data;
  int bytes_each;

  template <std::signed_integral Integer>
    requires(sizeof(Integer) == 4 || sizeof(Integer) == 8)
  constexpr RowOffsets(const Integer* offsets) : data(offsets), bytes_each(sizeof(Integer)) {}
};

/// The memory that `divide_rows` needs for the lists of `count` groups.
constexpr std::int64_t divided_rows_bytes(std::int64_t count) {
  return (count + 1) * std::int64_t{sizeof(Group<void>) + 2 * sizeof(Strided<const float>)};
}

}  // namespace polygemm
