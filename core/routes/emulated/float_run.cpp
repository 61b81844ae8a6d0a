// Runs the schemes whose kernel adds floats: parts, and the embedding of a complex product.
#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "core/routes/emulated/methods.hpp"
#include "core/routes/emulated/scheme_run.hpp"
#include "core/steps/portable/spans.hpp"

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

class FloatRun {
 public:
  FloatRun(const SchemeRun& run, const Handover& from)
      : run_(run),
        scheme_(run.scheme),
        method_(run.method),
        predicate_(method_.checks_range() ? run.is_taken() : from.predicate),
        spans_(scheme_.overall.swapped ? transposed(from.spans) : from.spans) {}

  void run() const {
    if (method_.checks_range()) {
      run_.run(clearing_of(run_.range_check));
      run_.run(run_.statistics_step());
      run_.run(DecideStep{run_.range_check, method_.criterion, method_.resolution});
      run_.count_products();
    }
    run_.for_each_block(
        scheme_.block,
        [&](int side, const Corner& corner, const Extents& extents) {
          pack(side, corner, extents);
        },
        [&](const Corner& corner, std::int64_t /*k*/, const Extents& extents) {
          multiply(corner, extents);
        });
  }

 private:
  /// The statistics that hold the scales of the packed rows, which are null without such scales.
  [[nodiscard]] std::array<RowStatisticsArray, 2> row_scales() const {
    return method_.scales_rows() ? run_.guard().statistics : std::array<RowStatisticsArray, 2>{};
  }

  [[nodiscard]] Matrix pack_of(int side, const Extents& extents) const {
    return run_.packs_in(scheme_.packs.at(side), side, extents);
  }

  void pack(int side, const Corner& corner, const Extents& extents) const {
    if (!scheme_.packs.at(side).is_used()) return;
    const OperandPack pack = run_.operand_pack(side, corner, pack_of(side, extents), predicate_);
    if (method_.kind == Emulation::off) return run_.run(EmbedStep{pack});
    // Without a two-part kernel, the first operand is packed low parts first and the second high
    // parts first. One product over both halves then gives the two cross terms.
    const std::int64_t together = parts_together_in(scheme_);
    const bool is_low_first = method_.run_depth > 0 && side == 0;
    run_.run(PartsStep{pack, method_.parts, parts_top_of(method_.element), together,
                       is_low_first ? together : 0, is_low_first ? 0 : together, side});
  }

  void multiply(const Corner& corner, const Extents& extents) const {
    ConstMatrix a = scheme_.reads_first_in_place
                        ? window_of(as_reals(run_.first_values), {corner.batch, corner.row, 0},
                                    extents.batch, extents.rows, extents.depth)
                        : ConstMatrix(pack_of(0, extents));
    ConstMatrix b = pack_of(1, extents);
    a.cols = b.cols = packed_depth(scheme_, extents.depth);
    if (scheme_.is_direct) {
      MultiplyStep step = SchemeRun::bare_product(a, b, {}, predicate_);
      step.epilogue = direct_epilogue(corner, extents);
      step.spans = spans_from(corner);
      return run_.multiply(step);
    }
    int count = 0;
    const auto add_product = [&](std::int64_t a_first, std::int64_t b_first, std::int64_t depth) {
      run_.multiply(SchemeRun::bare_product(window_of(a, {0, 0, a_first}, a.batch, a.rows, depth),
                                            window_of(b, {0, 0, b_first}, b.batch, b.rows, depth),
                                            run_.planes_in(scheme_.sums, extents, count++),
                                            predicate_));
    };
    const std::int64_t run = method_.run_depth;
    std::array<double, 2> weights{1, 1};
    if (method_.has_all_in_runs()) {
      const std::int64_t depth = method_.products() * run;
      for (std::int64_t k = 0; k < a.cols; k += depth) add_product(k, k, depth);
      weights.fill(std::ldexp(1.0, -2 * in_three_parts.gain));
    } else {
      add_product(0, 0, a.cols);
      for (std::int64_t k = 0; run > 0 && k < extents.depth; k += run)
        add_product(a.cols / 2 + k, k, std::min(run, extents.depth - k));
      if (run > 0) weights[0] = std::ldexp(1.0, -in_two_parts.low_gain);
    }
    run_.run(GatherStep{run_.planes_in(scheme_.sums, extents), count, weights, corner, row_scales(),
                        run_.epilogue, predicate_});
  }

  /// Only an embedding gets spans, and each of its blocks starts at a tile.
  [[nodiscard]] TileSpans spans_from(const Corner& corner) const {
    if (spans_.data == nullptr) return {};
    TileSpans spans = spans_;
    spans.cols *= 2;
    spans.data += corner.batch * spans.matrix_stride + corner.row / spans.rows * spans.row_stride +
                  corner.col / spans.cols * spans.col_stride;
    return spans;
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
    const Epilogue& whole = run_.epilogue;
    return {whole.alpha,
            whole.beta,
            scales_of(0, corner.row),
            scales_of(1, corner.col),
            whole.beta == 0 ? ConstMatrix{} : without_unused_strides(own_part(whole.c)),
            own_part(whole.d)};
  }

  const SchemeRun& run_;
  const Scheme& scheme_;
  const Method& method_;
  Predicate predicate_;
  TileSpans spans_;
};

}  // namespace

void run_in_floats(const SchemeRun& run, const Handover& from) { FloatRun(run, from).run(); }

}  // namespace polygemm::core
