#include "core/routes/direct/direct.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <random>
#include <utility>

#include "core/base/layout.hpp"
#include "core/base/overlap.hpp"
#include "core/convert/quantizer.hpp"
#include "core/operands/scales.hpp"
#include "core/operands/sparsity.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/guards.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/portable/spans.hpp"

namespace polygemm::core {
namespace {

/// The `depth` terms of K from `first` on. Each column of `matrix` stands for `span` terms.
ConstMatrix depth_range(ConstMatrix matrix, std::int64_t first, std::int64_t depth, int span = 1) {
  matrix.data = static_cast<const std::byte*>(matrix.data) +
                first / span * matrix.col_stride * size_bits(matrix.element) / 8;
  matrix.cols = std::min(depth / span, matrix.cols - first / span);
  return matrix;
}

/// The scales of the terms from `first` on, which starts a tile of them.
BlockScales scales_from(BlockScales scales, const ScaleTiling& tiling, std::int64_t first) {
  if (scales.data == nullptr) return scales;
  scales.data = static_cast<const std::byte*>(scales.data) +
                first / scales.block.depth / tiling.tile_cols * scales.col_stride *
                    scale_size_bytes(scales.encoding);
  return scales;
}

/// The last group of `spread_terms` in each packed row, as 32-bit words, so that its padding can be
/// zeroed.
Matrix last_spread_run(const Matrix& matrix) {
  const int bits = size_bits(matrix.element);
  const auto words = [bits](std::int64_t terms) { return terms * bits / 32; };
  return {static_cast<float*>(matrix.data) + words(matrix.cols - matrix.cols % spread_terms),
          Element::f32,
          matrix.rows,
          words(spread_terms),
          words(matrix.row_stride),
          1,
          matrix.batch,
          words(matrix.batch_stride)};
}

/// Whether one launch takes all splits. Kernels index in 32 bits, and the CPU replays one split at
/// a time.
bool takes_splits_at_once(const Request& request, const Candidate& candidate) {
  constexpr double most = 0x1p30;
  return candidate.kernel->has(Extension::split_k) && request.target.stand_in != systolic_name &&
         static_cast<double>(request.k()) <= most && bytes_of(candidate.sums.matrix) <= most;
}

/// A token for a `Predicate`. It is far from zero, and random so that it differs from what another
/// process may have left in the same memory.
std::uint64_t new_token() {
  static std::atomic<std::uint64_t> next = [] {
    std::random_device entropy;
    return (std::uint64_t{entropy()} << 32 | entropy()) >> 2 | std::uint64_t{1} << 62;
  }();
  return next += Predicate::levels;
}

/// One run of a `Direct` route.
class DirectRun {
 public:
  DirectRun(const Execution& execution, const Problem& problem, const Request& request,
            const Candidate& candidate, const Handover& from)
      : execution_(execution),
        placement_(execution.placement),
        problem_(problem),
        request_(request),
        candidate_(candidate),
        workspace_(execution.workspace + from.workspace_offset),
        a_(quantized(kept_part(problem.a), request.a, candidate.a, from)),
        b_(quantized(kept_part(transposed(problem.b)), request.b, candidate.b, from)),
        guard_(static_cast<GuardWords*>(placed(candidate.guard).data)),
        predicate_(from.predicate),
        spans_(candidate.swapped ? transposed(from.spans) : from.spans) {}

  /// Returns the predicate that holds if the data failed the range check.
  Predicate run(bool has_fallback) {
    if (candidate_.kernel->is(KernelKind::decoding)) {
      multiply_as_stored();
      return {};
    }
    const bool may_resort = !has_fallback && guards_scales(candidate_);
    if (predicate_.word == nullptr && (has_fallback || may_resort)) {
      // A graph uses the same token each time that it runs, so only there must the words be
      // cleared.
      if (placement_.backend().may_replay(placement_.queue()))
        run(FillStep{placed(candidate_.guard), 0});
      predicate_ = {&guard_->route, new_token(), 0};
    } else if (guards_scales(candidate_) && predicate_.word != &guard_->route) {
      // An emulation hands over a word of its own, and no token.
      run(FillStep{placed(candidate_.guard), 0});
    }
    const Predicate next{predicate_.word, predicate_.token, predicate_.level + 1};
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): the word lies in the workspace.
    verdict_ = const_cast<std::uint64_t*>(predicate_.word);
    if (!may_resort) {
      multiply(nullptr);
      return next;
    }
    if (repairs_in_kernel(request_, candidate_)) {
      const ExactStep exact = exact_step(next);
      multiply(&exact);
    } else if (can_repair_afterwards()) {
      verdict_ = &guard_->repair;
      multiply(nullptr);
      run(repair_of_some());
    } else {
      multiply(nullptr);
      run(RepairStep{exact_step(next)});
    }
    return {};
  }

