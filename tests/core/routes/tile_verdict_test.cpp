// The verdict that residues give on each tile of D: what it emulates, what it leaves to the native
// kernel, and which zeros it skips.
#include <array>
#include <cmath>

#include "tests/support/emulated_products.hpp"
#include "tests/support/real_matrices.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::Trial;

/// Normal numbers where `is_kept` holds, and zeros elsewhere.
Values masked(std::uint64_t seed, bool (*is_kept)(std::int64_t row, std::int64_t col)) {
  return [=, g = normal_numbers(seed)](std::int64_t row, std::int64_t col) {
    return is_kept(row, col) ? g(row, col) : 0;
  };
}

Values positive_part(std::uint64_t seed) {
  return [g = normal_numbers(seed)](std::int64_t row, std::int64_t col) {
    return std::max(g(row, col), 0.0);
  };
}

Trial doubles_of(std::int64_t m, std::int64_t n, std::int64_t k, Values a, Values b) {
  return {.m = m,
          .n = n,
          .k = k,
          .data = verify::Data::random,
          .a = {.stored = f64, .values = std::move(a)},
          .b = {.stored = f64, .layout = Layout::left, .values = std::move(b)},
          .output = Element::f64,
          .samples_per_axis = 32};
}

/// The native kernel of a small product may split K, or give a tile to each warp, and then takes
/// all or nothing.
bool takes_single_tiles(const Plan& chosen) {
  return chosen.explain().find("for a tile") != std::string::npos;
}

class TileVerdicts : public OnDevice {
 protected:
  [[nodiscard]] verify::Subject by_residues() const {
    return with(planned(*machine), standard, Emulation::residues);
  }
};

TEST_P(TileVerdicts, ABadRowSendsOnlyItsOwnTilesToTheNativeKernel) {
  const bool is_gpu = machine->queue().platform != Platform::host;
  const std::int64_t m = is_gpu ? 2100 : 600;
  const std::int64_t n = is_gpu ? 1900 : 390;
  const std::int64_t k = is_gpu ? 700 : 96;
  int mixed = 0;
  for (const Element element : {Element::f64, Element::c64}) {
    for (const Layout layout : {Layout::right, Layout::left}) {
      if (emulated && (element == Element::c64) != (layout == Layout::left)) continue;
      SCOPED_TRACE(std::string(name(element)) + (layout == Layout::left ? ", left" : ", right"));
      const verify::TestMatrix b(*machine, {element, k, n, 1, Layout::left}, one_after_another(2));
      bool may_mix = false;
      // C is D, so a tile that both routes wrote would count it twice.
      const auto product = [&](double special, Emulation emulation) {
        const verify::TestMatrix a(
            *machine, {element, m, k, 1, layout},
            [&, usual = one_after_another(1)](std::int64_t row, std::int64_t col) {
              const double value = usual(row, col);
              return row == m - 2 && col == 5 ? special : value;
            });
        verify::TestMatrix d(*machine, {element, m, n, 1, layout}, one_after_another(3));
        const Options options = with(planned(*machine), standard, emulation).options();
        may_mix = takes_single_tiles(plan(machine->queue(), -0.7, a.on_machine(), b.on_machine(),
                                          1.3, d.on_machine(), d.on_machine(), options));
        gemm(machine->queue(), -0.7, a.on_machine(), b.on_machine(), 1.3, d.on_machine(), options);
        const ConstMatrix reals = verify::part_of(d.download(), false);
        std::vector<std::vector<std::uint64_t>> rows(m);
        for (std::int64_t i = 0; i < m * n; ++i)
          rows[i / n].push_back(verify::read_code(reals, 0, i / n, i % n));
        return rows;
      };
      const auto native = product(INFINITY, Emulation::off);
      const auto clean = product(1, Emulation::residues);
      std::vector<std::vector<std::uint64_t>> rows;
      const EmulationCounts counts =
          counted([&] { rows = product(INFINITY, Emulation::residues); });
      const auto first_native =
          static_cast<std::int64_t>(counts[EmulationOutcome::emulated].elements) / n;
      EXPECT_EQ(counts[EmulationOutcome::out_of_range].elements, (m - first_native) * n);
      EXPECT_EQ(counts[EmulationOutcome::emulated].products, may_mix ? 1U : 0U);
      EXPECT_GE(first_native, may_mix ? m - 256 : 0);
      for (std::int64_t row = 0; row < m; ++row)
        ASSERT_EQ(rows[row], (row < first_native ? clean : native)[row]) << row;
      mixed += may_mix ? 1 : 0;
    }
  }
  EXPECT_GT(mixed, 0);
}

