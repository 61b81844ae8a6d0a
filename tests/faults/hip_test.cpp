// Fails each call of the stand-in runtime in turn, and each of the host's allocations. Each test
// needs a process of its own.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <utility>
#include <vector>

#include "tests/backends/hip/mock_runtime.hpp"
#include "tests/faults/failing_heap.hpp"

namespace polygemm::test {
namespace {

class FailingHip : public testing::Test {
 protected:
  void SetUp() override {
    setenv("POLYGEMM_MOCK_HIP", "mi250x", 1);
    // The library looks for devices once, and a failure there is final.
    machine = verify::open_machine(verify::find_device("hip"));
    // Kokkos, for one, would take a lingering error for that of its own next launch.
    calls.check_after_call = [] { EXPECT_EQ(hipGetLastError(), hipSuccess); };
  }

  /// The first-use check comes first, as it is slow in the emulator. It passes a kernel for any
  /// shape, and this one's plan is still to be made.
  void fail_calls_and_heap(const Product& warming_up, const Product& product) const {
    warming_up.multiply(1);
    warming_up.fetch();
    for (const Faults& faults : {calls, heap_faults(mock::is_in_a_call)})
      fail_in_turn(faults, [&] { return product; });
  }

  std::shared_ptr<verify::Machine> machine;
  Faults calls{mock::fail_call, mock::resources, "HIP failed while"};
};

TEST_F(FailingHip, TheFirstCallWithItsCheck) {
  fail_in_turn(calls, [&] { return product_on(machine, {.operands = f64}); });
}

TEST_F(FailingHip, RoutesOfManySteps) {
  for (const Options& options : routes_of_many_steps("mfma.f16.16x16.gfx90a"))
    fail_calls_and_heap(product_on(machine, options, 7), product_on(machine, options));
}

TEST_F(FailingHip, AStagedCall) {
  const Options options{.backend = "hip", .kernel = "mfma.f32.16x16.gfx90a"};
  fail_calls_and_heap(product_on(machine, options), staged_product(options));
}

// The matrix is large enough for a second stream, and its factors are all ones.
TEST_F(FailingHip, AStagedSolveLosesNothing) {
  constexpr std::int64_t n = 260;
  std::vector<float> given(n * (n + 1));
  for (std::int64_t index = 0; index < n * n; ++index)
    given[index] = static_cast<float>(std::min(index % n, index / n) + 1);
  std::fill_n(given.begin() + n * n, n, 1.0F);
  std::vector<float> numbers = given;
  const auto solve = [&] {
    posv(Queue::host(), Triangle::lower, col_major(numbers.data(), n, n),
         col_major(numbers.data() + n * n, n, 1), {.backend = "hip"});
  };
  solve();
  const std::vector solved = std::exchange(numbers, given);
  ASSERT_EQ(solved[n - 1], 1);
  ASSERT_EQ(solved[n * n], 1);
  const int resources = mock::resources();
  int failures = 0;
  for (bool has_failed = true; has_failed; ++failures) {
    numbers = given;
    mock::fail_call(failures + 1);
    try {
      solve();
      EXPECT_TRUE(numbers == solved) << failures;
    } catch (const Error& error) {
      EXPECT_TRUE(numbers == given) << failures << ": " << error.what();
    }
    has_failed = mock::fail_call(0);
  }
  EXPECT_GT(failures, 20);
  // The stand-in frees memory only when its stream is next waited for.
  EXPECT_LE(mock::resources(), resources + 2);
}

}  // namespace
}  // namespace polygemm::test
