// The benchmark's opponent: on a GPU the vendor's library, which polygemm itself never calls, and
// on the CPU the BLAS.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "perf/workload.hpp"

namespace polygemm::perf {

class Peer {
 public:
  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// The format that it multiplies in place of one that it lacks.
  [[nodiscard]] virtual Format substitute() const { return bf16; }
  /// Sets up for calls like `sample`, and returns how many algorithms it offers: none if the vendor
  /// has no such product.
  virtual std::size_t prepare(const Task& task, const Call& sample, const Accuracy& accuracy) = 0;
  virtual void run(std::size_t algorithm, const Call& call) = 0;
};

/// Throws if the device has no peer.
std::unique_ptr<Peer> open_peer(const DeviceInfo& device, const verify::Machine& machine);
std::unique_ptr<Peer> open_blas(int threads);
std::unique_ptr<Peer> open_cublaslt(const verify::Machine& machine);
std::unique_ptr<Peer> open_hipblaslt(const verify::Machine& machine);

}  // namespace polygemm::perf
