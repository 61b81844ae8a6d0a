#include "interop/blas/plain_loop.hpp"

#include <complex>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <type_traits>

namespace polygemm::drop_in {
namespace {

template <class Number>
Number number_at(const void* data, std::int64_t index) {
  Number number;
  std::memcpy(&number, static_cast<const std::byte*>(data) + index * sizeof number, sizeof number);
  return number;
}

template <class Number>
Number element_at(const void* data, Operation operation, std::int64_t leading, std::int64_t row,
                  std::int64_t col) {
  const auto number =
      number_at<Number>(data, transposes(operation) ? col + row * leading : row + col * leading);
  if constexpr (!std::is_floating_point_v<Number>) {
    if (conjugates(operation)) return std::conj(number);
  }
  return number;
}

template <class Number>
void multiply_numbers(const Call& call) {
  const bool multiplies = has_terms(call);
  for (std::int64_t col = 0; col < call.n; ++col) {
    for (std::int64_t row = 0; row < call.m; ++row) {
      Number sum{};
      for (std::int64_t inner = 0; multiplies && inner < call.k; ++inner) {
        sum += element_at<Number>(call.a, call.a_operation, call.lda, row, inner) *
               element_at<Number>(call.b, call.b_operation, call.ldb, inner, col);
      }
      if (multiplies) sum *= number_at<Number>(call.alpha, 0);
      const std::int64_t index = row + col * call.ldc;
      if (reads_output(call))
        sum += number_at<Number>(call.beta, 0) * number_at<Number>(call.c, index);
      std::memcpy(static_cast<std::byte*>(const_cast<void*>(call.c)) + index * sizeof sum, &sum,
                  sizeof sum);
    }
  }
}

}  // namespace

void give_up(const Call& call, const char* cause) noexcept {
  const std::string_view stem = call.signature->name;
  std::fprintf(stderr, "polygemm: %c%.*s cannot compute its result, and has no way to say so: %s\n",
               letter_of(call.element), static_cast<int>(stem.size()), stem.data(), cause);
  std::abort();
}

void multiply_in_plain_loop(const Call& call) noexcept {
  if (changes_nothing(call)) return set_info(call, 0);
  if (call.family() != Family::general) give_up(call, "the process has no other BLAS or LAPACK");
  switch (call.element) {
    case Element::f32: return multiply_numbers<float>(call);
    case Element::f64: return multiply_numbers<double>(call);
    case Element::c32: return multiply_numbers<std::complex<float>>(call);
    default: return multiply_numbers<std::complex<double>>(call);
  }
}

}  // namespace polygemm::drop_in
