// The numbers that AMD's weight-only kernels treat specially, in the emulator.
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "tests/support/support.hpp"
#include "tests/support/venues.hpp"
#include "verify/exact_number.hpp"
#include "verify/trial.hpp"

namespace polygemm::test {
namespace {

using verify::Trial;

std::vector<Venue> skinny_venues() {
  std::vector<Venue> all = venues();
  std::erase_if(all, [](const Venue& venue) {
    return !venue.emulated || venue.kernel().backend != "hip" || !venue.kernel().widens_weights;
  });
  return all;
}

class AmdSkinny : public testing::TestWithParam<Venue> {
 protected:
  void SetUp() override {
    if (GetParam().device() == nullptr) GTEST_SKIP() << "needs the emulator";
  }

  static const KernelInfo& kernel() { return GetParam().kernel(); }
  static Format weights() { return kernel().block_format; }

  /// K has a whole tile and a partial one. Only the exact result passes.
  static Trial trial_with(std::int64_t cols) {
    Trial trial{.m = 5, .n = cols, .k = kernel().tile_k + 72};
    trial.a.stored = bf16;
    trial.b.stored = weights();
    trial.b.scales = [](auto... /*place*/) { return 1; };
    return trial;
  }

  /// Split-K gives the kernel a tile of K at a time, from other addresses.
  static void expect_right(const Trial& trial) {
    const auto machine = verify::open_machine(*GetParam().device());
    for (const char* splits : {"/1", "/2"}) {
      verify::Subject subject{*machine, kernel(), GetParam().backend()};
      subject.kernel.name += splits;
      EXPECT_NO_THROW(run(subject, trial)) << splits;
    }
  }
};

/// Each column has one weight that is not zero. Every code occurs at each place in a word.
TEST_P(AmdSkinny, WidensEveryCode) {
  const Element element = weights().element;
  const int codes = 1 << size_bits(element);
  Trial trial = trial_with(std::int64_t{32} * codes / size_bits(element));
  trial.a.values = [](std::int64_t row, std::int64_t k) { return 1 + (row + k) % 7; };
  trial.b.values = [=, depth = trial.k](std::int64_t k, std::int64_t col) {
    return k == (8 * col + col / codes) % depth ? verify::value_of_code(element, col % codes) : 0;
  };
  expect_right(trial);
}

/// Each column has one block with the scale under test, in which it has one number or none.
TEST_P(AmdSkinny, AppliesEveryScaleOfOneByte) {
  const Format format = weights();
  // FP32 holds the same powers of two.
  const ScaleEncoding encoding =
      format.scale == ScaleEncoding::f32 ? ScaleEncoding::e8m0 : format.scale;
  const std::int64_t codes = encoding == ScaleEncoding::e8m0 ? 256 : 128;
  // The activations keep the sums within FP32's range, for either half of the scales.
  for (const std::int64_t first : {std::int64_t{0}, codes / 2}) {
    Trial trial = trial_with(3 * codes / 2);
    const std::int64_t blocks = trial.k / format.block.depth;
    const double unit = first == 0 ? 0x1p10 : 0x1p-24;
    trial.a.values = [=](std::int64_t row, std::int64_t k) {
      return unit * static_cast<double>(1 + (row + k) % 3);
    };
    trial.b.values = [=](std::int64_t k, std::int64_t col) {
      const bool is_in_block = k / format.block.depth == col / 3 % blocks;
      // The least magnitude and the largest are the first to leave the range.
      const std::array numbers{verify::value_of_code(format.element, 1),
                               -verify::largest_value(format.element)};
      const bool is_first = k % format.block.depth == col % 11;
      return is_in_block && is_first && col % 3 < 2 ? numbers.at(col % 3) : 0;
    };
    trial.b.scales = [=](std::int64_t block, std::int64_t col) {
      return block == col / 3 % blocks ? verify::value_of_scale(encoding, first + col / 3) : 1;
    };
    expect_right(trial);
  }
}

/// Each row has one power of two, from the least subnormal to beyond where gfx90a would flush its
/// product with the least weight.
TEST_P(AmdSkinny, KeepsTinyActivations) {
  const Format format = weights();
  const double least_scale = format.scale == ScaleEncoding::e8m0 ? 0x1p-8 : 1;
  Trial trial = trial_with(40);
  trial.m = 70;
  trial.beta = 1;
  trial.c_values = [](auto... /*place*/) { return 0x1p-140; };
  trial.data = verify::Data::random;
  trial.a.values = [depth = trial.k](std::int64_t row, std::int64_t k) {
    return k == 37 * row % depth ? std::ldexp(row % 2 == 0 ? 1 : -1, static_cast<int>(row) - 133)
                                 : 0;
  };
  trial.b.values = [=](std::int64_t k, std::int64_t col) {
    return verify::value_of_code(format.element,
                                 1 + (k + 3 * col) % (size_bits(format.element) == 4 ? 7 : 90));
  };
  trial.b.scales = [=](std::int64_t block, std::int64_t col) {
    return (block + col) % 2 == 0 ? least_scale : 2;
  };
  expect_right(trial);
}

INSTANTIATE_TEST_SUITE_P(Emulated, AmdSkinny, testing::ValuesIn(skinny_venues()),
                         [](const auto& test) { return test.param.test_name("weights"); });

}  // namespace
}  // namespace polygemm::test