 private:
  void run(const Step& step) const { execution_.run(step); }

  [[nodiscard]] Matrix placed(const Region& region) const {
    return core::placed(region, workspace_);
  }

  [[nodiscard]] Operand quantized(const Operand& given, const OperandRequest& operand,
                                  const OperandFeed& feed, const Handover& from) const {
    if (!operand.original && !feed.rounds_on_read) return given;
    const MutableOperand copy = quantized_copy(given, operand.used, feed, workspace_);
    if (!from.are_operands_quantized)
      quantize(placement_, source_of(given), copy, {.rounding = request_.rounding});
    return copy;
  }

  [[nodiscard]] Conversion conversion_of(const Operand& given, const Format& used) const {
    const Source source = source_of(given);
    return {source.matrix.scales, source.blocks, used.element,
            saturates(used, {.rounding = request_.rounding})};
  }

  void multiply_as_stored() const {
    const Operand given_b = transposed(problem_.b);
    const Conversion a_conversion = conversion_of(problem_.a, request_.a.used);
    const Conversion b_conversion = conversion_of(given_b, request_.b.used);
    Side a = side_of(a_);
    Side b = side_of(b_);
    a.matrix.values = scaled_matrix_of(problem_.a).values;
    b.matrix.values = scaled_matrix_of(given_b).values;
    if (candidate_.a.rounds_on_read) a.conversion = &a_conversion;
    if (candidate_.b.rounds_on_read) b.conversion = &b_conversion;
    MultiplyStep step = step_of(problem_, a, b, candidate_.swapped);
    step.predicate = predicate_;
    step.spans = spans_;
    placement_.backend().bind(*candidate_.kernel, step, placement_.queue())(step);
  }

  /// The last resort. It reads an operand from its pack if packing rounds it, and otherwise as it
  /// is stored.
  [[nodiscard]] ExactStep exact_step(Predicate when) const {
    double gain = 1;
    const auto rounded = [&](const Operand& source, const OperandRequest& operand,
                             const OperandFeed& side) -> Side {
      if (!operand.converts() || !side.packed.is_used()) return side_of(source);
      if (side.recoding == Recoding::halved) gain *= 2;
      return {{placed(side.packed), row_scales_of(placed(side.row_scales))}};
    };
    MultiplyStep whole = step_of(problem_, rounded(a_, request_.a, candidate_.a),
                                 rounded(b_, request_.b, candidate_.b), candidate_.swapped);
    whole.epilogue.alpha *= gain;
    return {whole.a, whole.b, whole.a_blocks, whole.b_blocks, whole.epilogue, when};
  }

  /// The kernel may run on unsuitable rows too, if a repair can tell which they are and can still
  /// read their C.
  [[nodiscard]] bool can_repair_afterwards() const {
    const auto is_listed = [](const OperandFeed& side) {
      return side.shifts_rows || !side.shift_rule;
    };
    return is_listed(candidate_.a) && is_listed(candidate_.b) &&
           (problem_.beta == 0 || !overlap(problem_.c, problem_.d));
  }

  [[nodiscard]] RepairStep repair_of_some() const {
    const auto side_of = [&](const OperandFeed& feed) -> RepairStep::Side {
      const Matrix excesses = placed(feed.excesses);
      return {static_cast<const Excess*>(excesses.data),
              excesses.batch > 1 ? excesses.batch_stride : 0};
    };
    RepairStep step{exact_step(once_set(verdict_)), side_of(candidate_.a), side_of(candidate_.b)};
    if (candidate_.swapped) std::swap(step.of_rows, step.of_cols);
    for (const OperandFeed* feed : {&candidate_.a, &candidate_.b}) {
      if (feed->shift_rule) step.limit = feed->shift_rule->limit;
    }
    return step;
  }

  /// What this route's checks write to a word of the guard.
  [[nodiscard]] std::uint64_t alarm() const { return predicate_.token + predicate_.level + 1; }
  [[nodiscard]] Predicate once_set(const std::uint64_t* word) const {
    return {word, alarm() - 1, 1};
  }

