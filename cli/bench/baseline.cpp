#include "cli/bench/baseline.hpp"

#include <algorithm>
#include <cmath>

#include "interop/files/bad_input.hpp"

namespace polygemm::cli {
namespace {

/// Ratios move by one or two percent between runs, however steady each is.
constexpr double least_noise = 0.03;

std::string key_of(const Case& item) { return spell_shape(item.task.shape) + " " + kind_of(item); }

}  // namespace

Baseline::Baseline(const std::string& path, const DeviceInfo& device) {
  const Results results = read_results(path);
  if (results.device != device.name)
    bad_input("the baseline '{}' is of {}, but this is {}", path, results.device, device.name);
  peer_libraries_ = results.peer_libraries;
  for (const CaseResult& item : results.cases) {
    products_.push_back(item.product);
    if (item.peer_tflops > 0 && item.is_checked) cases_[key_of(case_of(item.product))] = item;
  }
  if (cases_.empty()) bad_input("the baseline '{}' has no ratios; make one with --peer", path);
}

bool Baseline::has(const Case& item) const { return cases_.contains(key_of(item)); }

std::optional<std::string> Baseline::drop_of(const Case& item, const perf::Measurement& measured,
                                             const std::string& peer_libraries) const {
  if (!has(item) || !measured.peer) return std::nullopt;
  const CaseResult& old = cases_.at(key_of(item));
  const double before = old.tflops / old.peer_tflops;
  const double now = measured.tflops / measured.peer->tflops;
  const double noise = std::max(std::hypot(std::hypot(old.spread, old.peer_spread),
                                           std::hypot(measured.spread, measured.peer->spread)),
                                least_noise);
  if (now * (1 + noise) >= before) return std::nullopt;
  if (!has_peer(peer_libraries) && measured.tflops * (1 + noise) >= old.tflops) return std::nullopt;
  return fmt::format("{}: the ratio fell from {:.3f} to {:.3f}, and the noise is {:.0f}%",
                     key_of(item), before, now, 100 * noise);
}

}  // namespace polygemm::cli
