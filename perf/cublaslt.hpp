// NVIDIA's spellings, for vendor.hpp.
#pragma once

#include <cublasLt.h>

#include <array>
#include <utility>

#include "polygemm/element.hpp"

#define LT_NAME(name) cublasLt##name
#define LT_CONSTANT(name) CUBLASLT_##name
#define BLAS_NAME(name) cublas##name
#define BLAS_CONSTANT(name) CUBLAS_##name
#define VENDOR nvidia
#define LT_MAJOR_VERSION CUBLAS_VER_MAJOR
#define LT_HAS_ROW_SCALES (CUBLAS_VERSION >= 120900)
#define LT_HAS_BLOCK_SCALES (CUBLAS_VERSION >= 120900)
#define LT_HAS_FAST_ACCUMULATION (CUBLAS_VERSION >= 110800)
#define BLAS_HAS_EMULATION (CUBLAS_VERSION >= 130100)

namespace polygemm::perf::nvidia {

inline constexpr const char* blas_title = "cuBLAS";
inline constexpr const char* blas_prefix = "cublas";
inline constexpr std::array blas_major_versions{CUBLAS_VER_MAJOR};
inline constexpr int default_gemm_algorithm = CUBLAS_GEMM_DEFAULT;

using Stream = cudaStream_t;
using DataType = cudaDataType;

inline constexpr auto types = std::to_array<std::pair<Element, DataType>>({
    {Element::f64, CUDA_R_64F},
    {Element::f32, CUDA_R_32F},
    {Element::f16, CUDA_R_16F},
    {Element::bf16, CUDA_R_16BF},
    {Element::e4m3, CUDA_R_8F_E4M3},
    {Element::e5m2, CUDA_R_8F_E5M2},
    {Element::i8, CUDA_R_8I},
    {Element::i32, CUDA_R_32I},
    {Element::c32, CUDA_C_32F},
    {Element::c64, CUDA_C_64F},
});

inline int lt_version(decltype(&cublasLtGetVersion) ask, cublasLtHandle_t /*handle*/) {
  return static_cast<int>(ask());
}

}  // namespace polygemm::perf::nvidia
