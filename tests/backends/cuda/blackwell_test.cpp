// The `tcgen05` kernel's own source, from its jobs to its sums, on a model of the processor.
#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "backends/cuda/tcgen05/job.hpp"
#include "backends/descriptors.hpp"
#include "polygemm/detail/codec.hpp"
#include "tests/backends/cuda/blackwell_model.hpp"
#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using core::round_up;
using tcgen05::Barriers;

/// The warps, the copy engine and the tensor core.
constexpr unsigned actors = tcgen05::issuing_warp + 3;

const std::vector<core::KernelDescriptor>& rows() {
  static const auto all = [] {
    std::vector<core::KernelDescriptor> listed;
    tcgen05::append_descriptors(listed);
    std::erase_if(listed, [](const auto& row) { return row.architecture != "sm_100"; });
    return listed;
  }();
  return all;
}

struct Shape {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t batch = 1;
  int slices = 1;
};

/// A panel of small integers with scales from one to four, so that every sum is exact.
class Side {
 public:
  Side(const core::KernelDescriptor& kernel, Element element, std::int64_t rows, const Shape& shape,
       unsigned seed) {
    const int bits = size_bits(element);
    const std::int64_t leading = round_up(shape.k, 256);
    codes_.resize(shape.batch * rows * leading * bits / 8);
    panel = {codes_.data(), element, rows, shape.k, leading, 1, shape.batch, rows * leading};
    std::mt19937 engine(seed);
    for (std::int64_t line = 0; line < shape.batch * rows; ++line) {
      for (std::int64_t k = 0; k < shape.k; ++k) {
        values.push_back(static_cast<int>(engine() % 5) - (element == Element::u8 ? 0 : 2));
        const std::uint64_t code = detail::encode(element, values.back());
        for (std::int64_t bit = 0, at = (line * leading + k) * bits; bit < bits; ++bit, ++at)
          codes_[at / 8] |= (code >> bit & 1) << at % 8;
      }
    }
    if (kernel.scales.encoding != ScaleEncoding::none) add_scales(kernel, engine);
  }

  ConstMatrix panel;
  core::BlockScales scales;
  std::vector<double> values;

 private:
  /// In the tiles that cuBLAS documents.
  void add_scales(const core::KernelDescriptor& kernel, std::mt19937& engine) {
    const bool is_e8m0 = kernel.scales.encoding == ScaleEncoding::e8m0;
    const std::int64_t depth = is_e8m0 ? 32 : 16;
    const auto code_of = [&](int power) { return is_e8m0 ? 127 + power : 0x38 + 8 * power; };
    const std::int64_t cols = round_up(panel.cols, kernel.tile.k) / depth;
    const std::int64_t each = round_up(panel.rows, 128) * cols;
    scale_codes_.assign(panel.batch * each, code_of(0));
    scales = {scale_codes_.data(), 128 * cols, 512, each, {}, kernel.scales.encoding};
    for (std::int64_t line = 0; line < panel.batch * panel.rows; ++line) {
      const std::int64_t row = line % panel.rows;
      for (std::int64_t col = 0; col * depth < panel.cols; ++col) {
        const auto power = static_cast<int>(engine() % 3);
        scale_codes_[line / panel.rows * each + row / 128 * 128 * cols + col / 4 * 512 +
                     row % 32 * 16 + row % 128 / 32 * 4 + col % 4] = code_of(power);
        for (std::int64_t k = col * depth; k < std::min((col + 1) * depth, panel.cols); ++k)
          values[line * panel.cols + k] *= 1 << power;
      }
    }
  }

  std::vector<std::uint8_t> codes_;
  std::vector<std::uint8_t> scale_codes_;
};

class Trial {
 public:
  Trial(const core::KernelDescriptor& kernel, const Shape& shape, unsigned seed)
      : kernel_(kernel),
        shape_(shape),
        seed_(seed),
        a_(kernel, element_at(seed), shape.m, shape, 2 * seed),
        b_(kernel, element_at(3 * seed / 2), shape.n, shape, 2 * seed + 1) {}

  /// Empty if the sums are right.
  std::string fault(std::uint32_t blocks, std::optional<int> ignored_barrier = {}) {
    const auto [m, n, k, batch, slices] = shape_;
    sums_.assign(slices * batch * m * n, NAN);
    core::MultiplyStep step{a_.panel, b_.panel, {}, a_.scales, b_.scales};
    step.epilogue.d = {nullptr, Element::f32, m, n, n, 1, slices * batch, m * n};
    step.split_k = {slices, static_cast<int>(round_up(core::ceil_div(k, slices), kernel_.tile.k)),
                    static_cast<std::uint32_t>(batch)};
    try {
      tcgen05::for_each_job(kernel_, step, [&](const tcgen05::Job& job) {
        for (std::uint32_t block = 0; block < blocks; ++block)
          run_block(job, {block, blocks}, ignored_barrier);
      });
    } catch (const std::runtime_error& error) {
      return error.what();
    }
    for (std::int64_t index = 0; index < batch * m * n; ++index) {
      double left = 0;
      for (int slice = 0; slice < slices; ++slice) left += sums_[slice * batch * m * n + index];
      const std::int64_t b_line = index / (m * n) * n + index % n;
      for (std::int64_t term = 0; term < k; ++term)
        left -= a_.values[index / n * k + term] * b_.values[b_line * k + term];
      if (left != 0) return "sum " + std::to_string(index) + " is wrong";
    }
    return {};
  }

