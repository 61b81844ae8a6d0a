// Stream-K: when it is planned, and that the GPU and the CPU's replay of it agree in every bit.
#include <cmath>
#include <string>
#include <vector>

#include "core/steps/cluster_grid.hpp"
#include "tests/support/support.hpp"
#include "tests/support/venues.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

Plan plan_of(std::int64_t m, std::int64_t n, std::int64_t k, Options options = {},
             bool is_b_k_major = true) {
  options.target = "h200";
  const ConstMatrix b =
      is_b_k_major ? transposed(described(Element::bf16, n, k)) : described(Element::bf16, k, n);
  return plan(Queue::host(), described(Element::bf16, m, k), b, described(Element::bf16, m, n),
              options);
}

auto streams() { return Contains(HasSubstr("stream-K")); }

TEST(StreamK, TakesANearlyEmptyLastWaveAndLeavesAFullOne) {
  const Plan shared = plan_of(4096, 14848, 12288, {.kernel = "wgmma.bf16.128x256.c2"});
  EXPECT_THAT(shared.steps, streams());
  EXPECT_GT(shared.wave_efficiency, 0.98);
  EXPECT_LT(shared.workspace_bytes, 40 << 20);
  EXPECT_THAT(plan_of(5632, 6144, 4096).steps, Not(streams()));
}

TEST(ClusterGrid, GivesEachTileToOneBlockAndLeavesAtMostOneIdleInAMatrix) {
  for (int choice = 0; choice < 2 * 21 * 6; ++choice) {
    const int blocks = 1 + choice % 2;
    const int rows = 1 + choice / 2 % 21;
    const int cols = 1 + choice / 42;
    const auto grid = core::ClusterGrid<int>::of(3, rows, cols, blocks, 16);
    std::vector<int> visits(std::size_t{3} * rows * cols);
    for (int block = 0; block < grid.count() * blocks; ++block) {
      const auto tile = grid.at(block / blocks, block % blocks);
      ASSERT_LT(tile.col, cols);
      if (tile.row < rows) ++visits.at((tile.batch * rows + tile.row) * cols + tile.col);
    }
    EXPECT_THAT(visits, testing::Each(1)) << rows << "x" << cols;
    EXPECT_LE(grid.per_matrix() * blocks, rows * cols + 1);
  }
}

TEST(StreamK, IsLeftOutWithoutWorkspaceOrWithACountOfSplits) {
  EXPECT_EQ(plan_of(4096, 14848, 12288, {.workspace = {.bytes = 0}}).workspace_bytes, 0);
  EXPECT_EQ(plan_of(4096, 14848, 12288, {.kernel = "wgmma.bf16.128x256/1"}).workspace_bytes, 0);
  EXPECT_THAT([] { plan_of(512, 256, 4096, {.kernel = "wgmma.bf16.128x64/stream"}); },
              is_refused("no stream-K"));
}

TEST(StreamK, NeverTakesWhatMayBeAViewTimesItsOwnTranspose) {
  const Options options{.kernel = "wgmma.bf16.128x256.c2/stream"};
  EXPECT_THAT(plan_of(5120, 5120, 5120, options).steps, Not(streams()));
  EXPECT_THAT(plan_of(5120, 5120, 5120, options, false).steps, streams());
}

TEST(StreamK, IsPlannedOnEveryGenerationAndVendor) {
  const ConstMatrix a = described(Element::bf16, 2816, 16384);
  const ConstMatrix b = transposed(described(Element::bf16, 3584, 16384));
  for (const char* target : {"a100", "rtx4090", "mi250x", "mi300x", "mi355x"}) {
    const Plan chosen = plan(Queue::host(), a, b, described(Element::bf16, a.rows, b.cols),
                             {.accuracy = fast, .target = target});
    EXPECT_THAT(chosen.steps, streams()) << target << ", " << chosen.kernel;
  }
}