TEST_P(TileVerdicts, AProductOfMagnitudesPassesWhatTheRowsAloneCannotVouchFor) {
  const Trial trial = doubles_of(20, 24, 700, positive_part(1), positive_part(2));
  const EmulationCounts counts = counted([&] { run(by_residues(), trial); });
  EXPECT_EQ(counts[EmulationOutcome::emulated].elements, 20U * 24) << counts.explain();
  // One element's large numbers miss each other, though its row and its column look like the rest.
  const Values apart = [&](std::int64_t row, std::int64_t col) {
    return trial.b.values(row, col) * (col == 7 && trial.a.values(3, row) != 0 ? 0x1p-40 : 1);
  };
  const EmulationCounts with_one_apart =
      counted([&] { run(by_residues(), doubles_of(20, 24, 700, trial.a.values, apart)); });
  EXPECT_EQ(with_one_apart[EmulationOutcome::emulated].elements, 0U) << with_one_apart.explain();
}

TEST_P(TileVerdicts, ZerosAreSkippedUnlessTheyMeetWhatIsNotFinite) {
  // The first 256 rows of A end before the last 256 columns of B start.
  const Values a =
      masked(1, [](std::int64_t row, std::int64_t col) { return (row < 256) == (col < 384); });
  const Values b =
      masked(2, [](std::int64_t row, std::int64_t col) { return col < 256 || row >= 384; });
  for (const Accuracy& accuracy : {standard, normwise(1e-14), reproducible}) {
    if (emulated && accuracy != standard) continue;
    SCOPED_TRACE(to_string(accuracy));
    const verify::Subject subject = with(planned(*machine), accuracy, Emulation::residues);
    Trial trial = doubles_of(260, 262, emulated ? 450 : 1200, a, b);
    trial.beta = 0.5;
    const EmulationCounts counts = counted([&] { run(subject, trial); });
    EXPECT_EQ(counts[EmulationOutcome::emulated].elements, 260U * 262) << counts.explain();
    if (emulated) continue;
    const auto codes =
        codes_of(subject, {Element::f64, 260, 262, 1200, a, with_one(b, 1199, 261, INFINITY)});
    EXPECT_TRUE(std::isnan(detail::decode(Element::f64, codes[261])));
    EXPECT_EQ(codes[260], 0U);
  }
}

TEST_P(TileVerdicts, TheNativeKernelKeepsItsBitsWhereItSkipsZeros) {
  const std::int64_t side = machine->queue().platform != Platform::host ? 2000 : emulated ? 0 : 400;
  if (side == 0) GTEST_SKIP() << "the emulator would take minutes";
  // A band that decays so fast keeps every tile from residues.
  const Values band = [](std::int64_t row, std::int64_t col) {
    return std::abs(row - col) < 40
               ? std::ldexp(scattered(1)(row, col), -10 * static_cast<int>(std::abs(row - col)))
               : 0;
  };
  for (const Layout layout : {Layout::right, Layout::left}) {
    Trial trial = doubles_of(side, side, side + 3, band, band);
    trial.a.layout = trial.d_layout = layout;
    EXPECT_EQ(run(by_residues(), trial).bytes,
              run(with(planned(*machine), standard, Emulation::off), trial).bytes);
  }
}

