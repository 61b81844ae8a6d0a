#include "interop/c/arguments.hpp"

#include <array>
#include <string>

#include "core/base/lifetime.hpp"

namespace polygemm::c_api {
namespace {

using core::throw_invalid_argument;

/// Of a fixed size, so that running out of memory can be told too.
thread_local std::array<char, 4096> last_error{};

Matrix values_of(const char* role, const polygemm_matrix& given) {
  if (given.element < 0 || given.element >= detail::element_count)
    throw_invalid_argument(role, " has the element ", given.element,
                           ", which is no polygemm_element");
  if (given.is_transposed != 0 && given.is_transposed != 1)
    throw_invalid_argument(
        role, " has an unknown operation: is_transposed is 0 or 1, and a letter is N, T or C");
  return {given.data,       static_cast<Element>(given.element),
          given.rows,       given.cols,
          given.row_stride, given.col_stride,
          given.batch,      given.batch_stride};
}

}  // namespace

polygemm_status fail(polygemm_status status, std::string_view message) {
  last_error.at(message.copy(last_error.data(), last_error.size() - 1)) = '\0';
  return status;
}

const char* last_failure() { return last_error.data(); }

const polygemm_context& or_default(const polygemm_context* context) {
  static const auto& usual = core::immortal(polygemm_context{});
  return context != nullptr ? *context : usual;
}

Matrix plain(const char* role, const polygemm_matrix* pointer) {
  const polygemm_matrix& given = required(role, pointer);
  if (given.format != nullptr || given.is_conjugated != 0)
    throw_invalid_argument(role, " has a format or is conjugated, but must be a plain matrix");
  return given.is_transposed != 0 ? transposed(values_of(role, given)) : values_of(role, given);
}

MutableOperand operand_of(const char* role, const polygemm_matrix* pointer) {
  const polygemm_matrix& given = required(role, pointer);
  MutableOperand operand = values_of(role, given);
  if (given.format != nullptr) operand.format = parse_format(given.format);
  if (given.scales != nullptr && !operand.format.scaled())
    throw_invalid_argument(role, " has scales, but no format that says what they cover");
  if (operand.format.scaled()) operand.scales = plain("a matrix of scales", given.scales);
  if (operand.format.tensor_scale)
    operand.tensor_scale = plain("a tensor scale", given.tensor_scale);
  operand.is_conjugated = given.is_conjugated != 0 && is_complex(operand.values.element);
  return given.is_transposed != 0 ? transposed(operand) : operand;
}

polygemm_summary summary_of(const Plan& plan) {
  const std::string& explanation = core::per_thread<std::string>() = plan.explain();
  return {plan.error_bound.relative, plan.predicted_seconds, plan.workspace_bytes,
          explanation.c_str()};
}

}  // namespace polygemm::c_api
