#include "core/routes/offload/offload.hpp"

#include <tuple>
#include <utility>

#include "core/base/overlap.hpp"
#include "core/base/text.hpp"
#include "core/convert/pruning.hpp"
#include "core/routes/offload/copy_channels.hpp"
#include "core/routes/offload/pipeline.hpp"
#include "core/routes/part_routes.hpp"
#include "core/routes/short_memory.hpp"
#include "core/routes/sparse.hpp"
#include "core/routes/symmetry.hpp"
#include "core/routes/tuned.hpp"
#include "core/select/workspace_layout.hpp"

namespace polygemm::core {
namespace {

RoutePtr plan_block(const Site& site, const Call& form, const Options& options) {
  return plan_tuned(site, form, options, plan_sparse);
}

/// A compressed operand cannot be cut into blocks, so the host expands it, and the GPU prunes each
/// block again. The dense copies lie one after the other from `workspace` on, unless that is null.
struct HostExpansion {
  Problem problem;
  std::size_t bytes = 0;

  HostExpansion(const Problem& given, std::byte* workspace) : problem(given) {
    if (given.a.format.sparse()) problem.a = dense_copy(given.a, workspace);
    if (given.b.format.sparse()) problem.b = transposed(dense_copy(transposed(given.b), workspace));
  }

 private:
  Operand dense_copy(const Operand& compressed, std::byte* workspace) {
    Operand copy = dense_stand_in(compressed);
    if (problem.alpha == 0) return copy;
    if (workspace != nullptr) copy.values.data = workspace + bytes;
    bytes += aligned_bytes(span_bytes(copy.values));
    return copy;
  }
};

class Offload final : public Route {
 public:
  Offload(const Summary& summary, Cut cut, PartRoutes blocks)
      : Route(summary), cut_(std::move(cut)), blocks_(std::move(blocks)) {}

  void run(const Execution& execution, const Call& call) const override {
    if (is_empty(call.problem.d)) return;
    const Problem host = expanded(execution, call.problem);
    const OwnStream stream(*execution.offload_to);
    const Placement& gpu = stream.placement();
    // Blocks of different shapes may round differently, so a symmetric D is mirrored on the host.
    std::uint64_t word = 0;
    const Mirroring mirroring(execution.placement, host, symmetry_on_the_host(host), &word);
    run_offloaded(gpu, cut_.of(host), host.alpha != 0, [&](const Problem& block) {
      const Call part{block};
      run_from_pool(blocks_.route_of(part), {execution.site, gpu}, part, plan_block,
                    cut_.options());
    });
    mirroring.finish();
  }

  void describe(const Site& site, Plan& plan) const override {
    if (cut_.bytes() > 0 && !cut_.blocks().empty()) {
      const auto count = std::ssize(cut_.blocks());
      const Triple& size = cut_.blocks().front().size;
      add_step(plan,
               {PlanStep::Kind::offload,
                text("stage: copy to the GPU and back",
                     count > 1 ? text(" in ", count, " panels of ", size[1], "x", size[2]) : "",
                     ", which the predicted time leaves out"),
                0,
                {},
                count});
    }
    blocks_.first().describe(site, plan);
  }

 private:
  static Problem expanded(const Execution& execution, const Problem& given) {
    const Problem host = HostExpansion(given, execution.workspace).problem;
    if (given.alpha == 0) return host;
    if (given.a.format.sparse())
      expand_or_prune(execution.placement, given.a, as_output(host.a.values));
    if (given.b.format.sparse())
      expand_or_prune(execution.placement, transposed(given.b),
                      as_output(transposed(host.b.values)));
    return host;
  }

  [[nodiscard]] Symmetry symmetry_on_the_host(const Problem& host) const {
    const auto is_on_the_host = [](const void* data) {
      return queue_for(data).platform == Platform::host;
    };
    const Symmetry symmetry =
        symmetry_of(host, a_format_of(host, cut_.options()), b_format_of(host, cut_.options()));
    const bool can_mirror = symmetry != Symmetry::none && is_on_the_host(host.d.data) &&
                            (host.beta == 0 || is_on_the_host(host.c.data));
    return can_mirror ? symmetry : Symmetry::none;
  }

  Cut cut_;
  PartRoutes blocks_;
};

POLYGEMM_OWN_FRAME RoutePtr offload_route(const Site& site, const Call& form,
                                          const Options& options) {
  const Problem& given = form.problem;
  Options own = options;
  if (given.a.format.sparse()) own.a_format = a_format_of(given, options).two_of_four();
  if (given.b.format.sparse()) own.b_format = b_format_of(given, options).two_of_four();
  const HostExpansion expansion(given, nullptr);
  Cut cut(*site.gpu, {.problem = expansion.problem, .is_resident = form.is_resident}, own);

  PartRoutes blocks;
  const auto add = [&](const Window& block) {
    return blocks.add(site, {cut.problem_over(cut.on_device(block))}, cut.options(), plan_block)
        .summary()
        .seconds;
  };
  if (cut.blocks().empty()) add({{}, extents_of(given.d)});
  double seconds = 0;
  for (const Window& block : cut.blocks()) seconds += add(block);
  Summary summary = blocks.summary();
  summary.late_bytes = summary.workspace_bytes + cut.bytes();
  summary.workspace_bytes = expansion.bytes;
  summary.seconds = seconds;
  return std::make_shared<Offload>(summary, std::move(cut), std::move(blocks));
}

}  // namespace

RoutePtr plan_offload(const Site& site, const Call& form, const Options& options) {
  if (!site.is_offloaded) return plan_sparse(site, form, options);
  return offload_route(site, form, options);
}

}  // namespace polygemm::core
