// Scales to and from the layouts of other libraries, against those layouts' own formulas.
#include <functional>

#include "tests/support/on_device.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {
namespace {

using verify::read;
using verify::TestMatrix;

constexpr std::int64_t operand_rows = 261;
constexpr std::int64_t operand_depth = 700;

/// `place_of` gives the index, in one matrix of `per_matrix`, of a scale's row and column.
void expect_layout(const verify::Machine& machine, const Format& format, ScaleLayout layout,
                   std::int64_t repeated_rows, std::int64_t per_matrix,
                   const std::function<std::int64_t(std::int64_t, std::int64_t)>& place_of) {
  MutableOperand operand = preferred_layout(format, operand_rows, operand_depth, 2);
  const Matrix grid = operand.scales;
  int count = 0;
  TestMatrix scales(machine, {grid.element, grid.rows, grid.cols, 2},
                    [&](std::int64_t, std::int64_t) { return 1 + count++ % 251; });
  operand.scales = scales.on_machine();
  ASSERT_EQ(scale_bytes(operand, layout), 2 * per_matrix * size_bytes(grid.element));
  TestMatrix foreign(machine, {grid.element, 1, 2 * per_matrix});
  // A B has the same scales as its transpose.
  export_scales(machine.queue(), transposed(operand), layout, foreign.on_machine().data);
  std::vector<double> expected(2 * per_matrix);
  for (std::int64_t batch = 0; batch < 2; ++batch) {
    for (std::int64_t row = 0; row < std::min(grid.rows * repeated_rows, operand_rows); ++row) {
      for (std::int64_t col = 0; col < grid.cols; ++col) {
        expected.at(batch * per_matrix + place_of(row, col)) =
            read(scales.original(), batch, row / repeated_rows, col);
      }
    }
  }
  const ConstMatrix written = foreign.download();
  for (std::int64_t index = 0; index < written.cols; ++index)
    ASSERT_EQ(read(written, 0, 0, index), expected[index]) << index;
  EXPECT_TRUE(foreign.guards_intact());

  TestMatrix imported(machine, {grid.element, grid.rows, grid.cols, 2});
  operand.scales = imported.on_machine();
  import_scales(machine.queue(), foreign.on_machine().data, layout, operand);
  imported.download();
  scales.download();
  EXPECT_EQ(imported.bytes(), scales.bytes());
}

TEST_P(OnDevice, ScalesGoToDeepGemmAndBack) {
  if (emulated) GTEST_SKIP() << "the conversions run where their queue says";
  constexpr std::int64_t padded_rows = 264;
  expect_layout(*machine, e4m3.per_block(1, 128), ScaleLayout::deepgemm_f32, 1, padded_rows * 6,
                [](auto row, auto col) { return col * padded_rows + row; });
  expect_layout(*machine, e4m3.per_block(128, 128), ScaleLayout::deepgemm_f32, 1, 18,
                [](auto row, auto col) { return row * 6 + col; });
  for (const std::int32_t block_rows : {1, 128}) {
    expect_layout(*machine, e4m3.per_block(block_rows, 128, ScaleEncoding::e8m0),
                  ScaleLayout::deepgemm_ue8m0, block_rows, padded_rows * 8,
                  [](auto row, auto col) { return (col / 4 * padded_rows + row) * 4 + col % 4; });
  }
}

TEST_P(OnDevice, ScalesGoToBlackwellAndBack) {
  if (emulated) GTEST_SKIP() << "the conversions run where their queue says";
  for (const auto& [format, across] : {std::pair{mxfp8, std::int64_t{6}}, {nvfp4, 11}}) {
    expect_layout(*machine, format, ScaleLayout::blackwell, 1, 3 * across * 512,
                  [tiles_across = across](auto row, auto col) {
                    return (row / 128 * tiles_across + col / 4) * 512 + 16 * (row % 32) +
                           4 * (row % 128 / 32) + col % 4;
                  });
  }
}

TEST(ScaleLayouts, NeverRoundAScale) {
  const Operand operand = preferred_layout(e4m3.per_block(1, 128), operand_rows, operand_depth);
  EXPECT_THAT([&] { scale_bytes(operand, ScaleLayout::deepgemm_ue8m0); },
              is_rejected("does not hold"));
}

}  // namespace
}  // namespace polygemm::test
