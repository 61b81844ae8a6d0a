#include "core/base/overlap.hpp"

#include <array>
#include <bitset>
#include <random>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

constexpr std::size_t arena_bytes = 4096;

std::bitset<arena_bytes> bytes_touched(const ConstMatrix& matrix, std::int64_t first_byte) {
  std::bitset<arena_bytes> touched;
  const int bytes = size_bytes(matrix.element);
  for (std::int64_t index = 0; index < matrix.batch * matrix.rows * matrix.cols; ++index) {
    const std::int64_t offset = index % matrix.cols * matrix.col_stride +
                                index / matrix.cols % matrix.rows * matrix.row_stride +
                                index / (matrix.cols * matrix.rows) * matrix.batch_stride;
    for (int byte = 0; byte < bytes; ++byte) touched.set(first_byte + offset * bytes + byte);
  }
  return touched;
}

TEST(Overlap, AgreesWithEnumeration) {
  const std::array<char, arena_bytes> arena{};
  std::mt19937 engine(7);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  const auto below = [&](int limit) { return static_cast<std::int64_t>(engine() % limit); };
  const auto draw = [&](std::int64_t first_byte) {
    const std::array elements{Element::i8, Element::f16, Element::f32};
    return ConstMatrix{&arena.at(first_byte),
                       elements.at(below(3)),
                       1 + below(4),
                       1 + below(4),
                       below(30),
                       below(5),
                       1 + below(3),
                       below(100)};
  };
  int overlapping = 0;
  constexpr int trials = 50000;
  for (int trial = 0; trial < trials; ++trial) {
    const std::int64_t first_start = below(120);
    const std::int64_t second_start = below(120);
    const ConstMatrix first = draw(first_start);
    const ConstMatrix second = draw(second_start);
    const bool expected =
        (bytes_touched(first, first_start) & bytes_touched(second, second_start)).any();
    ASSERT_EQ(core::overlap(first, second), expected) << "trial " << trial;
    overlapping += expected ? 1 : 0;
  }
  EXPECT_GT(overlapping, trials / 10);
  EXPECT_LT(overlapping, trials * 9 / 10);
}

}  // namespace
}  // namespace polygemm::test
