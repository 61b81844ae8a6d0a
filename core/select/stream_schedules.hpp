// The ways in which stream-K (see core/steps/stream_k.hpp) could cut a product's last tiles.
#pragma once

#include <cstdint>
#include <vector>

#include "core/select/candidate.hpp"

namespace polygemm::core {

/// One for each count of parts, with the parts balanced so that all workers end together. There are
/// none if the kernel or the request cannot have stream-K, or if the last wave is full.
std::vector<StreamK> stream_schedules(const Request& request, const Candidate& candidate);

/// The kernel's overheads, with what it takes to store and to load a part under this schedule.
/// `shares_all` says that the product has no other tiles.
Overheads joining_overheads(Overheads overheads, const StreamK& stream_k, bool shares_all);

/// The cycles from the start of the shared tiles until the last is ready for its epilogue, if K has
/// `k_tiles` steps of `step_cycles` each.
double shared_tile_cycles(const StreamK& stream_k, const Overheads& overheads, double k_tiles,
                          double step_cycles);

}  // namespace polygemm::core
