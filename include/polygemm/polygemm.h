/* The library for C, and for any language that can call C. docs/languages.md has an example, and
 * the rules of docs/library.md hold. No function throws, prints or exits. */
#ifndef POLYGEMM_POLYGEMM_H
#define POLYGEMM_POLYGEMM_H

/* NOLINTBEGIN(modernize-*, performance-enum-size): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* After the two failures that come first, the output is untouched. */
typedef enum polygemm_status {
  POLYGEMM_SUCCESS,
  POLYGEMM_INVALID_ARGUMENT,
  POLYGEMM_UNSUPPORTED,
  POLYGEMM_DEVICE_FAILED,
  POLYGEMM_OUT_OF_MEMORY,
  POLYGEMM_BAD_PIVOT /* A factorisation found A singular, or not positive definite. */
} polygemm_status;

typedef enum polygemm_element {
  POLYGEMM_F64,
  POLYGEMM_F32,
  POLYGEMM_TF32,
  POLYGEMM_F16,
  POLYGEMM_BF16,
  POLYGEMM_E4M3,
  POLYGEMM_E5M2,
  POLYGEMM_E4M3FNUZ,
  POLYGEMM_E5M2FNUZ,
  POLYGEMM_E3M2,
  POLYGEMM_E2M3,
  POLYGEMM_E2M1,
  POLYGEMM_I32,
  POLYGEMM_I8,
  POLYGEMM_U8,
  POLYGEMM_I4,
  POLYGEMM_B1,
  POLYGEMM_C32,
  POLYGEMM_C64,
  POLYGEMM_PM1
} polygemm_element;

typedef enum polygemm_platform { POLYGEMM_HOST, POLYGEMM_CUDA, POLYGEMM_HIP } polygemm_platform;

/* Element (b, i, j) lies b * batch_stride + i * row_stride + j * col_stride elements after data. */
typedef struct polygemm_matrix {
  void* data;
  int64_t rows;
  int64_t cols;
  int64_t row_stride;
  int64_t col_stride;
  int64_t batch;
  int64_t batch_stride;
  int32_t element;       /* A polygemm_element. */
  int16_t is_transposed; /* The call takes the transpose of all this, scales included. */
  int16_t is_conjugated; /* Only for A and B. */
  const char* format;    /* Such as "e4m3:row" or "mxfp4". NULL for plain elements. */
  const struct polygemm_matrix* scales;
  const struct polygemm_matrix* tensor_scale;
} polygemm_matrix;

/* One plain matrix. A `leading` of zero means that its lines follow each other without a gap. */
polygemm_matrix polygemm_row_major(const void* data, polygemm_element element, int64_t rows,
                                   int64_t cols, int64_t leading);
polygemm_matrix polygemm_col_major(const void* data, polygemm_element element, int64_t rows,
                                   int64_t cols, int64_t leading);

/* Holds a queue and options. NULL stands for a new one, which works on the host. Threads may share
 * one while none of them changes it. */
typedef struct polygemm_context polygemm_context;

polygemm_status polygemm_create(polygemm_context** context);
void polygemm_destroy(polygemm_context* context);

/* `stream` is a cudaStream_t or a hipStream_t, and a `device` of -1 is the current one. */
polygemm_status polygemm_set_queue(polygemm_context* context, polygemm_platform platform,
                                   void* stream, int device);
/* Without `data`, `bytes` caps what the library's pool may lend. */
polygemm_status polygemm_set_workspace(polygemm_context* context, void* data, size_t bytes);
/* The names are operands, a_format, b_format, accuracy, emulation, saturate, scale_rule, backend,
 * target and kernel. Values are spelt as on the command line, and NULL restores the default. */
polygemm_status polygemm_set_option(polygemm_context* context, const char* name, const char* value);

/* D = alpha A B + beta C. A NULL `c` stands for D. */
polygemm_status polygemm_gemm(const polygemm_context* context, double alpha,
                              const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                              const polygemm_matrix* c, const polygemm_matrix* d);
