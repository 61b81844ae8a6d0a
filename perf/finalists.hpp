// Picks, among a dozen routines of the peer, the few that deserve the timed rounds.
#pragma once

#include <vector>

#include "perf/peer.hpp"

namespace polygemm::perf {

struct Finalist {
  Routine routine;
  double seconds;  ///< Roughly, for one call.
};

/// The fastest comes first. There are none if every routine refuses the product. The longer the
/// timed rounds will be, the more care goes into the choice.
std::vector<Finalist> finalists_among(const verify::Machine& machine, std::vector<Routine> routines,
                                      Workload& workload, double timed_seconds);

}  // namespace polygemm::perf