/// A single row has a verdict of its own, unlike the one of its tile.
TEST_P(TileVerdicts, ReproducibleBitsDoNotDependOnTheTile) {
  if (emulated) GTEST_SKIP() << "the emulator would take minutes";
  constexpr std::int64_t m = 150;
  constexpr std::int64_t n = 20;
  constexpr std::int64_t k = 600;
  const verify::Subject subject = with(planned(*machine), reproducible);
  const Values lower = masked(1, [](std::int64_t row, std::int64_t col) { return col <= 4 * row; });
  const Values tiny_corner = with_one(positive_part(1), 140, 9, 0x1p-40);
  for (const auto& [a, b] :
       {std::pair{lower, normal_numbers(2)}, {tiny_corner, positive_part(2)}}) {
    const auto whole = codes_of(subject, {Element::f64, m, n, k, a, b});
    for (const std::int64_t row : {0, 3, 40, 127, 128, 140}) {
      const auto alone = codes_of(
          subject,
          {Element::f64, 1, n, k, [&](std::int64_t, std::int64_t col) { return a(row, col); }, b});
      EXPECT_TRUE(std::equal(alone.begin(), alone.end(), whole.begin() + row * n)) << row;
    }
  }
}

TEST_P(TileVerdicts, SmallerBlocksChangeNoVerdict) {
  if (emulated) GTEST_SKIP() << "the emulator would take minutes";
  const Trial trial = doubles_of(170, 150, 300, positive_part(1), positive_part(2));
  verify::Subject subject = by_residues();
  const verify::Outcome wanted = run(subject, trial);
  for (const std::size_t limit : {700'000, 150'000}) {
    subject.workspace_limit_bytes = limit;
    EXPECT_EQ(run(subject, trial).bytes, wanted.bytes) << limit;
  }
}

/// The sizes at which the planner itself chooses to emulate, and first looks at samples.
TEST_P(TileVerdicts, LargeStructuredProductsAreEmulatedByDefault) {
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "only a GPU emulates by default";
  constexpr std::int64_t side = 6144;
  const auto counts_for = [&](const Values& a, const Values& b) {
    return counted(
        [&] { run(with(planned(*machine), standard), doubles_of(side, side, side, a, b)); });
  };
  const Values lower = [](std::int64_t row, std::int64_t col) {
    return col <= row ? scattered(1)(row, col) : 0;
  };
  const EmulationCounts triangular = counts_for(lower, scattered(2));
  if (triangular[EmulationOutcome::not_planned].products > 0)
    GTEST_SKIP() << "this GPU's own f64 is faster";
  EXPECT_GT(triangular[EmulationOutcome::emulated].elements, side * side / 2)
      << triangular.explain();
  const Values decaying = [](std::int64_t row, std::int64_t col) {
    return std::ldexp(scattered(1)(row, col), static_cast<int>(-std::abs(row - col) / 32));
  };
  EXPECT_EQ(counts_for(decaying, decaying)[EmulationOutcome::too_spread].elements, side * side);
}

/// Their kernel is chosen again for its blocks, and the first one would lose to the native product.
TEST_P(TileVerdicts, TheDeviceEmulatesNormalDataWhereThePlanDoes) {
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "only a GPU emulates by default";
  for (const auto& [m, n, k] : {std::array<std::int64_t, 3>{557, 825, 5264}, {900, 1100, 3000}}) {
    for (const Element element : {Element::f32, Element::c64}) {
      Trial trial = doubles_of(m, n, k, {}, {});
      trial.a.stored = trial.b.stored = Format{trial.output = element};
      trial.samples_per_axis = 4;
      const EmulationCounts counts =
          counted([&] { run(with(planned(*machine), standard), trial); });
      EXPECT_EQ(counts[EmulationOutcome::native_better].products, 0U) << m << " " << name(element);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, TileVerdicts,
                         testing::Values("cpu", "sm_90", "cuda", "hip", "gfx942"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace polygemm::test
