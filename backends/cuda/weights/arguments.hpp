// What the launcher tells a kernel for narrow weights.
#pragma once

#include <cstdint>

#include "backends/cuda/cache_policy.hpp"
#include "backends/cuda/operand_maps.hpp"
#include "backends/cuda/wgmma/schedule.hpp"
#include "core/steps/multiply.hpp"

namespace polygemm::weights {

struct Arguments {
  cuda::OperandMaps activation_maps;
  cuda::OperandMaps weight_maps;
  std::uint64_t activation_layout;
  cuda::CachePolicy weight_policy;
  wgmma::Schedule schedule;
  core::Divisor cluster_blocks;  ///< If more than one, each cluster takes the parts of one tile.
  ConstMatrix activations;
  ConstMatrix weights;
  core::BlockScales scales;
  int words_per_block;  ///< A block of FP32 scales may be several times as deep as the kernel's.
  core::Epilogue epilogue;
  core::FusedPostOps post_ops;
  core::SplitK split_k;
  core::Predicate predicate;
  bool activations_are_batched;
  bool weights_are_batched;
  bool has_post_ops;
  bool finishes_in_double;      ///< FP32 cannot do this epilogue.
  bool has_more_than_col_bias;  ///< Among its post-ops.
  bool stores_pairs;            ///< D and any C lie in aligned pairs, and all rows have one scale.
};

}  // namespace polygemm::weights
