// Quantisation between any formats and layouts. This is the reference, whose bits the faster GPU
// passes must match.
#pragma once

#include <cstdint>

#include "core/base/layout.hpp"
#include "core/steps/portable/quantization.hpp"

namespace polygemm::core {

/// One item for each block.
struct FindBlockScales {
  QuantizeStep step;

  [[nodiscard]] POLYGEMM_HD ConstMatrix grid() const {
    const Block& block = step.scales.block;
    return {nullptr,
            Element::u8,
            blocks_along(step.codes.rows, block.rows),
            blocks_along(step.codes.cols, block.depth),
            0,
            0,
            step.codes.batch};
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(grid()); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const BlockScales& scales = step.scales;
    Position block = position_in(grid(), index);
    if (runs_down_columns(step.source.matrix.values)) {
      const Position turned = position_in(transposed(grid()), index);
      block = {turned.batch, turned.col, turned.row};
    }
    const auto end_of = [](std::int64_t place, std::int32_t extent, std::int64_t length) {
      return extent == Block::whole ? length : lesser((place + 1) * extent, length);
    };
    const std::int64_t end_row = end_of(block.row, scales.block.rows, step.codes.rows);
    const std::int64_t end_col = end_of(block.col, scales.block.depth, step.codes.cols);
    const bool counts_all = counts_non_finite(step);
    std::uint64_t key = 0;
    for (std::int64_t row = block.row * scales.block.rows; row < end_row; ++row) {
      for (std::int64_t col = block.col * scales.block.depth; col < end_col; ++col) {
        const double value = value_of(step.source, {block.batch, row, col});
        key = greater(key, counts_all ? magnitude_key(value) : finite_key(value));
      }
    }
    store_scale(block, key);
  }

  /// `key` is the `magnitude_key` of the block's largest number.
  POLYGEMM_HD void store_scale(Position block, std::uint64_t key) const {
    const BlockScales& scales = step.scales;
    const auto largest = detail::bit_cast<double>(key);
    const std::int64_t offset = offset_of(scales, block);
    if (scales.encoding == ScaleEncoding::f32) {
      return store_global(step.found_scales, offset, f32_scale(step.choice, largest));
    }
    const std::uint32_t code =
        has_fraction(scales.encoding)
            ? detail::encode_scale(scales.encoding,
                                   fractional_scales(step, block.batch).ideal_scale(largest),
                                   step.choice.rule == ScaleRule::up)
            : e8m0_scale(step.choice, largest);
    store_global(step.found_scales, offset, static_cast<std::uint8_t>(code));
  }
};

/// Rounds `value` to one of its two neighbours in `element`, with a probability proportional to its
/// nearness to each.
POLYGEMM_HD double round_stochastically(Element element, double value, std::uint64_t bits) {
  const detail::ElementTraits t = detail::traits(element);
  const double magnitude = fabs(value);
  if (element == Element::f64 || !(magnitude <= largest_f32)) return value;
  const double draw = static_cast<double>(bits >> 11) * 0x1p-53;
  if (t.encoding == detail::Encoding::sign) return 2 * draw - 1 < value ? 1 : -1;
  const int exponent = is_integer(element)
                           ? 0
                           : greater(detail::exponent_of(magnitude), 1 - t.bias) - t.fraction_bits;
  const double steps = magnitude * detail::power_of_two(-exponent);
  const double below = floor(steps);
  const bool goes_up = draw < steps - below;
  return copysign((below + (goes_up ? 1 : 0)) * detail::power_of_two(exponent), value);
}

/// One item for each group of codes that fills whole bytes. The last of a line is padded with
/// zeros.
struct RoundCodes {
  QuantizeStep step;

  [[nodiscard]] POLYGEMM_HD int bits() const { return size_bits(step.codes.element); }
  [[nodiscard]] POLYGEMM_HD int group() const { return bits() >= 8 ? 1 : 8 / (bits() & -bits()); }
  /// Whether items run down the columns. Sub-byte codes do so unless their rows are contiguous and
  /// start on bytes.
  [[nodiscard]] POLYGEMM_HD bool turns() const {
    const Matrix& codes = step.codes;
    if (bits() >= 8) return runs_down_columns(codes);
    return codes.cols > 1 ? codes.col_stride != 1
                          : codes.rows > 1 && codes.row_stride * bits() % 8 != 0;
  }
  [[nodiscard]] POLYGEMM_HD Matrix lines() const {
    return turns() ? transposed(step.codes) : step.codes;
  }
  [[nodiscard]] POLYGEMM_HD Matrix groups() const {
    Matrix matrix = lines();
    matrix.cols = ceil_div(matrix.cols, group());
    return matrix;
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(groups()); }

  POLYGEMM_HD void run(std::int64_t index) const {
    Position first = position_in(groups(), index);
    first.col *= group();
    const auto count = static_cast<int>(lesser(lines().cols - first.col, group()));
    std::uint64_t word = 0;
    for (int i = 0; i < count; ++i) {
      const Position at = turns() ? Position{first.batch, first.col + i, first.row}
                                  : Position{first.batch, first.row, first.col + i};
      word |= code_at(at) << i * bits();
    }
    const std::int64_t offset = offset_of(lines(), first);
    if (bits() >= 8) return store_code(step.codes.data, bits() / 8, offset, word);
    for (int byte = 0; 8 * byte < count * bits(); ++byte) {
      store_global(step.codes.data, offset * bits() / 8 + byte,
                   static_cast<std::uint8_t>(word >> 8 * byte));
    }
  }

