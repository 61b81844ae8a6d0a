// The fixture of tests that run on every backend. device_test.cpp instantiates them.
#pragma once

#include "tests/support/support.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {

class OnDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      const std::string& name = GetParam();
      device = name.starts_with("gfx")   ? verify::find_device("hip-emulated", name)
               : name.starts_with("sm_") ? verify::find_device("systolic", name)
               : name == "tpu"           ? verify::find_device("systolic", "tpu-v4")
                                         : verify::find_device(name);
      emulated = name.starts_with("gfx");
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
    machine = verify::open_machine(device);
  }

  /// Leaves the choice of kernel to the planner.
  [[nodiscard]] verify::Subject planned(const verify::Machine& on) const {
    KernelInfo any;
    any.elements = {Element::bf16};
    return on.queue().platform == Platform::host
               ? verify::Subject{on, any, device.backend, device.target}
               : verify::Subject{on, any};
  }

  DeviceInfo device;
  bool emulated = false;
  std::unique_ptr<verify::Machine> machine;
};

}  // namespace polygemm::test
