// Where the statistics of an operand's rows lie in its `KeptResidues`: just after the planes.
#pragma once

#include <cstddef>

#include "core/select/workspace_layout.hpp"
#include "core/steps/emulation_steps.hpp"

namespace polygemm::core {

inline std::size_t kept_statistics_offset(const ConstMatrix& planes) {
  return aligned_bytes(planes.batch * planes.batch_stride);
}

inline const RowStatistics* kept_statistics(const ConstMatrix& planes) {
  return reinterpret_cast<const RowStatistics*>(static_cast<const std::byte*>(planes.data) +
                                                kept_statistics_offset(planes));
}

}  // namespace polygemm::core
