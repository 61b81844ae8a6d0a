#include "core/routes/emulated/scheme_run.hpp"

#include <cmath>

#include "core/convert/quantizer.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/routes/emulated/methods.hpp"
#include "core/runtime/counters.hpp"
#include "core/select/error_bound.hpp"

namespace polygemm::core {

int least_bit_of(const Format& format) {
  const Element element = component_of(format.element);
  if (has_block_scales(format)) return -Spread::exponent_bias;
  return is_integer(element) ? 0 : std::ilogb(least_positive(element));
}

Numbers numbers_of(const Operand& operand, const Format& used, Embedding embedding) {
  const Element element = component_of(used.element);
  const ConstMatrix stored = real_parts(without_unused_strides(operand.values));
  return {stored,
          block_scales_of(operand),
          element == stored.element ? Element::f64 : element,
          embedding,
          is_complex(operand.values.element),
          operand.is_conjugated};
}

Embedding embedding_of(const Request& request, int side) {
  if (!is_complex(request)) return Embedding::none;
  return side == 0 ? Embedding::components : Embedding::factors;
}

Epilogue unscaled_epilogue_of(const Problem& problem, bool swapped) {
  Epilogue epilogue = unpacked_step(problem, swapped).epilogue;
  epilogue.a_scales = epilogue.b_scales = {};
  return epilogue;
}

FillStep clearing_of(RangeCheckResult* range_check) {
  return {
      row_major(reinterpret_cast<float*>(range_check), 1, sizeof(RangeCheckResult) / sizeof(float)),
      0};
}

SchemeRun::SchemeRun(const Placement& where, const Problem& problem, const Request& request,
                     const Scheme& planned, std::byte* memory)
    : placement(where),
      scheme(planned),
      method(planned.method),
      workspace(memory),
      range_check(reinterpret_cast<RangeCheckResult*>(workspace)),
      counts(method.checks_range() ? counters_on(placement) : nullptr),
      epilogue(unscaled_epilogue_of(problem, scheme.overall.swapped)),
      needs_only_lower(problem.needs_only_lower) {
  const Candidate& candidate = scheme.overall;
  for (int side = 0; side < 2; ++side) {
    const bool is_a = (side == 0) != candidate.swapped;
    const Format& used = is_a ? request.a.used : request.b.used;
    const OperandFeed& own = is_a ? candidate.a : candidate.b;
    Operand operand = is_a ? problem.a : transposed(problem.b);
    if (own.quantized[0].is_used()) {
      const MutableOperand copy = quantized_copy(operand, used, own, workspace);
      quantize(placement, source_of(operand), copy, {.rounding = request.rounding});
      operand = copy;
    }
    const Numbers numbers = numbers_of(operand, used, embedding_of(request, side));
    sides.at(side) = {
        numbers,
        {static_cast<RowStatistics*>(placed(scheme.statistics.at(side)).data),
         placed(scheme.units.at(side)).data, numbers.stored.batch > 1 ? numbers.rows() : 0},
        least_bit_of(used)};
    (side == 0 ? epilogue.a_scales : epilogue.b_scales) = scaled_matrix_of(operand).scales;
    if (side == 0) first_values = operand.values;
    // A route above this one may have moved the values, and left their residues behind.
    if (scheme.takes_kept.at(side) && has_residues(operand))
      kept.at(side) = operand.residues.planes;
  }
}

void SchemeRun::multiply(const MultiplyStep& step) const {
  placement.backend().bind(*scheme.product.kernel, step, placement.queue())(step);
}

MultiplyStep SchemeRun::bare_product(const ConstMatrix& a, const ConstMatrix& b, const Matrix& sums,
                                     Predicate predicate) {
  MultiplyStep step{without_unused_strides(a), without_unused_strides(b), {}};
  step.epilogue.d = sums;
  step.predicate = predicate;
  return step;
}

Matrix SchemeRun::planes_in(const Region& region, const Extents& extents, std::int64_t first,
                            std::int64_t count) const {
  Matrix matrix = placed(region);
  matrix.data = static_cast<std::byte*>(matrix.data) +
                first * extents.batch * matrix.batch_stride * size_bytes(matrix.element);
  matrix.rows = extents.rows;
  matrix.cols = extents.cols;
  matrix.batch = count * extents.batch;
  return matrix;
}

Matrix SchemeRun::packs_in(const Region& region, int side, const Extents& extents,
                           std::int64_t first, std::int64_t count) const {
  return planes_in(region,
                   {extents.batch, side == 0 ? extents.rows : extents.cols, extents.depth, 0},
                   first, count);
}

ElementRangeCheck SchemeRun::guard() const {
  VerdictTiles tiles;
  tiles.verdicts = static_cast<TileVerdict*>(placed(scheme.verdicts.verdicts).data);
  for (int side = 0; side < 2; ++side) {
    const std::int64_t rows = method.tile_sides.at(side);
    tiles.bands.at(side) = static_cast<Spread*>(placed(scheme.verdicts.bands.at(side)).data);
    tiles.counts.at(side) = ceil_div(side == 0 ? scheme.whole.rows : scheme.whole.cols, rows);
    tiles.sides.at(side) = rows;
    tiles.per_side.at(side) = 1 / static_cast<double>(rows);
    tiles.are_batched.at(side) = sides.at(side).statistics.batch_stride != 0;
  }
  return {{sides[0].statistics, sides[1].statistics},
          range_check,
          method.criterion,
          tiles,
          method.guards_elements};
}

RowStatisticsStep SchemeRun::statistics_step() const {
  const bool by_residues = method.kind == Emulation::residues;
  return {sides,
          range_check,
          guard().tiles,
          {},
          method.limits,
          by_residues,
          by_residues ? 0 : parts_top_of(method.element),
          {}};
}

void SchemeRun::count_products() const {
  if (counts != nullptr) run(CountProductsStep{counts, products_in(epilogue.d), guard()});
}

}  // namespace polygemm::core
