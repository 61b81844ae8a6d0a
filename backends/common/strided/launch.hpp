// Turns a multiply step into the launch of a strided kernel.
#pragma once

#include "backends/common/strided/arguments.hpp"

namespace polygemm::strided {

/// It serves any later step that differs only in its addresses and factors.
class Launch {
 public:
  /// `sums` is the element of the kernel's accumulators, or of each of their parts.
  /// The default limit on blocks is that of HIP, which counts a grid's threads in 32 bits.
  Launch(const core::StridedShape& shape, Element sums, const core::MultiplyStep& step,
         int most_blocks = 1 << 22);

  [[nodiscard]] int blocks() const { return blocks_; }
  [[nodiscard]] int shared_bytes() const { return shared_bytes_; }
  [[nodiscard]] Arguments arguments_for(const core::MultiplyStep& step) const;

 private:
  void fold_tiles(const Matrix& d);
  void share_ranges(const core::MultiplyStep& step, int most_blocks);
  void lay_out_stages(const core::StridedShape& shape, const core::MultiplyStep& step);
  void lay_out_neighbours(const core::StridedShape& shape, const core::MultiplyStep& step);
  void lay_out_matrices(const core::StridedShape& shape, Element sums,
                        const core::MultiplyStep& step);

  Arguments arguments_{};
  Element sums_;
  int blocks_ = 0;
  int shared_bytes_ = 0;
};

}  // namespace polygemm::strided
