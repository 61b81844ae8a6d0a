// Earlier ratios to the peer, which a run must not fall below.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/files/results.hpp"
#include "perf/benchmark.hpp"

namespace polygemm::cli {

class Baseline {
 public:
  /// Throws unless the file is of that device, and has a ratio.
  Baseline(const std::string& path, const DeviceInfo& device);

  [[nodiscard]] const std::vector<Product>& products() const { return products_; }
  [[nodiscard]] bool has(const Case& item) const;

  /// Whether its ratios are to these libraries, in these versions.
  [[nodiscard]] bool has_peer(const std::string& libraries) const {
    return libraries == peer_libraries_;
  }

  /// In words, if its ratio has dropped by more than the noise. A ratio to another peer can drop
  /// through no fault of ours, so then the speed itself must have dropped too.
  [[nodiscard]] std::optional<std::string> drop_of(const Case& item,
                                                   const perf::Measurement& measured,
                                                   const std::string& peer_libraries) const;

 private:
  std::string peer_libraries_;
  std::vector<Product> products_;
  std::map<std::string, CaseResult> cases_;
};

}  // namespace polygemm::cli
