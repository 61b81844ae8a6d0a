// cuBLASLt at its best: the first eight heuristics, with ample workspace.
#include <cublasLt.h>
#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "perf/peer.hpp"

namespace polygemm::perf {
namespace {

void* symbol(const char* name) {
  static void* const library = [] {
    const std::string file = "libcublasLt.so." + std::to_string(CUBLAS_VER_MAJOR);
    for (const std::string& path : {file, POLYGEMM_CUDA_LIBRARY_DIR "/" + file}) {
      if (void* handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return handle;
    }
    throw Error(ErrorCode::device, "cannot load " + file + "; add its folder to LD_LIBRARY_PATH");
  }();
  void* found = dlsym(library, name);
  if (found == nullptr) throw Error(ErrorCode::device, std::string("cuBLASLt lacks ") + name);
  return found;
}

#define CUBLASLT(function)                                                             \
  ([] {                                                                                \
    static const auto found =                                                          \
        reinterpret_cast<decltype(&cublasLt##function)>(symbol("cublasLt" #function)); \
    return found;                                                                      \
  }())

void require_success(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(ErrorCode::device,
              std::string("cuBLASLt failed: ") + CUBLASLT(GetStatusString)(status));
}

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

std::optional<cudaDataType> type_of(Element element) {
  switch (element) {
    case Element::f64: return CUDA_R_64F;
    case Element::f32: return CUDA_R_32F;
    case Element::f16: return CUDA_R_16F;
    case Element::bf16: return CUDA_R_16BF;
    case Element::e4m3: return CUDA_R_8F_E4M3;
    case Element::e5m2: return CUDA_R_8F_E5M2;
    case Element::i8: return CUDA_R_8I;
    case Element::i32: return CUDA_R_32I;
    default: return std::nullopt;
  }
}

bool is_column_major(const ConstMatrix& matrix) {
  return matrix.row_stride == 1 && matrix.col_stride >= matrix.rows;
}

/// cuBLASLt writes column-major matrices, so a row-major D is computed as its transpose.
Call column_major(const Call& call) {
  if (call.d.col_stride != 1) return call;
  return {transposed(call.b), transposed(call.a), call.beta, transposed(call.d)};
}

Owned<cublasLtMatrixLayout_t> layout_of(const ConstMatrix& matrix, cudaDataType type) {
  const ConstMatrix stored = is_column_major(matrix) ? matrix : transposed(matrix);
  cublasLtMatrixLayout_t layout = nullptr;
  require_success(
      CUBLASLT(MatrixLayoutCreate)(&layout, type, stored.rows, stored.cols, stored.col_stride));
  const auto set = [&](cublasLtMatrixLayoutAttribute_t attribute, auto value) {
    require_success(CUBLASLT(MatrixLayoutSetAttribute)(layout, attribute, &value, sizeof value));
  };
  if (stored.batch > 1) {
    set(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<std::int32_t>(stored.batch));
    set(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, stored.batch_stride);
  }
  return {layout, CUBLASLT(MatrixLayoutDestroy)};
}

class CublasLt final : public Peer {
 public:
  explicit CublasLt(const verify::Machine& machine)
      : stream_(static_cast<cudaStream_t>(machine.queue().stream)),
        workspace_(machine.allocate(workspace_bytes)) {
    cublasLtHandle_t handle = nullptr;
    require_success(CUBLASLT(Create)(&handle));
    handle_ = {handle, CUBLASLT(Destroy)};
  }

  [[nodiscard]] std::string name() const override {
    return "cuBLASLt " + std::to_string(CUBLASLT(GetVersion)());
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

    scalar_ = *a_type == CUDA_R_64F ? CUDA_R_64F : *d_type == CUDA_R_32I ? CUDA_R_32I : CUDA_R_32F;
    const cublasComputeType_t compute = scalar_ == CUDA_R_64F   ? CUBLAS_COMPUTE_64F
                                        : scalar_ == CUDA_R_32I ? CUBLAS_COMPUTE_32I
                                        : in_tf32               ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                                : CUBLAS_COMPUTE_32F;
    cublasLtMatmulDesc_t description = nullptr;
    require_success(CUBLASLT(MatmulDescCreate)(&description, compute, scalar_));
    description_ = {description, CUBLASLT(MatmulDescDestroy)};
    set(CUBLASLT_MATMUL_DESC_TRANSA, is_column_major(call.a.values) ? CUBLAS_OP_N : CUBLAS_OP_T);
    set(CUBLASLT_MATMUL_DESC_TRANSB, is_column_major(call.b.values) ? CUBLAS_OP_N : CUBLAS_OP_T);
    const bool in_fp8 = *a_type == CUDA_R_8F_E4M3 || *a_type == CUDA_R_8F_E5M2;
    if (in_fp8 && accuracy == fast) set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, std::int8_t{1});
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
      require_success(CUBLASLT(Matmul)(
          handle_.get(), description_.get(), &alpha, call.a.values.data, a_.get(),
          call.b.values.data, b_.get(), &beta, call.d.data, d_.get(), call.d.data, d_.get(),
          &algorithms_.at(algorithm).algo, workspace_.get(), workspace_bytes, stream_));
    };
    if (scalar_ == CUDA_R_64F) return multiply(1.0);
    if (scalar_ == CUDA_R_32I) return multiply(std::int32_t{1});
    multiply(1.0F);
  }

 private:
  static constexpr std::size_t workspace_bytes = std::size_t{256} << 20;

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t attribute, Value value) {
    require_success(CUBLASLT(MatmulDescSetAttribute)(
        description_.get(), attribute, static_cast<const void*>(&value), sizeof(Value)));
  }

