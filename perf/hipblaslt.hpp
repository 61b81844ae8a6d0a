// AMD's spellings, for vendor.hpp.
#pragma once

#include <hipblaslt/hipblaslt.h>

#include <array>
#include <utility>

#include "polygemm/element.hpp"

#define LT_NAME(name) hipblasLt##name
#define LT_CONSTANT(name) HIPBLASLT_##name
#define BLAS_NAME(name) hipblas##name
#define BLAS_CONSTANT(name) HIPBLAS_##name
#define VENDOR amd
#define LT_MAJOR_VERSION HIPBLASLT_VERSION_MAJOR
#define LT_HAS_ROW_SCALES (HIPBLASLT_VERSION_MAJOR >= 1)
#define LT_HAS_BLOCK_SCALES 0
#define LT_HAS_FAST_ACCUMULATION 0
#define BLAS_HAS_EMULATION 0

namespace polygemm::perf::amd {

/// It passes each call on to rocBLAS.
inline constexpr const char* blas_title = "hipBLAS";
inline constexpr const char* blas_prefix = "hipblas";
inline constexpr std::array blas_major_versions{3, 2};
inline constexpr int default_gemm_algorithm = 160;

using Stream = hipStream_t;
using DataType = hipDataType;

inline constexpr auto types = std::to_array<std::pair<Element, DataType>>({
    {Element::f64, HIP_R_64F},
    {Element::f32, HIP_R_32F},
    {Element::f16, HIP_R_16F},
    {Element::bf16, HIP_R_16BF},
    {Element::e4m3, HIP_R_8F_E4M3},
    {Element::e5m2, HIP_R_8F_E5M2},
    {Element::e4m3fnuz, HIP_R_8F_E4M3_FNUZ},
    {Element::e5m2fnuz, HIP_R_8F_E5M2_FNUZ},
    {Element::i8, HIP_R_8I},
    {Element::i32, HIP_R_32I},
    {Element::c32, HIP_C_32F},
    {Element::c64, HIP_C_64F},
});

inline int lt_version(decltype(&hipblasLtGetVersion) ask, hipblasLtHandle_t handle) {
  int found = 0;
  return ask(handle, &found) == HIPBLAS_STATUS_SUCCESS ? found : 0;
}

}  // namespace polygemm::perf::amd
