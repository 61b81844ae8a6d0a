// The checks on single matrices and operands. `role` names one in the error.
#pragma once

#include <initializer_list>
#include <string>

#include "polygemm/operand.hpp"

namespace polygemm::core {

std::string shape_of(const ConstMatrix& matrix);

void validate_matrix(const char* role, const ConstMatrix& matrix);
void validate_format(const char* role, const Format& format);
void require_real(const char* role, const Format& format);
/// `axis` is where K runs in this use of the operand.
void validate_operand(const char* role, const Operand& operand, KAxis axis);
void validate_writable(const char* role, const ConstMatrix& matrix);

/// A matrix, or all three of an operand.
struct Named {
  const char* role;
  Operand operand;
};

void require_present(std::initializer_list<Named> all);
void require_apart(const Named& output, std::initializer_list<Named> others);

/// Calls `visit` on the values and on each matrix of scales that the format has.
template <class AnyOperand, class Visit>
void for_each_matrix(AnyOperand& operand, const Visit& visit) {
  visit(operand.values);
  if (operand.format.scaled()) visit(operand.scales);
  if (operand.format.tensor_scale) visit(operand.tensor_scale);
}

}  // namespace polygemm::core
