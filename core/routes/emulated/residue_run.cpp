// Runs a scheme by residues: first the verdict on each tile, and then the blocks of D. The host
// enqueues every step that may be needed, and predicates in device memory choose among them.
#include <utility>

#include "core/routes/emulated/kept_residues.hpp"
#include "core/routes/emulated/methods.hpp"
#include "core/routes/emulated/scheme_run.hpp"
#include "core/steps/emulation/moduli.hpp"

namespace polygemm::core {
namespace {

class ResidueRun {
 public:
  explicit ResidueRun(const SchemeRun& run)
      : run_(run),
        scheme_(run.scheme),
        method_(run.method),
        regions_(scheme_.verdicts),
        found_(*run.range_check),
        guard_(run.guard()),
        planes_each_(planes_of(scheme_.form())) {}

  [[nodiscard]] TileSpans run() {
    give_verdicts();
    run_.count_products();
    if (run_.counts != nullptr && method_.fallback_tile)
      run_.run(CountTilesStep{run_.counts, guard_, run_.epilogue.d, is_uneven()});
    run_.for_each_block(
        scheme_.block,
        [&](int side, const Corner& corner, const Extents& extents) {
          if (side == 1 && scheme_.shares_packs) return;
          run_.run(ResiduesStep{
              run_.operand_pack(side, corner, first_plane_of(side, extents), when_to_pack(side)),
              &found_, scheme_.form(), side});
        },
        [&](const Corner& corner, std::int64_t k, const Extents& extents) {
          if (is_beyond_diagonal(skipped(), {corner.row, corner.col}, {extents.rows, extents.cols},
                                 is_complex(run_.epilogue.d.element) ? 2 : 1))
            return;
          multiply(corner, k, extents);
          if (k + extents.depth == scheme_.whole.depth) reconstruct(corner, extents);
        });
    return method_.fallback_tile ? spans_for(*method_.fallback_tile) : TileSpans{};
  }

 private:
  [[nodiscard]] Predicate is_uneven() const { return {&found_.is_uneven, 0, 1}; }

  [[nodiscard]] Skipped skipped() const {
    if (!run_.needs_only_lower) return Skipped::none;
    return scheme_.overall.swapped ? Skipped::below : Skipped::above;
  }

  [[nodiscard]] Predicate takes_spare(int spare) const {
    return {found_.is_unused.data() + spare, 0, 0};
  }
  [[nodiscard]] bool is_kept(int side) const { return run_.kept.at(side).data != nullptr; }

  [[nodiscard]] Matrix first_plane_of(int side, const Extents& extents) const {
    return run_.packs_in(scheme_.packs.at(side), side, scheme_.plane_of(extents));
  }

  /// An early pack serves only until the next one of its operand.
  [[nodiscard]] Predicate when_to_pack(int side) {
    if (is_kept(side)) return takes_spare(0);
    return std::exchange(has_early_pack_.at(side), false) ? Predicate{&found_.needs_no_packs, 0, 0}
                                                          : run_.is_taken();
  }

  void gather_statistics(Predicate predicate) const {
    RowStatisticsStep step = run_.statistics_step();
    step.predicate = predicate;
    step.early = early_residues_of(method_);
    step.early.predicate = {&found_.expects_spares, 0, 0};
    for (int side = 0; side < 2; ++side) {
      if (is_kept(side)) step.sides.at(side).kept = kept_statistics(run_.kept.at(side));
      if (scheme_.packs_early.at(side))
        step.sides.at(side).packed = first_plane_of(side, scheme_.block);
    }
    run_.run(step);
  }

  void give_verdicts() const {
    auto* const totals = static_cast<VerdictTotals*>(run_.placed(regions_.totals).data);
    const std::int64_t cleared_bytes =
        static_cast<std::int64_t>(regions_.verdicts.offset_bytes - regions_.totals.offset_bytes) +
        span_bytes(regions_.verdicts.matrix);
    run_.run(clearing_of(&found_));
    run_.run(FillStep{
        row_major(reinterpret_cast<float*>(totals), 1, cleared_bytes / std::int64_t{sizeof(float)}),
        0});
    const Offers offers = offers_of(method_);
    const std::int64_t batch = scheme_.whole.batch;
    Predicate has_hope;
    if (method_.screens) {
      run_.run(SampleStep{{run_.sides[0].numbers, run_.sides[1].numbers}, batch, totals});
      run_.run(ScreenStep{totals, &found_, hopeless_binades(offers)});
      has_hope = {&found_.is_hopeless, 0, 0};
    }
    gather_statistics(has_hope);
    run_.run(RateTilesStep{guard_, batch, offers, totals, false, has_hope});
    const std::int64_t tiles = batch * guard_.tiles.counts[0] * guard_.tiles.counts[1];
    ChooseModuliStep choice{.range_check = &found_,
                            .totals = totals,
                            .criterion = method_.criterion,
                            .offers = offers,
                            .prices = method_.prices,
                            .whole_work = static_cast<double>(
                                tiles * ceil_div(scheme_.whole.depth, Spread::segment_terms)),
                            .guards_elements = method_.guards_elements,
                            .may_mix = method_.guards_elements || method_.fallback_tile,
                            .may_score = method_.may_score,
                            .predicate = {}};
    run_.run(choice);
    if (!method_.may_score) return;
    choice.may_score = false;
    choice.predicate = {&found_.wants_magnitudes, 0, 1};
    score(choice.predicate);
    run_.run(RateTilesStep{guard_, batch, offers, totals, true, choice.predicate});
    run_.run(choice);
  }

