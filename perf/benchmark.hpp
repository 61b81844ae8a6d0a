// Times one product beside the peer. docs/performance.md describes the method.
#pragma once

#include <optional>
#include <string>

#include "perf/peer.hpp"

namespace polygemm::perf {

struct PeerMeasurement {
  std::string name;
  double tflops = 0;
  std::string substitute{};  ///< The format that it multiplied instead, if it did.
  double worst_error = 0;    ///< Zero for a substitute.
};

struct Measurement {
  Plan plan;
  double seconds = 0;
  double tflops = 0;
  double host_seconds =
      0;  ///< What a call on other matrices of the same shape costs the calling thread.
  double repeat_host_seconds = 0;  ///< The same for a call that is repeated exactly.
  std::string failure;             ///< Empty if the results passed the oracle.
  double worst_error = 0;          ///< At the sampled elements, relative to |A||B|.
  std::optional<PeerMeasurement> peer;
};

/// BF16 for narrow floats, as is usual in benchmarks, and otherwise the operands' own kind.
Element usual_output(const Format& a, const Format& b);

/// `options` gives the accuracy and, perhaps, the kernel. `peer` may be null.
Measurement measure(const verify::Machine& machine, const Task& task, Options options, Peer* peer);

}  // namespace polygemm::perf