/* The same, where each factor is its real part and then its imaginary one. */
polygemm_status polygemm_gemm_complex(const polygemm_context* context, const double alpha[2],
                                      const polygemm_matrix* a, const polygemm_matrix* b,
                                      const double beta[2], const polygemm_matrix* c,
                                      const polygemm_matrix* d);

/* Writes `source` in the format of `result`, with its scales. K runs along the rows of both. */
polygemm_status polygemm_quantize(const polygemm_context* context, const polygemm_matrix* source,
                                  const polygemm_matrix* result);

typedef struct polygemm_summary {
  double error_bound; /* The relative term. */
  double predicted_seconds;
  size_t workspace_bytes;
  const char* explanation; /* Valid until this thread plans again. */
} polygemm_summary;

/* Says what polygemm_gemm_complex would do with the same arguments, and so polygemm_gemm too. No
 * element is read. The summary's workspace is enough for that call. */
polygemm_status polygemm_plan_gemm(const polygemm_context* context, const double alpha[2],
                                   const polygemm_matrix* a, const polygemm_matrix* b,
                                   const double beta[2], const polygemm_matrix* c,
                                   const polygemm_matrix* d, polygemm_summary* summary);
/* The same for an alpha of one and a beta of zero. */
polygemm_status polygemm_plan(const polygemm_context* context, const polygemm_matrix* a,
                              const polygemm_matrix* b, const polygemm_matrix* d,
                              polygemm_summary* summary);

/* The routines of docs/routines.md. Each has the arguments of its namesake in the BLAS or LAPACK,
 * less the extents, and writes the same ones. `side` is 'L' or 'R', `uplo` is 'L' or 'U', `trans`
 * is 'N', 'T' or 'C', and `diag` is 'N' or 'U'. For complex factors, use polygemm_run_routine. */
polygemm_status polygemm_syrk(const polygemm_context* context, char uplo, char trans, double alpha,
                              const polygemm_matrix* a, double beta, const polygemm_matrix* c);
polygemm_status polygemm_herk(const polygemm_context* context, char uplo, char trans, double alpha,
                              const polygemm_matrix* a, double beta, const polygemm_matrix* c);
polygemm_status polygemm_syr2k(const polygemm_context* context, char uplo, char trans, double alpha,
                               const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                               const polygemm_matrix* c);
polygemm_status polygemm_her2k(const polygemm_context* context, char uplo, char trans, double alpha,
                               const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                               const polygemm_matrix* c);
polygemm_status polygemm_symm(const polygemm_context* context, char side, char uplo, double alpha,
                              const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                              const polygemm_matrix* c);
polygemm_status polygemm_hemm(const polygemm_context* context, char side, char uplo, double alpha,
                              const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                              const polygemm_matrix* c);
polygemm_status polygemm_trmm(const polygemm_context* context, char side, char uplo, char trans,
                              char diag, double alpha, const polygemm_matrix* a,
                              const polygemm_matrix* b);
polygemm_status polygemm_trsm(const polygemm_context* context, char side, char uplo, char trans,
                              char diag, double alpha, const polygemm_matrix* a,
                              const polygemm_matrix* b);

/* What a factorisation found. It is all zeros after any status but success or a bad pivot. */
typedef struct polygemm_findings {
  int64_t info;        /* As in LAPACK: zero, or the column of the bad pivot, counted from 1. */
  int32_t refinements; /* The corrections that a mixed solve made. */
  int32_t fell_back;   /* A mixed solve gave up, and factorised A itself in FP64. */
} polygemm_findings;

/* Those that take `findings`, which may be NULL, wait for the queue. The pivots are in the queue's
 * memory, and count the rows from 1. */
polygemm_status polygemm_potrf(const polygemm_context* context, char uplo, const polygemm_matrix* a,
                               polygemm_findings* findings);
polygemm_status polygemm_potrs(const polygemm_context* context, char uplo, const polygemm_matrix* a,
                               const polygemm_matrix* b);