  [[nodiscard]] ShiftReport shift_report() const {
    return {&guard_->excess, verdict_,
            checks_partner(request_, candidate_) ? &guard_->doubt : nullptr, &guard_->shifted,
            alarm()};
  }

  [[nodiscard]] RowShifts shifts_of(const OperandFeed& side) const {
    if (!side.shift_rule) return {};
    if (!side.shifts_rows) return {.rule = *side.shift_rule, .report = shift_report()};
    return {*side.shift_rule, static_cast<float*>(placed(side.row_scales).data),
            static_cast<Excess*>(placed(side.excesses).data), shift_report()};
  }

  [[nodiscard]] bool are_row_scales_only_shifts(const Side& a, const Side& b) const {
    const bool shifts_a = candidate_.a.shifts_rows;
    const bool shifts_b = candidate_.b.shifts_rows;
    return (shifts_a || shifts_b) && (shifts_a || a.matrix.scales.data == nullptr) &&
           (shifts_b || b.matrix.scales.data == nullptr);
  }

  /// Folds or copies the block scales, and sets the verdict if they are out of range. `a` and `b`
  /// are as the kernel will read them.
  void prepare_scales(const Side& a, const Side& b) const {
    if (candidate_.a.folding || candidate_.b.folding)
      run(WidenBothStep{{widening(a_, candidate_.a), widening(b_, candidate_.b)}});
    const auto shifting = [&](const Operand& source,
                              const OperandFeed& own) -> ShiftRowsStep::Side {
      if (!own.shift_rule || own.folding) return {};
      return {scaled_matrix_of(source).values, block_scales_of(source), shifts_of(own),
              own.shifts_rows ? copy_of_scales(source, own) : CopyScalesStep{}};
    };
    const ShiftRowsStep step{{shifting(a_, candidate_.a), shifting(b_, candidate_.b)}, for_packs()};
    if (step.sides[0].shifts.is_used() || step.sides[1].shifts.is_used()) run(step);
    if (!checks_partner(request_, candidate_)) return;
    const PartnerCheck check{(candidate_.a.shifts_rows ? b : a).matrix.values, shift_report()};
    run(RangeCheckStep<PartnerCheck>{check, {}, verdict_, alarm(), once_set(&guard_->doubt)});
  }

  /// Fails the predicate if the kernel would flush a number.
  void check_small_numbers() const {
    if (!guards_small_numbers(candidate_)) return;
    const auto elements = [&](const Operand& source, const OperandRequest& operand,
                              const OperandFeed& side) -> ElementCheck {
      if (side.least_kept == 0 || side.folding) return {};
      const ScaledMatrix matrix = scaled_matrix_of(source);
      return {operand.converts() ? matrix : ScaledMatrix{matrix.values, {}},
              row_scales_of(placed(side.row_scales)), side.least_kept};
    };
    run(RangeCheckStep<ElementCheck>{elements(a_, request_.a, candidate_.a),
                                     elements(b_, request_.b, candidate_.b), verdict_, alarm()});
  }

  /// The primary route's packs always run, because they may be what finds the data unsuitable.
  [[nodiscard]] Predicate for_packs() const {
    return predicate_.level == 0 ? Predicate{} : predicate_;
  }

  [[nodiscard]] WidenStep widening(const Operand& source, const OperandFeed& own) const {
    if (!own.folding) return {};
    return {scaled_matrix_of(source).values, block_scales_of(source), placed(own.packed),
            shifts_of(own), for_packs()};
  }

  /// Packs the operand if need be, and returns it as the kernel will read it. Folding and shifting
  /// are left to `prepare_scales`.
  [[nodiscard]] Side prepared(const Operand& source, const OperandRequest& operand,
                              const OperandFeed& own, const KernelDescriptor& kernel) const {
    Side side = side_of(source);
    const Matrix packed = placed(own.packed);
    const Matrix row_scales = placed(own.row_scales);
    if (is_spread(kernel.feed, packed.element) && packed.cols % spread_terms != 0)
      run(FillStep{last_spread_run(packed), 0});
    if (own.folding) {
      side.blocks = {};
    } else if (operand.converts() && own.packed.is_used()) {
      pack(placement_, side.matrix, operand.used.element, packed, row_scales, own.recoding,
           for_packs());
      side.matrix.scales = row_scales_of(row_scales);
    } else if (own.packed.is_used()) {
      // Only the codes are copied. The scales stay where they are.
      pack(placement_, {side.matrix.values, {}}, operand.used.element, packed, {}, own.recoding,
           for_packs());
    }
    if (own.shifts_rows) side.matrix.scales = row_scales_of(row_scales);
    if (own.block_scales.is_used()) {
      const CopyScalesStep copy = copy_of_scales(source, own);
      if (!own.shifts_rows) run(copy);
      side.blocks = block_scales_of(copy.to, {Element::f32, copy.encoding, copy.block});
    }
    if (own.packed.is_used()) side.matrix.values = packed;
    return side;
  }

