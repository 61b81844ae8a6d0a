#include "core/routes/emulated/emulated.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "core/base/tiling.hpp"
#include "core/convert/quantizer.hpp"
#include "core/routes/direct/direct.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/routes/emulated/layout.hpp"
#include "core/routes/emulated/methods.hpp"
#include "core/runtime/counters.hpp"
#include "core/select/error_bound.hpp"
#include "core/steps/emulation/moduli.hpp"
#include "core/steps/portable/access.hpp"

namespace polygemm::core {
namespace {

/// The part of `matrix` that starts at `corner`, which must lie on a whole byte.
template <class Void>
BasicMatrix<Void> window_of(BasicMatrix<Void> matrix, const Corner& corner, std::int64_t batch,
                            std::int64_t rows, std::int64_t cols) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  const std::int64_t first_matrix = matrix.batch == 1 ? 0 : corner.batch;
  matrix.data =
      static_cast<Byte*>(matrix.data) +
      offset_of(matrix, {first_matrix, corner.row, corner.col}) * size_bytes(matrix.element);
  if (matrix.batch == 1) matrix.batch_stride = 0;
  matrix.batch = std::min(matrix.batch, batch);
  matrix.rows = rows;
  matrix.cols = cols;
  return matrix;
}

/// Views a complex matrix, which must have contiguous rows, as a real one of twice the columns.
template <class Void>
BasicMatrix<Void> as_reals(const BasicMatrix<Void>& matrix) {
  if (!is_complex(matrix.element)) return matrix;
  BasicMatrix<Void> reals = real_parts(matrix);
  reals.cols *= 2;
  reals.col_stride = 1;
  return reals;
}

Numbers numbers_of(const Operand& operand, const Format& used, Embedding embedding) {
  const Element element = component_of(used.element);
  const ConstMatrix stored = real_parts(without_unused_strides(operand.values));
  return {stored,
          block_scales_of(operand),
          element == stored.element ? Element::f64 : element,
          embedding,
          is_complex(operand.values.element),
          operand.is_conjugated};
}

int least_bit_of(const Format& format) {
  const Element element = component_of(format.element);
  if (has_block_scales(format)) return -Spread::exponent_bias;
  return is_integer(element) ? 0 : std::ilogb(least_positive(element));
}

Embedding embedding_of(const Request& request, int side) {
  if (!is_complex(request)) return Embedding::none;
  return side == 0 ? Embedding::components : Embedding::factors;
}

Epilogue unscaled_epilogue_of(const Problem& problem, bool swapped) {
  Epilogue epilogue = unpacked_step(problem, swapped).epilogue;
  epilogue.a_scales = epilogue.b_scales = {};
  return epilogue;
}

class EmulatedRun {
 public:
  EmulatedRun(const Placement& placement, const Problem& problem, const Request& request,
              const Scheme& scheme, std::byte* workspace, Predicate predicate)
      : placement_(placement),
        scheme_(scheme),
        method_(scheme_.method),
        workspace_(workspace),
        range_check_(reinterpret_cast<RangeCheckResult*>(workspace)),
        counts_(method_.checks_range() ? counters_on(placement) : nullptr),
        predicate_(predicate),
        epilogue_(unscaled_epilogue_of(problem, scheme.overall.swapped)) {
    const Candidate& candidate = scheme.overall;
    for (int side = 0; side < 2; ++side) {
      const bool is_a = (side == 0) != candidate.swapped;
      const Format& used = is_a ? request.a.used : request.b.used;
      const OperandFeed& own = is_a ? candidate.a : candidate.b;
      Operand operand = is_a ? problem.a : transposed(problem.b);
      if (own.quantized[0].is_used()) {
        const MutableOperand copy = quantized_copy(operand, used, own, workspace);
        quantize(placement, source_of(operand), copy, {.rounding = request.rounding});
        operand = copy;
      }
      const Numbers numbers = numbers_of(operand, used, embedding_of(request, side));
      sides_.at(side) = {
          numbers,
          {static_cast<RowStatistics*>(placed(scheme_.statistics.at(side), workspace).data),
           placed(scheme_.units.at(side), workspace).data,
           numbers.stored.batch > 1 ? numbers.rows() : 0},
          least_bit_of(used)};
      (side == 0 ? epilogue_.a_scales : epilogue_.b_scales) = scaled_matrix_of(operand).scales;
      if (side == 0) first_values_ = operand.values;
    }
  }

