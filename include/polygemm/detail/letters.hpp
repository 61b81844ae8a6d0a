// The letters by which the BLAS and LAPACK name a side, a triangle, a transpose and a diagonal.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "polygemm/error.hpp"
#include "polygemm/routine_call.hpp"

namespace polygemm::detail {

/// `capitals` are in the order of the enumerators, and either case is taken.
template <class Choice>
Choice choice_of(const char* role, char letter, std::string_view capitals) {
  std::string remedy;
  for (std::size_t index = 0; index < capitals.size(); ++index) {
    if (letter == capitals[index] || letter == capitals[index] - 'A' + 'a')
      return static_cast<Choice>(index);
    remedy += index == 0 ? "" : index + 1 == capitals.size() ? " or " : ", ";
    remedy += capitals[index];
  }
  const std::string given(letter == '\0' ? 0 : 1, letter);
  throw Error(ErrorCode::invalid_argument,
              std::string(role) + " is '" + given + "'; use " + remedy);
}

inline Side side_of(char letter) { return choice_of<Side>("side", letter, "LR"); }
inline Triangle triangle_of(char letter) { return choice_of<Triangle>("uplo", letter, "LU"); }
inline Transpose transpose_of(char letter) { return choice_of<Transpose>("trans", letter, "NTC"); }
inline Diagonal diagonal_of(char letter) { return choice_of<Diagonal>("diag", letter, "NU"); }

}  // namespace polygemm::detail
