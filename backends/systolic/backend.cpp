// The `systolic` backend, and its twin that steps through every cycle.
#include "backends/common/host/backend.hpp"

#include "backends/systolic/multiply.hpp"

namespace polygemm {
namespace systolic {
namespace {

class SystolicBackend final : public host::HostBackend {
  void multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                const Queue& queue) const override {
    if (kernel.is(core::KernelKind::decoding)) return multiply_functionally(kernel, step, queue);
    if (kernel.is(core::KernelKind::strided) && !kernel.arithmetic.aligns())
      return replay_strided(kernel, step, queue);
    replay(kernel, step, queue);
  }
};

class SteppingBackend final : public host::HostBackend {
 public:
  SteppingBackend(const Stepping& stepping, std::int64_t& cycles)
      : stepping_(stepping), cycles_(cycles) {}

 private:
  void multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                const Queue& queue) const override {
    cycles_ += multiply_by_steps(kernel, step, queue, stepping_);
  }

  Stepping stepping_;
  std::int64_t& cycles_;
};

}  // namespace

}  // namespace systolic

std::unique_ptr<core::Backend> core::stepping_backend(const systolic::Chip& chip, const Format& a,
                                                      const Format& b,
                                                      const systolic::Progress& progress,
                                                      std::int64_t& cycles) {
  return std::make_unique<systolic::SteppingBackend>(systolic::Stepping{chip, a, b, progress},
                                                     cycles);
}

const core::Backend& core::systolic_backend() {
  static const auto* const backend = new systolic::SystolicBackend();
  return *backend;
}

}  // namespace polygemm
