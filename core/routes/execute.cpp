#include "core/routes/execute.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <random>
#include <utility>

#include "core/convert/non_finite.hpp"
#include "core/convert/quantizer.hpp"
#include "core/operands/sparsity.hpp"
#include "core/routes/emulated/execute.hpp"
#include "core/routes/emulated/scheme.hpp"
#include "core/routes/symmetry.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/guards.hpp"
#include "core/steps/fused_post_ops.hpp"

namespace polygemm::core {
namespace {

/// One side of a multiply.
struct Side {
  ScaledMatrix panel;
  BlockScales blocks{};
  const Conversion* conversion = nullptr;
  ConstMatrix positions{};
};

Side side_of(const Operand& operand) {
  return {panel_of(kept_part(operand)), block_scales_of(operand), nullptr,
          operand.format.sparse() ? without_unused_strides(operand.compressed.positions)
                                  : ConstMatrix{}};
}

/// Each column of `panel` stands for `span` terms.
ConstMatrix depth_slice(ConstMatrix panel, std::int64_t first, std::int64_t depth, int span = 1) {
  panel.data = static_cast<const std::byte*>(panel.data) +
               first / span * panel.col_stride * size_bits(panel.element) / 8;
  panel.cols = std::min(depth / span, panel.cols - first / span);
  return panel;
}

/// The run in which each row of a packed panel ends, as words.
Matrix last_spread_run(const Matrix& panel) {
  const int bits = size_bits(panel.element);
  const auto words = [bits](std::int64_t terms) { return terms * bits / 32; };
  return {static_cast<float*>(panel.data) + words(panel.cols - panel.cols % spread_terms),
          Element::f32,
          panel.rows,
          words(spread_terms),
          words(panel.row_stride),
          1,
          panel.batch,
          words(panel.batch_stride)};
}

/// Kernels count in 32 bits, and the CPU replays one slice at a time.
bool takes_slices_at_once(const Request& request, const Candidate& route) {
  constexpr double most = 0x1p30;
  return route.kernel->has(Extension::split_k) && request.target.stand_in != systolic_name &&
         static_cast<double>(request.k()) <= most && bytes_of(route.sums.matrix) <= most;
}

MultiplyStep step_of(const Problem& problem, Side a, Side b, bool swapped) {
  if (swapped) std::swap(a, b);
  // Kernels count on a beta of zero being a positive one.
  Epilogue epilogue{
      problem.alpha.real, problem.beta.real + 0.0, a.panel.scales, b.panel.scales, {}, {}};
  if (problem.beta != 0)
    epilogue.c = without_unused_strides(swapped ? transposed(problem.c) : problem.c);
  epilogue.d = swapped ? transposed(problem.d) : problem.d;
  return {.a = a.panel.values,
          .b = b.panel.values,
          .epilogue = epilogue,
          .a_blocks = a.blocks,
          .b_blocks = b.blocks,
          .a_conversion = a.conversion,
          .b_conversion = b.conversion,
          .positions = a.positions};
}

/// The same product, with each slice's sums left as they are.
MultiplyStep in_slices(MultiplyStep step, const SplitK& slices, const Matrix& sums) {
  step.epilogue = {};
  step.epilogue.d = sums;
  step.slices = slices;
  return step;
}

/// Far from zero, and from what another process may have left in the same memory.
std::uint64_t new_token() {
  static std::atomic<std::uint64_t> next = [] {
    std::random_device entropy;
    return (std::uint64_t{entropy()} << 32 | entropy()) >> 2 | std::uint64_t{1} << 62;
  }();
  return next += Predicate::levels;
}

class Execution {
 public:
  Execution(const Placement& placement, const Problem& problem, const Request& request,
            void* workspace)
      : placement_(placement),
        problem_(problem),
        request_(request),
        workspace_(static_cast<std::byte*>(workspace)) {}