  /// Every copy holds the same scales, so the sample's serve them all.
  bool set_scales(const Call& call) {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, call.a.scales.data);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, call.b.scales.data);
    const int per_row =
        (call.a.format.block.rows == 1 ? 1 : 0) + (call.b.format.block.rows == 1 ? 1 : 0);
#if CUBLAS_VERSION >= 120900
    if (per_row == 2) {
      set(CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
      set(CUBLASLT_MATMUL_DESC_B_SCALE_MODE, CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F);
      return true;
    }
#endif
    return per_row == 0;
  }

  std::size_t find_algorithms() {
    cublasLtMatmulPreference_t raw = nullptr;
    require_success(CUBLASLT(MatmulPreferenceCreate)(&raw));
    const Owned<cublasLtMatmulPreference_t> preference(raw, CUBLASLT(MatmulPreferenceDestroy));
    require_success(CUBLASLT(MatmulPreferenceSetAttribute)(
        raw, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace_bytes, sizeof workspace_bytes));
    int count = 0;
    const cublasStatus_t status = CUBLASLT(MatmulAlgoGetHeuristic)(
        handle_.get(), description_.get(), a_.get(), b_.get(), d_.get(), d_.get(), raw,
        static_cast<int>(algorithms_.size()), algorithms_.data(), &count);
    return status == CUBLAS_STATUS_SUCCESS ? static_cast<std::size_t>(count) : 0;
  }

  cudaStream_t stream_;
  verify::Memory workspace_;
  Owned<cublasLtHandle_t> handle_;
  Owned<cublasLtMatmulDesc_t> description_;
  Owned<cublasLtMatrixLayout_t> a_;
  Owned<cublasLtMatrixLayout_t> b_;
  Owned<cublasLtMatrixLayout_t> d_;
  cudaDataType scalar_ = CUDA_R_32F;
  std::array<cublasLtMatmulHeuristicResult_t, 8> algorithms_{};
};

}  // namespace

std::unique_ptr<Peer> open_cublaslt(const verify::Machine& machine) {
  return std::make_unique<CublasLt>(machine);
}

}  // namespace polygemm::perf
