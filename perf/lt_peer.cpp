// cuBLASLt or hipBLASLt at its best: the first eight heuristics, with ample workspace.
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "perf/vendor.hpp"

namespace polygemm::perf::VENDOR {
namespace {

const Library& lt_library() {
  static const Library library(std::string(blas_prefix) + "Lt", std::array{LT_MAJOR_VERSION});
  return library;
}

#define SPELLING(name) #name
#define FOUND(name)                                                               \
  ([] {                                                                           \
    static const auto found =                                                     \
        reinterpret_cast<decltype(&(name))>(lt_library().symbol(SPELLING(name))); \
    return found;                                                                 \
  }())
#define LT(function) FOUND(LT_NAME(function))

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

Owned<LT_NAME(MatrixLayout_t)> layout_of(const ConstMatrix& matrix, DataType type) {
  const ConstMatrix stored = as_stored(matrix);
  LT_NAME(MatrixLayout_t) layout = nullptr;
  require_success(
      LT(MatrixLayoutCreate)(&layout, type, stored.rows, stored.cols, stored.col_stride));
  const auto set = [&](LT_NAME(MatrixLayoutAttribute_t) attribute, auto value) {
    require_success(LT(MatrixLayoutSetAttribute)(layout, attribute, &value, sizeof value));
  };
  if (stored.batch > 1) {
    set(LT_CONSTANT(MATRIX_LAYOUT_BATCH_COUNT), static_cast<std::int32_t>(stored.batch));
    set(LT_CONSTANT(MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), stored.batch_stride);
  }
  return {layout, LT(MatrixLayoutDestroy)};
}

class LtPeer final : public Peer {
 public:
  explicit LtPeer(const verify::Machine& machine)
      : machine_(machine),
        stream_(static_cast<Stream>(machine.queue().stream)),
        workspace_(machine.allocate(workspace_bytes)) {
    LT_NAME(Handle_t) handle = nullptr;
    require_success(LT(Create)(&handle));
    handle_ = {handle, LT(Destroy)};
  }

  [[nodiscard]] std::string name() const override {
    return std::string(blas_title) + "Lt " +
           std::to_string(lt_version(LT(GetVersion), handle_.get()));
  }

  std::vector<Routine> routines_for(const Task& task, const Call& sample,
                                    const Liberties& liberties) override {
    const std::optional<Arithmetic> arithmetic = arithmetic_of(task, sample, liberties);
    if (!arithmetic || !describe(column_major(sample), *arithmetic, liberties)) return {};
    std::vector<Routine> routines(find_algorithms());
    for (std::size_t index = 0; index < routines.size(); ++index) {
      routines[index] = {name(), "heuristic " + std::to_string(index + 1),
                         [=, this, scalar = arithmetic->scalar](const Call& call) {
                           run(algorithms_.at(index), scalar, column_major(call));
                         },
                         index > 0};
    }
    return routines;
  }

 private:
  /// Returns false for scales that the library cannot take.
  bool describe(const Call& call, const Arithmetic& arithmetic,
                [[maybe_unused]] const Liberties& liberties) {
    LT_NAME(MatmulDesc_t) description = nullptr;
    require_success(LT(MatmulDescCreate)(&description, arithmetic.compute, arithmetic.scalar_type));
    description_ = {description, LT(MatmulDescDestroy)};
    set(LT_CONSTANT(MATMUL_DESC_TRANSA), operation_on(call.a.values));
    set(LT_CONSTANT(MATMUL_DESC_TRANSB), operation_on(call.b.values));
    const Element input = call.a.values.element;
    const bool in_fp8 = size_bytes(input) == 1 && !is_integer(input);
#if LT_HAS_FAST_ACCUMULATION
    if (in_fp8 && liberties.is_fast) set(LT_CONSTANT(MATMUL_DESC_FAST_ACCUM), std::int8_t{1});
#endif
    if ((call.a.format.scaled() || call.b.format.scaled()) && !(in_fp8 && set_scales(call)))
      return false;
    a_ = layout_of(call.a.values, arithmetic.a_type);
    b_ = layout_of(call.b.values, arithmetic.b_type);
    d_ = layout_of(call.d, arithmetic.d_type);
    return true;
  }

  void run(const LT_NAME(MatmulHeuristicResult_t) & algorithm, Element scalar, const Call& call) {
    with_factors(scalar, call.beta, [&](const void* alpha, const void* beta) {
      return LT(Matmul)(handle_.get(), description_.get(), alpha, call.a.values.data, a_.get(),
                        call.b.values.data, b_.get(), beta, call.d.data, d_.get(), call.d.data,
                        d_.get(), &algorithm.algo, workspace_.get(), workspace_bytes, stream_);
    });
  }

  template <class Value>
  void set(LT_NAME(MatmulDescAttributes_t) attribute, Value value) {
    require_success(LT(MatmulDescSetAttribute)(description_.get(), attribute,
                                               static_cast<const void*>(&value), sizeof(Value)));
  }