 private:
  [[nodiscard]] POLYGEMM_HD std::uint64_t code_at(Position at) const {
    const Element element = step.codes.element;
    const double given = value_of(step.source, at);
    double value = given;
    double scale = scale_of(step.scales, at);
    if (has_fraction(step.scales.encoding)) {
      const FractionalScales fractional = fractional_scales(step, at.batch);
      value *= fractional.factor_for(static_cast<float>(scale));
      if (static_cast<float>(given) == given) value = static_cast<float>(value);
      scale *= fractional.tensor_scale();
    } else {
      value /= scale;
    }
    if (step.scales.data != nullptr) value = kept_finite(element, given, scale, value);
    if (step.leeway > 0) {
      const double largest = detail::largest_value(element);
      const double excess = fabs(value) - largest;
      if (excess > 0 && excess <= largest * step.leeway) value = copysign(largest, value);
    }
    if (step.is_stochastic) {
      const std::int64_t place = (at.batch * step.codes.rows + at.row) * step.codes.cols + at.col;
      value = round_stochastically(element, value, random_bits(random_bits(step.seed, 0), place));
    }
    return detail::encode(element, value, step.saturates || scale == 0);
  }
};

struct FinishTensorScales {
  TensorScaleStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return step.scales.batch; }

  POLYGEMM_HD void run(std::int64_t batch) const {
    const std::int64_t offset = batch * step.scales.batch_stride;
    const FractionalScales scales(largest_scale(step.block_encoding), step.largest_element,
                                  load_global<float>(step.scales.data, offset));
    store_global(step.scales.data, offset, scales.tensor_scale());
  }
};

struct RollHistory {
  HistoryStep step;

  [[nodiscard]] static POLYGEMM_HD std::int64_t items() { return 1; }

  POLYGEMM_HD void run(std::int64_t /*index*/) const {
    float largest = 0;
    float later = 0;
    for (std::int64_t age = 0; age < step.delayed.length; ++age) {
      const auto entry = load_global<float>(step.delayed.history, age);
      if (entry <= largest_f32) largest = fmaxf(largest, entry);
      store_global(step.delayed.history, age, later);
      later = entry;
    }
    const float scale =
        f32_scale(choice_for(step.element), largest * detail::power_of_two(step.delayed.margin));
    for (std::int64_t batch = 0; batch < step.scales.batch; ++batch) {
      store_global(step.scales.data, batch * step.scales.batch_stride, scale);
    }
  }
};

struct Tally {
  TallyStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return step.count; }

  POLYGEMM_HD void run(std::int64_t index) const {
    // An item reads runs of consecutive elements, which share cache lines.
    constexpr int run_length = 16;
    Statistics total;
    for (std::int64_t part = index; part < step.part_count; part += step.count) {
      watch_access(step.parts + part, sizeof(double), false);
      add(total, step.parts[part]);
    }
    const std::int64_t elements = step.parts == nullptr ? count_of(step.result.matrix.values) : 0;
    for (std::int64_t first = index * run_length; first < elements;
         first += step.count * run_length) {
      for (std::int64_t place = first; place < lesser(first + run_length, elements); ++place) {
        compare(total, position_in(step.result.matrix.values, place));
      }
    }
    watch_access(step.tallies + index, sizeof(double), true);
    step.tallies[index] = total;
  }

 private:
  static POLYGEMM_HD void add(Statistics& total, const Statistics& part) {
    total.largest = fmax(total.largest, part.largest);
    total.squared_source += part.squared_source;
    total.squared_error += part.squared_error;
    total.clipped += part.clipped;
    total.zeroed += part.zeroed;
    total.not_finite += part.not_finite;
  }

  POLYGEMM_HD void compare(Statistics& total, Position at) const {
    const ScaledMatrix& result = step.result.matrix;
    const double given = value_of(step.source, at);
    const double element = load_packed(result.values, at);
    const double scale =
        scale_of(step.result.blocks, at) * scale_of(result.scales, at.batch, at.row);
    const double error = fma(element, scale, -given);
    total.not_finite += is_finite(error) ? 0 : 1;
    if (!is_finite(given)) return;
    total.largest = fmax(total.largest, fabs(given));
    total.squared_source = fma(given, given, total.squared_source);
    total.squared_error =
        is_finite(error) ? fma(error, error, total.squared_error) : detail::infinity();
    // A block's largest value may exceed the element's range by the rounding of its FP32 scale.
    const double reach = scale * (1 + 0x1p-21);
    const bool is_beyond = given > reach * detail::largest_value(result.values.element) ||
                           given < reach * detail::lowest_value(result.values.element);
    total.clipped += is_beyond && scale != 0 ? 1 : 0;
    total.zeroed += given != 0 && element * scale == 0 ? 1 : 0;
  }
};

}  // namespace polygemm::core
