// Writes the results of `bench` as they come, so that any end of the process keeps them.
#pragma once

#include <chrono>
#include <string>

#include "cli/arguments.hpp"
#include "cli/product.hpp"
#include "perf/benchmark.hpp"
#include "perf/quantize_benchmark.hpp"

namespace polygemm::cli {

/// A file that is there already stays as it is until the run has succeeded. The cases
/// meanwhile go to another beside it.
class Recorder {
 public:
  /// An empty path records nothing. `peer` and `sensors` may be null.
  Recorder(std::string path, const DeviceInfo& device, const verify::Machine& machine,
           const perf::Peer* peer, const perf::Sensors* sensors);

  void add(const Case& item, const perf::Measurement& measured);
  void add(const Case& item, const perf::QuantizeMeasurement& measured);
  void add_skipped(const Case& item, const std::string& reason);

  /// Empty unless it differs from the file that was named.
  [[nodiscard]] std::string interim_path() const { return interim_ == path_ ? "" : interim_; }
  /// Once every case has had its turn.
  void finish(bool has_succeeded);

 private:
  using Clock = std::chrono::steady_clock;

  void save_if_due();
  void save(const std::string& path) const;

  std::string path_;
  std::string interim_;
  Json results_;
  Clock::time_point due_;
};

}  // namespace polygemm::cli
