#include "verify/conformance.hpp"

#include <regex>
#include <set>
#include <tuple>
#include <vector>

#include "tests/support/support.hpp"
#include "tests/support/venues.hpp"

namespace polygemm::verify {

// Without these, GoogleTest prints each parameter's bytes.
void PrintTo(const Check& check, std::ostream* out) { *out << check.name; }  // NOLINT

}  // namespace polygemm::verify

namespace polygemm::test {
namespace {

using verify::Check;

using VenueAndCheck = std::tuple<Venue, Check>;
class Conformance : public testing::TestWithParam<VenueAndCheck> {};

TEST_P(Conformance, Holds) {
  const auto& [venue, check] = GetParam();
  if (venue.device() == nullptr) GTEST_SKIP() << "needs " << venue.kernel().targets.front();
  const auto machine = verify::open_machine(*venue.device());
  EXPECT_NO_THROW(check.run({*machine, venue.kernel(), venue.backend(), venue.target()}));
}

std::string case_name(const testing::TestParamInfo<VenueAndCheck>& info) {
  const auto& [venue, check] = info.param;
  return venue.test_name(check.name);
}

/// Adds the first kernel of each family that has never run, or whose packs only NVIDIA's need.
std::vector<Venue> with_replays(std::vector<Venue> all) {
  const std::regex has_own_packs(R"(^wmma|mma\.(sp-|int4|and|xor))");
  std::set<std::string> families;
  for (const Venue& venue : venues()) {
    const std::string& name = venue.kernel().name;
    if ((venue.kernel().evidence == "compiled" || std::regex_search(name, has_own_packs)) &&
        families.insert(name.substr(0, name.find('.', name.find('.') + 1))).second)
      all.push_back({venue.row, true});
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(EveryKernel, Conformance,
                         testing::Combine(testing::ValuesIn(with_replays(venues())),
                                          testing::ValuesIn(verify::conformance_checks().begin(),
                                                            verify::conformance_checks().end())),
                         case_name);

/// Runs the suite's first check on every available kernel, through a faulty call.
void expect_caught(const std::function<verify::Gemm(const verify::Subject&)>& fault,
                   const char* words) {
  for (const Venue& venue : venues()) {
    const KernelInfo& kernel = venue.kernel();
    // The smallest emulated kernels stand for the rest, which are slow.
    if (venue.device() == nullptr || (venue.emulated && kernel.tile_m > 64)) continue;
    const auto machine = verify::open_machine(*venue.device());
    verify::Subject subject{*machine, kernel, venue.backend()};
    subject.call = fault(subject);
    EXPECT_THAT([&] { verify::conformance_checks().front().run(subject); },
                testing::ThrowsMessage<verify::Nonconformance>(testing::HasSubstr(words)))
        << kernel.name;
  }
}

TEST(TheSuite, CatchesADroppedTileOfALongK) {
  const auto drop_last_tile = [](const verify::Subject& subject) {
    return [tile_k = subject.kernel.tile_k](const Queue& queue, Scalar alpha, Operand a, Operand b,
                                            const auto&... rest) {
      if (a.values.cols > 10 * tile_k) a.values.cols = b.values.rows -= tile_k;
      gemm(queue, alpha, a, b, rest...);
    };
  };
  expect_caught(drop_last_tile, "elements are wrong");
}

TEST(TheSuite, CatchesAWritePastTheEdge) {
  const auto overrun = [](const verify::Subject& subject) {
    return [&machine = subject.machine](const Queue& queue, Scalar alpha, const Operand& a,
                                        const Operand& b, Scalar beta, const ConstMatrix& c,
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
