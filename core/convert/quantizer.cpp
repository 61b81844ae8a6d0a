#include "core/convert/quantizer.hpp"

#include <algorithm>

#include "core/base/overlap.hpp"
#include "core/steps/portable/scale_rules.hpp"

namespace polygemm::core {
namespace {

void run(const Placement& placement, const Step& step) {
  placement.backend().run(step, placement.queue());
}

}  // namespace

bool is_a_pack(const Format& from, const Format& to, const Rounding& rounding) {
  return !has_block_scales(from) && !has_block_scales(to) && rounding.saturate;
}

bool saturates(const Format& format, const QuantizeOptions& options) {
  // No number exceeds the range under an FP32 scale that was found for it, except by that scale's
  // rounding, so saturating is harmless.
  return detail::saturates(format.element) &&
         (options.rounding.saturate || (format.scale == ScaleEncoding::f32 && !options.delayed));
}

void pack(const Placement& placement, const ScaledMatrix& source, Element element,
          const Matrix& codes, const Matrix& scales, Recoding recoding, Predicate predicate) {
  if (!is_empty(scales)) run(placement, ScaleStep{{source}, element, scales});
  if (is_empty(codes) || codes.data == nullptr) return;
  if (size_bytes(codes.element) > 0) {
    return run(placement,
               PackStep{source, row_scales_of(scales), element, codes, recoding, predicate});
  }

  const Format by_rows = Format{element}.per_row();
  run(placement,
      QuantizeStep{.source = {source}, .codes = codes, .scales = block_scales_of(scales, by_rows)});
}

void quantize(const Placement& placement, const Source& source, const MutableOperand& result,
              const QuantizeOptions& options, double leeway) {
  const Format& format = result.format;
  const Element element = format.element;
  const bool is_simple =
      is_plain(source) && !options.stochastic_seed && !options.delayed && leeway == 0;
  if (is_simple && is_a_pack(f32, format, options.rounding)) {
    return pack(placement, source.matrix, element, result.values,
                format.scaled() ? result.scales : Matrix{});
  }
  QuantizeStep step{
      .source = source,
      .codes = result.values,
      .scales = format.scaled() ? block_scales_of(result.scales, format) : BlockScales{},
      .choice = choice_for(element, options.rounding.scale_rule, exponent_offset_of(format)),
      .saturates = saturates(format, options),
      .is_stochastic = options.stochastic_seed.has_value(),
      .seed = options.stochastic_seed.value_or(0),
      .leeway = leeway};
  if (options.delayed) {
    run(placement, HistoryStep{*options.delayed, element, result.scales});
    step.seen_largest = options.delayed->history;
  } else if (has_block_scales(format)) {
    step.found_scales = result.scales.data;
  } else if (format.scaled() && !is_empty(result.scales)) {
    run(placement, ScaleStep{source, element, result.scales});
  }
  // The tensor scale's own memory holds the largest magnitude until the blocks are done.
  if (format.tensor_scale) {
    run(placement, FillStep{result.tensor_scale, 0});
    run(placement,
        ScaleStep{source, element, result.tensor_scale, ScaleStep::Goal::largest_finite});
    step.tensor_largest = row_scales_of(result.tensor_scale);
  }
  run(placement, step);
  if (format.tensor_scale)
    run(placement, TensorScaleStep{result.tensor_scale, format.scale, step.choice.largest});
}

void copy(const Placement& placement, const Operand& source, const MutableOperand& result) {
  const auto move = [&](ConstMatrix from, Matrix to) {
    // One-byte scales may be declared as u8 or as e4m3.
    if (from.element != to.element) from.element = to.element = Element::u8;
    pack(placement, {without_unused_strides(from), {}}, to.element, to);
  };
  move(source.values, result.values);
  if (result.format.scaled()) move(source.scales, result.scales);
  if (result.format.tensor_scale) move(source.tensor_scale, result.tensor_scale);
}

void compare(const Placement& placement, const Source& source, const Operand& result,
             Statistics* statistics) {
  constexpr std::int64_t merged_at_once = 256;
  constexpr std::int64_t elements_per_tally = 64;
  const std::int64_t first = std::clamp<std::int64_t>(count_of(result.values) / elements_per_tally,
                                                      1, merged_at_once * merged_at_once);
  const std::int64_t second = ceil_div(first, merged_at_once);
  const Allocation memory(placement, (first + second) * sizeof(Statistics));
  auto* tallies = static_cast<Statistics*>(memory.data());
  run(placement, TallyStep{source, source_of(result), nullptr, 0, tallies, first});
  run(placement, TallyStep{{}, {}, tallies, first, tallies + first, second});
  run(placement, TallyStep{{}, {}, tallies + first, second, statistics, 1});
}

}  // namespace polygemm::core
