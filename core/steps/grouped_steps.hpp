// The steps around a grouped GEMM, whose sizes only the device knows.
#pragma once

#include <cstdint>

#include "core/steps/arguments.hpp"
#include "polygemm/epilogue.hpp"

namespace polygemm::core {

/// The matrices C of a list of `Group`s. Each is shared among `items_each` items of a sweep.
struct GroupsOfC {
  const void* list;
  std::int64_t count;
  Element element;
  std::int64_t items_each;
};

/// Applies the factors in memory ahead of the kernel. Each is 1 x 1 for each group or for all, or
/// null. A copy of the list gets alpha in its `scale`, and each C is multiplied by both betas.
struct GroupFactorsStep {
  GroupsOfC groups;
  ConstMatrix alpha;
  ConstMatrix beta;
  double calls_beta;
  void* scaled_list;
};

/// C = activation(C + biases). A bias is a column for each group or for all, or null. An element
/// beyond the end of one becomes NaN, since the device cannot throw.
struct GroupPostOpsStep {
  GroupsOfC groups;
  ConstMatrix row_bias;
  ConstMatrix col_bias;
  Activation activation;
  float* largest;  ///< If set, each item writes its largest magnitude here, with NaN on top.
};

}  // namespace polygemm::core