  void run() {
    if (method_.checks_range()) check_range();
    const Extents& whole = scheme_.whole;
    const Extents& block = scheme_.block;
    const std::int64_t across = ceil_div(whole.cols, block.cols);
    for (std::int64_t batch = 0; batch < whole.batch; batch += block.batch) {
      for (std::int64_t row = 0; row < whole.rows; row += block.rows) {
        for (std::int64_t turn = 0; turn < across; ++turn) {
          // Alternate rows of blocks run backwards, so that each reuses the last pack of the second
          // operand.
          const std::int64_t col = row / block.rows % 2 == 0 ? turn : across - 1 - turn;
          run_block({batch, row, col * block.cols});
        }
      }
    }
  }

  /// Holds if the data failed the range check of the first method.
  [[nodiscard]] Predicate refused() const { return {&range_check_->refusals, 0, 1}; }

 private:
  void run(const Step& step) const { placement_.backend().run(step, placement_.queue()); }

  void multiply(MultiplyStep step, Predicate predicate) const {
    step.predicate = predicate;
    placement_.backend().bind(*scheme_.product.kernel, step, placement_.queue())(step);
  }

  /// Writes the accumulators to `sums`, with no epilogue.
  void multiply(const ConstMatrix& a, const ConstMatrix& b, const Matrix& sums, Predicate predicate,
                Moduli moduli = {}) const {
    MultiplyStep step{without_unused_strides(a), without_unused_strides(b), {}};
    step.epilogue.d = sums;
    step.moduli = moduli;
    multiply(step, predicate);
  }

  /// The statistics that hold the scales of the packed rows, which are null without such scales.
  [[nodiscard]] std::array<RowStatisticsArray, 2> row_scales() const {
    return method_.scales_rows() ? guard().statistics : std::array<RowStatisticsArray, 2>{};
  }

  [[nodiscard]] ElementRangeCheck guard() const {
    return {{sides_[0].statistics, sides_[1].statistics}, range_check_, method_.criterion};
  }

  void check_range() {
    const bool by_residues = method_.kind == Emulation::residues;
    run(FillStep{row_major(reinterpret_cast<float*>(range_check_), 2, Spread::fields), 0});
    run(RowStatisticsStep{sides_, range_check_, method_.limits, by_residues,
                          by_residues ? 0 : parts_top_of(method_.element)});
    DecideStep decide{range_check_,
                      method_.criterion,
                      method_.least_moduli,
                      1 + method_.most_moduli - method_.least_moduli,
                      {method_.resolution}};
    for (int choice = 0; by_residues && choice < decide.choices; ++choice)
      decide.resolutions.at(choice) =
          resolution_of(method_, method_.least_moduli + choice, scheme_.whole.depth);
    run(decide);
    if (counts_ != nullptr)
      run(CountProductsStep{counts_, products_in(epilogue_.d), guard(), method_.guards_elements});
    if (!method_.guards_elements) predicate_ = {&range_check_->refusals, 0, 0};
  }

  /// Views `count` of the region's planes, from number `first` on, as a batch of `rows` x `cols`.
  [[nodiscard]] Matrix planes_in(const Region& region, const Extents& extents, std::int64_t rows,
                                 std::int64_t cols, std::int64_t first, std::int64_t count) const {
    Matrix matrix = placed(region, workspace_);
    matrix.data = static_cast<std::byte*>(matrix.data) +
                  first * extents.batch * matrix.batch_stride * size_bytes(matrix.element);
    matrix.rows = rows;
    matrix.cols = cols;
    matrix.batch = count * extents.batch;
    return matrix;
  }

  [[nodiscard]] Matrix pack_of(int side, const Extents& extents, std::int64_t first = 0,
                               std::int64_t count = 1) const {
    const Extents plane = method_.plane_of(extents);
    return planes_in(scheme_.packs.at(side), extents, side == 0 ? plane.rows : plane.cols,
                     plane.depth, first, count);
  }

  [[nodiscard]] Matrix outputs_in(const Region& region, const Extents& extents,
                                  std::int64_t first = 0, std::int64_t count = 1) const {
    return planes_in(region, extents, extents.rows, method_.plane_of(extents).cols, first, count);
  }

