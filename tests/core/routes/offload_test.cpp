// Host matrices on every backend, which a GPU takes in panels.
#include "tests/support/emulated_products.hpp"
#include "tests/support/offload_checks.hpp"

namespace polygemm::test {
namespace {

TEST_P(OnDevice, HostMatricesCanBeStagedThroughIt) {
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "it works on host memory";
  check_staging(device.backend);
}

/// Large enough for several panels, chunks and threads.
TEST_P(OnDevice, LargeStagedProductsHaveTheBitsOfThoseOnTheDevice) {
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "it works on host memory";
  const auto host = verify::open_machine(verify::find_device("systolic"));
  for (const auto& [m, n] : {std::pair{3001, 1100}, {700, 5003}}) {
    const RealProduct product{Element::f64, m, n, 1030, scattered(1), scattered(2)};
    const auto expected = codes_of(with(planned(*machine), reproducible), product);
    verify::Subject staged = with(planned(*host), reproducible);
    EXPECT_TRUE(codes_of(staged, product) == expected);
    staged.workspace_limit_bytes = 40 << 20;
    EXPECT_TRUE(codes_of(staged, product) == expected);
  }
}

}  // namespace
}  // namespace polygemm::test