polygemm_status polygemm_posv(const polygemm_context* context, char uplo, const polygemm_matrix* a,
                              const polygemm_matrix* b, polygemm_findings* findings);
polygemm_status polygemm_getrf(const polygemm_context* context, const polygemm_matrix* a,
                               int32_t* pivots, polygemm_findings* findings);
polygemm_status polygemm_getrs(const polygemm_context* context, char trans,
                               const polygemm_matrix* a, const int32_t* pivots,
                               const polygemm_matrix* b);
polygemm_status polygemm_gesv(const polygemm_context* context, const polygemm_matrix* a,
                              int32_t* pivots, const polygemm_matrix* b,
                              polygemm_findings* findings);
polygemm_status polygemm_posv_mixed(const polygemm_context* context, char uplo,
                                    const polygemm_matrix* a, const polygemm_matrix* b,
                                    const polygemm_matrix* x, polygemm_findings* findings);
polygemm_status polygemm_gesv_mixed(const polygemm_context* context, const polygemm_matrix* a,
                                    int32_t* pivots, const polygemm_matrix* b,
                                    const polygemm_matrix* x, polygemm_findings* findings);

typedef enum polygemm_routine {
  POLYGEMM_SYRK,
  POLYGEMM_HERK,
  POLYGEMM_SYR2K,
  POLYGEMM_HER2K,
  POLYGEMM_SYMM,
  POLYGEMM_HEMM,
  POLYGEMM_TRMM,
  POLYGEMM_TRSM,
  POLYGEMM_POTRF,
  POLYGEMM_POTRS,
  POLYGEMM_POSV,
  POLYGEMM_GETRF,
  POLYGEMM_GETRS,
  POLYGEMM_GESV,
  POLYGEMM_POSV_MIXED,
  POLYGEMM_GESV_MIXED
} polygemm_routine;

/* Any of those calls as data. Leave what the routine does not take as zero. */
typedef struct polygemm_routine_call {
  int32_t routine; /* A polygemm_routine. */
  char side;
  char uplo;
  char trans;
  char diag;
  double alpha[2]; /* The real part, and then the imaginary one. */
  const polygemm_matrix* a;
  const polygemm_matrix* b;
  double beta[2];
  const polygemm_matrix* c; /* Or the X of a mixed solve. */
  void* pivots;
  int64_t pivot_count; /* Checked against A, unless it is zero. */
  int32_t pivot_bytes; /* Of each pivot: 4 or 8. Zero stands for 4. */
} polygemm_routine_call;

polygemm_status polygemm_run_routine(const polygemm_context* context,
                                     const polygemm_routine_call* call,
                                     polygemm_findings* findings);
/* Says what polygemm_run_routine would do. No element is read. */
polygemm_status polygemm_plan_routine(const polygemm_context* context,
                                      const polygemm_routine_call* call, polygemm_summary* summary);

/* How a product was computed. docs/emulation.md explains the reasons against emulating. */
typedef enum polygemm_outcome {
  POLYGEMM_EMULATED,
  POLYGEMM_NOT_PLANNED,
  POLYGEMM_OUT_OF_RANGE,
  POLYGEMM_TOO_SPREAD,
  POLYGEMM_NATIVE_BETTER,
  POLYGEMM_OUTCOMES
} polygemm_outcome;

typedef struct polygemm_counts {
  uint64_t products[POLYGEMM_OUTCOMES];
  uint64_t elements[POLYGEMM_OUTCOMES]; /* Of D. */
} polygemm_counts;

/* Starts or stops counting the products of all threads. */
void polygemm_count_emulation(int is_on);
/* The totals so far. It waits for no queue, so a product that a GPU has not reached is missing. */
polygemm_status polygemm_emulation_counts(polygemm_counts* counts);

/* The cause of this thread's latest failure, valid until its next. */
const char* polygemm_last_error(void);
const char* polygemm_version(void);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*, performance-enum-size) */

#endif
