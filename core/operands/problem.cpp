#include "core/operands/problem.hpp"

#include <cmath>
#include <cstdint>

#include <limits>
#include <tuple>
#include <utility>

#include "core/base/text.hpp"
#include "core/operands/validation.hpp"

namespace polygemm::core {
namespace {

constexpr std::size_t workspace_alignment_bytes = 256;
constexpr double largest_workspace_bytes = 0x1p52;

void validate_used_format(const char* role, const Format& format) {
  validate_format(role, format);
  if (format.element == Element::i32) {
    throw_unsupported(
        role, " is i32, which no kernel multiplies; name the format i8, u8 or f64 to convert it");
  }
}

void validate_output(const char* role, const ConstMatrix& matrix) {
  validate_matrix(role, matrix);
  for (const Element allowed : {Element::f32, Element::f16, Element::bf16, Element::f64,
                                Element::i32, Element::c32, Element::c64}) {
    if (matrix.element == allowed) return;
  }
  throw_unsupported(
      role, " is ", name(matrix.element),
      "; it must be f32, f16, bf16, f64, i32, c32 or c64, or a separate D that is quantised");
}

void validate_extents(const Problem& problem) {
  const ConstMatrix& a = problem.a.values;
  const ConstMatrix& b = problem.b.values;
  const ConstMatrix d = problem.d;
  if (a.cols != b.rows) {
    throw_invalid_argument(
        "A is ", shape_of(a), " and B is ", shape_of(b),
        ", but A's columns must match B's rows; transpose an operand that is stored the other "
        "way");
  }
  if (d.rows != a.rows || d.cols != b.cols) {
    throw_invalid_argument("D is ", shape_of(d), ", but the product of A and B is ", a.rows, "x",
                           b.cols);
  }
  const ConstMatrix& c = problem.beta == 0 ? d : problem.c;
  if (c.rows != d.rows || c.cols != d.cols) {
    throw_invalid_argument("C is ", shape_of(c), ", but must be ", d.rows, "x", d.cols, " as D is");
  }
  for (const auto& [role, input] : {std::pair{"A", a}, {"B", b}, {"C", c}}) {
    if (input.batch != 1 && input.batch != d.batch) {
      throw_invalid_argument(role, " is a batch of ", input.batch, " and D of ", d.batch,
                             "; an input must have D's count, or one matrix for all");
    }
  }
}

void validate_integer_output(const Problem& problem, const Options& options) {
  for (const Format& format : {a_format_of(problem, options), b_format_of(problem, options)}) {
    if (!is_integer(format.element) || format.scaled()) {
      throw_invalid_argument("D is i32, which needs unscaled integer operands, but one is ",
                             to_string(format), "; use a floating-point output");
    }
  }
  for (const auto& [role, value] :
       {std::pair{"alpha", problem.alpha.real}, {"beta", problem.beta.real}}) {
    if (value != std::rint(value) || std::abs(value) > std::numeric_limits<std::int32_t>::max()) {
      throw_invalid_argument(
          role, " is ", value,
          ", but an i32 output needs a 32-bit integer; use a floating-point output");
    }
  }
  if (problem.beta != 0 && problem.c.element != Element::i32) {
    throw_invalid_argument("C is ", name(problem.c.element), ", but must be i32 as D is");
  }
}

void require_all_real(const Problem& problem, const Options& options) {
  const auto require = [&](const char* role, bool holds) {
    if (holds) return;
    throw_invalid_argument(role, " is complex, but D is ", name(problem.d.element),
                           "; make D c32 or c64");
  };
  require("A", !is_complex(problem.a.format.element) &&
                   !is_complex(a_format_of(problem, options).element));
  require("B", !is_complex(problem.b.format.element) &&
                   !is_complex(b_format_of(problem, options).element));
  require("C", problem.beta == 0 || !is_complex(problem.c.element));
  require("alpha", problem.alpha.imag == 0);
  require("beta", problem.beta.imag == 0);
}

void validate_complex_output(const Problem& problem, const Options& options) {
  bool has_complex = false;
  for (const auto& [role, stored, used] :
       {std::tuple{"A", problem.a.format, a_format_of(problem, options)},
        {"B", problem.b.format, b_format_of(problem, options)}}) {
    has_complex = has_complex || is_complex(stored.element) || is_complex(used.element);
    if (stored.scaled() || used.scaled() || (used != stored && size_bytes(used.element) < 2)) {
      throw_unsupported(
          role, " is ", to_string(stored), used == stored ? "" : " rounded to " + to_string(used),
          ", but a complex product takes no scales, and rounds only to floats of 16 bits or more");
    }
  }
  if (!has_complex) {
    throw_invalid_argument(
        "D is ", name(problem.d.element),
        ", but A and B are real; use a real output, or name the format c32 or c64 for them");
  }
  if (problem.beta != 0 && !is_complex(problem.c.element))
    throw_invalid_argument("C is ", name(problem.c.element), ", but must be complex as D is");
}

}  // namespace

Format a_format_of(const Problem& problem, const Options& options) {
  return options.a_format.value_or(options.operands.value_or(problem.a.format));
}

Format b_format_of(const Problem& problem, const Options& options) {
  return options.b_format.value_or(options.operands.value_or(problem.b.format));
}

bool has_sparsity(const Problem& problem, const Options& options) {
  return problem.a.format.sparse() || problem.b.format.sparse() ||
         a_format_of(problem, options).sparse() || b_format_of(problem, options).sparse();
}

void validate_description(const Problem& problem, const Options& options) {
  validate_used_format("A", a_format_of(problem, options));
  validate_used_format("B", b_format_of(problem, options));
  validate_operand("A", problem.a, KAxis::along_rows);
  validate_operand("B", problem.b, KAxis::down_columns);
  if (const Rotation a = problem.a.rotation, b = problem.b.rotation; a != b) {
    throw_invalid_argument("A was rotated in groups of ", a.size, " with the seed ", a.seed,
                           ", and B in groups of ", b.size, " with the seed ", b.seed,
                           ", which would change the product; quantise both with one rotation");
  }
  validate_output("D", problem.d);
  if (problem.beta != 0) validate_output("C", problem.c);
  validate_extents(problem);
  validate_writable("D", problem.d);
  (is_complex(problem.d.element) ? validate_complex_output : require_all_real)(problem, options);
  if (problem.d.element == Element::i32) validate_integer_output(problem, options);
}

ConstMatrix checked_workspace(const Workspace& workspace) {
  if (workspace.data == nullptr) return {};
  if (reinterpret_cast<std::uintptr_t>(workspace.data) % workspace_alignment_bytes != 0) {
    throw_invalid_argument("the workspace starts at ", workspace.data, ", but must be aligned to ",
                           workspace_alignment_bytes, " bytes");
  }
  if (static_cast<double>(workspace.bytes) > largest_workspace_bytes) {
    throw_invalid_argument("the workspace has a pointer but no size; set its length in bytes");
  }
  return {workspace.data, Element::u8, 1, static_cast<std::int64_t>(workspace.bytes), 0, 1};
}

void validate_memory(const Problem& problem, const Workspace& workspace) {
  const bool multiplies = problem.alpha != 0;
  const Named a{"A", multiplies ? problem.a : Operand{}};
  const Named b{"B", multiplies ? problem.b : Operand{}};
  const Named d{"D", problem.d};
  const bool c_is_separate =
      problem.beta != 0 && without_unused_strides(problem.c) != without_unused_strides(problem.d);
  const Named c{"C", c_is_separate ? problem.c : ConstMatrix{}};
  require_present({a, b, c, d});
  require_apart(d, {a, b, c});
  if (workspace.data != nullptr)
    require_apart({"the workspace", checked_workspace(workspace)}, {a, b, c, d});
}

}  // namespace polygemm::core
