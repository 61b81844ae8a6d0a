#include "core/convert/pruning.hpp"

#include <algorithm>
#include <vector>

#include "core/base/float_environment.hpp"
#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/operands/validation.hpp"
#include "core/steps/portable/source.hpp"
#include "polygemm/quantize.hpp"

namespace polygemm {
namespace core {
namespace {

constexpr std::int64_t stretch = CheckSparsityStep::stretch;

std::vector<std::int32_t> faults_of(const Placement& placement, const Operand& operand) {
  const ConstMatrix& values = operand.values;
  std::vector<std::int32_t> faults(values.batch * values.rows * ceil_div(values.cols, stretch));
  if (faults.empty()) return faults;
  const std::size_t bytes = faults.size() * sizeof(std::int32_t);
  const Allocation on_gpu(placement, placement.gpu() != nullptr ? bytes : 0);
  auto* const found =
      on_gpu.data() != nullptr ? static_cast<std::int32_t*>(on_gpu.data()) : faults.data();
  const ConstMatrix positions = operand.format.sparse()
                                    ? without_unused_strides(operand.compressed.positions)
                                    : ConstMatrix{};
  placement.backend().run(CheckSparsityStep{without_unused_strides(values), positions,
                                            row_major(found, 1, std::ssize(faults))},
                          placement.queue());
  if (placement.gpu() != nullptr)
    placement.gpu()->copy(faults.data(), found, bytes, placement.queue());
  return faults;
}

[[noreturn]] void reject_group(const Operand& operand, KAxis axis, std::int64_t index,
                               std::int32_t offset) {
  const ConstMatrix& values = operand.values;
  const std::int64_t stretches = ceil_div(values.cols, stretch);
  const std::int64_t line = index / stretches;
  const std::int64_t first = index % stretches * stretch + offset;
  const bool along_rows = axis == KAxis::along_rows;
  const std::string place = text(values.batch > 1 ? text("matrix ", line / values.rows, ", ") : "",
                                 along_rows ? "row " : "column ", line % values.rows,
                                 along_rows ? ", columns " : ", rows ", first, " to ",
                                 std::min(first + sparse_group, values.cols) - 1);
  if (operand.format.sparse())
    throw_invalid_argument("the operand's positions at ", place,
                           " do not ascend, so it is not 2:4");
  throw_invalid_argument("the operand has more than two non-zeros at ", place,
                         ", so it is not 2:4; quantise it to a sparse format to prune it");
}

}  // namespace

void expand_or_prune(const Placement& placement, const Operand& operand, const Matrix& dense) {
  if (is_empty(dense)) return;
  placement.backend().run(operand.format.sparse()
                              ? Step{ExpandStep{operand.compressed, dense}}
                              : Step{PruneStep{source_of(operand), operand.values, dense}},
                          placement.queue());
}

void compress(const Placement& placement, const Operand& operand, const BasicCompressed<void>& to) {
  if (is_empty(operand.values)) return;
  placement.backend().run(PruneStep{source_of(operand), operand.values, {}, to}, placement.queue());
}

}  // namespace core

void validate_sparsity(const Queue& queue, const Operand& operand, const std::string& backend) {
  const core::DefaultFloatEnvironment environment;
  const KAxis axis = operand.k_axis == KAxis::by_role ? KAxis::along_rows : operand.k_axis;
  core::validate_operand("the operand", operand, axis);
  core::require_real("the operand", operand.format);
  core::require_present({{"the operand", operand}});
  const core::Placement placement(queue, {.backend = backend});
  if (placement.offload_gpu() != nullptr)
    core::throw_unsupported("validate_sparsity does not stage host memory through ", backend,
                            "; leave it out");
  placement.require_reachable("the operand", operand);
  const Operand oriented = axis == KAxis::along_rows ? operand : transposed(operand);
  const std::vector<std::int32_t> faults = core::faults_of(placement, oriented);
  const auto first = std::ranges::find_if(faults, [](std::int32_t offset) { return offset >= 0; });
  if (first != faults.end()) core::reject_group(oriented, axis, first - faults.begin(), *first);
}

}  // namespace polygemm
