// The path of a conversion: validate, place, and transpose both sides if need be to rows x K.
#include "polygemm/quantize.hpp"

#include <algorithm>
#include <utility>

#include "core/base/float_environment.hpp"
#include "core/base/overlap.hpp"
#include "core/base/precision.hpp"
#include "core/base/text.hpp"
#include "core/convert/conversion.hpp"
#include "core/convert/non_finite.hpp"
#include "core/convert/pruning.hpp"
#include "core/convert/quantizer.hpp"
#include "core/operands/validation.hpp"
#include "polygemm/detail/codec.hpp"

namespace polygemm {
namespace {

using core::Named;
using core::shape_of;
using core::throw_invalid_argument;

/// An operand that names no K axis takes the other's.
KAxis axis_of(KAxis own, KAxis other) {
  return own != KAxis::by_role ? own : other != KAxis::by_role ? other : KAxis::along_rows;
}

void validate_delayed(const DelayedScaling& delayed, const Format& format) {
  constexpr int largest_margin = 64;
  if (format != format.per_tensor()) {
    throw_invalid_argument("delayed scaling chooses one scale for a tensor, but the format is ",
                           to_string(format), "; use one such as e4m3:tensor");
  }
  if (delayed.length < 1 || delayed.margin < 0 || delayed.margin > largest_margin) {
    throw_invalid_argument(
        "delayed scaling has a history of ", delayed.length, " and a margin of ", delayed.margin,
        "; the history needs an entry or more, and the margin is from 0 to ", largest_margin);
  }
}

void validate(const Operand& source, const Operand& result, const QuantizeOptions& options) {
  core::validate_operand("the source", source, source.k_axis);
  core::validate_operand("the result", result, result.k_axis);
  core::require_real("the source", source.format);
  core::require_real("the result", result.format);
  const ConstMatrix& from = source.values;
  const ConstMatrix& to = result.values;
  if (to.rows != from.rows || to.cols != from.cols || to.batch != from.batch) {
    throw_invalid_argument("the result is ", shape_of(to), ", but the source is ", shape_of(from));
  }
  core::for_each_matrix(result, [&](const ConstMatrix& written) {
    if (written.batch != to.batch)
      throw_invalid_argument("the result is a batch of ", to.batch,
                             ", and needs scales for each matrix");
    core::validate_writable(core::name_of("the result", result, written).c_str(), written);
  });
  const bool keeps_axis = source.k_axis == result.k_axis;
  if (source.rotation.size > 0 &&
      (!keeps_axis || (result.rotation.size > 0 && result.rotation != source.rotation))) {
    throw_invalid_argument(
        "the source is rotated, so the result must keep its axis, and have the same rotation or "
        "none; dequantize it first");
  }
  const DelayedScaling delayed = options.delayed.value_or(DelayedScaling{});
  if (options.delayed) validate_delayed(delayed, result.format);
  const Named input{"the source", source};
  const Named output{"the result", result};
  const Named history{"the history", row_major(delayed.history, 1, delayed.length)};
  const Named statistics{"the statistics", ConstMatrix{options.statistics, Element::u8,
                                                       options.statistics != nullptr ? 1 : 0,
                                                       sizeof(Statistics), 0, 1}};
  core::validate_matrix(history.role, history.operand.values);
  core::require_present({input, output, history});
  core::require_apart(output, {input, history, statistics});
  core::require_apart(history, {input, statistics});
  core::require_apart(statistics, {input});
}

/// Reads a source whose K runs the other way. Scales of any kind then become block scales.
core::Source across_its_axis(const Operand& source) {
  if (!source.format.scaled()) return core::source_of(source);
  core::Source across{{core::without_unused_strides(source.values), {}},
                      core::block_scales_of(source.scales, source.format)};
  std::swap(across.blocks.block.rows, across.blocks.block.depth);
  if (source.format.tensor_scale) across.matrix.scales = core::row_scales_of(source.tensor_scale);
  return across;
}

/// The fraction by which rounding to a scaled format may have raised a number. Dequantising
/// forgives an overflow that small, so that the largest `f16` comes back finite, though it was
/// stored as 65536.
double leeway_of(const Operand& source, const Format& to) {
  const Format& from = source.format;
  if (!from.scaled() || to.scaled() || detail::saturates(to.element)) return 0;
  // The quantiser already keeps these within FP32, so they can take the faster pack, which has no
  // leeway.
  if (!core::has_block_scales(from) && source.rotation.size == 0 && to.element != Element::f16)
    return 0;
  if (!is_integer(from.element)) return core::unit_roundoff(from.element);
  return std::min(1 / detail::largest_value(from.element), 0.25);
}

/// A dense copy through which a conversion reads or writes a sparse operand. A dense operand is not
/// copied.
template <class Void>
struct DenseCopy {
  BasicOperand<Void> operand;
  core::Allocation memory;

