#include "core/routes/non_finite_operands.hpp"

#include <tuple>

#include "core/base/text.hpp"
#include "core/convert/non_finite.hpp"
#include "core/operands/sparsity.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::core {
namespace {

Source numbers_of_a(const Problem& problem) { return source_of(kept_part(problem.a)); }
Source numbers_of_b(const Problem& problem) { return source_of(kept_part(transposed(problem.b))); }

}  // namespace

void require_finite_for_integers(const Placement& placement, const Problem& problem,
                                 const Request& request) {
  if (problem.d.element != Element::i32) return;
  constexpr const char* remedy = "nor can an i32 D, so use a floating-point output";
  if (hides_non_finite(request.a))
    require_finite(placement, numbers_of_a(problem), "A", KAxis::along_rows, request.a.used,
                   remedy);
  if (hides_non_finite(request.b))
    require_finite(placement, numbers_of_b(problem), "B", KAxis::down_columns, request.b.used,
                   remedy);
}

void mark_product(const Placement& placement, const Problem& problem, const Request& request) {
  const Matrix& d = problem.d;
  if (d.element == Element::i32) return;
  const auto mark = [&](const Source& source, const Matrix& lines) {
    mark_rows(placement, source, lines, detail::encode(d.element, canonical(detail::quiet_nan())));
  };
  if (hides_non_finite(request.a)) mark(numbers_of_a(problem), d);
  if (hides_non_finite(request.b)) mark(numbers_of_b(problem), transposed(d));
}

void describe_finite_checks(const Request& request, Plan& plan) {
  for (const auto& [role, line, operand] :
       {std::tuple{'A', "row", &request.a}, {'B', "column", &request.b}}) {
    if (!hides_non_finite(*operand)) continue;
    add_step(plan, {PlanStep::Kind::check_finite,
                    request.output == Element::i32
                        ? text("check ", role, ": wait to see that it is finite, since D is i32")
                        : text("mark D: write NaN where a ", line, " of ", role, " is not finite"),
                    role});
  }
}

}  // namespace polygemm::core
