#include "interop/blas/matrices.hpp"

#include <array>
#include <cstring>

#include "core/base/overlap.hpp"
#include "interop/blas/gpu.hpp"
#include "interop/blas/owner.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::drop_in {
namespace {

Transpose transpose_of(Operation operation) {
  if (operation == Operation::none) return Transpose::none;
  return operation == Operation::adjoint ? Transpose::adjoint : Transpose::transpose;
}

/// A factor is as likely to be misaligned as the arrays beside it.
template <class Real>
Scalar parts_at(const void* factor, Element element) {
  std::array<Real, 2> parts{};
  std::memcpy(parts.data(), factor, static_cast<std::size_t>(size_bytes(element)));
  return {parts[0], parts[1]};
}

Scalar alpha_of(const Call& call) {
  if (!has_terms(call)) return 0;
  return call.signature->has('x') ? factor_at(call.alpha, call.alpha_element()) : 1;
}

Scalar beta_of(const Call& call) {
  return call.signature->has('y') ? factor_at(call.beta, call.beta_element()) : 0;
}

/// Arrays that are not read may be anything, and the library would still check them.
Call with_used_arrays(const Call& call) {
  Call used = call;
  for (const Role& role : roles) {
    if (!is_used(call, role.letter)) used.*role.data = nullptr;
  }
  if (!has_terms(call) && call.signature->has('k')) used.k = 0;
  return used;
}

/// Either may be in a GPU's memory, and misaligned.
void copy_matrix(const ConstMatrix& from, const Matrix& to, char only) {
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
    const std::int64_t first = only == 'L' ? col : 0;
    const std::int64_t end = only == 'U' ? col + 1 : to.rows;
    std::memcpy(static_cast<std::byte*>(to.data) + (first + col * to.col_stride) * bytes,
                static_cast<const std::byte*>(from.data) + (first + col * from.col_stride) * bytes,
                static_cast<std::size_t>((end - first) * bytes));
  }
}

}  // namespace

Operand operand_of(const ConstMatrix& matrix, Operation operation) {
  const Operand laid = transposes(operation) ? transposed(matrix) : matrix;
  return conjugates(operation) ? conjugated(laid) : laid;
}

Scalar factor_at(const void* factor, Element element) {
  if (element == Element::f16) {
    std::uint16_t code = 0;
    std::memcpy(&code, factor, sizeof code);
    return detail::decode(element, code);
  }
  return component_of(element) == Element::f32 ? parts_at<float>(factor, element)
                                               : parts_at<double>(factor, element);
}

Matrix matrix_of(const Call& call, const Role& role) {
  const auto [rows, cols] = extents_of(call, role.letter);
  return {const_cast<void*>(call.*role.data), call.element, rows, cols, 1, call.*role.leading};
}

char triangle_of(const Call& call, const Role& role) {
  const char square = call.family() == Family::update ? 'C' : 'A';
  return call.signature->has('u') && role.letter == square ? call.triangle : '\0';
}

Call block_of(Call call, const Window& window) {
  const auto [matrix, row, col] = window.first;
  const std::int64_t bytes = size_bytes(call.element);
  call.m = window.size[1];
  call.n = window.size[2];
  call.c = static_cast<const char*>(call.c) + bytes * (row + col * call.ldc);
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
  for (const Role& role : roles) {
    if (!is_used(call, role.letter)) continue;
    const Matrix matrix = matrix_of(call, role);
    if (!is_aligned(matrix)) return "a matrix is misaligned";
    for (const Role& other : roles) {
      if (&other != &role && call.signature->writes(other.letter) &&
          core::overlap(matrix, matrix_of(call, other)))
        return "the result overlaps another matrix";
    }
  }
  return nullptr;
}

RoutineCall routine_of(const Call& call) {
  const Call used = with_used_arrays(call);
  const auto& [a, b, c] = roles;
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only GEMM has none, and never comes here.
  RoutineCall whole{.routine = call.signature->routine.value(),
                    .side = call.side == 'L' ? Side::left : Side::right,
                    .triangle = call.triangle == 'L' ? Triangle::lower : Triangle::upper,
                    .transpose = transpose_of(call.a_operation),
                    .diagonal = call.diagonal == 'U' ? Diagonal::unit : Diagonal::stored,
                    .alpha = alpha_of(call),
                    .a = matrix_of(used, a),
                    .b = matrix_of(used, b),
                    .beta = beta_of(call),
                    .c = matrix_of(used, c)};
  whole.pivots.data = call.pivots;
  whole.pivots.bytes_each = call.integer_bytes;
  return whole;
}

void compute(const Queue& queue, const Call& call, const Options& options) {
  if (call.signature->routine)
    return set_info(call, run_routine(queue, routine_of(call), options).info);
  const Call used = with_used_arrays(call);
  const auto& [a, b, c] = roles;
  gemm(queue, alpha_of(call), operand_of(matrix_of(used, a), call.a_operation),
       operand_of(matrix_of(used, b), call.b_operation), beta_of(call), matrix_of(used, c),
       options);
}

Copy::Copy(const ConstMatrix& original, bool keeps_values, char only)
    : memory_(std::make_unique_for_overwrite<std::byte[]>(
          static_cast<std::size_t>(original.rows * original.cols * size_bytes(original.element)))),
      matrix_{memory_.get(), original.element, original.rows, original.cols, 1, original.rows},
      only_(only) {
  // A GPU copies both triangles back, so the other one must keep its values.
  if (keeps_values || only != 0) copy_matrix(original, matrix_, only);
}

void Copy::copy_to(const Matrix& destination) const { copy_matrix(matrix_, destination, only_); }

}  // namespace polygemm::drop_in