  void pack(int side, const Corner& corner, const Extents& extents) {
    if (!scheme_.packs.at(side).is_used() || std::exchange(packed_.at(side), corner) == corner)
      return;
    const OperandPack pack{sides_.at(side).numbers, sides_.at(side).statistics, corner,
                           pack_of(side, extents), predicate_};
    if (method_.kind == Emulation::residues)
      return run(ResiduesStep{pack, range_check_, method_.is_by_2m});
    if (method_.kind == Emulation::off) return run(EmbedStep{pack});
    // Without a two-part kernel, the first operand is packed low parts first and the second high
    // parts first. One product over both halves then gives the two cross terms.
    const std::int64_t together = parts_together_in(scheme_);
    const bool is_low_first = method_.run_depth > 0 && side == 0;
    run(PartsStep{pack, method_.parts, parts_top_of(method_.element), together,
                  is_low_first ? together : 0, is_low_first ? 0 : together});
  }

  void run_block(const Corner& corner) {
    const Extents& whole = scheme_.whole;
    const Extents& block = scheme_.block;
    Extents extents{std::min(block.batch, whole.batch - corner.batch),
                    std::min(block.rows, whole.rows - corner.row),
                    std::min(block.cols, whole.cols - corner.col), 0};
    for (std::int64_t k = 0; k < whole.depth; k += block.depth) {
      extents.depth = std::min(block.depth, whole.depth - k);
      pack(0, {corner.batch, corner.row, k}, extents);
      pack(1, {corner.batch, corner.col, k}, extents);
      if (method_.kind != Emulation::residues) return multiply_floats(corner, extents);
      multiply_residues(extents, 0, method_.least_moduli, k > 0, predicate_);
      for (int modulus = method_.least_moduli; modulus < method_.most_moduli; ++modulus) {
        const Predicate predicate{range_check_->is_unused.data() + (modulus - method_.least_moduli),
                                  0, 0};
        multiply_residues(extents, modulus, 1, k > 0, predicate);
      }
    }
    if (method_.guards_elements) {
      run(ChainsStep{.sides = {sides_[0].numbers, sides_[1].numbers},
                     .marks = planes_in(scheme_.residues, extents, extents.rows, extents.cols,
                                        ChainsStep::marked_plane, 1),
                     .marks_pairs = method_.is_by_2m,
                     .corner = corner,
                     .guard = guard(),
                     .epilogue = epilogue_,
                     .post_ops = {},
                     .predicate = refused()});
      if (counts_ != nullptr) count_marks(corner, extents);
    }
    run(ReconstructStep{outputs_in(scheme_.residues, extents), corner, guard(), epilogue_,
                        predicate_, method_.is_by_2m});
  }

  void count_marks(const Corner& corner, const Extents& extents) const {
    const int width = is_complex(epilogue_.d.element) ? 2 : 1;
    Matrix marks = planes_in(scheme_.residues, extents, extents.rows, extents.cols / width,
                             ChainsStep::marked_plane, 1);
    marks.col_stride = width / method_.planes_each();
    run(CountMarksStep{counts_, marks, width, corner, guard(), refused()});
  }

  void multiply_residues(const Extents& extents, int first, int count, bool accumulates,
                         Predicate predicate) const {
    const std::int64_t each = method_.planes_each();
    const Matrix a = pack_of(0, extents, each * first, each * count);
    const Matrix b = pack_of(1, extents, each * first, each * count);
    const Matrix residues = outputs_in(scheme_.residues, extents, each * first, each * count);
    const Moduli moduli{(method_.is_by_2m ? first_complex_modulus : first_real_modulus) + first,
                        static_cast<int>(each * extents.batch)};
    if (scheme_.reduces_in_kernel()) return multiply(a, b, residues, predicate, moduli);
    const Matrix sums = outputs_in(scheme_.sums, extents, 0, each * count);
    multiply(a, b, sums, predicate);
    run(ReduceStep{sums, residues, moduli, accumulates, predicate});
  }

