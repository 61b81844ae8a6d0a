// Turns the offsets of a mixture of experts into a list of groups, without the host reading them.
#include <algorithm>
#include <cstdint>

#include "core/base/float_environment.hpp"
#include "core/base/text.hpp"
#include "core/operands/call_validation.hpp"
#include "core/operands/validation.hpp"
#include "core/runtime/placement.hpp"
#include "core/steps/sweeps/groups.hpp"
#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

void validate_division(const Operand& a, const Operand& b, const Matrix& c) {
  if (a.values.batch != 1 || c.batch != 1 || b.values.batch < 1) {
    core::throw_invalid_argument("A is ", core::shape_of(a.values), ", B is ",
                                 core::shape_of(b.values), " and C is ", core::shape_of(c),
                                 "; A and C must be one matrix each, and B one for each group");
  }
  core::validate_operand("B", b, KAxis::down_columns);
  Operand first = b;
  for (ConstMatrix* matrix : {&first.values, &first.scales, &first.tensor_scale}) matrix->batch = 1;
  core::validate_description({1, a, first, 0, c, c}, {});
  if (b.values.element != a.values.element) {
    core::throw_unsupported("A holds ", name(a.values.element), " and B ", name(b.values.element),
                            ", but groups need one element for both; convert one");
  }
  if (size_bytes(a.values.element) == 0)
    core::throw_unsupported("A is ", name(a.values.element), ", but groups need whole bytes");
  core::validate_group_format("A", a.format, a.values.element);
  core::validate_group_format("B", b.format, a.values.element);
  if (a.format.block.rows > 1) {
    core::throw_unsupported("A is ", to_string(a.format),
                            ", whose blocks would straddle the groups; use blocks of one row");
  }
}

void validate_addresses(const core::Placement& placement, const core::Problem& problem,
                        RowOffsets ends, void* memory) {
  const std::int64_t count = problem.b.values.batch;
  const Element offset = ends.bytes_each == 4 ? Element::i32 : Element::f64;
  const core::Named offsets{"the list of offsets", ConstMatrix{ends.data, offset, 1, count, 0, 1}};
  const core::Named lists{
      "the memory for the lists",
      ConstMatrix{memory, Element::f64, 1, divided_rows_bytes(count) / 8, 0, 1}};
  core::validate_memory(problem, {});
  placement.require_reachable(problem, {});
  for (const core::Named& named : {offsets, lists}) {
    core::validate_matrix(named.role, named.operand.values);
    core::require_present({named});
    placement.require_reachable(named.role, named.operand);
  }
  core::require_apart(lists, {offsets, {"A", problem.a}, {"B", problem.b}, {"C", problem.d}});
}

}  // namespace

Groups divide_rows(const Queue& queue, const Operand& a, const Operand& b, const Matrix& c,
                   RowOffsets ends, void* memory) {
  const core::DefaultFloatEnvironment environment;
  validate_division(a, b, c);
  const core::Placement placement(queue, {});
  validate_addresses(placement, {1, a, b, 0, c, c}, ends, memory);

  const std::int64_t count = b.values.batch;
  auto* const groups = static_cast<Group<void>*>(memory);
  auto* const a_list = reinterpret_cast<Strided<const float>*>(groups + count + 1);
  auto* const b_list = a_list + count + 1;
  const core::DivideRows sweep{{a.values, b.values, c, core::without_unused_strides(a.scales),
                                core::without_unused_strides(b.scales), ends, groups, a_list,
                                b_list}};
  if (queue.platform == Platform::host) {
    for (std::int64_t index = 0; index < sweep.items(); ++index) sweep.run(index);
  } else {
    placement.backend().run(sweep.step, placement.queue());
  }
  const auto side = [](std::int64_t extent) { return std::max<std::int64_t>(extent, 1); };
  return {.list = groups,
          .count = count,
          .input = a.values.element,
          .output = c.element,
          .typical = {side(core::ceil_div(c.rows, count)), side(c.cols), side(a.values.cols)},
          .conjugates_a = a.is_conjugated,
          .conjugates_b = b.is_conjugated,
          .a_scales = {a.format, a_list},
          .b_scales = {b.format, b_list}};
}

}  // namespace polygemm