 private:
  [[nodiscard]] Element element_at(unsigned choice) const {
    return kernel_.elements.at(choice % kernel_.elements.size()).element;
  }

  void run_block(const tcgen05::Job& job, tcgen05::Turns turns, std::optional<int> ignored) {
    using Slab = BlackwellModel::Slab;
    using enum tcgen05::Kind;
    const bool spreads = kernel_.feed.spreads_codes;
    BlackwellModel model(
        {{{a_.panel, kernel_.tile.m, spreads}, {b_.panel, kernel_.tile.n, spreads}}}, ignored);
    for (int warp = 0; warp < tcgen05::epilogue_warps; ++warp) {
      model.begin_role();
      tcgen05::finish_tiles<Slab>(
          model, job, turns, warp, [&](const tcgen05::Tile& tile, int col, const Slab& slab) {
            model.then([=, this] { store(tile, warp * tcgen05::warp_lanes, col, *slab.words); });
          });
    }
    model.begin_role();
    tcgen05::load_tiles(model, job, turns);
    model.begin_role();
    tcgen05::issue_tiles<f16, tf32, i8, f8f6f4, mxf8f6f4, mxf4, mxf4nvf4>(model, job, turns);
    model.run(seed_);
  }

  void store(const tcgen05::Tile& tile, int first_row, int first_col,
             const BlackwellModel::Slab::Words& words) {
    for (int lane = 0; lane < tcgen05::warp_lanes; ++lane) {
      for (int index = 0; index < tcgen05::slab_cols; ++index) {
        const std::int64_t row = std::int64_t{tile.row} * kernel_.tile.m + first_row + lane;
        const std::int64_t col = std::int64_t{tile.col} * kernel_.tile.n + first_col + index;
        if (row >= shape_.m || col >= shape_.n) continue;
        const std::uint32_t word = words.at(lane).at(index);
        sums_.at((tile.batch * shape_.m + row) * shape_.n + col) =
            is_integer(a_.panel.element) ? static_cast<double>(std::bit_cast<std::int32_t>(word))
                                         : std::bit_cast<float>(word);
      }
    }
  }

  const core::KernelDescriptor& kernel_;
  Shape shape_;
  unsigned seed_;
  Side a_;
  Side b_;
  std::vector<double> sums_;
};

/// Three tiles, each a little deeper than half the ring, so that both rings start another lap.
Shape lapping(const core::KernelDescriptor& kernel) { return {5, 40, 4 * kernel.tile.k + 3, 3}; }

class Tcgen05 : public testing::TestWithParam<std::size_t> {
 protected:
  const core::KernelDescriptor& kernel = rows().at(GetParam());
};

TEST_P(Tcgen05, SumsAreRightWhicheverActorLags) {
  for (unsigned seed = 0; seed < actors; ++seed)
    EXPECT_EQ(Trial(kernel, lapping(kernel), seed).fault(1), "") << "seed " << seed;
}

TEST_P(Tcgen05, BlocksShareRaggedTiles) {
  EXPECT_EQ(Trial(kernel, {131, kernel.tile.n + 33, kernel.tile.k + 37, 2}, 1).fault(3), "");
  EXPECT_EQ(Trial(kernel, {1, 1, 1}, 2).fault(1), "");
  if (!kernel.has(core::Extension::split_k)) return;
  EXPECT_EQ(Trial(kernel, {9, 70, 4 * kernel.tile.k + 5, 2, 3}, 3).fault(2), "");
}

INSTANTIATE_TEST_SUITE_P(EveryKernel, Tcgen05, testing::Range<std::size_t>(0, rows().size()),
                         [](const auto& test) {
                           std::string name = rows().at(test.param).name;
                           std::ranges::replace(name, '.', '_');
                           return name;
                         });

TEST(TheBlackwellModel, NoticesEachWaitThatIsLeftOut) {
  const core::KernelDescriptor& kernel = rows().back();
  for (const int barrier :
       {Barriers::full(0), Barriers::empty(0), Barriers::summed(0), Barriers::drained(0)}) {
    unsigned seed = 0;
    while (seed < actors && Trial(kernel, lapping(kernel), seed).fault(1, barrier).empty()) ++seed;
    EXPECT_LT(seed, actors) << "barrier " << (barrier - Barriers::first) / 8;
  }
}

}  // namespace
}  // namespace polygemm::test
