// hipBLASLt's spellings, for lt_peer.cpp.
#pragma once

#include <hipblaslt/hipblaslt.h>

#include <array>
#include <utility>

#include "polygemm/element.hpp"

#define LT_NAME(name) hipblasLt##name
#define LT_CONSTANT(name) HIPBLASLT_##name
#define BLAS_NAME(name) hipblas##name
#define BLAS_CONSTANT(name) HIPBLAS_##name
#define LT_OPEN open_hipblaslt
#define LT_MAJOR_VERSION HIPBLASLT_VERSION_MAJOR
#define LT_HAS_ROW_SCALES (HIPBLASLT_VERSION_MAJOR >= 1)
#define LT_HAS_BLOCK_SCALES 0
#define LT_HAS_FAST_ACCUMULATION 0

namespace polygemm::perf::hipblaslt {

inline constexpr const char* title = "hipBLASLt";
inline constexpr const char* file = "libhipblaslt.so.";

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
});

inline int version(decltype(&hipblasLtGetVersion) ask, hipblasLtHandle_t handle) {
  int found = 0;
  return ask(handle, &found) == HIPBLAS_STATUS_SUCCESS ? found : 0;
}

}  // namespace polygemm::perf::hipblaslt

namespace vendor = polygemm::perf::hipblaslt;