/// Each kernel that has stream-K, on its GPU and on the CPU that stands in for that.
class SharedTiles : public testing::TestWithParam<Venue> {
 protected:
  /// Fails unless the call has stream-K.
  static verify::Subject subject_on(const verify::Machine& machine, const Venue& venue) {
    verify::Subject subject{machine, venue.kernel(), venue.backend(), venue.target()};
    subject.kernel.name += "/stream";
    subject.call = [](const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                      Scalar beta, const ConstMatrix& c, const Matrix& d, const Options& options) {
      EXPECT_THAT(plan(queue, alpha, a, b, beta, c, d, options).steps, streams());
      gemm(queue, alpha, a, b, beta, c, d, options);
    };
    return subject;
  }

  static verify::Trial trial_of(std::int64_t m, std::int64_t n, std::int64_t steps) {
    const KernelInfo& kernel = GetParam().kernel();
    const Element own = kernel.elements.front();
    return {.m = m,
            .n = n,
            .k = steps * kernel.tile_k - 3,
            .alpha = 2,
            .beta = -1,
            .output = is_integer(own)       ? Element::i32
                      : own == Element::f64 ? own
                                            : Element::f32,
            .samples_per_axis = 64};
  }
};

TEST_P(SharedTiles, GiveTheProduct) {
  const Venue& venue = GetParam();
  if (venue.device() == nullptr) GTEST_SKIP() << "needs " << venue.kernel().targets.front();
  const auto machine = verify::open_machine(*venue.device());
  const verify::Subject subject = subject_on(*machine, venue);
  EXPECT_NO_THROW(run(subject, trial_of(70, venue.kernel().tile_n + 8, 24)));
  if (venue.emulated) return;
  // These have whole waves before the shared tiles, and from few of those to so many that helpers
  // take several. The second call of each repeats the launch, on the workspace that the first left.
  const bool is_persistent = venue.kernel().name.starts_with("wgmma");
  for (const std::int64_t batch : {23, 35, is_persistent ? 61 : 45}) {
    verify::Trial trial = trial_of(venue.kernel().tile_m + 2, venue.kernel().tile_n + 8, 30);
    trial.batch = batch;
    trial.samples_per_axis = 8;
    trial.a.serves_whole_batch = trial.b.serves_whole_batch = true;
    if (batch == 35) trial.output = Element::f64;
    if (batch == 23 && trial.output == Element::f32)
      trial.epilogue.row_bias = trial.output, trial.beta = 0;
    for (int call = 0; call < 2; ++call) EXPECT_NO_THROW(run(subject, trial)) << batch;
  }
}

TEST_P(SharedTiles, HaveTheBitsOfTheReplay) {
  const Venue& venue = GetParam();
  if (venue.device() == nullptr || venue.emulated) GTEST_SKIP() << "needs its GPU";
  const auto machine = verify::open_machine(*venue.device());
  const auto host = verify::open_machine(verify::find_device("systolic"));
  for (const std::int64_t batch : {3, 110, 150}) {
    verify::Trial trial = trial_of(3, 8, 30);
    trial.batch = batch;
    trial.data = verify::Data::random;
    trial.samples_per_axis = 4;
    verify::Subject replay = subject_on(*host, {venue.row, true});
    replay.target = venue.device()->target;
    EXPECT_TRUE(run(subject_on(*machine, venue), trial).bytes == run(replay, trial).bytes) << batch;
  }
}

std::vector<Venue> streaming_venues() {
  std::vector<Venue> all;
  for (const Venue& venue : venues()) {
    const KernelInfo& kernel = venue.kernel();
    if (kernel.takes_sparse || kernel.is_strided || kernel.targets.empty()) continue;
    const ConstMatrix a = described(kernel.elements.front(), 256, 4096);
    try {
      plan(Queue::host(), a, transposed(a), described(Element::f32, 256, 256),
           {.accuracy = fast, .target = kernel.targets.front(), .kernel = kernel.name + "/stream"});
      if (!venue.is_replayed()) all.push_back(venue);
      if (!venue.emulated &&
          (kernel.name.ends_with("128x128.c2") || kernel.name.ends_with("128x128.sm80")))
        all.push_back({venue.row, true});
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
    }
  }
  return all;
}

INSTANTIATE_TEST_SUITE_P(EveryKernel, SharedTiles, testing::ValuesIn(streaming_venues()),
                         [](const auto& test) { return test.param.test_name("stream"); });

}  // namespace
}  // namespace polygemm::test
