// Times one product beside the peer. docs/benchmarks.md describes the method.
#pragma once

#include <optional>
#include <string>

#include "perf/peer.hpp"
#include "perf/sensors.hpp"

namespace polygemm::perf {

struct PeerMeasurement {
  std::string name{};     ///< Of the library that won, and of any other product that it computed.
  std::string routine{};  ///< That won.
  double tflops = 0;
  std::string substitute{};             ///< The format that it multiplied instead, if it did.
  std::optional<double> worst_error{};  ///< Unless it computed another product.
  double spread = 0;
  double host_seconds = 0;
  Load load{};
};

struct Measurement {
  Plan plan;
  double seconds = 0;
  double tflops = 0;
  double spread = 0;
  Load load;
  /// What a call on other matrices of the same shape costs the calling thread.
  double host_seconds = 0;
  double repeat_host_seconds = 0;  ///< The same for a call that is repeated exactly.
  std::string failure;             ///< Empty if the results passed the oracle.
  double worst_error = 0;          ///< At the sampled elements, relative to |A||B|.
  EmulationCounts outcome;         ///< Of one call on the data that was timed.
  std::optional<PeerMeasurement> peer;
};

/// BF16 for narrow floats, as is usual in benchmarks, and otherwise the operands' own kind.
Element usual_output(const Format& a, const Format& b);

inline constexpr double usual_timed_seconds = 0.06;

struct Instruments {
  Peer* peer = nullptr;  ///< Either pointer may be null.
  const Sensors* sensors = nullptr;
  bool measures_energy = false;
  double timed_seconds = usual_timed_seconds;  ///< For the bursts of both sides together.
};

/// `options` gives the accuracy and, perhaps, the kernel. Throws an error of memory if the product
/// does not fit.
Measurement measure(const verify::Machine& machine, const Task& task, Options options,
                    const Instruments& instruments = {});

}  // namespace polygemm::perf