  /// Returns the route's own multiply.
  std::optional<RepeatableLaunch> run(const Candidate& route, Predicate predicate = {}) {
    a_ = quantized(kept_part(problem_.a), request_.a, route.a);
    b_ = quantized(kept_part(transposed(problem_.b)), request_.b, route.b);
    if (route.kernel->is(KernelKind::decoding)) {
      multiply_as_stored(route, predicate);
      return {};
    }
    const Candidate& last = route.fallback ? *route.fallback : route;
    const bool may_resort = has_last_resort(request_, last, problem_.alpha.real);
    // Gates do not nest, so behind an emulation's only the route that takes all numbers will do.
    if (!may_resort && (!route.fallback || predicate.word != nullptr))
      return multiply(last, predicate);
    // A guard may depend on alpha, which the plan does not know.
    const Allocation pooled(placement_, route.guard.is_used() ? 0 : sizeof *guard_);
    guard_ = static_cast<std::uint64_t*>(route.guard.is_used() ? placed(route.guard).data
                                                               : pooled.data());
    const Matrix guard{guard_, Element::f32, 1, 2, 2, 1};
    // A replay brings the same token again.
    if (placement_.backend().may_replay(placement_.queue())) run(FillStep{guard, 0});
    const Predicate first{guard_, new_token(), 0};
    const std::uint32_t level = route.fallback ? 1 : 0;
    const ExactStep exact = exact_step(last, {guard_, first.token, level + 1});
    if (route.fallback) multiply(route, first);
    multiply(last, {guard_, first.token, level},
             may_resort && last.kernel->has(Extension::last_resort) ? &exact : nullptr);
    if (may_resort && !last.kernel->has(Extension::last_resort)) run(exact);
    return {};
  }

 private:
  void run(const Step& step) const { placement_.backend().run(step, placement_.queue()); }

  [[nodiscard]] Matrix placed(const Region& region) const {
    return core::placed(region, workspace_);
  }

  [[nodiscard]] Operand quantized(const Operand& given, const OperandRequest& operand,
                                  const OperandFeed& route) const {
    if (!operand.original && !route.rounds_on_read) return given;
    return core::quantized(placement_, given, operand.used, request_.rounding, route, workspace_);
  }

  [[nodiscard]] Conversion conversion_of(const Operand& given, const Format& used) const {
    const Source source = source_of(given);
    return {source.panel.scales, source.blocks, used.element,
            saturates(used, {.rounding = request_.rounding})};
  }

  void multiply_as_stored(const Candidate& route, Predicate predicate) const {
    const Operand given_b = transposed(problem_.b);
    const Conversion a_conversion = conversion_of(problem_.a, request_.a.used);
    const Conversion b_conversion = conversion_of(given_b, request_.b.used);
    Side a = side_of(a_);
    Side b = side_of(b_);
    a.panel.values = panel_of(problem_.a).values;
    b.panel.values = panel_of(given_b).values;
    if (route.a.rounds_on_read) a.conversion = &a_conversion;
    if (route.b.rounds_on_read) b.conversion = &b_conversion;
    MultiplyStep step = step_of(problem_, a, b, route.swapped);
    step.predicate = predicate;
    placement_.backend().bind(*route.kernel, step, placement_.queue())(step);
  }

  /// Reads an operand that the route rounds from its pack, and any other as it is stored.
  [[nodiscard]] ExactStep exact_step(const Candidate& route, Predicate predicate) const {
    double gain = 1;
    const auto rounded = [&](const Operand& source, const OperandRequest& operand,
                             const OperandFeed& side) -> Side {
      if (!operand.converts() || !side.packed.is_used()) return side_of(source);
      if (side.recoding == Recoding::halved) gain *= 2;
      return {{placed(side.packed), row_scales_of(placed(side.row_scales))}};
    };
    MultiplyStep whole = step_of(problem_, rounded(a_, request_.a, route.a),
                                 rounded(b_, request_.b, route.b), route.swapped);
    whole.epilogue.alpha *= gain;
    return {whole.a, whole.b, whole.a_blocks, whole.b_blocks, whole.epilogue, predicate};
  }

