// The checks on single matrices and operands. `role` names one in the error.
#pragma once

#include <initializer_list>
#include <string>

#include "polygemm/operand.hpp"

namespace polygemm::core {

std::string shape_of(const ConstMatrix& matrix);

void validate_matrix(const char* role, const ConstMatrix& matrix);
void validate_format(const char* role, const Format& format);
void require_dense(const char* role, const Format& format);
void require_real(const char* role, const Format& format);
/// `axis` is where K runs in this use of the operand.
void validate_operand(const char* role, const Operand& operand, KAxis axis);
void validate_writable(const char* role, const ConstMatrix& matrix);

/// A matrix or an operand, with the name that errors give it.
struct Named {
  const char* role;
  Operand operand;
};

/// The name that errors give to `part`, which must be one of the operand's own matrices.
std::string name_of(const char* role, const Operand& operand, const ConstMatrix& part);

void require_present(std::initializer_list<Named> all);
void require_apart(const Named& output, std::initializer_list<Named> others);

/// Calls `visit` on each matrix that the format stores.
template <class AnyOperand, class Visit>
void for_each_matrix(AnyOperand& operand, const Visit& visit) {
  if (operand.format.sparse()) {
    visit(operand.compressed.kept);
    visit(operand.compressed.positions);
  } else {
    visit(operand.values);
  }
  if (operand.format.scaled()) visit(operand.scales);
  if (operand.format.tensor_scale) visit(operand.tensor_scale);
}

}  // namespace polygemm::core