  DenseCopy(const core::Placement& placement, const BasicOperand<Void>& own)
      : operand(own.format.sparse() ? core::dense_stand_in(own) : own),
        memory(placement, own.format.sparse() ? span_bytes(operand.values) : 0) {
    if (own.format.sparse()) operand.values.data = memory.data();
  }
};

}  // namespace

core::CheckedConversion::CheckedConversion(const Operand& source, const MutableOperand& result,
                                           const QuantizeOptions& options)
    : source_(source), result_(result), options_(options) {
  source_.k_axis = axis_of(source.k_axis, result.k_axis);
  result_.k_axis = axis_of(result.k_axis, source.k_axis);
  validate(source_, result_, options);
}

void core::CheckedConversion::require_reachable(const Placement& placement) const {
  placement.require_reachable("the source", source_);
  placement.require_reachable("the result", result_);
  placement.require_reachable("the statistics", options_.statistics);
  if (options_.delayed) placement.require_reachable("the history", options_.delayed->history);
}

void core::CheckedConversion::run(const Placement& placement) const {
  Operand from = source_;
  MutableOperand to = result_;
  if (to.k_axis == KAxis::down_columns) {
    from = transposed(from);
    to = transposed(to);
  }
  const bool keeps_axis = from.k_axis == to.k_axis;
  const Operand oriented_source = keeps_axis ? from : transposed(from);
  const DenseCopy expanded(placement, oriented_source);
  if (from.format.sparse()) {
    expand_or_prune(placement, oriented_source, as_output(expanded.operand.values));
    from = keeps_axis ? expanded.operand : transposed(expanded.operand);
  }
  const BasicCompressed<void> compressed = to.compressed;
  const DenseCopy unpruned(placement, to);
  to = unpruned.operand;
  core::Source numbers = keeps_axis ? core::source_of(from) : across_its_axis(from);
  if (from.rotation != to.rotation) {
    numbers.rotates_back = from.rotation.size > 0;
    numbers.rotation = numbers.rotates_back ? from.rotation : to.rotation;
  }
  if (from.format == to.format && keeps_axis && from.rotation == to.rotation && !options_.delayed) {
    core::copy(placement, from, to);
  } else {
    const bool could_hide = hides_non_finite(from.format, to.format);
    const bool marks_scales = could_hide && to.format.scaled() && !can_wait(placement);
    if (could_hide && !marks_scales) {
      require_finite(placement, numbers, "the source", result_.k_axis, to.format,
                     "use an element that has NaN, or scales for each row, as in i8:row");
    }
    core::quantize(placement, numbers, to, options_, leeway_of(from, to.format));
    if (marks_scales) mark_scales(placement, numbers, to);
  }
  if (result_.format.sparse() && !is_empty(to.values))
    placement.backend().run(PruneStep{numbers, to.values, to.values, compressed},
                            placement.queue());
  if (options_.statistics != nullptr) core::compare(placement, numbers, to, options_.statistics);
}

void quantize(const Queue& queue, const Operand& source, const MutableOperand& result,
              const QuantizeOptions& options) {
  const core::DefaultFloatEnvironment environment;
  const core::CheckedConversion conversion(source, result, options);
  const core::Placement placement(queue, {.backend = options.backend});
  if (placement.offload_gpu() != nullptr) {
    core::throw_unsupported("quantize does not stage host memory through ", options.backend,
                            "; every backend gives the same bits, so leave it out");
  }
  conversion.require_reachable(placement);
  conversion.run(placement);
}

}  // namespace polygemm
