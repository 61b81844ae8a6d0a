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

  /// In words, if its ratio has dropped by more than the noise.
  [[nodiscard]] std::optional<std::string> drop_of(const Case& item,
                                                   const perf::Measurement& measured) const;

 private:
  std::vector<Product> products_;
  std::map<std::string, CaseResult> cases_;
};

}  // namespace polygemm::cli
