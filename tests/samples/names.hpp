// What the manual's C++ samples take for granted.
#pragma once

#include <Kokkos_Core.hpp>
#include <cstdint>
#include <iostream>
#include <polygemm/polygemm.hpp>

namespace pg = polygemm;

using Space = Kokkos::DefaultExecutionSpace;
using Member = Kokkos::TeamPolicy<>::member_type;

extern Space space;
extern Kokkos::TeamPolicy<> policy;
extern Kokkos::View<double**> A, B, C, D, L, U, DB;
extern Kokkos::View<double***> stiffness;
extern Kokkos::View<float**> X, Y, y, W, V, b, weights, numbers, dense, pruned_elsewhere;
extern Kokkos::View<float*> bias;
extern Kokkos::View<pg::BFloat16**> x, next_x;
extern Kokkos::View<pg::BFloat16***> w;
extern Kokkos::View<std::uint8_t**> codes, scales;
extern Kokkos::View<int*> tokens, first, ends;
extern pg::Options options;
extern double alpha, beta;
extern std::int64_t m, n, k, lda, ldb, ldc, rows, cols, count;
extern std::uint64_t seed, step;
extern const double* const* a_list;
extern double* const* c_list;
extern float *a_data, *b_data, *d_data;
extern const std::uint8_t *code_data, *scale_data;
extern void* stream;
