// A valid call's arrays as the library's matrices, and copies of those that it cannot take.
#pragma once

#include <cstddef>
#include <memory>

#include "interop/blas/call.hpp"
#include "polygemm/error.hpp"
#include "polygemm/matrix.hpp"
#include "polygemm/options.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::drop_in {

/// These are column-major, as they are stored and before any transposition.
ConstMatrix a_of(const Call& call);
ConstMatrix b_of(const Call& call);
Matrix c_of(const Call& call);

/// The call that computes only that window of C.
Call block_of(Call call, const Window& window);

bool is_aligned(const ConstMatrix& matrix);

/// What a BLAS may put up with in these arrays and the library does not, or null.
const char* obstacle_in(const Call& call);

void multiply(const Queue& queue, const Call& call, const Options& options);

/// Aligned host memory for a column-major matrix, without gaps.
class Copy {
 public:
  Copy(const ConstMatrix& original, bool keeps_values);

  [[nodiscard]] const Matrix& matrix() const { return matrix_; }
  /// It cannot fail for host memory.
  void copy_to(const Matrix& destination) const;

 private:
  std::unique_ptr<std::byte[]> memory_;
  Matrix matrix_;
};

}  // namespace polygemm::drop_in