  /// Closes `predicate` if the kernel would flush a number, or its sums could not carry a scale.
  void check_operands(const Candidate& route, Predicate predicate) const {
    const std::uint64_t alarm = predicate.token + predicate.level + 1;
    const auto elements = [&](const Operand& source, const OperandRequest& operand,
                              const OperandFeed& side) -> ElementCheck {
      if (side.least_kept == 0 || side.folding) return {};
      const ScaledMatrix panel = panel_of(source);
      return {operand.converts() ? panel : ScaledMatrix{panel.values, {}},
              row_scales_of(placed(side.row_scales)), side.least_kept};
    };
    if (guards_small_numbers(route)) {
      run(RangeCheckStep<ElementCheck>{elements(a_, request_.a, route.a),
                                       elements(b_, request_.b, route.b), guard_, alarm});
    }
    // A guarded folding looks at every scale anyway.
    const auto scales = [](const Operand& source, const OperandFeed& side,
                           const std::optional<ScaleWindow>& window) {
      return window && !side.is_guarded()
                 ? ScaleCheck{panel_of(source).values, block_scales_of(source), *window}
                 : ScaleCheck{};
    };
    const auto [of_a, of_b] = scale_windows(request_, route, problem_.alpha.real);
    const RangeCheckStep<ScaleCheck> check{scales(a_, route.a, of_a), scales(b_, route.b, of_b),
                                           guard_, alarm, for_packs(predicate)};
    if (check.a.blocks.data != nullptr || check.b.blocks.data != nullptr) run(check);
  }

  /// The first route's packs always run.
  static Predicate for_packs(Predicate predicate) {
    return predicate.level == 0 ? Predicate{} : predicate;
  }

  [[nodiscard]] WidenStep widening(const Operand& source, const OperandFeed& route,
                                   const std::optional<ScaleWindow>& window,
                                   Predicate predicate) const {
    if (!route.folding) return {};
    Folding folding = *route.folding;
    if (window && folding.is_guarded) {
      folding.most_exponent = std::min(folding.most_exponent, std::ilogb(window->most));
      if (window->least > 0)
        folding.least_exponent = std::max(folding.least_exponent, std::ilogb(window->least));
    }
    return {panel_of(source).values,
            block_scales_of(source),
            placed(route.packed),
            placed(route.row_scales),
            folding.least_exponent,
            folding.most_exponent,
            folding.is_guarded ? guard_ : nullptr,
            predicate.token + predicate.level + 1,
            for_packs(predicate)};
  }

  /// The operand as the kernel will read it, once any widening is done.
  [[nodiscard]] Side prepared(const Operand& source, const OperandRequest& operand,
                              const OperandFeed& route, const KernelDescriptor& kernel,
                              Predicate predicate) const {
    Side side = side_of(source);
    const Matrix packed = placed(route.packed);
    const Matrix row_scales = placed(route.row_scales);
    if (is_spread(kernel.feed, packed.element) && packed.cols % spread_terms != 0)
      run(FillStep{last_spread_run(packed), 0});
    if (route.folding) {
      side.blocks = {};
      if (route.row_scales.is_used()) side.panel.scales = row_scales_of(row_scales);
    } else if (operand.converts() && route.packed.is_used()) {
      pack(placement_, side.panel, operand.used.element, packed, row_scales, route.recoding,
           for_packs(predicate));
      side.panel.scales = row_scales_of(row_scales);
    } else if (route.packed.is_used()) {
      // The codes move and the scales stay as they are.
      pack(placement_, {side.panel.values, {}}, operand.used.element, packed, {}, route.recoding,
           for_packs(predicate));
    }
    if (route.block_scales.is_used())
      side.blocks = copied_scales(side.blocks, operand.panel, route, kernel.scales);
    if (route.packed.is_used()) side.panel.values = packed;
    return side;
  }

  [[nodiscard]] BlockScales copied_scales(const BlockScales& from, const ConstMatrix& panel,
                                          const OperandFeed& route, const ScaleFeed& feed) const {
    const bool is_tiled = feed.order == ScaleFeed::Order::tiled;
    const Matrix dense = placed(route.block_scales);
    const Matrix grid = is_tiled ? in_tiles(dense, blackwell_tiling) : dense;
    run(CopyScalesStep{.from = from,
                       .to = grid,
                       .to_tiling = is_tiled ? blackwell_tiling : ScaleTiling{},
                       .block = route.kernel_block,
                       .encoding = feed.encoding,
                       .panel_rows = panel.rows,
                       .depth = panel.cols});
    return block_scales_of(grid, {Element::f32, feed.encoding, route.kernel_block});
  }

