#include "core/operands/validation.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <utility>

#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/operands/sparsity.hpp"
#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::core {
namespace {

// Far beyond any memory, and low enough that no count of bits or offset can overflow.
constexpr double most_elements = 0x1p52;
constexpr std::int32_t largest_rotation = 1024;

void validate_scales(const char* role, const Operand& operand, KAxis axis) {
  const Format& format = operand.format;
  const ConstMatrix& scales = operand.scales;
  const bool along_rows = axis == KAxis::along_rows;
  if (operand.k_axis != KAxis::by_role && operand.k_axis != axis &&
      (format.block.rows != format.block.depth || operand.rotation.size > 0 || format.sparse())) {
    throw_invalid_argument(
        role, " was quantised to ", to_string(format), " with K ",
        along_rows ? "down its columns" : "along its rows",
        ", but here K runs the other way; transpose it, or quantise along the other axis");
  }
  if (!format.scaled()) {
    if (scales.data == nullptr) return;
    throw_invalid_argument(role, " has scales, but its format ", to_string(format),
                           " has none; name a format with scales");
  }
  validate_matrix("a matrix of scales", scales);
  const ConstMatrix oriented = along_rows ? operand.values : transposed(operand.values);
  const Matrix grid = scales_layout(format, oriented.rows, oriented.cols, 1);
  const Matrix needed = along_rows ? grid : transposed(grid);
  const bool is_typed = format.scale == ScaleEncoding::ue4m3 && scales.element == Element::e4m3;
  if ((scales.element != needed.element && !is_typed) || scales.rows != needed.rows ||
      scales.cols != needed.cols || (scales.batch != 1 && scales.batch != oriented.batch)) {
    throw_invalid_argument(role, " is ", shape_of(operand.values), " in ", to_string(format),
                           ", so it needs ", shape_of(needed), " ", name(needed.element),
                           " scales, but has ", shape_of(scales), " in ", name(scales.element),
                           "; scales are oriented as their values, and blocks run along K");
  }
}

void validate_tensor_scale(const char* role, const Operand& operand) {
  const ConstMatrix& scale = operand.tensor_scale;
  if (!operand.format.tensor_scale) {
    if (scale.data == nullptr) return;
    throw_invalid_argument(role, " has a tensor scale, but its format ", to_string(operand.format),
                           " has only one level of scales");
  }
  validate_matrix("a tensor scale", scale);
  if (scale.element != Element::f32 || scale.rows != 1 || scale.cols != 1 ||
      (scale.batch != 1 && scale.batch != operand.values.batch)) {
    throw_invalid_argument(role, " is in ", to_string(operand.format),
                           ", so it needs a 1x1 f32 tensor scale, but has ", shape_of(scale),
                           " in ", name(scale.element));
  }
}

void validate_compressed(const char* role, const Operand& operand, KAxis axis) {
  if (!operand.format.sparse()) return;
  const std::string format = to_string(operand.format);
  if (operand.values.data != nullptr) {
    throw_invalid_argument(
        role, " has the sparse format ", format,
        ", but points to dense values; compress them, or name that format in the options");
  }
  const auto turned = [&](const ConstMatrix& matrix) {
    return axis == KAxis::along_rows ? matrix : transposed(matrix);
  };
  const auto require = [&](const char* part, const ConstMatrix& given, const ConstMatrix& needed) {
    validate_matrix(core::name_of(role, operand, given).c_str(), given);
    if (given.element == needed.element && given.rows == needed.rows && given.cols == needed.cols &&
        given.batch == needed.batch)
      return;
    throw_invalid_argument(role, " is ", shape_of(operand.values), " in ", format, ", so it needs ",
                           shape_of(needed), " ", name(needed.element), " ", part, ", but has ",
                           shape_of(given), " in ", name(given.element));
  };
  const BasicCompressed<void> needed = compressed_layout(turned(operand.values));
  require("kept values", operand.compressed.kept, turned(needed.kept));
  require("positions", operand.compressed.positions, turned(needed.positions));
}

std::string name_of(const Named& named, const ConstMatrix& part) {
  return core::name_of(named.role, named.operand, part);
}

}  // namespace

std::string name_of(const char* role, const Operand& operand, const ConstMatrix& part) {
  if (&part == &operand.values || &part == &operand.compressed.kept) return role;
  return text(&part == &operand.compressed.positions ? "the position" : "the scale", " matrix of ",
              role);
}

std::string shape_of(const ConstMatrix& matrix) {
  const std::string shape = text(matrix.rows, "x", matrix.cols);
  return matrix.batch == 1 ? shape : text(matrix.batch, " matrices of ", shape);
}

