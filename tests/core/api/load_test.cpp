// Matrices too large for 32-bit offsets, and more calls than any cache holds.
#include <malloc.h>

#include <barrier>
#include <iostream>
#include <random>
#include <thread>
#include <vector>

#include "tests/support/on_device.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::Spacing;
using verify::TestMatrix;

TestMatrix small_integer_matrix(const verify::Machine& machine, const verify::MatrixSpec& spec) {
  std::minstd_rand engine(static_cast<unsigned>(spec.rows));
  return {machine, spec, [&](auto... /*place*/) { return static_cast<double>(engine() % 5) - 2; }};
}

/// A repeats a prime count of rows, so an offset that wraps lands on other numbers.
void expect_tall_product_right(const verify::Machine& machine, Element element, std::int64_t n,
                               std::int64_t k) {
  constexpr std::int64_t period = 61;
  constexpr std::int64_t periods = 1077;
  constexpr std::int64_t m = period * periods;
  ASSERT_GT((m - period) * std::max(n, k), std::int64_t{1} << 32);
  TestMatrix rows =
      small_integer_matrix(machine, {element, period, k, 1, Layout::right, Spacing::tight});
  TestMatrix b = small_integer_matrix(machine, {element, k, n, 1, Layout::left, Spacing::tight});
  const std::size_t a_period_bytes = period * k * size_bytes(element);
  const verify::Memory a_memory = machine.allocate(periods * a_period_bytes);
  for (std::int64_t index = 0; index < periods; ++index)
    machine.start_copy(a_memory.get() + index * a_period_bytes, rows.on_machine().data,
                       a_period_bytes);
  const verify::Memory d_memory = machine.allocate(m * n * sizeof(float));
  const ConstMatrix a{a_memory.get(), element, m, k, k, 1};
  const Matrix d{d_memory.get(), Element::f32, m, n, n, 1};
  gemm(machine.queue(), 1, a, b.on_machine(), 0, d);

  const Plan chosen = plan(machine.queue(), a, b.on_machine(), d);
  std::vector<float> part(period * n);
  for (const std::int64_t index : {std::int64_t{0}, periods / 2, periods - 3, periods - 1}) {
    machine.copy(part.data(), static_cast<float*>(d.data) + index * period * n,
                 part.size() * sizeof(float));
    const verify::Verdict verdict = judge(
        verify::Product{1, rows.original(), b.original(), 0, {}, row_major(part.data(), period, n)},
        chosen, {.equality = true, .samples_per_axis = 5});
    EXPECT_TRUE(verdict.passed()) << chosen.kernel << ", from row " << index * period << ": "
                                  << verdict.first_failure;
  }
}

TEST_P(OnDevice, AMatrixMayHaveOverFourBillionElements) {
  if (machine->queue().platform == Platform::host || device.memory_bytes < std::int64_t{56} << 30)
    GTEST_SKIP() << "needs a GPU with 56 GiB";
  for (const Element element : {Element::e4m3, Element::bf16, Element::f32}) {
    for (const std::int64_t side : {1 << 16, (1 << 16) + 1}) {
      expect_tall_product_right(*machine, element, 40, side);
      expect_tall_product_right(*machine, element, side, 64);
    }
  }
}

TEST_P(OnDevice, EverChangingShapesLeaveMemoryFlat) {
  constexpr int thread_count = 8;
  constexpr std::int64_t side = 128;
  constexpr std::uint64_t to_fill_caches = 400;
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  if (heap_bytes() == 0) GTEST_SKIP() << "a sanitizer has the heap";
  if (emulated || device.backend == "systolic") GTEST_SKIP() << "the models are too slow";
  const std::uint64_t calls_each = setting("POLYGEMM_TEST_CALLS", 16'000) / thread_count;
  struct Level {
    std::size_t heap_bytes;
    std::size_t free_device_bytes;
  };
  std::vector<Level> levels;
  levels.reserve(2);
  std::barrier all_there(
      thread_count, [&]() noexcept { levels.push_back({heap_bytes(), machine->free_bytes()}); });
  const auto work = [&](unsigned seed) {
    const auto own = verify::open_machine(device);
    const TestMatrix ones(*own, {Element::f32, side, side}, [](auto... /*place*/) { return 1; });
    const TestMatrix sums(*own, {Element::f32, side, side});
    std::minstd_rand engine(seed);
    const auto extent = [&] { return static_cast<std::int64_t>(1 + engine() % side); };
    for (const std::uint64_t calls : {to_fill_caches, calls_each}) {
      for (std::uint64_t call = 0; call < calls; ++call) {
        Matrix a = ones.on_machine();
        Matrix b = a;
        Matrix d = sums.on_machine();
        d.rows = a.rows = extent();
        d.cols = b.cols = extent();
        a.cols = b.rows = extent();
        gemm(own->queue(), 1, a, b, 0, d, {.operands = call % 2 == 0 ? f32 : bf16});
      }
      own->wait();
      all_there.arrive_and_wait();
    }
  };
  std::vector<std::jthread> threads(thread_count);
  for (unsigned index = 0; index < thread_count; ++index)
    threads[index] = std::jthread(work, index + 1);
  threads.clear();
  const Level& early = levels.front();
  const Level& late = levels.back();
  std::cout << "the heap went from " << early.heap_bytes << " to " << late.heap_bytes
            << " bytes, and the device's free memory from " << early.free_device_bytes << " to "
            << late.free_device_bytes << "\n";
  EXPECT_LT(late.heap_bytes, early.heap_bytes + (1 << 20));
  // A pool grows by 32 MiB at a time.
  EXPECT_LE(early.free_device_bytes, late.free_device_bytes + (32 << 20));
}

}  // namespace
}  // namespace polygemm::test
