// The tensor maps through which a kernel loads the tiles of one operand.
#pragma once

#include <cuda.h>

#include "polygemm/detail/portability.hpp"

namespace polygemm::cuda {

/// TMA takes three times as long to pad a row with zeros as to load one, so no box reaches beyond
/// an operand's last row. A stage keeps stale data there, which feeds no stored sum.
struct OperandMaps {
  CUtensorMap whole;
  /// For the last box of a K-major operand, if that has fewer rows than the others.
  CUtensorMap edge;
  int edge_row;  ///< The first row that no whole box holds.

  [[nodiscard]] POLYGEMM_HD const CUtensorMap& from(int row) const {
    return row < edge_row ? whole : edge;
  }
};

}  // namespace polygemm::cuda