  void score(Predicate predicate) const {
    const auto pack_of = [&](int side, const Extents& extents) {
      return run_.packs_in(regions_.magnitudes.at(side), side, extents);
    };
    run_.for_each_block(
        regions_.block,
        [&](int side, const Corner& corner, const Extents& extents) {
          run_.run(
              MagnitudesStep{run_.operand_pack(side, corner, pack_of(side, extents), predicate)});
        },
        [&](const Corner& corner, std::int64_t /*k*/, const Extents& extents) {
          const Matrix sums = run_.planes_in(regions_.sums, extents);
          run_.multiply(
              SchemeRun::bare_product(pack_of(0, extents), pack_of(1, extents), sums, predicate));
          run_.run(ScoreStep{sums, corner, guard_, predicate});
        });
  }

  /// Runs `step`, whose `counts` are still to be found from the `extents` that it covers.
  [[nodiscard]] TileSpans written_spans(SpansStep step, std::array<std::int64_t, 2> extents,
                                        int col_width) const {
    step.counts = {ceil_div(extents[0], step.sides[0]), ceil_div(extents[1], step.sides[1])};
    step.guard = guard_;
    step.col_width = is_complex(run_.epilogue.d.element) ? 2 : 1;
    step.skipped = step.halves[0] > 0 ? Skipped::none : skipped();
    step.is_uneven = is_uneven();
    if (step.skipped == Skipped::none) step.predicate = is_uneven();
    run_.run(step);
    return {.data = step.spans,
            .applies = step.predicate,
            .rows = static_cast<int>(step.sides[0]),
            .cols = static_cast<int>(step.sides[1] / col_width),
            .matrices = static_cast<int>(step.batch * (step.halves[0] > 0 ? planes_each_ : 1)),
            .row_stride = static_cast<int>(step.counts[1]),
            .col_stride = 1,
            .matrix_stride = static_cast<int>(step.counts[0] * step.counts[1])};
  }

  [[nodiscard]] TileSpans spans_for(const SpanTile& tile) const {
    const int width = is_complex(run_.epilogue.d.element) ? 2 : 1;
    SpansStep step{};
    step.spans = static_cast<Span*>(run_.placed(regions_.fallback_spans).data);
    step.batch = scheme_.whole.batch;
    step.sides = {tile.rows, tile.cols};
    step.term_width = tile.counts_real_terms ? 1 : width;
    step.is_for_fallback = true;
    return written_spans(step, {scheme_.whole.rows, scheme_.whole.cols}, width);
  }

  [[nodiscard]] TileSpans spans_of_block(const Corner& corner, const Extents& plane) const {
    if (!scheme_.has_spans()) return {};
    const Tile& tile = scheme_.product.kernel->tile;
    const int width = method_.width();
    SpansStep step{};
    step.spans = static_cast<Span*>(run_.placed(regions_.spans).data);
    step.corner = corner;
    step.batch = plane.batch;
    step.sides = {std::int64_t{tile.m} * tile.cluster_m, std::int64_t{tile.n} * width};
    if (scheme_.is_by_strassen) step.halves = {plane.rows, plane.cols, plane.depth};
    step.term_width = width;
    return written_spans(step, {plane.rows, plane.cols * width}, width);
  }

  /// The planes of `count` moduli from number `first` on, in the workspace or else where the caller
  /// keeps them.
  [[nodiscard]] ConstMatrix factor_of(int side, const Corner& part, const Extents& plane, int first,
                                      int count, bool may_be_kept) const {
    const ConstMatrix packed = run_.packs_in(scheme_.packs.at(side), side, plane,
                                             planes_each_ * first, planes_each_ * count);
    if (!may_be_kept || !is_kept(side)) return packed;
    const ConstMatrix& kept = run_.kept.at(side);
    const Position start{planes_each_ * first, part.row / (side == 0 ? 1 : method_.width()),
                         part.col / method_.width()};
    return {static_cast<const std::byte*>(kept.data) + offset_of(kept, start),
            kept.element,
            packed.rows,
            packed.cols,
            kept.row_stride,
            1,
            packed.batch,
            kept.batch_stride};
  }

