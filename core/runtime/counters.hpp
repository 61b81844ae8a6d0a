// Where the outcomes of products are counted: on the host if it knows them, and otherwise in the
// memory of the GPU that decides them.
#pragma once

#include "core/runtime/placement.hpp"
#include "polygemm/emulation_counts.hpp"

namespace polygemm::core {

/// Whether this thread's products are counted now.
bool is_counting();

/// While it lives, this thread's products are the library's own, and are not counted.
class Uncounted {
 public:
  Uncounted() { ++scopes_; }
  ~Uncounted() { --scopes_; }
  Uncounted(const Uncounted&) = delete;
  Uncounted& operator=(const Uncounted&) = delete;

  static bool is_in_force() { return scopes_ > 0; }

 private:
  static inline thread_local int scopes_ = 0;
};

/// One product for each matrix of `d`.
EmulationCounts::Count products_in(const ConstMatrix& d);

/// Counts products whose plan has no emulation, if `is_counting`.
void count_not_planned(const ConstMatrix& d);

/// A count for each outcome, which the placement's steps can raise. They last as long as the
/// process, so a graph may keep their address. Null unless `is_counting`, and if a GPU has no
/// memory for them, since the product matters more.
EmulationCounts::Count* counters_on(const Placement& placement);

}  // namespace polygemm::core
