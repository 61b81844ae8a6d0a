#include "interop/blas/matrices.hpp"

#include <array>
#include <cstring>

#include "core/base/overlap.hpp"
#include "interop/blas/gpu.hpp"
#include "interop/blas/owner.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::drop_in {
namespace {

ConstMatrix stored(const Call& call, const void* data, Operation operation, std::int64_t rows,
                   std::int64_t cols, std::int64_t leading) {
  if (transposes(operation)) std::swap(rows, cols);
  return {data, call.element, rows, cols, 1, leading};
}

Operand operand_of(const ConstMatrix& matrix, Operation operation) {
  const Operand laid = transposes(operation) ? transposed(matrix) : matrix;
  return conjugates(operation) ? conjugated(laid) : laid;
}

/// A factor is as likely to be misaligned as the arrays beside it.
template <class Real>
Scalar factor_at(const void* factor, Element element) {
  std::array<Real, 2> parts{};
  std::memcpy(parts.data(), factor, static_cast<std::size_t>(size_bytes(element)));
  return {parts[0], parts[1]};
}

Scalar factor_at(const void* factor, Element element) {
  return component_of(element) == Element::f32 ? factor_at<float>(factor, element)
                                               : factor_at<double>(factor, element);
}

/// Either may be in a GPU's memory, and misaligned.
void copy_matrix(const ConstMatrix& from, const Matrix& to) {
  const std::int64_t bytes = size_bytes(to.element);
  for (const void* data : {from.data, static_cast<const void*>(to.data)}) {
    const std::optional<Queue> owner = owner_of(data);
    if (!owner) continue;
    // The library has no call that only copies, but a product without terms does so. As integers,
    // the numbers keep their bits and need less alignment.
    const auto words = [&](std::int64_t count) { return count * bytes / size_bytes(Element::i32); };
    const Gpu gpu = gpu_of(*owner);
    return gemm(
        gpu.queue, 0, ConstMatrix{nullptr, Element::i8, words(to.rows), 0, 1, 1},
        ConstMatrix{nullptr, Element::i8, 0, to.cols, 1, 1}, 1,
        ConstMatrix{from.data, Element::i32, words(to.rows), to.cols, 1, words(from.col_stride)},
        Matrix{to.data, Element::i32, words(to.rows), to.cols, 1, words(to.col_stride)},
        {.backend = gpu.options.backend});
  }
  for (std::int64_t col = 0; col < to.cols; ++col) {
    std::memcpy(static_cast<std::byte*>(to.data) + col * to.col_stride * bytes,
                static_cast<const std::byte*>(from.data) + col * from.col_stride * bytes,
                static_cast<std::size_t>(to.rows * bytes));
  }
}

}  // namespace

ConstMatrix a_of(const Call& call) {
  return stored(call, call.a, call.a_operation, call.m, call.k, call.lda);
}

ConstMatrix b_of(const Call& call) {
  return stored(call, call.b, call.b_operation, call.k, call.n, call.ldb);
}

Matrix c_of(const Call& call) { return {call.c, call.element, call.m, call.n, 1, call.ldc}; }

Call block_of(Call call, const Window& window) {
  const auto [matrix, row, col] = window.first;
  const std::int64_t bytes = size_bytes(call.element);
  call.m = window.size[1];
  call.n = window.size[2];
  call.c = static_cast<char*>(call.c) + bytes * (row + col * call.ldc);
  if (!has_terms(call)) return call;
  call.a = static_cast<const char*>(call.a) +
           bytes * row * (transposes(call.a_operation) ? call.lda : 1);
  call.b = static_cast<const char*>(call.b) +
           bytes * col * (transposes(call.b_operation) ? 1 : call.ldb);
  return call;
}

bool is_aligned(const ConstMatrix& matrix) {
  const auto bytes = static_cast<unsigned>(size_bytes(component_of(matrix.element)));
  return reinterpret_cast<std::uintptr_t>(matrix.data) % bytes == 0;
}

const char* obstacle_in(const Call& call) {
  const Matrix c = c_of(call);
  if (!is_aligned(c)) return "C is misaligned";
  if (!has_terms(call)) return nullptr;
  if (!is_aligned(a_of(call)) || !is_aligned(b_of(call))) return "A or B is misaligned";
  const bool overlaps = core::overlap(c, a_of(call)) || core::overlap(c, b_of(call));
  return overlaps ? "C overlaps A or B" : nullptr;
}

void multiply(const Queue& queue, const Call& call, const Options& options) {
  // Arrays that are not read may be anything, and the library would still check them.
  Call used = call;
  if (!has_terms(call)) {
    used.a = used.b = nullptr;
    used.k = 0;
  }
  gemm(queue, has_terms(call) ? factor_at(call.alpha, call.element) : 0,
       operand_of(a_of(used), call.a_operation), operand_of(b_of(used), call.b_operation),
       factor_at(call.beta, call.element), c_of(call), options);
}

Copy::Copy(const ConstMatrix& original, bool keeps_values)
    : memory_(std::make_unique_for_overwrite<std::byte[]>(
          static_cast<std::size_t>(original.rows * original.cols * size_bytes(original.element)))),
      matrix_{memory_.get(), original.element, original.rows, original.cols, 1, original.rows} {
  if (keeps_values) copy_matrix(original, matrix_);
}

void Copy::copy_to(const Matrix& destination) const { copy_matrix(matrix_, destination); }

}  // namespace polygemm::drop_in
