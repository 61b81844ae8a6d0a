#include "core/steps/folded_tiles.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <set>
#include <utility>

namespace polygemm::core {
namespace {

TEST(FoldedTiles, EachTileThatMeetsTheTriangleHasOneSlot) {
  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (int trial = 0; trial < 500; ++trial) {
    const auto up_to = [&](unsigned most) { return static_cast<int>(1 + engine() % most); };
    const int side = up_to(700);
    const Fit fit{
        .rows = 16 * up_to(8), .cols = 8 * up_to(12), .half = {.is_upper = trial % 2 == 0}};
    const FoldedTiles folded(side, fit);
    std::multiset<std::pair<int, int>> found;
    for (int slot = 0; slot < folded.slots(); ++slot) {
      int row = slot % folded.height();
      int col = slot / folded.height();
      if (folded.unfold(row, col)) found.emplace(row * fit.rows, col * fit.cols);
    }
    std::multiset<std::pair<int, int>> expected;
    for (int row = 0; row < side; row += fit.rows) {
      for (int col = 0; col < side; col += fit.cols) {
        if (fit.half.is_upper ? row < std::min(col + fit.cols, side) : col < row + fit.rows)
          expected.emplace(row, col);
      }
    }
    ASSERT_EQ(found, expected) << side << " in tiles of " << fit.rows << 'x' << fit.cols;
    EXPECT_LE(folded.slots() - std::ssize(found), ceil_div(side, fit.cols));
  }
}

}  // namespace
}  // namespace polygemm::core
