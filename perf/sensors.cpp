// The few functions that we call are declared here, so that the build needs neither library.
#include "perf/sensors.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <vector>

#include "perf/turns.hpp"

namespace polygemm::perf {
namespace {

class Library {
 public:
  explicit Library(const std::vector<std::string>& files) {
    for (const std::string& file : files) {
      if (handle_ == nullptr) handle_ = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    }
  }

  /// Whether it succeeded. The arguments must have the parameters' own types.
  template <class... Arguments>
  bool call(const char* name, Arguments... arguments) const {  // NOLINT(modernize-use-nodiscard)
    void* const found = handle_ == nullptr ? nullptr : dlsym(handle_, name);
    return found != nullptr && reinterpret_cast<int (*)(Arguments...)>(found)(arguments...) == 0;
  }

 private:
  void* handle_ = nullptr;
};

class Nvml final : public Sensors {
 public:
  bool open(const std::string& address) {
    return library_.call("nvmlInit_v2") &&
           library_.call("nvmlDeviceGetHandleByPciBusId_v2", address.c_str(), &device_);
  }

  [[nodiscard]] std::string driver() const override {
    std::array<char, 96> version{};
    library_.call("nvmlSystemGetDriverVersion", version.data(), unsigned{version.size() - 1});
    return version.data();
  }
  [[nodiscard]] double power_limit_watts() const override {
    return ask<unsigned>("nvmlDeviceGetEnforcedPowerLimit") / 1e3;
  }
  [[nodiscard]] double clock_mhz() const override {
    return ask<unsigned>("nvmlDeviceGetClockInfo", clock_of_processors);
  }
  [[nodiscard]] double memory_clock_mhz() const override {
    return ask<unsigned>("nvmlDeviceGetClockInfo", clock_of_memory);
  }
  [[nodiscard]] double joules() const override {
    return ask<unsigned long long>("nvmlDeviceGetTotalEnergyConsumption") / 1e3;
  }

 private:
  static constexpr int clock_of_processors = 1;
  static constexpr int clock_of_memory = 2;

  template <class Value, class... Arguments>
  double ask(const char* name, Arguments... arguments) const {
    Value value = 0;
    return library_.call(name, device_, arguments..., &value) ? static_cast<double>(value) : 0;
  }

  Library library_{{"libnvidia-ml.so.1"}};
  void* device_ = nullptr;
};

class AmdSmi final : public Sensors {
 public:
  bool open(const std::string& address) {
    constexpr std::uint64_t amd_gpus = 2;
    // The function, device, bus and domain fill a word from its low end.
    std::uint64_t packed = 0;
    const char* next = address.c_str();
    for (const int bits : {0, 8, 5, 3}) {
      char* end = nullptr;
      packed = packed << bits | std::strtoull(next, &end, 16);
      next = *end == '\0' ? end : end + 1;
    }
    return library_.call("amdsmi_init", amd_gpus) &&
           library_.call("amdsmi_get_processor_handle_from_bdf", packed, &device_);
  }

  [[nodiscard]] std::string driver() const override {
    return ask<char>("amdsmi_get_gpu_driver_info").data();
  }
  [[nodiscard]] double power_limit_watts() const override {
    return static_cast<double>(ask<std::uint64_t>("amdsmi_get_power_cap_info", 0U).front()) / 1e6;
  }
  [[nodiscard]] double clock_mhz() const override { return clock(clock_of_processors); }
  [[nodiscard]] double memory_clock_mhz() const override { return clock(clock_of_memory); }
  [[nodiscard]] double joules() const override {
    std::uint64_t count = 0;
    float microjoules_each = 0;
    std::uint64_t time = 0;
    return library_.call("amdsmi_get_energy_count", device_, &count, &microjoules_each, &time)
               ? static_cast<double>(count) * microjoules_each / 1e6
               : 0;
  }

 private:
  static constexpr int clock_of_processors = 0;
  static constexpr int clock_of_memory = 4;

  /// Its structures grow between releases, but each starts with the field that we want.
  template <class First, class... Arguments>
  std::vector<First> ask(const char* name, Arguments... arguments) const {
    constexpr std::size_t ample = 4096;
    std::vector<First> fields(ample);
    if (!library_.call(name, device_, arguments..., static_cast<void*>(fields.data())))
      fields.front() = 0;
    return fields;
  }

  [[nodiscard]] double clock(int which) const {
    const std::uint32_t mhz = ask<std::uint32_t>("amdsmi_get_clock_info", which).front();
    // It marks a clock that it cannot read by ones.
    return mhz >= 0xffff ? 0 : mhz;
  }

  static std::string in_rocm() {
    const char* const root = std::getenv("ROCM_PATH");
    return std::string(root != nullptr ? root : "/opt/rocm") + "/lib/libamd_smi.so";
  }

  Library library_{{"libamd_smi.so", in_rocm(), "libamd_smi.so.26", "libamd_smi.so.25"}};
  void* device_ = nullptr;
};

template <class Kind>
std::unique_ptr<Sensors> opened(const std::string& address) {
  auto sensors = std::make_unique<Kind>();
  return sensors->open(address) ? std::move(sensors) : nullptr;
}

struct Reading {
  double seconds;
  double joules;
  double calls;
};

}  // namespace

std::unique_ptr<Sensors> open_sensors(Platform platform, const std::string& pci_address) {
  if (platform == Platform::cuda) return opened<Nvml>(pci_address);
  return platform == Platform::hip ? opened<AmdSmi>(pci_address) : nullptr;
}

Load observe(const verify::Machine& machine, const Sensors& sensors,
             const std::function<void()>& call, double seconds, bool with_energy) {
  const double burst_seconds = with_energy ? 0.01 : 0.002;
  constexpr double least_seconds = 0.5;
  const double most_seconds = 2 + 4 * seconds;
  const auto burst = static_cast<int>(std::clamp(burst_seconds / seconds, 1.0, 1000.0));
  const auto start = std::chrono::steady_clock::now();
  std::vector<double> clocks;
  Reading last{0, with_energy ? sensors.joules() : 0, 0};
  // Only the moments at which the counter steps tie an energy to a time.
  std::optional<Reading> first_step;
  Load load;
  do {
    for (int index = 0; index < burst; ++index) call();
    // The sensors are slow to answer, so they are asked while the device works.
    const Reading now{
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
        last.joules > 0 ? sensors.joules() : 0, last.calls + burst};
    clocks.push_back(sensors.clock_mhz());
    if (load.memory_clock_mhz == 0) load.memory_clock_mhz = sensors.memory_clock_mhz();
    machine.wait();
    if (now.joules > last.joules && !first_step) first_step = now;
    if (now.joules > last.joules && first_step &&
        now.seconds >= first_step->seconds + least_seconds) {
      load.watts = (now.joules - first_step->joules) / (now.seconds - first_step->seconds);
      load.joules = (now.joules - first_step->joules) / (now.calls - first_step->calls);
    }
    last = now;
  } while (load.joules == 0 && last.joules > 0 && last.seconds < most_seconds);
  load.clock_mhz = quantile(clocks, 0.5);
  return load;
}

}  // namespace polygemm::perf
