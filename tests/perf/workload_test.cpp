// The data of a benchmark's case, and whether its check tells a wrong result from a right one.
#include "perf/workload.hpp"

#include <cmath>
#include <cstring>

#include "perf/benchmark.hpp"
#include "tests/support/support.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {
namespace {

using perf::Call;
using perf::Fill;

struct Fixture {
  Fixture(const perf::Task& task, Fill fill)
      : options{.a_format = task.a_format, .b_format = task.b_format},
        workload(*host, task, fill),
        first(workload.next()),
        chosen(plan(host->queue(), first.a, first.b, first.d, options)) {}

  void multiply(const Call& call) const {
    gemm(host->queue(), 1, call.a, call.b, call.beta, call.d, options);
  }

  /// Of a right product, one element of which is then changed.
  verify::Verdict verdict_with(const perf::Place& at, const std::function<double(double)>& change) {
    return workload.check(
        [&](const Call& call) {
          multiply(call);
          const Matrix part = verify::part_of(call.d, at.is_imaginary);
          verify::write(part, at.batch, at.row, at.col,
                        change(verify::read(part, at.batch, at.row, at.col)));
        },
        chosen);
  }

  std::unique_ptr<verify::Machine> host = verify::open_machine({});
  Options options;
  perf::Workload workload;
  Call first;
  Plan chosen;
};

perf::Task task_of(const perf::Shape& shape, const Format& a, const Format& b) {
  return {shape, a, b, perf::usual_output(a, b)};
}

/// Small enough that every element is sampled.
std::vector<perf::Task> small_tasks() {
  const perf::Shape shape{"", 9, 7, 520, 2};
  std::vector<perf::Task> tasks;
  for (const Format& format : {f64, f32, tf32, bf16, c32, c64, i8, i4, e3m2, e4m3.per_row(),
                               e4m3.per_block(4, 128), mxint8, nvfp4})
    tasks.push_back(task_of(shape, format, format));
  tasks.push_back(task_of(shape, bf16.two_of_four(), bf16));
  tasks.push_back(task_of(shape, mxfp8.two_of_four(), mxfp8));
  tasks.push_back(task_of(shape, c64, f64));
  tasks.push_back({shape, c32, c32, Element::c32, {false, false, true}, 2});
  tasks.push_back({shape, i8, i8, Element::i32, {false, true, true}, 1});
  for (const Format& format : {bf16, e4m3.per_tensor(), nvfp4})
    tasks.push_back({shape, format, format, Element::f32, {}, 0, f32});
  return tasks;
}

TEST(SpotCheck, AgreesWithTheOracleOnWholeMatrices) {
  for (const perf::Task& task : small_tasks()) {
    if (task.is_sparse()) continue;
    SCOPED_TRACE(to_string(task.a_format));
    Fixture fixture(task, Fill::normal);
    const verify::Verdict own = fixture.workload.check(fixture.options);
    const Call& call = fixture.first;
    const ConstMatrix untouched_c = fixture.workload.next().d;
    const verify::Verdict oracle =
        verify::judge({1, call.a, call.b, call.beta, untouched_c, call.d}, fixture.chosen);
    EXPECT_EQ(own.first_failure, "");
    EXPECT_EQ(oracle.first_failure, "");
    EXPECT_EQ(own.checked, oracle.checked);
    EXPECT_NEAR(own.worst_error, oracle.worst_error, 0.01 * oracle.worst_error + 1e-19);
    EXPECT_NEAR(own.worst_share_of_bound, oracle.worst_share_of_bound,
                0.01 * oracle.worst_share_of_bound + 1e-6);
  }
}

TEST(SpotCheck, FindsOneWrongElementInEveryFormat) {
  for (const perf::Task& task : small_tasks()) {
    for (const Fill fill : {Fill::normal, Fill::small_integers}) {
      SCOPED_TRACE(to_string(task.a_format));
      Fixture fixture(task, fill);
      const perf::Place at{1, 4, 6, is_complex(task.output)};
      EXPECT_EQ(fixture.verdict_with(at, std::identity{}).first_failure, "");
      const verify::Verdict verdict =
          fixture.verdict_with(at, [](double right) { return right < 0 ? 9 - right : -9 - right; });
      EXPECT_EQ(verdict.failed, 1);
      EXPECT_THAT(verdict.first_failure, testing::StartsWith("D(4, 6) of matrix 1 is "));
    }
  }
}

TEST(SpotCheck, SmallIntegersShowWhatTheBoundOfALongSumHides) {
  // K spans several periods of the data.
  Fixture fixture(task_of({"", 1, 1, 1'000'003}, f32, f32), Fill::normal);
  const auto off_by_one = [](double right) { return right + 1; };
  EXPECT_TRUE(fixture.verdict_with({}, off_by_one).passed());
  fixture.workload.refill(Fill::small_integers);
  EXPECT_TRUE(fixture.verdict_with({}, std::identity{}).passed());
  EXPECT_FALSE(fixture.verdict_with({}, off_by_one).passed());
}

TEST(SpotCheck, SeesBothCornersOfALargeResult) {
  Fixture fixture(task_of({"", 700, 300, 3, 2}, f64, f64), Fill::normal);
  for (const perf::Place& at : {perf::Place{}, perf::Place{1, 699, 299}}) {
    EXPECT_EQ(fixture.verdict_with(at, [](double right) { return right + 1e-12; }).failed, 1);
    EXPECT_EQ(fixture.verdict_with(at, [](double) { return verify::nan; }).failed, 1);
    EXPECT_EQ(fixture.verdict_with(at, [](double) { return verify::infinity; }).failed, 1);
  }
}

TEST(SpotCheck, AnEarlierResultDoesNotPassForACallThatWritesNothing) {
  Fixture fixture(task_of({"", 9, 7, 50}, f32, f32), Fill::normal);
  ASSERT_TRUE(fixture.workload.check(fixture.options).passed());
  EXPECT_EQ(fixture.workload.check([](const Call&) {}, fixture.chosen).failed, 9 * 7);
}

TEST(Workload, EveryCopyHoldsTheSameOperands) {
  for (const Format& format : {f32, nvfp4, bf16.two_of_four()}) {
    Fixture fixture(task_of({"", 40, 8, 8192}, format, bf16), Fill::normal);
    fixture.multiply(fixture.first);
    int copies = 1;
    for (Call call = fixture.workload.next(); call.d != fixture.first.d;
         call = fixture.workload.next()) {
      ++copies;
      if (copies % 16 > 1) continue;
      fixture.multiply(call);
      ASSERT_EQ(std::memcmp(call.d.data, fixture.first.d.data, span_bytes(call.d)), 0) << copies;
    }
    EXPECT_GT(copies * span_bytes(fixture.first.b.values) +
                  copies * 40 * 8192 * size_bits(format.element) / 16,
              fixture.host->cache_bytes());
  }
}

const perf::Family& family_named(std::string_view name) {
  return *std::ranges::find(perf::families(), name, &perf::Family::name);
}

TEST(Families, EachPassesItsCheckInAnyShapeAndLayout) {
  for (const perf::Family& family : perf::families()) {
    for (const Format& format : {f64, c32, mxfp8}) {
      perf::Task task = task_of({"", 27, 13, 70, 2}, format, format);
      task.layouts = {format != c32, format != f64, format == c32};
      task.family = &family;
      Fixture fixture(task, Fill::normal);
      EXPECT_EQ(fixture.workload.check(fixture.options).first_failure, "") << family.name;
      if (format != f64) continue;
      EXPECT_EQ(verify::read(fixture.first.a.values, 1, 5, 4), family.a({1, 5, 4}, 70));
      EXPECT_EQ(verify::read(fixture.first.b.values, 1, 5, 4), family.b({1, 5, 4}, 70));
    }
  }
}

TEST(Families, HaveTheStructureThatTheirNamesPromise) {
  constexpr std::int64_t n = 125;
  const auto over_a_row = [&](const auto& term) {
    double sum = 0;
    for (std::int64_t k = 0; k < n; ++k) sum += term(k);
    return sum;
  };
  const auto a = [&](const char* name, std::int64_t row, std::int64_t col) {
    return family_named(name).a({0, row, col}, n);
  };
  for (const std::int64_t other : {3, 77}) {
    EXPECT_NEAR(
        over_a_row([&](auto k) { return a("orthogonal", 3, k) * a("orthogonal", other, k); }),
        other == 3 ? 1 : 0, 1e-14);
  }
  const std::int64_t centre = n / 2;
  EXPECT_EQ(over_a_row([&](auto k) { return k == centre ? 0 : a("hamiltonian", centre, k); }), -6);
  EXPECT_EQ(over_a_row([&](auto k) { return a("stencil", centre, k); }), 0);
  EXPECT_EQ(over_a_row([&](auto k) { return std::abs(a("unit-row", 0, k)); }), 1);
  EXPECT_EQ(over_a_row([&](auto k) { return a("triangular", 9, k) != 0; }), 10);
  EXPECT_EQ(a("density", 5, 40), a("density", 40, 5));
  EXPECT_EQ(a("coulomb", 7, 7), 100);
  for (std::int64_t row = 0; row < n; ++row)
    EXPECT_EQ(over_a_row([&](auto k) { return family_named("permutation").b({0, row, k}, n); }), 1);
}

}  // namespace
}  // namespace polygemm::test