  /// Those of the kernel's first side.
  [[nodiscard]] ConstMatrix prepared_positions(const Candidate& route) const {
    const ConstMatrix own = side_of(route.swapped ? transposed(problem_.b) : problem_.a).positions;
    const Region& copy = (route.swapped ? route.b : route.a).positions;
    if (!copy.is_used()) return own;
    pack(placement_, {own, {}}, own.element, placed(copy));
    return without_unused_strides(placed(copy));
  }

  std::optional<RepeatableLaunch> multiply(
      const Candidate& route, Predicate predicate,
      const ExactStep* last_resort = nullptr) const {  // NOLINT(modernize-use-nodiscard)
    const KernelDescriptor& kernel = *route.kernel;
    const Side a = prepared(a_, request_.a, route.a, kernel, predicate);
    const Side b = prepared(b_, request_.b, route.b, kernel, predicate);
    MultiplyStep step = step_of(problem_, a, b, route.swapped);
    step.predicate = predicate;
    step.last_resort = last_resort;
    step.positions = prepared_positions(route);
    for (const OperandFeed* side : {&route.a, &route.b}) {
      if (side->recoding == Recoding::halved) step.epilogue.alpha *= 2;
    }
    if (std::isinf(step.epilogue.alpha) && std::isfinite(problem_.alpha.real) &&
        !kernel.is(KernelKind::sparse)) {
      run(exact_step(route, predicate));
      return {};
    }
    // These may close the gate, so they follow the packs that the last resort reads.
    if (route.a.folding || route.b.folding) {
      const auto [of_a, of_b] = scale_windows(request_, route, problem_.alpha.real);
      run(WidenBothStep{
          {widening(a_, route.a, of_a, predicate), widening(b_, route.b, of_b, predicate)}});
    }
    check_operands(route, predicate);
    if (problem_.fusion != nullptr) {
      multiply_fused(route, step);
      return {};
    }
    if (route.slices > 1) return multiply_in_slices(route, step);
    Launch launch = placement_.backend().bind(kernel, step, placement_.queue());
    launch(step);
    if (route.workspace_bytes > 0) return {};
    return RepeatableLaunch{std::move(launch), step, route.swapped};
  }

  void multiply_fused(const Candidate& route, MultiplyStep step) const {
    FusedPostOps fusion = *problem_.fusion;
    if (route.swapped) fusion.bias = transposed(fusion.bias);
    step.fusion = &fusion;
    const Launch launch = placement_.backend().bind(*route.kernel, step, placement_.queue());
    if (fusion.amax != nullptr) run(FillStep{row_major(fusion.amax, 1, 1), 0});
    launch(step);
  }

  [[nodiscard]] std::optional<RepeatableLaunch> multiply_in_slices(
      const Candidate& route, const MultiplyStep& whole) const {
    const Matrix sums = placed(route.sums);
    if (!takes_slices_at_once(request_, route)) {
      multiply_slice_by_slice(route, whole, sums);
      return {};
    }
    const SplitK slices{static_cast<int>(route.slices), static_cast<int>(route.split_depth),
                        static_cast<std::uint32_t>(request_.batch)};
    const Backend& backend = placement_.backend();
    RepeatableLaunch launch{
        backend.bind(*route.kernel, in_slices(whole, slices, sums), placement_.queue()),
        whole,
        route.swapped,
        slices,
        route.sums.matrix,
        route.workspace_bytes};
    launch.repeat(backend, placement_.queue(), sums.data);
    // The sums come last in the workspace.
    if (route.sums.offset_bytes > 0) return {};
    return launch;
  }

  void multiply_slice_by_slice(const Candidate& route, const MultiplyStep& whole,
                               const Matrix& sums) const {
    MultiplyStep step = in_slices(whole, {}, sums);
    step.epilogue.d.batch = request_.batch;
    for (std::int64_t slice = 0; slice < route.slices; ++slice, step.last_resort = nullptr) {
      const std::int64_t first = slice * route.split_depth;
      const bool is_sparse = route.kernel->is(KernelKind::sparse);
      step.a = depth_slice(whole.a, first, route.split_depth, is_sparse ? 2 : 1);
      step.b = depth_slice(whole.b, first, route.split_depth);
      if (is_sparse)
        step.positions = depth_slice(whole.positions, first, route.split_depth, positions_span);
      step.epilogue.d.data = static_cast<std::byte*>(sums.data) +
                             slice * request_.batch * sums.batch_stride * size_bytes(sums.element);
      placement_.backend().bind(*route.kernel, step, placement_.queue())(step);
    }
    run(SplitKReduceStep{sums, route.slices, whole.epilogue, whole.predicate});
  }

