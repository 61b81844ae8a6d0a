#include "tests/faults/in_turn.hpp"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <memory>
#include <new>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::AnyOf;
using testing::Each;

constexpr int nothing_failed = 2;

void expect_clear(const std::exception_ptr& failure, const Faults& faults, const Product& product) {
  bool has_begun = false;
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    EXPECT_THAT(error.code(), AnyOf(ErrorCode::device, ErrorCode::memory));
    EXPECT_THAT(error.what(), testing::ContainsRegex(faults.words));
    has_begun = dynamic_cast<const Interrupted*>(&error) != nullptr;
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): its type says it all.
  }
  if (product.is_staged && !has_begun) {
    EXPECT_THAT(product.fetch(), Each(0));
  }
}

/// Returns whether anything failed.
bool multiply_twice(const Faults& faults, const Product& product, int number) {
  std::exception_ptr failure;
  faults.fail(number);
  try {
    product.multiply(2);
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  const bool has_failed = faults.fail(0);
  faults.check_after_call();
  if (failure) {
    EXPECT_TRUE(has_failed);
    expect_clear(failure, faults, product);
  } else {
    EXPECT_THAT(product.fetch(), Each(2 * product.expected));
  }
  product.multiply(3);
  EXPECT_THAT(product.fetch(), Each(3 * product.expected));
  return has_failed;
}

}  // namespace

Product product_on(const std::shared_ptr<verify::Machine>& machine, const Options& options,
                   std::int64_t side, std::int64_t depth) {
  const auto filled = [&](std::int64_t count, float value) {
    const std::vector<float> host(count, value);
    const std::shared_ptr<std::byte> memory = machine->allocate(count * sizeof(float));
    machine->copy(memory.get(), host.data(), count * sizeof(float));
    return std::reinterpret_pointer_cast<float>(memory);
  };
  const auto a = filled(side * depth, 1);
  const auto d = filled(side * side, 0);
  Options own = options;
  if (own.epilogue.alpha) own.epilogue.alpha = a.get();
  const auto multiply = [=](double alpha) {
    const ConstMatrix rows = row_major(a.get(), side, depth);
    gemm(machine->queue(), alpha, rows, transposed(rows), 0, row_major(d.get(), side, side), own);
  };
  const auto fetch = [=] {
    std::vector<float> host(side * side);
    machine->copy(host.data(), d.get(), host.size() * sizeof(float));
    return host;
  };
  const bool is_sparse = options.a_format && options.a_format->sparse();
  return {multiply, fetch, static_cast<float>(is_sparse ? depth / 2 : depth)};
}

Product staged_product(const Options& options) {
  Product product = product_on(verify::open_machine({}), options);
  product.is_staged = true;
  return product;
}

std::vector<Options> routes_of_many_steps(const std::string& sliced) {
  return {{.operands = mxfp4},
          {.a_format = f16.two_of_four(), .b_format = f16},
          {.operands = f16, .kernel = sliced.empty() ? "" : sliced + "/2"},
          {.accuracy = reproducible},
          {.operands = f16, .epilogue = {.alpha = ConstVector{}}}};
}

void fail_in_turn(const Faults& faults, const std::function<Product()>& set_up) {
  auto* const usual_gain = static_cast<std::int64_t*>(mmap(
      nullptr, sizeof(std::int64_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  const auto attempt = [&](int number) {
    return in_a_child([&] {
      const Product product = set_up();
      const std::int64_t before = faults.resources();
      const bool has_failed = multiply_twice(faults, product, number);
      const std::int64_t gain = faults.resources() - before;
      if (number == 0) *usual_gain = gain;
      EXPECT_LE(gain, *usual_gain);
      return testing::Test::HasFailure() ? 1 : has_failed ? 0 : nothing_failed;
    });
  };
  ASSERT_EQ(attempt(0), nothing_failed);
  int failures = 0;
  for (int number = 1;; number += faults.stride, ++failures) {
    const int outcome = attempt(number);
    if (outcome == nothing_failed) break;
    ASSERT_EQ(outcome, 0) << "with number " << number << " failing";
  }
  std::cout << failures << " failures were met\n";
  EXPECT_GT(failures, 2);
  munmap(usual_gain, sizeof(std::int64_t));
}

int in_a_child(const std::function<int()>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    // The child must never return into the test's runner.
    const int outcome = [&]() noexcept { return work(); }();  // NOLINT(bugprone-exception-escape)
    std::fflush(stdout);
    _exit(outcome);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace polygemm::test
