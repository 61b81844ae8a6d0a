#pragma once

// Marks code that is written once and runs both on the host and in GPU kernels.
#if defined(__CUDACC__) || defined(__HIPCC__)
#define POLYGEMM_HD __host__ __device__ inline __attribute__((always_inline))
#else
#define POLYGEMM_HD inline __attribute__((always_inline))
#endif
