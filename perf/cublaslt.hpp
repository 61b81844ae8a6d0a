// cuBLASLt's spellings, for lt_peer.cpp.
#pragma once

#include <cublasLt.h>

#include <array>
#include <utility>

#include "polygemm/element.hpp"

#define LT_NAME(name) cublasLt##name
#define LT_CONSTANT(name) CUBLASLT_##name
#define BLAS_NAME(name) cublas##name
#define BLAS_CONSTANT(name) CUBLAS_##name
#define LT_OPEN open_cublaslt
#define LT_MAJOR_VERSION CUBLAS_VER_MAJOR
#define LT_HAS_ROW_SCALES (CUBLAS_VERSION >= 120900)
#define LT_HAS_BLOCK_SCALES (CUBLAS_VERSION >= 120900)
#define LT_HAS_FAST_ACCUMULATION 1

namespace polygemm::perf::cublaslt {

inline constexpr const char* title = "cuBLASLt";
inline constexpr const char* file = "libcublasLt.so.";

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

inline int version(decltype(&cublasLtGetVersion) ask, cublasLtHandle_t /*handle*/) {
  return static_cast<int>(ask());
}

}  // namespace polygemm::perf::cublaslt

namespace vendor = polygemm::perf::cublaslt;
