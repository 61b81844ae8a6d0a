// Fails each call of the runtime in turn, while a product is made.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <functional>
#include <vector>

#include "tests/hip/mock_runtime.hpp"
#include "tests/on_gpu.hpp"

namespace polygemm::test {
namespace {

using testing::AnyOf;
using testing::Each;

class FailingHip : public OnGpu {
 protected:
  static constexpr std::int64_t side = 8;
  static constexpr std::int64_t depth = 48;
  /// Stores a product of ones, and returns it.
  using Product = std::function<std::vector<float>()>;

  void SetUp() override {
    setenv("POLYGEMM_MOCK_HIP", "mi250x", 1);
    // The library looks for devices once, and a failure there is final.
    use(verify::open_machine(verify::find_device("hip")));
    a = filled(side, depth, 1.0F);
    d = filled(side, side, 0.0F);
  }

  [[nodiscard]] Product on_device(const Options& options) const {
    return [this, options] {
      gemm(queue, 1, a, transposed(a), 0, d, options);
      // Fetching is no call of the library's.
      if (!mock::has_failed_a_call()) mock::fail_call(1 << 30);
      return fetch(d);
    };
  }

  /// Each attempt has a process of its own, so that it meets what is set up once.
  void fail_each_call_of(const Product& product) const {
    const int usual_resources = in_a_child([&] {
      product();
      return mock::resources();
    });
    int number = 1;
    for (;; ++number) {
      const int outcome = in_a_child([&] { return attempt(product, number, usual_resources); });
      if (outcome == made_no_such_call) break;
      ASSERT_EQ(outcome, 0) << "with call " << number << " failing";
    }
    EXPECT_GT(number, 5);
  }

  Matrix a;
  Matrix d;
  float expected = depth;

 private:
  static constexpr int made_no_such_call = 2;

  static int in_a_child(const std::function<int()>& work) {
    std::fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
      const int outcome = work();
      std::fflush(stdout);
      _exit(outcome);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

  [[nodiscard]] int attempt(const Product& product, int number, int usual_resources) const {
    mock::fail_call(number);
    try {
      EXPECT_THAT(product(), Each(expected));
    } catch (const Error& error) {
      EXPECT_THAT(error.code(), AnyOf(ErrorCode::device, ErrorCode::memory));
      EXPECT_THAT(error.what(), testing::HasSubstr("HIP failed while"));
    }
    if (!mock::has_failed_a_call()) return made_no_such_call;
    const std::vector<float> zeros(side * side);
    machine->copy(d.data, zeros.data(), zeros.size() * sizeof(float));
    EXPECT_THAT(product(), Each(expected));
    EXPECT_LE(mock::resources(), usual_resources);
    return HasFailure() ? 1 : 0;
  }
};

TEST_F(FailingHip, TheFirstCallWithItsCheck) { fail_each_call_of(on_device({.operands = f64})); }

TEST_F(FailingHip, RoutesOfManySteps) {
  for (const Options& options : std::vector<Options>{
           {.operands = mxfp4},
           {.a_format = f16.two_of_four(), .b_format = f16},
           {.operands = f16, .kernel = "mfma.f16.16x16.gfx90a/2"},
           {.accuracy = reproducible},
           {.operands = f16, .epilogue = {.alpha = static_cast<const float*>(a.data)}}}) {
    expected = options.a_format ? depth / 2 : depth;
    const Product product = on_device(options);
    product();
    fail_each_call_of(product);
  }
}

TEST_F(FailingHip, AStagedCall) {
  fail_each_call_of([] {
    const std::vector<float> ones(side * depth, 1);
    std::vector<float> sums(side * side);
    const ConstMatrix rows = row_major(ones.data(), side, depth);
    gemm(Queue::host(), 1, rows, transposed(rows), 0, row_major(sums.data(), side, side),
         {.backend = "hip", .kernel = "mfma.f32.16x16.gfx90a"});
    return sums;
  });
}

}  // namespace
}  // namespace polygemm::test
