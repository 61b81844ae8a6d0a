// The vendor's library at its best: the first eight heuristics, with ample workspace. cuBLASLt and
// hipBLASLt differ in little but spelling, so the build compiles this file once for each.
#include <dlfcn.h>

#include <array>
#include <complex>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "perf/peer.hpp"
#include POLYGEMM_PEER_HEADER

namespace polygemm::perf {
namespace {

void* symbol(const char* name) {
  static void* const library = [] {
    const std::string file = vendor::file + std::to_string(LT_MAJOR_VERSION);
    for (const std::string& path : {file, POLYGEMM_PEER_LIBRARY_DIR "/" + file}) {
      if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    throw Error(ErrorCode::device, "cannot load " + file + "; add its folder to LD_LIBRARY_PATH");
  }();
  void* found = dlsym(library, name);
  if (found == nullptr)
    throw Error(ErrorCode::device, std::string(vendor::title) + " lacks " + name);
  return found;
}

#define SPELLING(name) #name
#define FOUND(name)                                                                        \
  ([] {                                                                                    \
    static const auto found = reinterpret_cast<decltype(&(name))>(symbol(SPELLING(name))); \
    return found;                                                                          \
  }())
#define LT(function) FOUND(LT_NAME(function))

using vendor::DataType;

void require_success(BLAS_NAME(Status_t) status) {
  if (status == BLAS_CONSTANT(STATUS_SUCCESS)) return;
  throw Error(ErrorCode::device,
              std::string(vendor::title) + " failed with status " + std::to_string(status));
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

std::optional<DataType> type_of(Element element) {
  for (const auto& [known, type] : vendor::types) {
    if (known == element) return type;
  }
  return std::nullopt;
}

bool is_column_major(const ConstMatrix& matrix) {
  return matrix.row_stride == 1 && matrix.col_stride >= matrix.rows;
}

/// The peer writes column-major matrices, so a row-major D is computed as its transpose.
Call column_major(const Call& call) {
  if (call.d.col_stride != 1) return call;
  return {transposed(call.b), transposed(call.a), call.beta, transposed(call.d)};
}

Owned<LT_NAME(MatrixLayout_t)> layout_of(const ConstMatrix& matrix, DataType type) {
  const ConstMatrix stored = is_column_major(matrix) ? matrix : transposed(matrix);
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
        stream_(static_cast<vendor::Stream>(machine.queue().stream)),
        workspace_(machine.allocate(workspace_bytes)) {
    LT_NAME(Handle_t) handle = nullptr;
    require_success(LT(Create)(&handle));
    handle_ = {handle, LT(Destroy)};
  }

  [[nodiscard]] std::string name() const override {
    return std::string(vendor::title) + " " +
           std::to_string(vendor::version(LT(GetVersion), handle_.get()));
  }

  std::size_t prepare(const Task& task, const Call& sample, const Accuracy& accuracy) override {
    const Call call = column_major(sample);
    const auto a_type = type_of(call.a.values.element);
    const auto b_type = type_of(call.b.values.element);
    const auto d_type = type_of(call.d.element);
    const bool in_tf32 = sample.a.format == f32 && sample.b.format == f32 &&
                         (task.a_format == tf32 || (task.a_format == f32 && accuracy == fast));
    const bool as_stored = sample.a.format == task.a_format && sample.b.format == task.b_format;
    if (!a_type || !b_type || !d_type || !(as_stored || in_tf32)) return 0;

    const Element input = call.a.values.element;
    scalar_ = input == Element::f64 || is_complex(input) ? input
              : call.d.element == Element::i32           ? Element::i32
                                                         : Element::f32;
    const auto scalar_type = type_of(scalar_).value_or(*d_type);
    const auto compute = component_of(scalar_) == Element::f64 ? BLAS_CONSTANT(COMPUTE_64F)
                         : scalar_ == Element::i32             ? BLAS_CONSTANT(COMPUTE_32I)
                         : in_tf32 ? BLAS_CONSTANT(COMPUTE_32F_FAST_TF32)
                                   : BLAS_CONSTANT(COMPUTE_32F);
    LT_NAME(MatmulDesc_t) description = nullptr;
    require_success(LT(MatmulDescCreate)(&description, compute, scalar_type));
    description_ = {description, LT(MatmulDescDestroy)};
    set(LT_CONSTANT(MATMUL_DESC_TRANSA),
        is_column_major(call.a.values) ? BLAS_CONSTANT(OP_N) : BLAS_CONSTANT(OP_T));
    set(LT_CONSTANT(MATMUL_DESC_TRANSB),
        is_column_major(call.b.values) ? BLAS_CONSTANT(OP_N) : BLAS_CONSTANT(OP_T));
    const bool in_fp8 = size_bytes(input) == 1 && !is_integer(input);
#if LT_HAS_FAST_ACCUMULATION
    if (in_fp8 && accuracy == fast) set(LT_CONSTANT(MATMUL_DESC_FAST_ACCUM), std::int8_t{1});
#endif
    if ((call.a.format.scaled() || call.b.format.scaled()) && !(in_fp8 && set_scales(call)))
      return 0;
    a_ = layout_of(call.a.values, *a_type);
    b_ = layout_of(call.b.values, *b_type);
    d_ = layout_of(call.d, *d_type);
    return find_algorithms();
  }

  void run(std::size_t algorithm, const Call& given) override {
    const Call call = column_major(given);
    const auto multiply = [&](auto alpha) {
      const auto beta = static_cast<decltype(alpha)>(call.beta);
      require_success(LT(Matmul)(handle_.get(), description_.get(), &alpha, call.a.values.data,
                                 a_.get(), call.b.values.data, b_.get(), &beta, call.d.data,
                                 d_.get(), call.d.data, d_.get(), &algorithms_.at(algorithm).algo,
                                 workspace_.get(), workspace_bytes, stream_));
    };
    if (scalar_ == Element::f64) return multiply(1.0);
    if (scalar_ == Element::c64) return multiply(std::complex<double>{1});
    if (scalar_ == Element::c32) return multiply(std::complex<float>{1});
    if (scalar_ == Element::i32) return multiply(std::int32_t{1});
    multiply(1.0F);
  }

 private:
  static constexpr std::size_t workspace_bytes = std::size_t{256} << 20;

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
  vendor::Stream stream_;
  verify::Memory workspace_;
  std::vector<verify::Memory> block_scales_;
  Owned<LT_NAME(Handle_t)> handle_;
  Owned<LT_NAME(MatmulDesc_t)> description_;
  Owned<LT_NAME(MatrixLayout_t)> a_;
  Owned<LT_NAME(MatrixLayout_t)> b_;
  Owned<LT_NAME(MatrixLayout_t)> d_;
  Element scalar_ = Element::f32;
  std::array<LT_NAME(MatmulHeuristicResult_t), 8> algorithms_{};
};

}  // namespace

std::unique_ptr<Peer> LT_OPEN(const verify::Machine& machine) {
  return std::make_unique<LtPeer>(machine);
}

}  // namespace polygemm::perf
