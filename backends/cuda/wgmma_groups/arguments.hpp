// What the launcher tells a Hopper kernel for lists.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "backends/cuda/wgmma/arguments.hpp"
#include "backends/cuda/wgmma_groups/table.hpp"
#include "core/steps/fused_post_ops.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::wgmma::listed {

/// Where an operand's scales of one kind lie. They are all one if neither member has a pointer.
struct ScaleSource {
  core::BlockScales strided;
  core::ListedScales listed;

  [[nodiscard]] POLYGEMM_HD bool is_used() const {
    return strided.data != nullptr || listed.list != nullptr;
  }
};

struct Arguments {
  /// Has all that the tiles' maps share: the element, the swizzle and the width of a box.
  CUtensorMap blank_map;
  /// Unless `lists` has groups, every product is like this, but for its addresses.
  Group<void> first;
  std::int64_t a_batch_stride;
  std::int64_t b_batch_stride;
  core::Epilogue epilogue;
  core::MatrixLists lists;
  std::uint32_t count;
  ScaleSource block_scales[2];  ///< For A and for B, as are the next.
  ScaleSource row_scales[2];
  core::FusedPostOps post_ops;
  core::Predicate predicate;
  std::uint64_t* tickets;  ///< Counts the items that were taken after each cluster's first.
  CUtensorMap* maps;
  int cluster_blocks;
  std::uint32_t band_rows;
  int fp8_kinds;  ///< Two if A is e5m2, plus one if B is.
  int d_element_bytes;
  bool may_transpose;  ///< A group whose C is column-major, so that it is stored along rows.
};

}  // namespace polygemm::wgmma::listed
