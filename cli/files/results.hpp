// The results of `bench`. docs/benchmarks.md lists their keys.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/product.hpp"

namespace polygemm::cli {

/// Keys may be added within a version, but never changed or removed.
inline constexpr int results_version = 1;

/// What the file does not say is zero, or empty.
struct CaseResult {
  Product product;
  std::string kernel{};
  std::string emulation{};  ///< The method that it took.
  std::string peak_format{};
  bool is_checked = true;
  double tflops = 0;
  double spread = 0;
  double predicted_seconds = 0;
  std::optional<double> worst_error{};
  double clock_mhz = 0;
  double joules = 0;
  std::string peer{};
  double peer_tflops = 0;
  double peer_spread = 0;
};

struct Results {
  std::string device;
  std::string backend;
  std::string target;
  std::string library;
  std::string driver;
  std::string runtime;
  std::string date;
  double processors = 0;
  double power_limit_watts = 0;
  bool is_complete = true;
  std::size_t skipped = 0;
  std::vector<CaseResult> cases;
  std::string peer_libraries{};
};

Results read_results(const std::string& path);

}  // namespace polygemm::cli
