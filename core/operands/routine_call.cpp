#include "core/operands/routine_call.hpp"

#include <algorithm>
#include <string_view>

#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/call.hpp"
#include "core/operands/validation.hpp"

namespace polygemm::core {
namespace {

enum class Family : std::uint8_t { update, symmetric, triangular, solver };

struct RoutineRow {
  std::string_view name;
  Family family;
  /// For A, B, C and the pivots: r if it is read, w if it is written, u if both, and - if neither.
  std::string_view access;
  char triangular;  ///< The matrix that has only one triangle.
  bool factorises = false;
};

// In the order of `Routine`.
constexpr auto routine_rows = std::to_array<RoutineRow>({
    {"syrk", Family::update, "r-u-", 'C'},
    {"herk", Family::update, "r-u-", 'C'},
    {"syr2k", Family::update, "rru-", 'C'},
    {"her2k", Family::update, "rru-", 'C'},
    {"symm", Family::symmetric, "rru-", 'A'},
    {"hemm", Family::symmetric, "rru-", 'A'},
    {"trmm", Family::triangular, "ru--", 'A'},
    {"trsm", Family::triangular, "ru--", 'A'},
    {"potrf", Family::solver, "u---", 'A', true},
    {"potrs", Family::solver, "ru--", 'A'},
    {"posv", Family::solver, "uu--", 'A', true},
    {"getrf", Family::solver, "u--w", 0, true},
    {"getrs", Family::solver, "ru-r", 0},
    {"gesv", Family::solver, "uu-w", 0, true},
    {"posv_mixed", Family::solver, "urw-", 'A', true},
    {"gesv_mixed", Family::solver, "urww", 0, true},
});
static_assert(routine_rows.size() == static_cast<std::size_t>(Routine::gesv_mixed) + 1);

const RoutineRow& row_of(Routine routine) {
  const auto index = static_cast<std::size_t>(routine);
  if (index >= routine_rows.size()) throw_invalid_argument("there is no routine ", index);
  return routine_rows[index];
}

bool is_mixed(Routine routine) {
  return routine == Routine::posv_mixed || routine == Routine::gesv_mixed;
}

bool is_hermitian_update(Routine routine) {
  return routine == Routine::herk || routine == Routine::her2k;
}

void require_shape(const RoutineCall& call, const Use& use, std::int64_t rows, std::int64_t cols,
                   const Use& because_of) {
  if (use.matrix.rows == rows && use.matrix.cols == cols) return;
  throw_invalid_argument(use.role, " is ", shape_of(use.matrix), ", but ",
                         row_of(call.routine).name, " needs it to be ", rows, "x", cols,
                         &use == &because_of
                             ? ""
                             : text(", as ", because_of.role, " is ", shape_of(because_of.matrix)));
}

void validate_shapes(const RoutineCall& call, const Uses& uses) {
  const auto& [a, b, c, pivots] = uses;
  const RoutineRow& row = row_of(call.routine);
  const bool has_b = row.access[1] != '-';
  if (row.family == Family::update) {
    const std::int64_t side = call.transpose == Transpose::none ? call.a.rows : call.a.cols;
    require_shape(call, c, side, side, a);
    if (has_b) require_shape(call, b, call.a.rows, call.a.cols, a);
    return;
  }
  if (call.routine != Routine::getrf) require_shape(call, a, call.a.rows, call.a.rows, a);
  const bool is_right = row.family != Family::solver && call.side == Side::right;
  if (has_b)
    require_shape(call, b, is_right ? call.b.rows : call.a.rows,
                  is_right ? call.a.rows : call.b.cols, a);
  if (row.access[2] != '-') require_shape(call, c, call.b.rows, call.b.cols, b);
}

void validate_pivots(const RoutineCall& call, const ConstMatrix& column) {
  const Pivots& pivots = call.pivots;
  if (pivots.bytes_each != 4 && pivots.bytes_each != 8)
    throw_invalid_argument("the pivots have ", pivots.bytes_each, " bytes each; use 4 or 8");
  if (pivots.count >= 0 && pivots.count < column.rows) {
    throw_invalid_argument("there are ", pivots.count, " pivots, but A is ", shape_of(call.a),
                           ", so it has ", column.rows);
  }
  if (reinterpret_cast<std::uintptr_t>(pivots.data) % pivots.bytes_each != 0)
    throw_invalid_argument("the pivots start at ", pivots.data,
                           ", which is not a multiple of their size");
  constexpr std::int64_t most_rows = (std::int64_t{1} << 31) - (1 << 20);
  if (call.a.rows > most_rows)
    throw_unsupported("A has ", call.a.rows, " rows, and LU takes up to ", most_rows);
}

void validate_choices(const RoutineCall& call) {
  const RoutineRow& row = row_of(call.routine);
  if (call.side > Side::right || call.triangle > Triangle::upper ||
      call.transpose > Transpose::adjoint || call.diagonal > Diagonal::unit)
    throw_invalid_argument(row.name,
                           " has a side, triangle, transpose or diagonal that does not exist");
  const bool has_complex = is_complex(call.a.element);
  const bool is_hermitian = is_hermitian_update(call.routine);
  if (row.family == Family::update && has_complex &&
      call.transpose == (is_hermitian ? Transpose::transpose : Transpose::adjoint)) {
    throw_invalid_argument(row.name, " of complex numbers takes A as it is or its ",
                           is_hermitian ? "adjoint" : "transpose", ", and not its ",
                           is_hermitian ? "transpose" : "adjoint");
  }
  if (row.family == Family::solver) return;
  if (call.alpha.imag != 0 && (!has_complex || call.routine == Routine::herk))
    throw_invalid_argument("alpha is complex, but ", row.name, " of ", name(call.a.element),
                           " needs a real one");
  if (call.beta.imag != 0 && row.family != Family::triangular && (!has_complex || is_hermitian))
    throw_invalid_argument("beta is complex, but ", row.name, " of ", name(call.a.element),
                           " needs a real one");
}

}  // namespace

Uses uses_of(const RoutineCall& call) {
  const RoutineRow& row = row_of(call.routine);
  const ConstMatrix pivots{call.pivots.data,
                           call.pivots.bytes_each == 8 ? Element::f64 : Element::i32,
                           std::min(call.a.rows, call.a.cols),
                           1,
                           1,
                           1};
  Uses uses{{{"A", call.a},
             {"B", call.b},
             {is_mixed(call.routine) ? "X" : "C", call.c},
             {"the list of pivots", pivots}}};
  for (std::size_t index = 0; index < uses.size(); ++index) {
    Use& use = uses.at(index);
    const char access = row.access[index];
    const bool is_ignored =
        row.family != Family::solver && (index == 2 ? call.beta : call.alpha) == 0;
    use.is_read = (access == 'r' || access == 'u') && !is_ignored;
    use.is_written = access == 'w' || access == 'u';
    if (access == '-') use.matrix = {};
    if (row.triangular == "ABC-"[index]) use.only = call.triangle;
  }
  return uses;
}

RoutineCall with_matrices(RoutineCall call, const std::array<ConstMatrix, 4>& matrices) {
  call.a = matrices[0];
  call.b = matrices[1];
  call.c = matrices[2];
  call.pivots.data = matrices[3].data;
  return call;
}

bool factorises(Routine routine) { return row_of(routine).factorises; }

bool changes_nothing(const RoutineCall& call) {
  const Family family = row_of(call.routine).family;
  if (family == Family::update || family == Family::symmetric)
    return is_empty(call.c) || ((call.alpha == 0 || is_empty(call.a)) && call.beta == 1);
  return is_empty(factorises(call.routine) ? call.a : call.b);
}

RoutineCall form_of(RoutineCall call) {
  const Problem factors =
      form_of(Call{{.alpha = call.alpha, .a = {}, .b = {}, .beta = call.beta, .c = {}, .d = {}}})
          .problem;
  call.alpha = factors.alpha;
  call.beta = factors.beta;
  const Uses uses = uses_of(call);
  std::array<ConstMatrix, 4> matrices;
  std::ranges::transform(uses, matrices.begin(), [](Use use) {
    use.matrix.data = alignment_of(use.matrix.data, 1);
    return use.matrix;
  });
  return with_matrices(call, matrices);
}

void validate_routine(const RoutineCall& call, const Options& options) {
  const RoutineRow& row = row_of(call.routine);
  const Uses uses = uses_of(call);
  const Element component = component_of(call.a.element);
  if (component != Element::f64 && (component != Element::f32 || is_mixed(call.routine))) {
    throw_unsupported("A is ", name(call.a.element), ", but ", row.name, " takes ",
                      is_mixed(call.routine) ? "f64 or c64" : "f32, f64, c32 or c64");
  }
  for (std::size_t index = 0; index < 3; ++index) {
    const Use& use = uses.at(index);
    if (row.access[index] == '-') continue;
    validate_matrix(use.role, use.matrix);
    if (use.matrix.element != call.a.element) {
      throw_unsupported(use.role, " is ", name(use.matrix.element), " and A is ",
                        name(call.a.element), ", but ", row.name, " needs one element for all");
    }
    if (use.matrix.batch != 1)
      throw_unsupported(use.role, " is a batch of ", use.matrix.batch, ", but ", row.name,
                        " takes single matrices");
    if (use.is_written) validate_writable(use.role, use.matrix);
  }
  validate_choices(call);
  validate_shapes(call, uses);
  if (row.access[3] != '-') validate_pivots(call, uses[3].matrix);
  if (options.epilogue != EpilogueOptions{}) throw_unsupported(row.name, " takes no epilogue");
  // The options are those of a product, even if this call turns out to need none.
  const Matrix one{nullptr, call.a.element, 1, 1};
  validate_description({1, one, one, 0, one, one}, options);
  for (const auto& format : {options.operands, options.a_format, options.b_format}) {
    if (format) require_dense("an operand of a routine", *format);
  }
}

void validate_routine_memory(const RoutineCall& call, const Workspace& workspace) {
  const Uses uses = uses_of(call);
  const Named lent{"the workspace", checked_workspace(workspace)};
  for (const Use& use : uses) {
    if (!use.is_read && !use.is_written) continue;
    const Named named{use.role, use.matrix};
    require_present({named});
    require_apart(lent, {named});
    for (const Use& other : uses) {
      if (&other != &use && other.is_written) require_apart({other.role, other.matrix}, {named});
    }
  }
}

}  // namespace polygemm::core

std::string polygemm::to_string(Routine routine) { return std::string(core::row_of(routine).name); }
