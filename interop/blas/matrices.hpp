// A valid call's arrays as the library's matrices, and copies of those that it cannot take.
#pragma once

#include <cstddef>
#include <memory>

#include "interop/blas/call.hpp"
#include "polygemm/error.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/operand.hpp"
#include "polygemm/options.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::drop_in {

/// It is column-major, as it is stored and before any transposition.
Matrix matrix_of(const Call& call, const Role& role);

Operand operand_of(const ConstMatrix& matrix, Operation operation);

/// An alpha or a beta in host memory.
Scalar factor_at(const void* factor, Element element);

/// For any routine but GEMM.
RoutineCall routine_of(const Call& call);

/// The GEMM that computes only that window of C.
Call block_of(Call call, const Window& window);

/// L or U if the call uses only that triangle of the matrix, and otherwise zero.
char triangle_of(const Call& call, const Role& role);

bool is_aligned(const ConstMatrix& matrix);

/// What a BLAS may put up with in these arrays and the library does not, or null.
const char* obstacle_in(const Call& call);

/// Has the library compute it, and sets its `info`.
void compute(const Queue& queue, const Call& call, const Options& options);

/// Aligned host memory for a column-major matrix, without gaps.
class Copy {
 public:
  /// With `only`, which is L or U, the other triangle of a matrix on the host is never touched.
  Copy(const ConstMatrix& original, bool keeps_values, char only);

  [[nodiscard]] const Matrix& matrix() const { return matrix_; }
  /// It cannot fail for host memory.
  void copy_to(const Matrix& destination) const;

 private:
  std::unique_ptr<std::byte[]> memory_;
  Matrix matrix_;
  char only_;
};

}  // namespace polygemm::drop_in
