// The steps of a `Direct` route, as a plan shows them.
#include <tuple>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/routes/direct/direct.hpp"
#include "core/select/guards.hpp"

namespace polygemm::core {
namespace {

using Kind = PlanStep::Kind;

void describe_scale_search(char role, const Format& format, Plan& plan) {
  add_step(plan, {Kind::find_scales,
                  text("scale ", role, ": find the scales for ", to_string(format)), role});
}

void describe_decoding(const Request& request, const Candidate& candidate, Plan& plan) {
  if (is_complex(request))
    return add_step(plan, {Kind::multiply, "multiply: in place, as complex numbers"});
  std::string actions;
  for (const auto& [role, operand, feed] :
       {std::tuple{'A', &request.a, &candidate.a}, {'B', &request.b, &candidate.b}}) {
    if (feed->rounds_on_read && operand->used.scaled())
      describe_scale_search(role, operand->used, plan);
    if (feed->rounds_on_read)
      actions += text(", rounding ", role, " to ", name(operand->used.element));
    if (feed->folding) actions += text(", folding in the block scales of ", role);
  }
  add_step(plan, {Kind::multiply,
                  text("multiply: in panels that are decoded as they are read", actions)});
  if ((candidate.a.folding || candidate.b.folding) &&
      candidate.arithmetic.accumulator == Element::f32) {
    add_step(
        plan,
        {Kind::guard,
         "guard: if a scale can take a number out of FP32's range, multiply in double instead"});
  }
}

const char* describe_lists(const Request& request) {
  return request.has_lists ? ", from a list that the device reads" : "";
}

std::string describe_strided(const Request& request, const Candidate& candidate) {
  const Fit& fit = candidate.fit;
  const StridedLoop loop = candidate.kernel->strided.loop;
  const std::string tiles = text(fit.rows, "x", fit.cols);
  return text("multiply: in place, ",
              candidate.kernel->strided.has_tiles() ? text("in ", tiles, "x", fit.terms, " tiles")
              : loop == StridedLoop::vector ? text("in ", tiles, " tiles, streaming along K")
              : loop == StridedLoop::tiny
                  ? text(fit.matrices, " whole matrices at a time")
                  : text("in ", tiles, " tiles of ", fit.matrices, " neighbouring matrices"),
              describe_lists(request), candidate.swapped ? ", as the transpose" : "");
}

std::string describe_multiply(const Request& request, const Candidate& candidate) {
  const KernelDescriptor& kernel = *candidate.kernel;
  if (kernel.sequence.starts_from_c) {
    return "multiply: one chain of instructions over K, which starts from C if alpha and beta are "
           "1 and nothing is scaled";
  }
  if (kernel.is(KernelKind::strided)) return describe_strided(request, candidate);
  const Tile& tile = kernel.tile;
  return text(
      "multiply: ", tile.m, "x", tile.n, "x", tile.k, " tiles",
      tile.cluster_m > 1 ? text(" in clusters of ", tile.cluster_m) : "",
      tile.per_block > 1 ? ", one for each warp" : "", describe_lists(request),
      !candidate.swapped ? ""
      : kernel.is(KernelKind::weight_only) || kernel.is(KernelKind::sparse)
          ? ", as the transpose"
          : ", as the transpose because D is column-major",
      kernel.is(KernelKind::sparse) ? ", by 2:4 sparse instructions" : "",
      kernel.is(KernelKind::weight_only) ? ", widening the weights in registers" : "",
      kernel.scales.encoding != ScaleEncoding::none ? ", with block scales" : "",
      request.output == Element::f64 && candidate.splits == 1 ? ", finished in double" : "");
}

std::string pack_actions(const OperandRequest& operand, const OperandFeed& feed) {
  const Matrix& packed = feed.packed.matrix;
  std::string actions;
  if (operand.converts()) {
    actions += text("round ", to_string(operand.stored), " to ", to_string(operand.used), ", ");
  }
  if (feed.folding) {
    actions += text("widen to ", name(packed.element), " with the block scales folded in",
                    feed.folding->is_narrow ? " but for one a row, " : ", ");
  } else if (feed.recoding == Recoding::halved) {
    actions += text("halve exactly to ", name(packed.element), ", ");
  } else if (is_in_parts(feed.recoding)) {
    actions +=
        text(feed.narrowed ? "narrow to tf32, " : "", "split into ", tf32_parts, " bf16 parts, ");
  } else if (packed.element != operand.used.element) {
    actions += text(feed.narrowed ? "narrow" : "widen", " to ", name(packed.element), ", ");
  }
  if (core::runs_down_columns(operand.values) && !core::runs_down_columns(packed)) {
    actions += "transpose to K-major, ";
  }
  return actions + "align";
}

void describe_pack(char role, const OperandRequest& operand, const OperandFeed& feed, Plan& plan) {
  if (operand.original) {
    add_step(plan, {Kind::quantize,
                    text("quantize ", role, ": round ", to_string(operand.original->second), " to ",
                         to_string(operand.used)),
                    role, operand.used.element});
  }
  if (feed.block_scales.is_used())
    add_step(plan, {Kind::pack_metadata, text("pack the scales of ", role), role});
  if (feed.positions.is_used())
    add_step(plan, {Kind::pack_metadata, text("pack the positions of ", role), role});
  if (!feed.packed.is_used()) return;
  if (feed.row_scales.is_used() && !feed.shifts_rows)
    describe_scale_search(role, operand.used, plan);
  add_step(plan, {Kind::pack, text("pack ", role, ": ", pack_actions(operand, feed)), role,
                  feed.packed.matrix.element});
}

}  // namespace

void Direct::describe(const Site& /*site*/, Plan& plan) const {
  const KernelDescriptor& kernel = *candidate_.kernel;
  if (kernel.is(KernelKind::decoding)) return describe_decoding(request_, candidate_, plan);
  describe_pack('A', request_.a, candidate_.a, plan);
  describe_pack('B', request_.b, candidate_.b, plan);
  add_step(plan,
           {kernel.scales.encoding == ScaleEncoding::none ? Kind::multiply : Kind::scaled_multiply,
            describe_multiply(request_, candidate_)});
  if (candidate_.splits > 1) {
    const Element sums = candidate_.sums.matrix.element;
    add_step(plan, {Kind::split_k_reduction,
                    text("combine: ", kernel.has(Extension::joins_splits) ? "in the kernel, " : "",
                         "add the ", name(sums), " sums of ", candidate_.splits,
                         " slices of K, in a fixed order"),
                    'D', sums, candidate_.splits});
  }
  if (const StreamK& stream_k = candidate_.stream_k; stream_k.tiles > 0) {
    const Element sums = candidate_.sums.matrix.element;
    add_step(plan,
             {Kind::split_k_reduction,
              text("combine: in the kernel, add the ", name(sums), " sums of ", stream_k.parts,
                   " parts of K for the last ", stream_k.tiles * kernel.tile.cluster_m,
                   " tiles, in a fixed order (stream-K)"),
              'D', sums, stream_k.parts});
  }
  if (!has_fallback_) describe_later_chances(plan);
}

PlanStep Direct::guard_step(const std::string& fallback) const {
  if (guards_small_numbers(candidate_))
    return {Kind::subnormal_guard,
            text("guard: if a number is small enough to be flushed, take ", fallback, " instead")};
  return {Kind::guard,
          text("guard: if a row's scales spread too far, take ", fallback, " instead")};
}

void Direct::describe_later_chances(Plan& plan) const {
  const KernelDescriptor& kernel = *candidate_.kernel;
  // A weight-only kernel looks at its scales itself.
  if (guards_scales(candidate_) ||
      (kernel.is(KernelKind::weight_only) && kernel.scales.encoding == ScaleEncoding::e8m0)) {
    add_step(plan,
             {Kind::guard,
              candidate_.a.shifts_rows || candidate_.b.shifts_rows
                  ? "guard: if a row's scales spread too far for FP32, multiply in double instead"
                  : "guard: if a scale takes a number out of the kernel's range, multiply in "
                    "double instead"});
  }
}

}  // namespace polygemm::core
