// Fails each call of CUDA's runtime in turn. The runtime does not survive a fork, so only the
// children touch it.
#include <cuda_runtime_api.h>
#include <gtest/gtest.h>

#include <memory>

#include "tests/faults/failing_cuda.hpp"
#include "tests/faults/in_turn.hpp"

namespace polygemm::test {
namespace {

const Faults& calls() {
  static const Faults faults{failing_cuda::fail_call, failing_cuda::resources,
                             "(CUDA|driver) failed while"};
  return faults;
}

std::shared_ptr<verify::Machine> gpu() { return verify::open_cuda_machine(0); }

class FailingCuda : public testing::TestWithParam<Options> {
 protected:
  void SetUp() override {
    const int major = in_a_child([] {
      int found = 0;
      cudaDeviceGetAttribute(&found, cudaDevAttrComputeCapabilityMajor, 0);
      return found;
    });
    if (major != 9) GTEST_SKIP() << "needs Hopper";
  }
};

TEST_P(FailingCuda, TheFirstCall) {
  fail_in_turn(calls(), [] { return product_on(gpu(), GetParam(), 64, 512); });
}
INSTANTIATE_TEST_SUITE_P(RoutesOfManySteps, FailingCuda,
                         testing::ValuesIn(routes_of_many_steps("wgmma.f16.64x64")));

TEST_F(FailingCuda, AStagedCall) {
  fail_in_turn(calls(), [] { return staged_product({.backend = "cuda"}); });
}

TEST_F(FailingCuda, ARememberedCallThatMovesToOtherMatrices) {
  fail_in_turn(calls(), [] {
    const auto machine = gpu();
    const Options options{.operands = tf32, .kernel = "wgmma.tf32.64x64/1"};
    const Product earlier = product_on(machine, options);
    earlier.multiply(2);
    Product product = product_on(machine, options);
    // Keeping the earlier matrices keeps the addresses apart.
    product.fetch = [earlier, fetch = product.fetch] { return fetch(); };
    return product;
  });
}

}  // namespace
}  // namespace polygemm::test