void validate_matrix(const char* role, const ConstMatrix& matrix) {
  const Element component = component_of(matrix.element);
  const int bytes = std::max(size_bytes(component), 1);
  double count = 1;
  double reach = 0;
  for (const auto& [extent, stride] :
       {std::pair{matrix.rows, matrix.row_stride}, std::pair{matrix.cols, matrix.col_stride},
        std::pair{matrix.batch, matrix.batch_stride}}) {
    if (extent < 0)
      throw_invalid_argument(role, " is ", shape_of(matrix), "; extents cannot be negative");
    if (stride < 0)
      throw_invalid_argument(role, " has the stride ", stride, "; strides cannot be negative");
    count *= static_cast<double>(std::max<std::int64_t>(extent, 1));
    if (extent > 1) reach += static_cast<double>(extent - 1) * static_cast<double>(stride);
  }
  if (count > most_elements || reach > most_elements) {
    throw_invalid_argument(role, " is ", shape_of(matrix),
                           " and spans more than 2^52 elements; check its extents "
                           "and strides");
  }
  if (reinterpret_cast<std::uintptr_t>(matrix.data) % static_cast<unsigned>(bytes) != 0) {
    throw_invalid_argument(role, " starts at ", matrix.data, ", which is not a multiple of the ",
                           bytes, " bytes of an ", name(component));
  }
}

void validate_format(const char* role, const Format& format) {
  const char* missing = nullptr;
  if (is_complex(format.element) && format.scaled()) {
    missing = "scaled complex elements";
  } else if (format.sparse() && (is_complex(format.element) || size_bytes(format.element) == 0)) {
    missing = "sparse elements that are complex, or narrower than a byte";
  } else if (format.sparse() && format.block.depth % sparse_group != 0) {
    missing = "sparse blocks whose depth is not a multiple of four";
  } else if (format.element == Element::i32 && format.scaled()) {
    missing = "scaled i32";
  } else if (has_fraction(format.scale) && size_bytes(format.element) > 1) {
    missing = "ue4m3 or ue5m3 scales on elements wider than a byte";
  } else if (format.tensor_scale && !has_fraction(format.scale)) {
    missing = "a tensor scale over any scales but ue4m3 or ue5m3";
  }
  if (missing != nullptr) {
    throw_unsupported(role, " has the format ", to_string(format),
                      ", but this release has no kernels for ", missing);
  }
  if (format.block.rows < 0 || format.block.depth < 0 ||
      (!format.scaled() && format.block != Block{})) {
    throw_invalid_argument(role, " has blocks of ", format.block.rows, "x", format.block.depth,
                           "; blocks need scales, and sizes that are not negative");
  }
}

void validate_operand(const char* role, const Operand& operand, KAxis axis) {
  validate_format(role, operand.format);
  validate_matrix(role, operand.values);
  if (operand.values.element != operand.format.element) {
    throw_invalid_argument(role, " holds ", name(operand.values.element),
                           " elements, but its format is ", to_string(operand.format));
  }
  const std::int32_t size = operand.rotation.size;
  if (size != 0 &&
      (size > largest_rotation || size < 0 || !std::has_single_bit(static_cast<unsigned>(size)))) {
    throw_invalid_argument(role, " has a rotation of size ", size, "; use a power of two up to ",
                           largest_rotation);
  }
  validate_scales(role, operand, axis);
  validate_tensor_scale(role, operand);
  validate_compressed(role, operand, axis);
}

void require_dense(const char* role, const Format& format) {
  if (!format.sparse()) return;
  throw_unsupported(role, " is ", to_string(format),
                    ", but must be dense here; only A and B of a `gemm` may be sparse");
}

void require_real(const char* role, const Format& format) {
  if (!is_complex(format.element)) return;
  throw_unsupported(role, " is ", to_string(format),
                    ", but only `gemm` and `plan` take complex numbers");
}

void validate_writable(const char* role, const ConstMatrix& matrix) {
  if (size_bytes(matrix.element) == 0 && !is_empty(matrix) && !has_aligned_rows(matrix, 1) &&
      !has_aligned_rows(transposed(matrix), 1)) {
    throw_invalid_argument(
        role, " is packed ", name(matrix.element), " with the strides ", matrix.row_stride, ", ",
        matrix.col_stride, " and ", matrix.batch_stride,
        " (row, column, batch); its rows or columns must be contiguous, and each start on a byte");
  }
  if (has_nested_strides(matrix)) return;
  throw_invalid_argument(
      role, " is ", shape_of(matrix), " with the strides ", matrix.row_stride, ", ",
      matrix.col_stride, " and ", matrix.batch_stride,
      " (row, column, batch), so its elements may overlap; each stride must step over the "
      "smaller ones' whole extent");
}

void require_present(std::initializer_list<Named> all) {
  for (const Named& named : all) {
    for_each_matrix(named.operand, [&](const ConstMatrix& matrix) {
      if (matrix.data != nullptr || is_empty(matrix)) return;
      throw_invalid_argument(name_of(named, matrix), " is ", shape_of(matrix),
                             ", but its pointer is null");
    });
  }
}

void require_apart(const Named& output, std::initializer_list<Named> others) {
  for_each_matrix(output.operand, [&](const ConstMatrix& written) {
    const auto check = [&](const Named& other) {
      for_each_matrix(other.operand, [&](const ConstMatrix& matrix) {
        if (&matrix == &written || !overlap(written, matrix)) return;
        throw_invalid_argument(name_of(output, written), " overlaps ", name_of(other, matrix),
                               " in memory; give it storage of its own");
      });
    };
    check(output);
    std::ranges::for_each(others, check);
  });
}

}  // namespace polygemm::core
