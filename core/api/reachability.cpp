#include "core/api/reachability.hpp"

#include <cstdint>
#include <tuple>

#include "core/base/overlap.hpp"
#include "core/operands/call_validation.hpp"

namespace polygemm::core {
namespace {

void require_list(const Placement& placement, const std::string& role, const void* list) {
  if (list == nullptr || reinterpret_cast<std::uintptr_t>(list) % alignof(void*) != 0)
    throw_invalid_argument(role, " is at ", list,
                           ", but needs an address that is aligned as a pointer is");
  placement.require_reachable(role.c_str(), list);
}

/// Only the host can look at the matrices that a list points to.
void require_batch_matrices(const Placement& placement, const char* role,
                            const ConstMatrix& matrices, const void* const* list) {
  ConstMatrix each = matrices.batched(1, 0);
  for (std::int64_t index = 0; index < matrices.batch; ++index) {
    each.data = list[index];
    at_index("matrix", index, [&] {
      validate_matrix(role, each);
      require_present({{role, each}});
      placement.require_reachable(role, each.data);
    });
  }
}

}  // namespace

void require_reachable(const Site& site, const Placement& placement,
                       const Placement& post_ops_placement, const Call& call,
                       const Workspace& workspace) {
  const Problem& problem = call.problem;
  const bool has_work = !is_empty(problem.d);
  if (call.has_post_ops()) {
    for (const Named& part : named_parts_of(call.epilogue))
      post_ops_placement.require_reachable(part.role, part.operand);
    if (has_work && problem.beta != 0) post_ops_placement.require_reachable("C", problem.c);
    post_ops_placement.require_reachable(
        "D", call.quantized != nullptr ? call.quantized->d : MutableOperand(problem.d));
  }
  placement.require_reachable(has_work ? strided_part_of(call) : Problem{}, workspace);
  if (!has_work) return;
  if (call.groups) require_list(placement, "the list of groups", *call.groups);
  const bool multiplies = problem.alpha != 0;
  if (call.groups && problem.a.format.scaled())
    require_list(placement, "the list of A's scales", call.group_scales[0]);
  if (call.groups && problem.b.format.scaled())
    require_list(placement, "the list of B's scales", call.group_scales[1]);
  for (const auto& [role, matrices, list, is_used] :
       {std::tuple{"A", problem.a.values, call.lists[0], multiplies},
        {"B", problem.b.values, call.lists[1], multiplies},
        {"C", problem.d, call.lists[2], true}}) {
    if (!list || !is_used || is_empty(matrices)) continue;
    require_list(placement, text("the list of ", role), static_cast<const void*>(*list));
    if (site.is_the_host()) require_batch_matrices(placement, role, matrices, *list);
  }
}

}  // namespace polygemm::core
