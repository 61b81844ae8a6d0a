// The benchmark's opponent: on a GPU the vendor's library, which polygemm itself never calls, and
// on the CPU the BLAS.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "perf/workload.hpp"

namespace polygemm::perf {

/// One of the peer's ways to compute a product.
struct Routine {
  std::string library;  ///< With its version.
  std::string name;
  /// Throws `unsupported` if the library refuses, which may not show before the first call.
  std::function<void(const Call&)> run;
  bool is_runner_up = false;  ///< The library itself expects an earlier one to be faster.
};

/// The liberties that polygemm was given, which the peer gets too.
struct Liberties {
  bool is_fast = false;
  bool may_emulate = true;
};

class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// The format that it multiplies in place of one that it lacks.
  [[nodiscard]] virtual Format substitute() const { return bf16; }
  /// For calls like `sample`, and valid until it is asked again. There are none if the vendor has
  /// no such product.
  virtual std::vector<Routine> routines_for(const Task& task, const Call& sample,
                                            const Liberties& liberties) = 0;
};

/// Throws if the device has no peer.
std::unique_ptr<Peer> open_peer(const DeviceInfo& device, const verify::Machine& machine);
std::unique_ptr<Peer> open_blas(int threads);

namespace nvidia {
std::unique_ptr<Peer> open_plain(const verify::Machine& machine);
std::unique_ptr<Peer> open_lt(const verify::Machine& machine);
}  // namespace nvidia

namespace amd {
std::unique_ptr<Peer> open_plain(const verify::Machine& machine);
std::unique_ptr<Peer> open_lt(const verify::Machine& machine);
}  // namespace amd

}  // namespace polygemm::perf
