#include "core/select/complex_blas.hpp"

#include "core/base/layout.hpp"
#include "core/select/cost_model.hpp"

namespace polygemm::core {

bool is_for_complex_blas(const Request& request, const KernelDescriptor& kernel) {
  const auto is_readable = [&](const OperandRequest& operand) {
    const Element element = operand.stored.element;
    return is_complex(element) && component_of(element) == kernel.elements.front().element &&
           !operand.converts() &&
           (has_aligned_rows(operand.values, 1) || has_aligned_rows(transposed(operand.values), 1));
  };
  return kernel.backend == cpu_name && is_readable(request.a) && is_readable(request.b);
}

NativeElement complex_blas_element(const KernelDescriptor& kernel) {
  const Element part = kernel.elements.front().element;
  return {part, part == Element::f64 ? "z" : "c"};
}

Cost complex_blas_cost(Request request, const Candidate& candidate) {
  for (OperandRequest* operand : {&request.a, &request.b}) {
    operand->values.element = component_of(operand->values.element);
    operand->stored = operand->used = Format{operand->values.element};
    operand->values.cols *= 2;
  }
  // The operand with fewer rows is doubled, so that the bytes of a product with a vector are right.
  (request.m() < request.n() ? request.a : request.b).values.rows *= 2;
  request.output = component_of(request.output);
  return predict_cost(request, candidate);
}

}  // namespace polygemm::core
