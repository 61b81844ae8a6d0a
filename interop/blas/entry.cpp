// Most calls are small and are passed on, so decoding takes few steps and no floating point.
#include "interop/blas/entry.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>

#include "interop/blas/checks.hpp"
#include "interop/blas/engine_loader.hpp"

namespace polygemm::drop_in {
namespace {

template <class Integer>
Integer integer_at(const void* address) {
  Integer value = 0;
  std::memcpy(&value, address, sizeof value);
  return value;
}

/// Fortran gives a choice as a letter in either case.
char fortran_choice(const void* address, int /*first_code*/, std::string_view /*letters*/) {
  const char letter = *static_cast<const char*>(address);
  return letter >= 'a' && letter <= 'z' ? static_cast<char>(letter - 'a' + 'A') : letter;
}

char cblas_choice(const void* address, int first_code, std::string_view letters) {
  const unsigned index = integer_at<unsigned>(address) - static_cast<unsigned>(first_code);
  return index < letters.size() ? letters[index] : '?';
}

Operation operation_of(char letter) {
  const bool exists = letter == 'N' || letter == 'T' || letter == 'C' || letter == 'R';
  return exists ? static_cast<Operation>(letter) : Operation::invalid;
}

template <auto ChoiceAt>
Call decoded(const Symbol& symbol, const Addresses& arguments) {
  const Signature& signature = *symbol.signature;
  const auto at = [&](char role) {
    return signature.has(role) ? arguments[signature.position_of(role) - 1] : nullptr;
  };
  const auto choice = [&](char role, int first_code, std::string_view letters, char otherwise) {
    return signature.has(role) ? ChoiceAt(at(role), first_code, letters) : otherwise;
  };
  const auto integer = [&](char role, std::int64_t otherwise) -> std::int64_t {
    if (!signature.has(role)) return otherwise;
    return symbol.integer_bytes == 4 ? integer_at<std::int32_t>(at(role))
                                     : integer_at<std::int64_t>(at(role));
  };
  Call call{
      .signature = &signature,
      .element = symbol.element,
      .integer_bytes = symbol.integer_bytes,
      .side = choice('s', cblas::first_side, "LR", 'L'),
      .triangle = choice('u', cblas::first_triangle, "UL", 'L'),
      .diagonal = choice('d', cblas::first_diagonal, "NU", 'N'),
      .a_operation = operation_of(choice('t', cblas::first_operation, cblas::operations, 'N')),
      .b_operation = operation_of(choice('o', cblas::first_operation, cblas::operations, 'N')),
      .m = integer('m', 0),
      .n = integer('n', 0),
      .k = integer('k', 0),
      .alpha = at('x'),
      .a = at('A'),
      .lda = integer('a', 1),
      .b = at('B'),
      .ldb = integer('b', 1),
      .beta = at('y'),
      .c = at('C'),
      .ldc = integer('c', 1),
      .pivots = at('P'),
      .info = const_cast<void*>(at('I'))};
  complete_extents(call);
  return call;
}

/// Room for a complex number.
using Factor = std::array<unsigned char, 2 * sizeof(double)>;

/// Makes a row-major call the column-major one on the transposes. Its alpha may then be in `room`.
void transpose(Call& call, Factor& room) {
  if (call.family() == Family::general) {
    std::swap(call.a_operation, call.b_operation);
    std::swap(call.a, call.b);
    std::swap(call.lda, call.ldb);
  }
  std::swap(call.m, call.n);
  if (call.signature->has('s')) call.side = call.side == 'L' ? 'R' : 'L';
  if (call.signature->has('u')) call.triangle = call.triangle == 'L' ? 'U' : 'L';
  if (call.family() != Family::update) return;
  const Operation other =
      call.signature->is_hermitian_update() ? Operation::adjoint : Operation::transpose;
  call.a_operation = call.a_operation == Operation::none ? other : Operation::none;
  if (call.signature->routine != Routine::her2k) return;
  // The last bit of a complex number is the sign of its imaginary part.
  const auto bytes = static_cast<std::size_t>(size_bytes(call.element));
  std::memcpy(room.data(), call.alpha, bytes);
  room[bytes - 1] ^= 0x80U;
  call.alpha = room.data();
}

/// The program's own BLAS may well accept the call. Returns false if nothing took it.
bool dispatch_invalid(const Call& call, const Next& next, const PassOn& pass_on) {
  if (engine().take_invalid(call, next, pass_on)) return true;
  // No state is held, as the handler of bad arguments may leave by `longjmp`.
  if (next.is_namesake) pass_on();
  return next.is_namesake;
}

}  // namespace

void from_fortran(const Symbol& symbol, const Next& next, const Addresses& arguments) {
  const auto as_it_came = [&] { next(*symbol.signature, arguments); };
  const PassOn pass_on(&as_it_came);
  const Call call = decoded<fortran_choice>(symbol, arguments);
  const char bad = first_bad_argument(call);
  if (bad == 0) return engine().dispatch(call, next, pass_on);
  if (!dispatch_invalid(call, next, pass_on)) complain_as_fortran(next.name, call, bad);
}

void from_cblas(const Symbol& symbol, const Next& next, int layout, const Addresses& arguments,
                const PassOn& pass_on) {
  Call call = decoded<cblas_choice>(symbol, arguments);
  const bool is_row_major = layout == cblas::row_major;
  const bool has_layout = is_row_major || layout == cblas::col_major;
  // Without a layout, the operations mean nothing.
  if (!has_layout) call.a_operation = Operation::invalid;
  // The choices are checked in the caller's order, and the extents in Fortran's.
  Factor alpha{};
  if (is_row_major && first_bad_choice(call) == 0) transpose(call, alpha);
  const char bad = first_bad_argument(call);
  if (bad == 0) return engine().dispatch(call, next, pass_on);
  if (!dispatch_invalid(call, next, pass_on))
    complain_as_cblas(next.name, call, has_layout ? bad : '\0', is_row_major);
}

}  // namespace polygemm::drop_in