  const Placement& placement_;
  const Problem& problem_;
  const Request& request_;
  std::byte* workspace_;
  Operand a_;  ///< With K along the rows, and after any quantising.
  Operand b_;
  std::uint64_t* guard_ = nullptr;
};

}  // namespace

void RepeatableLaunch::repeat(const Backend& backend, const Queue& queue, void* workspace) const {
  if (slices.count == 1) return run(step);
  const Allocation pooled(backend, queue, workspace == nullptr ? workspace_bytes : 0);
  Matrix placed_sums = sums;
  placed_sums.data = workspace == nullptr ? pooled.data() : workspace;
  run(in_slices(step, slices, placed_sums));
  backend.run(SplitKReduceStep{placed_sums, slices.count, step.epilogue, step.predicate}, queue);
}

bool takes_a_fusion(const Request& request, const Candidate& route, double alpha) {
  return route.kernel != nullptr && route.kernel->has(Extension::post_ops) && !route.scheme &&
         route.slices == 1 && !route.guard.is_used() && !guards_scales(request, route, alpha) &&
         request.target.stand_in.empty() && request.k() > 0 && !hides_non_finite(request.a) &&
         !hides_non_finite(request.b);
}

MultiplyStep unpacked_step(const Problem& problem, bool swapped) {
  return step_of(problem, side_of(problem.a), side_of(transposed(problem.b)), swapped);
}

Operand quantized(const Placement& placement, const Operand& given, const Format& used,
                  const Rounding& rounding, const OperandFeed& side, std::byte* workspace) {
  const auto& [values, scales, tensor_scale] = side.quantized;
  MutableOperand result{placed(values, workspace), used, placed(scales, workspace),
                        placed(tensor_scale, workspace)};
  if (side.rounds_on_read) {
    const ConstMatrix& shape = given.values;
    result.values = preferred_layout(used, shape.rows, shape.cols, shape.batch).values;
  }
  quantize(placement, source_of(given), result, {.rounding = rounding});
  return result;
}

void execute_if(Predicate predicate, const Placement& placement, const Problem& problem,
                const Request& request, const Candidate& route, std::byte* workspace) {
  if (route.scheme)
    return execute_in_panels(placement, problem, request, route, workspace, predicate);
  Execution(placement, problem, request, workspace).run(route, predicate);
}

std::optional<RepeatableLaunch> execute(const Placement& placement, const Problem& problem,
                                        const Request& request, const Candidate& route,
                                        void* workspace) {
  if (problem.alpha == 0 || request.k() == 0) {
    if (route.scheme) {
      scale_c(placement, problem, route);
      return {};
    }
    Epilogue epilogue = step_of(problem, {}, {}, route.swapped).epilogue;
    epilogue.alpha = 0;
    placement.backend().run(SplitKReduceStep{{}, 0, epilogue}, placement.queue());
    return {};
  }
  require_finite_for_integers(placement, problem, request);
  const Allocation pooled(placement, workspace == nullptr ? route.workspace_bytes : 0);
  if (workspace == nullptr) workspace = pooled.data();
  std::uint64_t host_word = 0;
  std::uint64_t* word = placement.gpu() == nullptr ? &host_word : nullptr;
  if (route.scheme)
    word =
        reinterpret_cast<std::uint64_t*>(static_cast<std::byte*>(workspace) + symmetry_word_offset);
  const Mirroring mirroring(placement, problem,
                            may_break_symmetry(request, route)
                                ? symmetry_of(problem, request.a.used, request.b.used)
                                : Symmetry::none,
                            word);
  std::optional<RepeatableLaunch> launch;
  if (route.scheme) {
    execute_in_panels(placement, problem, request, route, static_cast<std::byte*>(workspace));
  } else {
    launch = Execution(placement, problem, request, workspace).run(route);
  }
  mirroring.finish();
  // A route that rounds an operand returns no launch, so a repeated call cannot skip this.
  mark_product(placement, problem, request);
  return launch;
}

}  // namespace polygemm::core