  [[nodiscard]] CopyScalesStep copy_of_scales(const Operand& source, const OperandFeed& own) const {
    const ScaleFeed& feed = candidate_.kernel->scales;
    const bool is_tiled = feed.order == ScaleFeed::Order::tiled;
    const Matrix dense = placed(own.block_scales);
    return {.from = block_scales_of(source),
            .to = is_tiled ? in_tiles(dense, feed.tiling) : dense,
            .to_tiling = feed.tiling,
            .block = own.kernel_block,
            .encoding = feed.encoding,
            .operand_rows = source.values.rows,
            .depth = source.values.cols};
  }

  /// The 2:4 positions of the kernel's first operand, aligned as the kernel needs them.
  [[nodiscard]] ConstMatrix prepared_positions() const {
    const ConstMatrix own =
        side_of(candidate_.swapped ? transposed(problem_.b) : problem_.a).positions;
    const Region& copy = (candidate_.swapped ? candidate_.b : candidate_.a).positions;
    if (!copy.is_used()) return own;
    pack(placement_, {own, {}}, own.element, placed(copy));
    return without_unused_strides(placed(copy));
  }

  void multiply(const ExactStep* last_resort) const {
    const KernelDescriptor& kernel = *candidate_.kernel;
    const Side a = prepared(a_, request_.a, candidate_.a, kernel);
    const Side b = prepared(b_, request_.b, candidate_.b, kernel);
    MultiplyStep step = step_of(problem_, a, b, candidate_.swapped);
    step.predicate = predicate_;
    if (are_row_scales_only_shifts(a, b)) step.has_row_scales = once_set(&guard_->shifted);
    step.spans = spans_;
    step.last_resort = last_resort;
    step.fit = candidate_.fit;
    step.stream_k = candidate_.stream_k;
    if (step.stream_k.tiles > 0) step.stream_k.workspace = placed(candidate_.sums).data;
    step.scratch = placed(candidate_.scratch).data;
    step.positions = prepared_positions();
    for (const OperandFeed* side : {&candidate_.a, &candidate_.b}) {
      if (side->recoding == Recoding::halved) step.epilogue.alpha *= 2;
    }
    if (std::isinf(step.epilogue.alpha) && std::isfinite(problem_.alpha.real) &&
        !kernel.is(KernelKind::sparse)) {
      return run(RepairStep{exact_step(predicate_)});
    }
    // These may fail the predicate, so they follow the packs that the last resort reads.
    prepare_scales(a, b);
    check_small_numbers();
    if (candidate_.splits > 1) return multiply_in_splits(step);
    Launch launch = placement_.backend().bind(kernel, step, placement_.queue());
    launch(step);
    const bool has_only_sums = step.stream_k.tiles > 0 && candidate_.sums.offset_bytes == 0;
    if (execution_.launch == nullptr || (candidate_.workspace_bytes > 0 && !has_only_sums)) return;
    *execution_.launch = {std::move(launch),          step,         candidate_.swapped, {}, {},
                          candidate_.workspace_bytes, step.stream_k};
  }

  void multiply_in_splits(const MultiplyStep& whole) const {
    const Matrix sums = placed(candidate_.sums);
    if (!takes_splits_at_once(request_, candidate_)) return multiply_split_by_split(whole, sums);
    const SplitK split_k{static_cast<int>(candidate_.splits),
                         static_cast<int>(candidate_.split_depth),
                         static_cast<std::uint32_t>(request_.batch)};
    const Backend& backend = placement_.backend();
    RepeatableLaunch launch{
        backend.bind(*candidate_.kernel, with_split_k(whole, split_k, sums), placement_.queue()),
        whole,
        candidate_.swapped,
        split_k,
        candidate_.sums.matrix,
        candidate_.workspace_bytes,
        {},
        joined_tiles(candidate_)};
    launch.repeat(backend, placement_.queue(), sums.data);
    // The partial sums come last in the workspace, so an offset of zero means that it holds nothing
    // else.
    if (execution_.launch != nullptr && candidate_.sums.offset_bytes == 0)
      *execution_.launch = std::move(launch);
  }

