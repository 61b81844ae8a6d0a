// The steps around a grouped GEMM, whose sizes only the device knows.
#pragma once

#include <cstdint>

#include "core/steps/arguments.hpp"
#include "polygemm/epilogue.hpp"

namespace polygemm::core {

/// The C matrices of a list of `Group`s. `items_each` items of a sweep share each matrix.
struct GroupsOfC {
  const void* list;
  std::int64_t count;
  Element element;
  std::int64_t items_each;
};

/// Applies an alpha and a beta that lie in device memory, ahead of the kernel. Each is 1 x 1 for
/// each group or for all, or null. The step copies the list to `scaled_list` with alpha multiplied
/// into each `scale`, and multiplies each C by `beta` times `calls_beta`.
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
  /// If set, each item writes its largest magnitude here, or NaN if it saw one.
  float* largest;
};

}  // namespace polygemm::core
