// Does an emulation's work on one operand ahead of its products.
#include <cstddef>
#include <cstdint>

#include "core/base/float_environment.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/scales.hpp"
#include "core/operands/validation.hpp"
#include "core/routes/emulated/kept_residues.hpp"
#include "core/routes/emulated/methods.hpp"
#include "core/routes/emulated/scheme_run.hpp"
#include "polygemm/quantize.hpp"

namespace polygemm {
namespace core {
namespace {

/// The memory holds a copy of the values, then the planes, the rows' statistics, and what else the
/// step that makes those writes.
struct Keeping {
  Numbers numbers;  ///< As they were given.
  Method method;
  bool is_normwise;
  Matrix copy;  ///< In real numbers.
  Matrix planes;
  std::size_t planes_offset = aligned_bytes(copy.batch_stride * sizeof(double));
  std::size_t statistics_offset = planes_offset + kept_statistics_offset(planes);
  std::size_t units_offset = statistics_offset + aligned_bytes(copy.rows * sizeof(RowStatistics));
  std::size_t range_check_offset = units_offset + aligned_bytes(copy.rows * sizeof(std::int32_t));
};

/// The method is that of the operand's product with its own transpose. Any other partner in doubles
/// gets the same.
Keeping keeping_of(const Operand& given, const WithResidues& options) {
  const KAxis axis = given.k_axis == KAxis::by_role ? KAxis::along_rows : given.k_axis;
  validate_operand("the operand", given, axis);
  const Operand operand = axis == KAxis::along_rows ? given : transposed(given);
  const ConstMatrix& values = operand.values;
  if (operand.format != f64 && operand.format != c64)
    throw_unsupported("the operand is ", to_string(operand.format),
                      ", but residues are kept only of f64 and c64; prepare it without them");
  if (values.batch != 1 || is_empty(values))
    throw_unsupported(
        "residues are kept only of one matrix that is not empty; prepare each by itself");
  const Problem square{
      1, operand, transposed(operand),
      0, {},      {nullptr, values.element, values.rows, values.rows, values.rows, 1}};
  const Request request = request_of(square, {.accuracy = options.accuracy}, find_target("host"));
  const bool is_reproducible = request.accuracy == reproducible;
  const auto bounded = is_reproducible ? reproducibly(request)
                                       : by_residues(request, allowed_sums_error(request), false);
  if (!bounded || request.accuracy == pedantic || values.cols > deepest_emulation ||
      (is_reproducible && is_complex(request))) {
    throw_unsupported("a product of ", to_string(operand.format), " with a K of ", values.cols,
                      " at accuracy ", to_string(request.accuracy),
                      " has no use for kept residues; prepare the operand without them");
  }
  const Method& method = bounded->method;
  const Numbers numbers = numbers_of(operand, operand.format, embedding_of(request, 0));
  return {numbers, method, request.accuracy.is_normwise,
          aligned_layout(Element::f64, values.rows, numbers.depth(), 1),
          aligned_layout(Element::i8, values.rows, values.cols,
                         std::int64_t{method.least_moduli} * method.width())};
}

/// Returns the copy as rows x K.
Operand keep(const Placement& placement, Keeping keeping, std::byte* memory) {
  const auto run = [&](const Step& step) { placement.backend().run(step, placement.queue()); };
  keeping.copy.data = memory;
  keeping.planes.data = memory + keeping.planes_offset;
  run(EmbedStep{{keeping.numbers, {}, {}, keeping.copy, {}}});
  const Method& method = keeping.method;
  Operand kept = ConstMatrix{memory,
                             method.is_by_2m ? Element::c64 : Element::f64,
                             keeping.planes.rows,
                             keeping.planes.cols,
                             keeping.copy.row_stride / method.width(),
                             1};
  kept.k_axis = KAxis::along_rows;
  kept.residues = {keeping.planes, memory, keeping.is_normwise};

  RowStatisticsStep step{};
  step.sides[0] = {numbers_of(kept, kept.format, keeping.numbers.embedding),
                   {reinterpret_cast<RowStatistics*>(memory + keeping.statistics_offset),
                    memory + keeping.units_offset, 0},
                   least_bit_of(kept.format)};
  step.sides[1].numbers = step.sides[0].numbers;
  step.sides[1].numbers.stored.rows = 0;
  step.range_check = reinterpret_cast<RangeCheckResult*>(memory + keeping.range_check_offset);
  step.limits = method.limits;
  step.refers_to_norm = true;
  run(clearing_of(step.range_check));
  run(step);
  const EarlyResidues early = early_residues_of(method);
  const Matrix first_plane = keeping.planes.batched(1, keeping.planes.batch_stride);
  run(ResiduesStep{{step.sides[0].numbers, step.sides[0].statistics, {}, first_plane, {}},
                   nullptr,
                   early.form,
                   0,
                   early});
  return kept;
}

}  // namespace
}  // namespace core

std::size_t residue_bytes(const Operand& operand, const WithResidues& options) {
  const core::DefaultFloatEnvironment environment;
  return core::keeping_of(operand, options).range_check_offset + core::range_check_bytes;
}

Operand keep_residues(const Queue& queue, const Operand& operand, void* memory,
                      const WithResidues& options) {
  const core::DefaultFloatEnvironment environment;
  const core::Keeping keeping = core::keeping_of(operand, options);
  core::require_present({{"the operand", operand}});
  if (memory == nullptr || reinterpret_cast<std::uintptr_t>(memory) % core::aligned_bytes(1) != 0)
    core::throw_invalid_argument("the memory for the residues is at ", memory,
                                 ", but needs an address that is aligned to ",
                                 core::aligned_bytes(1), " bytes");
  const auto count = static_cast<std::int64_t>(residue_bytes(operand, options));
  const ConstMatrix bytes{memory, Element::u8, 1, count, 0, 1};
  if (core::overlap(bytes, operand.values))
    core::throw_invalid_argument("the memory for the residues overlaps the operand");
  const core::Placement placement(queue, {.backend = options.backend});
  if (placement.offload_gpu() != nullptr)
    core::throw_unsupported("keep_residues does not stage host memory through ", options.backend,
                            "; leave it out");
  placement.require_reachable("the operand", operand);
  placement.require_reachable("the memory for its residues", memory);
  Operand kept = core::keep(placement, keeping, static_cast<std::byte*>(memory));
  kept.rotation = operand.rotation;
  return operand.k_axis == KAxis::down_columns ? transposed(kept) : kept;
}

}  // namespace polygemm