  void multiply_split_by_split(const MultiplyStep& whole, const Matrix& sums) const {
    MultiplyStep step = with_split_k(whole, {}, sums);
    step.epilogue.d.batch = request_.batch;
    for (std::int64_t split = 0; split < candidate_.splits; ++split, step.last_resort = nullptr) {
      const std::int64_t first = split * candidate_.split_depth;
      const bool is_sparse = candidate_.kernel->is(KernelKind::sparse);
      step.a = depth_range(whole.a, first, candidate_.split_depth, is_sparse ? 2 : 1);
      step.b = depth_range(whole.b, first, candidate_.split_depth);
      step.a_blocks = scales_from(whole.a_blocks, candidate_.kernel->scales.tiling, first);
      step.b_blocks = scales_from(whole.b_blocks, candidate_.kernel->scales.tiling, first);
      if (is_sparse)
        step.positions =
            depth_range(whole.positions, first, candidate_.split_depth, positions_span);
      step.epilogue.d.data = static_cast<std::byte*>(sums.data) +
                             split * request_.batch * sums.batch_stride * size_bytes(sums.element);
      placement_.backend().bind(*candidate_.kernel, step, placement_.queue())(step);
    }
    run(SplitKReduceStep{sums, candidate_.splits, whole.epilogue, whole.predicate, whole.post_ops});
  }

  const Execution& execution_;
  const Placement& placement_;
  const Problem& problem_;
  const Request& request_;
  const Candidate& candidate_;
  std::byte* workspace_;
  Operand a_;  ///< Both are rows x K, and already quantised.
  Operand b_;
  GuardWords* guard_;
  Predicate predicate_;
  TileSpans spans_;
  std::uint64_t* verdict_ = nullptr;  ///< The word that says whether the scales are out of range.
};

}  // namespace

Handover Direct::multiply(const Execution& execution, const Problem& problem,
                          const Handover& from) const {
  return {DirectRun(execution, problem, request_, candidate_, from).run(has_fallback_),
          from.workspace_offset, true};
}

bool takes_spans(const Request& request, const KernelDescriptor& kernel) {
  const int side = std::max(kernel.tile.m, kernel.tile.n);
  const auto is_within_reach = [&](const OperandRequest& operand) {
    const ConstMatrix& values = operand.values;
    const ConstMatrix packed = aligned_layout(Element::c64, values.rows, values.cols, 1);
    return rows_within_reach(values, side, kernel.feed.tile_reach_bytes) == side &&
           rows_within_reach(packed, side, kernel.feed.tile_reach_bytes) == side;
  };
  return kernel.has(Extension::spans) && is_within_reach(request.a) && is_within_reach(request.b);
}

SpanTile span_tile_of(const Candidate& candidate) {
  const KernelDescriptor& kernel = *candidate.kernel;
  const bool is_fitted = kernel.is(KernelKind::strided);
  SpanTile tile{is_fitted ? candidate.fit.rows : kernel.tile.m,
                is_fitted ? candidate.fit.cols : kernel.tile.n, false};
  if (candidate.swapped) std::swap(tile.rows, tile.cols);
  return tile;
}

std::optional<SpanTile> Direct::span_tile() const {
  const KernelDescriptor& kernel = *candidate_.kernel;
  // A reduction or a repair would write all of D.
  if (!takes_spans(request_, kernel) || candidate_.splits > 1 || candidate_.guard.is_used())
    return {};
  return span_tile_of(candidate_);
}

void Direct::scale_c(const Execution& execution, const Problem& problem) const {
  if (is_complex(request_)) return scale_c_in_double(execution, problem, candidate_.swapped);
  Epilogue epilogue = step_of(problem, {}, {}, candidate_.swapped).epilogue;
  epilogue.alpha = 0;
  execution.run(SplitKReduceStep{{}, 0, epilogue});
}

void scale_c_in_double(const Execution& execution, const Problem& problem, bool swapped) {
  Epilogue epilogue = step_of(problem, {}, {}, swapped).epilogue;
  epilogue.alpha = epilogue.alpha_imaginary = 0;
  const Matrix& d = epilogue.d;
  const ConstMatrix block{
      nullptr, Element::f64, d.rows, is_complex(d.element) ? 2 * d.cols : d.cols, 0, 0, d.batch};
  execution.run(GatherStep{block, 0, {}, {}, {}, epilogue, {}});
}

}  // namespace polygemm::core