  void multiply(const Corner& corner, std::int64_t k, const Extents& extents) const {
    const Extents plane = scheme_.plane_of(extents);
    const TileSpans spans = spans_of_block(corner, plane);
    const auto take = [&](int first, int count, Predicate predicate, bool may_be_kept) {
      MultiplyStep step = SchemeRun::bare_product(
          factor_of(0, {0, corner.row, k}, plane, first, count, may_be_kept),
          factor_of(1, {0, corner.col, k}, plane, first, count, may_be_kept),
          run_.planes_in(scheme_.residues, plane, planes_each_ * first, planes_each_ * count),
          predicate);
      step.moduli = {(method_.is_by_2m ? first_complex_modulus : first_real_modulus) + first,
                     static_cast<int>(planes_each_ * plane.batch)};
      step.spans = spans;
      scheme_.reduces_in_kernel() ? run_.multiply(step) : multiply_and_reduce(step, plane, k > 0);
    };
    const int least = method_.least_moduli;
    const int count = moduli_at_once(method_);
    const bool has_kept = is_kept(0) || is_kept(1);
    for (int first = 0; first < least; first += count) {
      take(first, count, has_kept ? Predicate{&found_.takes_least, 0, 1} : run_.is_taken(), true);
      // A spare modulus makes the rows' units finer, so no kept residue serves then.
      if (has_kept && method_.most_moduli > least) take(first, count, takes_spare(0), false);
    }
    for (int first = least; first < method_.most_moduli; ++first)
      take(first, 1, takes_spare(first - least), false);
  }

  /// Does what a kernel that reduces would do for `wanted`.
  void multiply_and_reduce(const MultiplyStep& wanted, const Extents& plane,
                           bool accumulates) const {
    const Matrix& residues = wanted.epilogue.d;
    const std::int64_t planes = residues.batch / plane.batch * method_.digits();
    const auto factor = [&](int side, const ConstMatrix& packed) -> ConstMatrix {
      if (method_.digits() == 1) return packed;
      const Matrix digits = run_.packs_in(scheme_.digits.at(side), side, plane, 0, planes);
      run_.run(DigitsStep{packed, digits, wanted.predicate});
      return digits;
    };
    const ConstMatrix a = factor(0, wanted.a);
    const ConstMatrix b = factor(1, wanted.b);
    const Matrix sums = run_.planes_in(scheme_.sums, plane, 0, planes);
    run_.multiply(SchemeRun::bare_product(a, b, sums, wanted.predicate));
    run_.run(ReduceStep{sums, residues, wanted.moduli, accumulates, wanted.predicate});
  }

  void reconstruct(const Corner& corner, const Extents& extents) const {
    if (method_.guards_elements) take_refused_elements(corner, extents);
    run_.run(ReconstructStep{run_.planes_in(scheme_.residues, scheme_.plane_of(extents)),
                             extents.rows, extents.cols, corner, guard_, run_.epilogue,
                             run_.is_taken(), scheme_.form()});
  }

  void take_refused_elements(const Corner& corner, const Extents& extents) const {
    Matrix marks = run_.planes_in(scheme_.residues, extents, ChainsStep::marked_plane);
    run_.run(ChainsStep{.sides = {run_.sides[0].numbers, run_.sides[1].numbers},
                        .marks = marks,
                        .marks_pairs = method_.is_by_2m,
                        .corner = corner,
                        .guard = guard_,
                        .epilogue = run_.epilogue,
                        .post_ops = {},
                        .predicate = run_.is_refused()});
    if (run_.counts == nullptr) return;
    const int width = is_complex(run_.epilogue.d.element) ? 2 : 1;
    marks.cols /= width;
    marks.col_stride = width / method_.width();
    run_.run(CountMarksStep{run_.counts, marks, width, corner, guard_, run_.is_refused()});
  }

  const SchemeRun& run_;
  const Scheme& scheme_;
  const Method& method_;
  const VerdictRegions& regions_;
  RangeCheckResult& found_;  ///< In the backend's memory.
  ElementRangeCheck guard_;
  std::int64_t planes_each_;
  std::array<bool, 2> has_early_pack_ = scheme_.packs_early;
};

}  // namespace

TileSpans run_in_residues(const SchemeRun& run) { return ResidueRun(run).run(); }

}  // namespace polygemm::core
