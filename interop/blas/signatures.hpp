// The routines that the drop-in gives, as data. Decoding, checking, pricing, running, passing on
// and reporting a call all read its routine's entry here.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "polygemm/routine_call.hpp"

namespace polygemm::drop_in {

/// The routines of one family have matrices of the same shapes.
enum class Family : std::uint8_t { general, update, symmetric, triangular, factorisation, solve };

/// What a call costs, in terms of its extents.
struct Work {
  int sixths_of_mnk;  ///< These two add up to its multiply-adds.
  int sixths_of_k_cubed;
  int percent_of_gemm;    ///< The rate that it reaches, beside that of a product.
  int gpu_ns_per_column;  ///< The steps that a GPU must take one after the other, for each of k.
};

/// GEMM has the most, with the lengths that Fortran passes for its strings.
inline constexpr std::size_t most_arguments = 15;

class Signature {
 public:
  /// `roles` has a letter for each argument of the Fortran routine:
  ///   s side, u triangle, t and o the operations on A and B, d diagonal, m n k extents,
  ///   x alpha, y beta, A B C matrices, a b c their leading dimensions, P pivots, I info.
  /// `outputs` names the matrices that it writes.
  constexpr Signature(std::string_view stem, std::optional<Routine> in_library, Family kind,
                      std::string_view roles, std::string_view outputs, Work cost)
      : name(stem), routine(in_library), family(kind), arguments(roles), work(cost) {
    for (std::size_t index = 0; index < roles.size(); ++index)
      positions_[slot_of(roles[index])] = static_cast<std::uint8_t>(index + 1);
    for (const char matrix : outputs) is_written_[slot_of(matrix)] = true;
  }

  /// It is counted from 1, and is zero for an argument that the routine does not have.
  [[nodiscard]] constexpr int position_of(char role) const { return positions_[slot_of(role)]; }
  [[nodiscard]] constexpr bool has(char role) const { return position_of(role) != 0; }
  [[nodiscard]] constexpr bool writes(char matrix) const { return is_written_[slot_of(matrix)]; }
  [[nodiscard]] constexpr bool is_hermitian_update() const {
    return routine == Routine::herk || routine == Routine::her2k;
  }

  std::string_view name;           ///< Without the letter of its element.
  std::optional<Routine> routine;  ///< GEMM has none.
  Family family;
  std::string_view arguments;
  Work work;

 private:
  static constexpr std::size_t slot_of(char role) { return static_cast<std::size_t>(role - 'A'); }

  std::array<std::uint8_t, 'z' - 'A' + 1> positions_{};
  std::array<bool, 3> is_written_{};
};

namespace signatures {

using enum Family;
// clang-format off
inline constexpr Signature
    gemm {"gemm",  {},             general,       "tomnkxAaBbyCc", "C",  {6,  0, 100,    0}},
    syrk {"syrk",  Routine::syrk,  update,        "utnkxAayCc",    "C",  {3,  0,  85,    0}},
    herk {"herk",  Routine::herk,  update,        "utnkxAayCc",    "C",  {3,  0,  85,    0}},
    syr2k{"syr2k", Routine::syr2k, update,        "utnkxAaBbyCc",  "C",  {6,  0,  85,    0}},
    her2k{"her2k", Routine::her2k, update,        "utnkxAaBbyCc",  "C",  {6,  0,  85,    0}},
    symm {"symm",  Routine::symm,  symmetric,     "sumnxAaBbyCc",  "C",  {6,  0,  90,    0}},
    hemm {"hemm",  Routine::hemm,  symmetric,     "sumnxAaBbyCc",  "C",  {6,  0,  90,    0}},
    trmm {"trmm",  Routine::trmm,  triangular,    "sutdmnxAaBb",   "B",  {3,  0,  85,  200}},
    trsm {"trsm",  Routine::trsm,  triangular,    "sutdmnxAaBb",   "B",  {3,  0,  70,  600}},
    potrf{"potrf", Routine::potrf, factorisation, "umAaI",         "A",  {0,  1,  50, 1200}},
    potrs{"potrs", Routine::potrs, solve,         "umnAaBbI",      "B",  {6,  0,  70, 1200}},
    posv {"posv",  Routine::posv,  solve,         "umnAaBbI",      "AB", {6,  1,  50, 2400}},
    getrf{"getrf", Routine::getrf, factorisation, "mnAaPI",        "A",  {3, -1,  45, 5000}},
    getrs{"getrs", Routine::getrs, solve,         "tmnAaPBbI",     "B",  {6,  0,  70, 1200}},
    gesv {"gesv",  Routine::gesv,  solve,         "mnAaPBbI",      "AB", {6,  2,  45, 6200}};
// clang-format on

}  // namespace signatures
}  // namespace polygemm::drop_in
