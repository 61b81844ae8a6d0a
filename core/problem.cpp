#include "core/problem.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <utility>

#include "core/overlap.hpp"
#include "core/text.hpp"

namespace polygemm::core {
namespace {

using Named = std::pair<const char*, ConstMatrix>;

constexpr std::size_t workspace_alignment_bytes = 256;
// Far beyond any memory, and low enough that no count of bytes or offset can overflow.
constexpr double most_elements = 0x1p52;

std::string shape_of(const ConstMatrix& matrix) {
  const std::string shape = text(matrix.rows, "x", matrix.cols);
  return matrix.batch == 1 ? shape : text(matrix.batch, " matrices of ", shape);
}

void validate_matrix(const char* role, const ConstMatrix& matrix) {
  const int bytes = size_bytes(matrix.element);
  if (bytes == 0 || traits(matrix.element).encoding == Encoding::complex_pair) {
    refuse(role, " is stored as ", name(matrix.element),
           ", but this release reads only real elements of a byte or more");
  }
  double count = 1;
  double reach = 0;
  for (const auto& [extent, stride] :
       {std::pair{matrix.rows, matrix.row_stride}, std::pair{matrix.cols, matrix.col_stride},
        std::pair{matrix.batch, matrix.batch_stride}}) {
    if (extent < 0) reject(role, " is ", shape_of(matrix), "; extents cannot be negative");
    if (stride < 0) reject(role, " has the stride ", stride, "; strides cannot be negative");
    count *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    if (extent > 1) reach += static_cast<double>(extent - 1) * static_cast<double>(stride);
  }
  if (count > most_elements || reach > most_elements) {
    reject(role, " is ", shape_of(matrix),
           " and spans more than 2^52 elements; check its extents "
           "and strides");
  }
  if (reinterpret_cast<std::uintptr_t>(matrix.data) % static_cast<unsigned>(bytes) != 0) {
    reject(role, " starts at ", matrix.data, ", which is not a multiple of the ", bytes,
           " bytes of an ", name(matrix.element));
  }
}

void validate_format(const char* role, const Format& format) {
  const char* missing = nullptr;
  if (traits(format.element).encoding == Encoding::complex_pair) {
    missing = "complex elements";
  } else if (format.sparsity != Sparsity::dense) {
    missing = "sparse operands";
  } else if (format.element == Element::i32 && format.scaled()) {
    missing = "scaled i32";
  } else if (format != Format{format.element} && format != Format{format.element}.per_tensor() &&
             format != Format{format.element}.per_row()) {
    missing = "block scales";
  }
  if (missing != nullptr) {
    refuse(role, " has the format ", to_string(format), ", but this release has no kernels for ",
           missing, "; use a real element, alone or with :tensor or :row scales");
  }
}

void validate_used_format(const char* role, const Format& format) {
  validate_format(role, format);
  if (format.element == Element::i32) {
    refuse(role,
           " is i32, which no kernel multiplies; name the format i8, u8 or f64 to convert it");
  }
}

/// K runs along the rows of A and down the columns of B.
void validate_operand(const char* role, const Operand& operand, bool k_along_rows) {
  validate_format(role, operand.format);
  validate_matrix(role, operand.values);
  if (operand.values.element != operand.format.element) {
    reject(role, " holds ", name(operand.values.element), " elements, but its format is ",
           to_string(operand.format));
  }
  const ConstMatrix& scales = operand.scales;
  if (!operand.format.scaled()) {
    if (scales.data == nullptr) return;
    reject(role, " has scales, but its format ", to_string(operand.format),
           " has none; use per_tensor() or per_row()");
  }
  validate_matrix("a matrix of scales", scales);
  const bool per_row = operand.format.block.rows == 1;
  const std::int64_t rows = per_row && k_along_rows ? operand.values.rows : 1;
  const std::int64_t cols = per_row && !k_along_rows ? operand.values.cols : 1;
  if (scales.element != Element::f32 || scales.rows != rows || scales.cols != cols ||
      (scales.batch != 1 && scales.batch != operand.values.batch)) {
    reject(role, " is ", shape_of(operand.values), " in ", to_string(operand.format),
           ", so it needs ", rows, "x", cols, " f32 scales, but has ", shape_of(scales), " in ",
           name(scales.element),
           "; quantise with K along the rows, and transpose the result for B");
  }
}

void validate_output(const char* role, const ConstMatrix& matrix) {
  validate_matrix(role, matrix);
  for (const Element allowed :
       {Element::f32, Element::f16, Element::bf16, Element::f64, Element::i32}) {
    if (matrix.element == allowed) return;
  }
  refuse(role, " is ", name(matrix.element), "; it must be f32, f16, bf16, f64 or i32");
}

void validate_writable(const char* role, const ConstMatrix& matrix) {
  if (has_nested_strides(matrix)) return;
  reject(role, " is ", shape_of(matrix), " with the strides ", matrix.row_stride, ", ",
         matrix.col_stride, " and ", matrix.batch_stride,
         " (row, column, batch), so its elements may overlap; each stride must step over the "
         "smaller ones' whole extent");
}

void validate_extents(const Problem& problem) {
  const ConstMatrix& a = problem.a.values;
  const ConstMatrix& b = problem.b.values;
  const ConstMatrix d = problem.d;
  if (a.cols != b.rows) {
    reject("A is ", shape_of(a), " and B is ", shape_of(b),
           ", but A's columns must match B's rows; transpose an operand that is stored the other "
           "way");
  }
  if (d.rows != a.rows || d.cols != b.cols) {
    reject("D is ", shape_of(d), ", but the product of A and B is ", a.rows, "x", b.cols);
  }
  const ConstMatrix& c = problem.beta == 0 ? d : problem.c;
  if (c.rows != d.rows || c.cols != d.cols) {
    reject("C is ", shape_of(c), ", but must be ", d.rows, "x", d.cols, " as D is");
  }
  for (const auto& [role, input] : {Named{"A", a}, Named{"B", b}, Named{"C", c}}) {
    if (input.batch != 1 && input.batch != d.batch) {
      reject(role, " is a batch of ", input.batch, " and D of ", d.batch,
             "; an input must have D's count, or one matrix for all");
    }
  }
}

void validate_integer_output(const Problem& problem, const Options& options) {
  for (const Format& format : {a_format_of(problem, options), b_format_of(problem, options)}) {
    if (!is_integer(format.element) || format.scaled()) {
      reject("D is i32, which needs unscaled integer operands, but one is ", to_string(format),
             "; use a floating-point output");
    }
  }
  for (const auto& [role, value] : {std::pair{"alpha", problem.alpha}, {"beta", problem.beta}}) {
    if (value != std::rint(value) || std::abs(value) > std::numeric_limits<std::int32_t>::max()) {
      reject(role, " is ", value,
             ", but an i32 output needs a 32-bit integer; use a floating-point output");
    }
  }
  if (problem.beta != 0 && problem.c.element != Element::i32) {
    reject("C is ", name(problem.c.element), ", but must be i32 as D is");
  }
}

void require_present(std::initializer_list<Named> matrices) {
  for (const auto& [role, matrix] : matrices) {
    if (matrix.data == nullptr && !is_empty(matrix)) {
      reject(role, " is ", shape_of(matrix), ", but its pointer is null");
    }
  }
}

void require_apart(const Named& output, std::initializer_list<Named> others) {
  for (const auto& [role, matrix] : others) {
    if (overlap(output.second, matrix)) {
      reject(output.first, " overlaps ", role, " in memory; give ", output.first,
             " storage of its own");
    }
  }
}

ConstMatrix without_unused_strides(ConstMatrix matrix) {
  if (matrix.rows <= 1) matrix.row_stride = 0;
  if (matrix.cols <= 1) matrix.col_stride = 0;
  if (matrix.batch <= 1) matrix.batch_stride = 0;
  return matrix;
}

ConstMatrix scales_of(const Operand& operand) {
  return operand.format.scaled() ? operand.scales : ConstMatrix{};
}

}  // namespace

Format a_format_of(const Problem& problem, const Options& options) {
  return options.a_format.value_or(options.operands.value_or(problem.a.format));
}

Format b_format_of(const Problem& problem, const Options& options) {
  return options.b_format.value_or(options.operands.value_or(problem.b.format));
}

void validate_description(const Problem& problem, const Options& options) {
  validate_used_format("A", a_format_of(problem, options));
  validate_used_format("B", b_format_of(problem, options));
  validate_operand("A", problem.a, true);
  validate_operand("B", problem.b, false);
  validate_output("D", problem.d);
  if (problem.beta != 0) validate_output("C", problem.c);
  validate_extents(problem);
  validate_writable("D", problem.d);
  if (problem.d.element == Element::i32) validate_integer_output(problem, options);
}

void validate_memory(const Problem& problem, const Workspace& workspace) {
  const bool multiplies = problem.alpha != 0;
  const Named a{"A", multiplies ? problem.a.values : ConstMatrix{}};
  const Named b{"B", multiplies ? problem.b.values : ConstMatrix{}};
  const Named a_scales{"the scale matrix of A", multiplies ? scales_of(problem.a) : ConstMatrix{}};
  const Named b_scales{"the scale matrix of B", multiplies ? scales_of(problem.b) : ConstMatrix{}};
  const Named d{"D", problem.d};
  const bool c_is_separate =
      problem.beta != 0 && without_unused_strides(problem.c) != without_unused_strides(problem.d);
  const Named c{"C", c_is_separate ? problem.c : ConstMatrix{}};
  require_present({a, b, a_scales, b_scales, c, d});
  require_apart(d, {a, b, a_scales, b_scales, c});
  if (workspace.data == nullptr) return;
  if (reinterpret_cast<std::uintptr_t>(workspace.data) % workspace_alignment_bytes != 0) {
    reject("the workspace starts at ", workspace.data, ", but must be aligned to ",
           workspace_alignment_bytes, " bytes");
  }
  if (static_cast<double>(workspace.bytes) > most_elements) {
    reject("the workspace has a pointer but no size; set its length in bytes");
  }
  const auto bytes = static_cast<std::int64_t>(workspace.bytes);
  require_apart({"the workspace", ConstMatrix{workspace.data, Element::u8, 1, bytes, 0, 1}},
                {a, b, a_scales, b_scales, c, d});
}

void validate_quantize(const Operand& source, const Format& format, const Matrix& codes,
                       const Matrix& scales) {
  const Operand result{codes, format, scales};
  validate_operand("the source", source, true);
  validate_operand("the result", result, true);
  const ConstMatrix& values = source.values;
  if (codes.rows != values.rows || codes.cols != values.cols || codes.batch != values.batch) {
    reject("the result is ", shape_of(codes), ", but the source is ", shape_of(values));
  }
  if (format.scaled() && scales.batch != codes.batch) {
    reject("the result is a batch of ", codes.batch, ", and needs scales for each matrix");
  }
  const Named input{"the source", values};
  const Named input_scales{"the scale matrix of the source", scales_of(source)};
  const Named output{"the result", codes};
  const Named output_scales{"the scale matrix of the result", scales_of(result)};
  validate_writable(output.first, output.second);
  validate_writable(output_scales.first, output_scales.second);
  require_present({input, input_scales, output, output_scales});
  require_apart(output, {input, input_scales, output_scales});
  require_apart(output_scales, {input, input_scales});
}

RowScales row_scales_of(const ConstMatrix& scales) {
  const ConstMatrix plain = without_unused_strides(scales);
  return {static_cast<const float*>(plain.data), plain.row_stride, plain.batch_stride};
}

Panel panel_of(const Operand& operand) {
  return {without_unused_strides(operand.values), row_scales_of(scales_of(operand))};
}

}  // namespace polygemm::core
