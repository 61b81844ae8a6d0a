// Fails each allocation in turn, on the CPU's backends. Each test needs a process of its own.
#include <gtest/gtest.h>

#include <memory>

#include "tests/faults/failing_heap.hpp"

namespace polygemm::test {
namespace {

std::shared_ptr<verify::Machine> host() { return verify::open_machine({}); }

TEST(FailingHeap, TheFirstCallOfAProcess) {
  // Most of its thousands of allocations build the rows of tables, which are alike.
  Faults faults = heap_faults();
  faults.stride = 23;
  fail_in_turn(faults, [] { return product_on(host(), {}); });
}

TEST(FailingHeap, RoutesOfManySteps) {
  product_on(host(), {}, 1, 1).multiply(1);
  for (Options options : routes_of_many_steps({})) {
    for (const char* backend : {"cpu", "systolic"}) {
      options.backend = backend;
      fail_in_turn(heap_faults(), [&] { return product_on(host(), options); });
    }
  }
}

TEST(FailingHeap, AProductThatStartsThreads) {
  product_on(host(), {}, 1, 1).multiply(1);
  fail_in_turn(heap_faults(), [] { return product_on(host(), {.operands = bf16}, 400, 300); });
}

}  // namespace
}  // namespace polygemm::test
