// A caller's side of a backend, for tests and benchmarks: memory, a queue and a clock.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "polygemm/raw.hpp"

namespace polygemm::verify {

using Memory = std::unique_ptr<std::byte, void (*)(std::byte*)>;

class Machine {
 public:
  Machine() = default;
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  [[nodiscard]] virtual Queue queue() const = 0;
  /// Aligned to 256 bytes, and not initialised.
  [[nodiscard]] virtual Memory allocate(std::size_t bytes) const = 0;
  /// Copies in any direction, after the queue's work.
  virtual void start_copy(void* to, const void* from, std::size_t bytes) const = 0;
  virtual void wait() const = 0;
  void copy(void* to, const void* from, std::size_t bytes) const {
    if (bytes > 0) start_copy(to, from, bytes);
    wait();
  }
  /// The seconds that the device spends on what `enqueue` gives it.
  [[nodiscard]] virtual double time(const std::function<void()>& enqueue) const = 0;
  [[nodiscard]] virtual std::size_t cache_bytes() const = 0;
  /// What no process holds of the device's own memory, or zero if that is not known.
  [[nodiscard]] virtual std::size_t free_bytes() const { return 0; }
  /// These are empty for a CPU. The address is as in 0000:3b:00.0.
  [[nodiscard]] virtual std::string runtime() const { return {}; }
  [[nodiscard]] virtual std::string pci_address() const { return {}; }
};

/// The first usable device of `backend`, or of any if that is empty; an emulator takes the form
/// of `target`. Throws, with the reason, if there is none.
DeviceInfo find_device(const std::string& backend, const std::string& target = {});

/// The first of `devices` on which `kernel` runs, or null.
const DeviceInfo* device_for(const std::vector<DeviceInfo>& devices, const KernelInfo& kernel);

std::unique_ptr<Machine> open_machine(const DeviceInfo& device);
std::unique_ptr<Machine> open_cuda_machine(int index);
std::unique_ptr<Machine> open_hip_machine(int index);

}  // namespace polygemm::verify
