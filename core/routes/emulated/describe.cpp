// The steps of an `Emulated` route, as a plan shows them.
#include <tuple>

#include "core/base/text.hpp"
#include "core/base/tiling.hpp"
#include "core/routes/emulated/emulated.hpp"

namespace polygemm::core {
namespace {

std::string survey_step(const Method& method) {
  return text("survey: profile each row of A and column of B",
              method.kind == Emulation::residues
                  ? text(", and give a verdict on each tile of ", method.tile_sides[0], "x",
                         method.tile_sides[1])
                  : "",
              method.may_score ? ", with a product of magnitudes if that is likely to pay" : "");
}

std::string pack_step(const Scheme& scheme) {
  const Method& method = scheme.method;
  if (method.parts == 3)
    return text("pack: split each number into three ", name(method.element), " parts");
  if (method.kind == Emulation::parts) {
    return text("pack: scale each row by a power of two, and ",
                method.parts == 2 ? "split it into two " : "round it to ", name(method.element),
                method.parts == 2 ? " parts" : "");
  }
  if (method.kind == Emulation::off) {
    return text("pack: ", scheme.reads_first_in_place ? "one operand" : "both operands", " as ",
                name(scheme.product.b.native.element));
  }
  return text("pack: round each row to integers, and take their residues under ",
              method.least_moduli, " moduli",
              method.most_moduli > method.least_moduli
                  ? text(", or up to ", method.most_moduli, " if the data needs them")
                  : "",
              scheme.takes_kept[0] && scheme.takes_kept[1]   ? "; both operands have theirs kept"
              : scheme.takes_kept[0] || scheme.takes_kept[1] ? "; one operand has its own kept"
                                                             : "");
}

std::string multiply_step(const Scheme& scheme) {
  const Method& method = scheme.method;
  const std::int64_t blocks = scheme.block_count();
  const Tile& tile = scheme.product.kernel->tile;
  return text("multiply: ", tile.m, "x", tile.n, "x", tile.k, " tiles",
              blocks > 1 ? text(" in ", blocks, " panels of ", scheme.block.rows, "x",
                                scheme.block.cols / method.width())
                         : "",
              scheme.is_by_strassen ? ", by Strassen's seven products of quarters" : "",
              method.digits() > 1 ? ", in three products of FP8 digits for each residue" : "",
              method.is_fused
                  ? text(", with ", method.parts == 3 ? "six" : "three", " products in one kernel")
              : method.run_depth > 0
                  ? text(", summing ", method.has_all_in_runs() ? "six products" : "the high parts",
                         " in runs of ", method.run_depth)
              : scheme.reduces_in_kernel() ? ", reducing the sums in the epilogue"
                                           : "");
}

}  // namespace

void Emulated::describe(const Site& /*site*/, Plan& plan) const {
  using enum PlanStep::Kind;
  const Method& own = scheme_.method;
  for (const auto& [role, operand, feed] :
       {std::tuple{'A', &request_.a, &scheme_.overall.a}, {'B', &request_.b, &scheme_.overall.b}}) {
    if (!feed->quantized[0].is_used()) continue;
    add_step(plan, {quantize, text("quantize ", role, ": round it to ", to_string(operand->used)),
                    role, operand->used.element});
  }
  if (is_complex(request_)) {
    const Extents plane = scheme_.plane_of(scheme_.whole);
    add_step(plan, {embed, text("embed: as ", own.is_by_2m ? "two real products" : "a real product",
                                " of ", plane.rows, "x", plane.cols, "x", plane.depth,
                                own.is_by_2m ? " for each modulus, by the 2M method" : "")});
  }
  if (own.is_emulated()) add_step(plan, {row_statistics, survey_step(own)});
  add_step(plan, {pack, pack_step(scheme_), 0,
                  own.is_emulated() ? own.element : scheme_.product.b.native.element});
  add_step(plan, {multiply, multiply_step(scheme_)});
  if (own.kind == Emulation::residues) {
    add_step(plan,
             {combine, "combine: reconstruct each sum from its residues, and finish in double"});
  } else if (!scheme_.is_direct) {
    add_step(plan, {combine, "combine: finish the sums in double"});
  }
  if (own.guards_elements) {
    add_step(plan, {guard, text("guard: sum an element term by term in double, more slowly, if its "
                                "row or column is not finite, or ",
                                request_.accuracy.is_normwise
                                    ? "is near the ends of f64's range"
                                    : "if residues would be less accurate than that")});
  }
}

PlanStep Emulated::guard_step(const std::string& fallback) const {
  if (scheme_.method.parts == 3) {
    return {PlanStep::Kind::guard,
            text("guard: take ", fallback,
                 " instead of three bf16 parts if any number is not finite, if a sum could come "
                 "near 2^78, or if all sums have fewer than three terms")};
  }
  return {PlanStep::Kind::guard,
          text("guard: take ", fallback, scheme_.method.fallback_tile ? " for a tile" : " instead",
               " if any number is not finite, ",
               request_.accuracy.is_normwise
                   ? "or if a whole row is near the ends of its format's range"
                   : "is subnormal or could overflow, if a row spreads too far, or if the native "
                     "product could be exact or clearly more accurate")};
}

}  // namespace polygemm::core
