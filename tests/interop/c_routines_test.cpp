// The routines other than GEMM through the C interface, on matrices small enough to check by hand.
#include <array>
#include <complex>
#include <cstdint>
#include <type_traits>
#include <utility>
#include <vector>

#include "polygemm/polygemm.h"
#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// A matrix that is listed row by row. It converts to its description.
template <class T>
struct Listed {
  std::vector<T> values;
  polygemm_matrix matrix;

  Listed(std::int64_t rows, std::vector<T> given)
      : values(std::move(given)),
        matrix(polygemm_row_major(values.data(),
                                  std::is_same_v<T, double> ? POLYGEMM_F64 : POLYGEMM_C64, rows,
                                  std::ssize(values) / rows, 0)) {}
  operator const polygemm_matrix*() const { return &matrix; }
};

using Reals = Listed<double>;
using Complexes = Listed<std::complex<double>>;

auto are_near(const std::vector<double>& values) {
  return testing::Pointwise(testing::DoubleNear(1e-14), values);
}

void succeeds(polygemm_status status) {
  EXPECT_EQ(status, POLYGEMM_SUCCESS) << polygemm_last_error();
}

TEST(CRoutines, UpdateOneTriangle) {
  using Z = std::complex<double>;
  const Complexes a(2, {{1, 1}, 2});
  const Complexes b(2, {3, {0, 1}});
  const Complexes c(2, {1, 1, 1, 1});
  succeeds(polygemm_syrk(nullptr, 'L', 'N', 2, a, 3, c));
  EXPECT_THAT(c.values, ElementsAre(Z(3, 4), Z(1), Z(7, 4), Z(11)));
  succeeds(polygemm_herk(nullptr, 'u', 'n', 1, a, 0, c));
  EXPECT_THAT(c.values, ElementsAre(Z(2), Z(2, 2), Z(7, 4), Z(4)));
  const Complexes sum(1, {1});
  succeeds(polygemm_syr2k(nullptr, 'L', 'T', 1, a, b, 2, sum));
  EXPECT_THAT(sum.values, ElementsAre(Z(8, 10)));
  succeeds(polygemm_her2k(nullptr, 'L', 'C', 2, a, b, 1, sum));
  EXPECT_THAT(sum.values, ElementsAre(Z(20)));
}

TEST(CRoutines, MultiplyAndSolveByOneTriangle) {
  using Z = std::complex<double>;
  const Complexes a(2, {2, {0, 1}, 99, 4});
  const Complexes b(1, {1, 2});
  const Complexes c(1, {1, 1});
  succeeds(polygemm_symm(nullptr, 'R', 'U', 1, a, b, 2, c));
  EXPECT_THAT(c.values, ElementsAre(Z(4, 2), Z(10, 1)));
  succeeds(polygemm_hemm(nullptr, 'R', 'U', 2, a, b, 0, c));
  EXPECT_THAT(c.values, ElementsAre(Z(4, -4), Z(16, 2)));
  succeeds(polygemm_trmm(nullptr, 'R', 'U', 'C', 'N', 2, a, b));
  EXPECT_THAT(b.values, ElementsAre(Z(4, -4), Z(16)));
  succeeds(polygemm_trsm(nullptr, 'R', 'U', 'N', 'U', 0.5, a, b));
  EXPECT_THAT(b.values, ElementsAre(Z(2, -2), Z(6, -2)));
}

TEST(CRoutines, SolveByCholesky) {
  const Reals a(2, {4, 99, 2, 10});
  const Reals b(2, {0.8, 2.2});
  const Reals x(2, {0, 0});
  polygemm_findings findings{};
  succeeds(polygemm_posv_mixed(nullptr, 'L', a, b, x, &findings));
  EXPECT_THAT(x.values, are_near({0.1, 0.2}));
  EXPECT_GT(findings.refinements, 0);
  succeeds(polygemm_posv(nullptr, 'L', a, b, nullptr));
  EXPECT_THAT(b.values, are_near({0.1, 0.2}));
  const Reals upper(2, {4, 2, 99, 10});
  const Reals other(2, {2, -8});
  succeeds(polygemm_potrf(nullptr, 'U', upper, nullptr));
  succeeds(polygemm_potrs(nullptr, 'U', upper, other));
  EXPECT_THAT(other.values, are_near({1, -1}));
}

TEST(CRoutines, SolveByLu) {
  const Reals a(2, {1, 3, 2, 4});
  const Reals b(2, {7, 10});
  std::array<std::int32_t, 2> pivots{};
  succeeds(polygemm_gesv(nullptr, a, pivots.data(), b, nullptr));
  EXPECT_THAT(b.values, are_near({1, 2}));
  EXPECT_THAT(pivots, ElementsAre(2, 2));
  succeeds(polygemm_getrs(nullptr, 'T', a, pivots.data(), b));
  EXPECT_THAT(b.values, are_near({0, 0.5}));

  const Reals beyond_f32(1, {1e100});
  const Reals x(1, {0});
  polygemm_findings findings{};
  succeeds(
      polygemm_gesv_mixed(nullptr, beyond_f32, pivots.data(), Reals(1, {2e100}), x, &findings));
  EXPECT_THAT(x.values, are_near({2}));
  EXPECT_EQ(findings.fell_back, 1);
}

TEST(CRoutines, TellABadPivotFromABadCall) {
  const Reals a(2, {1, 2, 2, 4});
  std::array<std::int32_t, 2> pivots{};
  polygemm_findings findings{};
  EXPECT_EQ(polygemm_getrf(nullptr, a, pivots.data(), &findings), POLYGEMM_BAD_PIVOT);
  EXPECT_EQ(findings.info, 2);
  EXPECT_THAT(polygemm_last_error(), HasSubstr("getrf found that A is singular"));
  EXPECT_EQ(polygemm_potrf(nullptr, 'N', a, &findings), POLYGEMM_INVALID_ARGUMENT);
  EXPECT_EQ(findings.info, 0);
  EXPECT_STREQ(polygemm_last_error(), "uplo is 'N'; use L or U");
  EXPECT_EQ(polygemm_potrs(nullptr, 'L', a, nullptr), POLYGEMM_INVALID_ARGUMENT);
  EXPECT_STREQ(polygemm_last_error(), "B is NULL");
  polygemm_routine_call call{};
  call.routine = 256;
  EXPECT_EQ(polygemm_run_routine(nullptr, &call, nullptr), POLYGEMM_INVALID_ARGUMENT);
  EXPECT_THAT(polygemm_last_error(), HasSubstr("no polygemm_routine"));
}

TEST(CRoutines, ArePlannedWithTheOptionsOfAContext) {
  polygemm_context* context = nullptr;
  succeeds(polygemm_create(&context));
  succeeds(polygemm_set_option(context, "target", "h100"));
  const polygemm_matrix a = polygemm_col_major(nullptr, POLYGEMM_F64, 1024, 1024, 0);
  polygemm_routine_call call{};
  call.routine = POLYGEMM_POTRF;
  call.uplo = 'L';
  call.a = &a;
  polygemm_summary summary{
      .error_bound = 0, .predicted_seconds = 0, .workspace_bytes = 0, .explanation = ""};
  succeeds(polygemm_plan_routine(context, &call, &summary));
  EXPECT_THAT(summary.explanation, testing::AllOf(HasSubstr("potrf"), HasSubstr("h100")));
  EXPECT_GT(summary.predicted_seconds, 0);
  polygemm_destroy(context);
}

}  // namespace
}  // namespace polygemm::test
