#include "verify/conformance.hpp"

#include <algorithm>
#include <cctype>
#include <tuple>

#include "tests/support.hpp"

namespace polygemm::verify {

// Without these, GoogleTest prints each parameter's bytes.
void PrintTo(const Check& check, std::ostream* out) { *out << check.name; }  // NOLINT

}  // namespace polygemm::verify

namespace polygemm::test {
namespace {

using verify::Check;

const Inventory& machine_inventory() {
  static const Inventory found = inventory();
  return found;
}

using Case = std::tuple<std::size_t, Check>;
class Conformance : public testing::TestWithParam<Case> {};

TEST_P(Conformance, Holds) {
  const auto& [row, check] = GetParam();
  const KernelInfo& kernel = machine_inventory().kernels[row];
  const DeviceInfo* device = verify::device_for(machine_inventory(), kernel);
  if (device == nullptr) GTEST_SKIP() << "needs " << kernel.targets.front();
  const auto machine = verify::open_machine(*device);
  EXPECT_NO_THROW(check.run({*machine, kernel}));
}

std::string name_of(const testing::TestParamInfo<Case>& info) {
  const auto& [row, check] = info.param;
  const KernelInfo& kernel = machine_inventory().kernels[row];
  std::string name = kernel.backend + "_" + kernel.name + "_" + check.name;
  std::ranges::replace_if(
      name, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(EveryKernel, Conformance,
                         testing::Combine(testing::Range(std::size_t{0},
                                                         machine_inventory().kernels.size()),
                                          testing::ValuesIn(verify::conformance_checks().begin(),
                                                            verify::conformance_checks().end())),
                         name_of);

/// Runs the suite's first check on every available kernel, through a faulty call.
void expect_caught(const std::function<verify::Gemm(const verify::Subject&)>& fault,
                   const char* words) {
  for (const KernelInfo& kernel : machine_inventory().kernels) {
    const DeviceInfo* device = verify::device_for(machine_inventory(), kernel);
    if (device == nullptr) continue;
    const auto machine = verify::open_machine(*device);
    verify::Subject subject{*machine, kernel};
    subject.call = fault(subject);
    EXPECT_THAT([&] { verify::conformance_checks().front().run(subject); },
                testing::ThrowsMessage<verify::Nonconformance>(testing::HasSubstr(words)))
        << kernel.name;
  }
}

TEST(TheSuite, CatchesADroppedTileOfALongK) {
  const auto drop_last_tile = [](const verify::Subject& subject) {
    return [tile_k = subject.kernel.tile_k](const Queue& queue, double alpha, Operand a, Operand b,
                                            const auto&... rest) {
      if (a.values.cols > 10 * tile_k) a.values.cols = b.values.rows -= tile_k;
      gemm(queue, alpha, a, b, rest...);
    };
  };
  expect_caught(drop_last_tile, "elements are wrong");
}

TEST(TheSuite, CatchesAWritePastTheEdge) {
  const auto overrun = [](const verify::Subject& subject) {
    return [&machine = subject.machine](const Queue& queue, double alpha, const Operand& a,
                                        const Operand& b, double beta, const ConstMatrix& c,
                                        const Matrix& d, const Options& options) {
      gemm(queue, alpha, a, b, beta, c, d, options);
      const float zero = 0;
      machine.copy(static_cast<float*>(d.data) + d.cols, &zero, sizeof zero);
    };
  };
  expect_caught(overrun, "memory around D");
}

TEST(TheOracle, RejectsAnElementJustOutsideItsBound) {
  const float one = 1;
  const ConstMatrix ones{&one, Element::f32, 1, 100, 0, 0};
  const Plan chosen = plan(Queue::host(), ones, transposed(ones), described(Element::f64, 1, 1));
  const auto passes = [&](double share) {
    const double d = 100 * (1 + share * chosen.error_bound.relative);
    return verify::judge({1, ones, transposed(ones), 0, {}, row_major(&d, 1, 1)}, chosen).passed();
  };
  EXPECT_TRUE(passes(0.99));
  EXPECT_FALSE(passes(1.01));
  EXPECT_FALSE(passes(std::nan("")));
}

}  // namespace
}  // namespace polygemm::test
