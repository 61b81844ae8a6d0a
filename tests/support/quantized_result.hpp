// What the tests of the quantiser share: a place for its result, and the comparison with the
// oracle.
#pragma once

#include <cmath>
#include <cstdlib>

#include "tests/support/on_device.hpp"
#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::test {

/// The three matrices of a result with K along its rows, between guards.
class Result {
 public:
  Result(const verify::Machine& machine, const ConstMatrix& source, const Format& format,
         verify::Layout layout = verify::Layout::right,
         verify::Spacing spacing = verify::Spacing::aligned)
      : layout_(preferred_layout(format, source.rows, source.cols, source.batch)),
        codes_(machine, spec_of(layout_.values, layout, spacing)),
        scales_(machine, spec_of(layout_.scales, layout, spacing)),
        tensor_scale_(machine, spec_of(layout_.tensor_scale, layout, spacing)) {}

  [[nodiscard]] MutableOperand on_machine(Rotation rotation = {}) const {
    const Format& format = layout_.format;
    return {codes_.on_machine(),
            format,
            format.scaled() ? scales_.on_machine() : Matrix{},
            format.tensor_scale ? tensor_scale_.on_machine() : Matrix{},
            KAxis::along_rows,
            rotation};
  }

  Operand download() {
    const Operand result{codes_.download(), layout_.format, scales_.download(),
                         tensor_scale_.download()};
    EXPECT_TRUE(codes_.guards_intact() && scales_.guards_intact() && tensor_scale_.guards_intact());
    return result;
  }

  [[nodiscard]] bool unchanged() {
    return codes_.unchanged() && scales_.unchanged() && tensor_scale_.unchanged();
  }

 private:
  static verify::MatrixSpec spec_of(const Matrix& shape, verify::Layout layout,
                                    verify::Spacing spacing) {
    return {shape.element, shape.rows, shape.cols, shape.batch, layout, spacing};
  }

  MutableOperand layout_;
  verify::TestMatrix codes_;
  verify::TestMatrix scales_;
  verify::TestMatrix tensor_scale_;
};

inline bool same(double first, double second) {
  return first == second || (std::isnan(first) && std::isnan(second));
}

inline void expect_documented(const Operand& source, const Operand& result,
                              const Rounding& rounding = {}) {
  const ConstMatrix& values = source.values;
  for (std::int64_t batch = 0; batch < values.batch; ++batch) {
    verify::ReferenceQuantizer reference(source, batch, result.format, rounding);
    for (std::int64_t index = 0; index < values.rows * values.cols; ++index) {
      const auto [row, col] = std::div(index, values.cols);
      const verify::Factors expected = reference.at(row, col);
      const verify::Factors got = verify::stored_factors(result, batch, row, col);
      if (same(got.element, expected.element) && same(got.block_scale, expected.block_scale) &&
          same(got.outer_scale, expected.outer_scale))
        continue;
      FAIL() << to_string(source.format) << " to " << to_string(result.format) << " at " << row
             << ", " << col << ": " << verify::read(values, batch, row, col) << " became "
             << got.element << " x " << got.block_scale << " x " << got.outer_scale << ", not "
             << expected.element << " x " << expected.block_scale << " x " << expected.outer_scale;
    }
  }
}

inline QuantizeOptions on(const DeviceInfo& device, bool emulated, QuantizeOptions options = {}) {
  if (emulated) options.backend = device.backend;
  return options;
}

/// The passes are the same for every AMD architecture.
#define SKIP_SECOND_EMULATORS() \
  if (emulated && GetParam() != "gfx942") GTEST_SKIP() << "gfx942 runs the same source"

}  // namespace polygemm::test