  /// Every copy holds the same scales, so the sample's serve them all.
  bool set_scales(const Call& call) {
    const auto is_by_rows = [](const Format& format) {
      return !format.scaled() ||
             (format.scale == ScaleEncoding::f32 && format.block.depth == Block::whole);
    };
    if (!is_by_rows(call.a.format) || !is_by_rows(call.b.format)) {
#if LT_HAS_BLOCK_SCALES
      return set_block_scales(call);
#else
      return false;
#endif
    }
    set(LT_CONSTANT(MATMUL_DESC_A_SCALE_POINTER), call.a.scales.data);
    set(LT_CONSTANT(MATMUL_DESC_B_SCALE_POINTER), call.b.scales.data);
    const int per_row =
        (call.a.format.block.rows == 1 ? 1 : 0) + (call.b.format.block.rows == 1 ? 1 : 0);
#if LT_HAS_ROW_SCALES
    if (per_row == 2) {
      set(LT_CONSTANT(MATMUL_DESC_A_SCALE_MODE), LT_CONSTANT(MATMUL_MATRIX_SCALE_OUTER_VEC_32F));
      set(LT_CONSTANT(MATMUL_DESC_B_SCALE_MODE), LT_CONSTANT(MATMUL_MATRIX_SCALE_OUTER_VEC_32F));
      return true;
    }
#endif
    return per_row == 0;
  }

#if LT_HAS_BLOCK_SCALES
  /// The peer gets copies in the layouts that it demands: down the rows for blocks of one row, and
  /// along K for squares, in lines that start on 16 bytes.
  bool set_block_scales(const Call& call) {
    const auto set_side = [&](const Operand& panel, auto pointer, auto mode) {
      const Format plain{panel.format.element};
      const bool is_square = panel.format == plain.per_block(128, 128);
      const ConstMatrix& scales = panel.scales;
      if (scales.batch > 1 || (!is_square && panel.format != plain.per_block(1, 128))) return false;
      const std::int64_t leading = ((is_square ? scales.cols : scales.rows) + 3) / 4 * 4;
      block_scales_.push_back(
          machine_.allocate(leading * (is_square ? scales.rows : scales.cols) * sizeof(float)));
      auto* data = reinterpret_cast<float*>(block_scales_.back().get());
      dequantize(machine_.queue(), scales,
                 is_square ? row_major(data, scales.rows, scales.cols, leading)
                           : col_major(data, scales.rows, scales.cols, leading));
      set(pointer, data);
      set(mode, is_square ? CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F
                          : CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F);
      return true;
    };
    block_scales_.clear();
    return set_side(call.a, CUBLASLT_MATMUL_DESC_A_SCALE_POINTER,
                    CUBLASLT_MATMUL_DESC_A_SCALE_MODE) &&
           set_side(transposed(call.b), CUBLASLT_MATMUL_DESC_B_SCALE_POINTER,
                    CUBLASLT_MATMUL_DESC_B_SCALE_MODE);
  }
#endif

  std::size_t find_algorithms() {
    LT_NAME(MatmulPreference_t) raw = nullptr;
    require_success(LT(MatmulPreferenceCreate)(&raw));
    const Owned<LT_NAME(MatmulPreference_t)> preference(raw, LT(MatmulPreferenceDestroy));
    require_success(LT(MatmulPreferenceSetAttribute)(raw,
                                                     LT_CONSTANT(MATMUL_PREF_MAX_WORKSPACE_BYTES),
                                                     &workspace_bytes, sizeof workspace_bytes));
    int count = 0;
    const BLAS_NAME(Status_t) status = LT(MatmulAlgoGetHeuristic)(
        handle_.get(), description_.get(), a_.get(), b_.get(), d_.get(), d_.get(), raw,
        static_cast<int>(algorithms_.size()), algorithms_.data(), &count);
    return status == BLAS_CONSTANT(STATUS_SUCCESS) ? static_cast<std::size_t>(count) : 0;
  }

  [[maybe_unused]] const verify::Machine& machine_;
  Stream stream_;
  verify::Memory workspace_;
  std::vector<verify::Memory> block_scales_;
  Owned<LT_NAME(Handle_t)> handle_;
  Owned<LT_NAME(MatmulDesc_t)> description_;
  Owned<LT_NAME(MatrixLayout_t)> a_;
  Owned<LT_NAME(MatrixLayout_t)> b_;
  Owned<LT_NAME(MatrixLayout_t)> d_;
  std::array<LT_NAME(MatmulHeuristicResult_t), 8> algorithms_{};
};

}  // namespace

std::unique_ptr<Peer> open_lt(const verify::Machine& machine) {
  return std::make_unique<LtPeer>(machine);
}

}  // namespace polygemm::perf::VENDOR