  void multiply_floats(const Corner& corner, const Extents& extents) const {
    ConstMatrix a = scheme_.reads_first_in_place
                        ? window_of(as_reals(first_values_), {corner.batch, corner.row, 0},
                                    extents.batch, extents.rows, extents.depth)
                        : ConstMatrix(pack_of(0, extents));
    ConstMatrix b = pack_of(1, extents);
    a.cols = b.cols = packed_depth(scheme_, extents.depth);
    if (scheme_.is_direct) {
      return multiply(
          {without_unused_strides(a), without_unused_strides(b), direct_epilogue(corner, extents)},
          predicate_);
    }
    multiply(a, b, outputs_in(scheme_.sums, extents), predicate_);
    int count = 1;
    for (std::int64_t k = 0; method_.run_depth > 0 && k < extents.depth; k += method_.run_depth) {
      const std::int64_t depth = std::min(method_.run_depth, extents.depth - k);
      multiply(window_of(a, {0, 0, a.cols / 2 + k}, a.batch, a.rows, depth),
               window_of(b, {0, 0, k}, b.batch, b.rows, depth),
               outputs_in(scheme_.sums, extents, count++), predicate_);
    }
    run(GatherStep{outputs_in(scheme_.sums, extents), count, method_.run_depth > 0, corner,
                   row_scales(), epilogue_, predicate_});
  }

  [[nodiscard]] Epilogue direct_epilogue(const Corner& corner, const Extents& extents) const {
    const auto own_part = [&](const auto& matrix) {
      return window_of(as_reals(matrix), corner, extents.batch, extents.rows, extents.cols);
    };
    const auto scales_of = [&](int side, std::int64_t row) -> RowScales {
      const RowStatisticsArray statistics = row_scales().at(side);
      if (statistics.data == nullptr) return {};
      return {static_cast<const float*>(statistics.units) + corner.batch * statistics.batch_stride +
                  row,
              1, statistics.batch_stride};
    };
    const Epilogue& whole = epilogue_;
    return {whole.alpha,
            whole.beta,
            scales_of(0, corner.row),
            scales_of(1, corner.col),
            whole.beta == 0 ? ConstMatrix{} : without_unused_strides(own_part(whole.c)),
            own_part(whole.d)};
  }

  const Placement& placement_;
  const Scheme& scheme_;
  const Method& method_;
  std::byte* workspace_;
  /// In the backend's memory, so the host may only take the addresses of its fields.
  RangeCheckResult* range_check_;
  EmulationCounts::Count* counts_;  ///< Also in the backend's memory, or null.
  Predicate predicate_;
  Epilogue epilogue_;
  std::array<RowStatisticsStep::Side, 2> sides_{};
  ConstMatrix first_values_;
  /// The corner of the block that each operand's pack now holds.
  std::array<std::optional<Corner>, 2> packed_;
};

}  // namespace

Handover Emulated::multiply(const Execution& execution, const Problem& problem,
                            const Handover& from) const {
  std::byte* const workspace = execution.workspace + from.workspace_offset;
  EmulatedRun run(execution.placement, problem, request_, scheme_, workspace, from.predicate);
  run.run();
  if (scheme_.method.checks_range())
    return {run.refused(), from.workspace_offset + range_check_bytes};
  Handover next = from;
  ++next.predicate.level;
  return next;
}

KernelRoutePtr Emulated::within(std::size_t limit_bytes) const {
  if (KernelRoutePtr same = KernelRoute::within(limit_bytes)) return same;
  const auto smaller = fitted_within(request_, scheme_, limit_bytes);
  return smaller ? std::make_shared<Emulated>(request_, std::move(*smaller)) : nullptr;
}

ChainsStep chains_of_all(const Problem& problem, const Request& request) {
  ChainsStep step{};
  step.epilogue = unscaled_epilogue_of(problem, false);
  const Matrix& d = problem.d;
  step.marks = {nullptr, Element::u8, d.rows, is_complex(request) ? 2 * d.cols : d.cols,
                0,       0,           d.batch};
  const Operand b = transposed(problem.b);
  step.sides = {numbers_of(problem.a, request.a.used, embedding_of(request, 0)),
                numbers_of(b, request.b.used, embedding_of(request, 1))};
  if (problem.alpha == 0) {
    step.sides[0].stored.cols = step.sides[1].stored.cols = 0;
    return step;
  }
  step.epilogue.a_scales = scaled_matrix_of(problem.a).scales;
  step.epilogue.b_scales = scaled_matrix_of(b).scales;
  return step;
}

void Emulated::scale_c(const Execution& execution, const Problem& problem) const {
  scale_c_in_double(execution, problem, scheme_.overall.swapped);
}

}  // namespace polygemm::core
