// Cholesky, LU and the mixed solves. Factors are judged by their backward error, element by
// element.
#include <utility>

#include "tests/core/routines/fixture.hpp"

namespace polygemm::test {
namespace {

/// Hermitian, and dominated by its diagonal.
Dense positive_definite(std::mt19937_64& engine, Element element, std::int64_t n) {
  Dense a = filled(Dense::drawn(engine, element, n, n), Triangle::lower, true);
  for (std::int64_t row = 0; row < n; ++row) a(row, row) = 6 * std::ceil(std::sqrt(n));
  return a;
}

template <class Integer>
Dense with_rows_exchanged(Dense a, const std::vector<Integer>& pivots) {
  for (std::int64_t row = 0; row < std::ssize(pivots); ++row) {
    for (std::int64_t col = 0; col < a.cols; ++col) std::swap(a(row, col), a(pivots[row] - 1, col));
  }
  return a;
}

std::pair<Dense, Dense> l_and_u(const Dense& packed) {
  const std::int64_t side = std::min(packed.rows, packed.cols);
  return {Dense::of(
              packed.rows, side,
              [&](auto row, auto col) { return row > col ? packed(row, col) : Wide(row == col); }),
          Dense::of(side, packed.cols,
                    [&](auto row, auto col) { return row <= col ? packed(row, col) : Wide(0); })};
}

/// Whether the residual is that of a backward stable solve, in norms.
testing::AssertionResult is_solution(const Dense& a, const Dense& x, const Dense& b,
                                     Element element) {
  const Dense sizes = a.magnitudes() * x.magnitudes();
  std::vector<long double> largest(x.cols);
  for (std::size_t index = 0; index < sizes.numbers.size(); ++index)
    largest[index % x.cols] = std::max(largest[index % x.cols], sizes.numbers[index].real());
  return is_near(a * x, b, Dense::of(b.rows, b.cols, [&](auto, auto col) { return largest[col]; }),
                 allowed_for(element, a.rows));
}

TEST_P(Routines, Cholesky) {
  for (int trial = 0; trial < trials(); ++trial) {
    const Element element = routine_elements.at(trial % 4);
    const auto triangle = any<Triangle>(2);
    const std::int64_t n = trial == 1 ? 290 : any_side();
    SCOPED_TRACE(testing::Message() << name(element) << ' ' << n << ", trial " << trial);
    const Dense a = positive_definite(engine, element, n);
    const Dense b = Dense::drawn(engine, element, n, any_width());
    const StoredMatrix own_a = stored(triangle_of(a, triangle, not_a_number), element);
    const StoredMatrix own_b = stored(b, element);
    if (trial / 4 % 2 == 0) {
      ASSERT_EQ(potrf(queue, triangle, own_a.matrix(), options), 0);
      potrs(queue, triangle, own_a.matrix(), own_b.matrix(), options);
    } else {
      ASSERT_EQ(posv(queue, triangle, own_a.matrix(), own_b.matrix(), options), 0);
    }
    const Dense got = own_a.read();
    expect_untouched_beyond(got, triangle);
    const Dense l = triangle_of(got, triangle)
                        .after(triangle == Triangle::lower ? Transpose::none : Transpose::adjoint);
    const Dense u = l.after(Transpose::adjoint);
    ASSERT_TRUE(is_near(l * u, a, l.magnitudes() * u.magnitudes(), allowed_for(element, n)));
    ASSERT_TRUE(is_solution(a, own_b.read(), b, element));
  }
}

TEST_P(Routines, CholeskyNamesTheFirstMinorThatIsNotPositive) {
  constexpr std::int64_t n = 150;
  for (const auto& [col, pivot] :
       {std::pair{0, Wide(0)}, {37, Wide(-1)}, {128, not_a_number}, {149, Wide(-5)}}) {
    Dense a = positive_definite(engine, Element::f64, n);
    a(n - 1, n - 1) = -1;
    a(col, col) = pivot;
    const Dense b = Dense::drawn(engine, Element::f64, n, 2);
    const StoredMatrix own_a = stored(a, Element::f64);
    const StoredMatrix own_b = stored(b, Element::f64);
    EXPECT_EQ(posv(queue, Triangle::lower, own_a.matrix(), own_b.matrix(), options), col + 1);
    EXPECT_TRUE(own_b.read().numbers == b.numbers);
    const Dense got = own_a.read();
    const Dense l = Dense::of(
        col, col, [&](auto row, auto other) { return other <= row ? got(row, other) : Wide(0); });
    EXPECT_TRUE(is_near(l * l.after(Transpose::adjoint), Dense::of(col, col, a),
                        l.magnitudes() * l.magnitudes().after(Transpose::transpose),
                        allowed_for(Element::f64, n)));
  }
}

TEST_P(Routines, LuOfAnyShape) {
  for (int trial = 0; trial < trials() + 4; ++trial) {
    const Element element = routine_elements.at(trial % 4);
    // The first are so tall that a GPU needs several thread blocks, and then has too few.
    const std::int64_t m = trial >= 4 ? any_side() : is_fast && trial % 2 == 1 ? 70'001 : 700;
    const std::int64_t n = trial < 4 ? 35 : any_side();
    SCOPED_TRACE(testing::Message()
                 << name(element) << ' ' << m << 'x' << n << ", trial " << trial);
    const Dense a = Dense::drawn(engine, element, m, n);
    const StoredMatrix own_a = stored(a, element);
    const StoredPivots<std::int32_t> pivots(*machine, std::min(m, n));
    ASSERT_EQ(getrf(queue, own_a.matrix(), pivots.data(), options), 0);
    const auto [l, u] = l_and_u(own_a.read());
    ASSERT_TRUE(is_near(l * u, with_rows_exchanged(a, pivots.read()),
                        l.magnitudes() * u.magnitudes(), allowed_for(element, std::min(m, n))));
    // That is what partial pivoting means. Complex pivots are compared by the sum of their parts.
    for (const Wide& multiplier : l.numbers)
      ASSERT_LE(std::abs(multiplier), is_complex(element) ? 1.4143 : 1.000001);
  }
}

TEST_P(Routines, SolvesByLu) {
  for (int trial = 0; trial < trials(); ++trial) {
    const Element element = routine_elements.at(trial % 4);
    const std::int64_t n = trial == 1 ? 290 : any_side();
    const auto transpose = static_cast<Transpose>(trial % 3);
    SCOPED_TRACE(testing::Message() << name(element) << ' ' << n << ", trial " << trial);
    const Dense a = Dense::drawn(engine, element, n, n);
    const Dense b = Dense::drawn(engine, element, n, any_width());
    const StoredMatrix own_a = stored(a, element);
    const StoredMatrix own_b = stored(b, element);
    const StoredPivots<std::int64_t> pivots(*machine, n);
    if (transpose == Transpose::none) {
      ASSERT_EQ(gesv(queue, own_a.matrix(), pivots.data(), own_b.matrix(), options), 0);
    } else {
      ASSERT_EQ(getrf(queue, own_a.matrix(), pivots.data(), options), 0);
      getrs(queue, transpose, own_a.matrix(), pivots.data(), own_b.matrix(), options);
    }
    ASSERT_TRUE(is_solution(a.after(transpose), own_b.read(), b, element));
  }
}

TEST_P(Routines, LuTakesTheFirstOfEqualPivotsAndGoesOnPastAZero) {
  constexpr std::int64_t m = 600;
  Dense a{m, 4};
  a(0, 1) = a(5, 1) = a(300, 1) = 1;
  a(290, 0) = a(590, 0) = -2;
  a(599, 3) = 7;
  const StoredMatrix own_a = stored(a, Element::f32);
  const StoredPivots<std::int32_t> pivots(*machine, 4);
  EXPECT_EQ(getrf(queue, own_a.matrix(), pivots.data(), options), 3);
  // The first exchange takes row 0 to 290, so row 5 is then the first with a one.
  EXPECT_THAT(pivots.read(), testing::ElementsAre(291, 6, 3, 600));
  const auto [l, u] = l_and_u(own_a.read());
  EXPECT_TRUE((l * u).numbers == with_rows_exchanged(a, pivots.read()).numbers);
}

TEST_P(Routines, MixedSolvesReachFp64AndLeaveAAlone) {
  for (int trial = 0; trial < trials() / 2; ++trial) {
    const Element element = trial % 2 == 0 ? Element::f64 : Element::c64;
    const bool is_general = trial / 2 % 2 == 0;
    const auto triangle = any<Triangle>(2);
    const std::int64_t n = std::max<std::int64_t>(any_side(), 7);
    SCOPED_TRACE(testing::Message() << name(element) << ' ' << n << ", trial " << trial);
    const Dense a =
        is_general ? Dense::drawn(engine, element, n, n) : positive_definite(engine, element, n);
    // Unless they were scaled, its residuals would underflow in FP32.
    const Dense b = 0x1p-110L * Dense::drawn(engine, element, n, 1 + trial % 3);
    const StoredMatrix own_a =
        stored(is_general ? a : triangle_of(a, triangle, not_a_number), element);
    const StoredMatrix own_b = stored(b, element);
    const StoredMatrix own_x = stored(not_a_number * b, element);
    const StoredPivots<std::int32_t> pivots(*machine, n);
    const Outcome outcome = is_general ? gesv_mixed(queue, own_a.matrix(), pivots.data(),
                                                    own_b.matrix(), own_x.matrix(), options)
                                       : posv_mixed(queue, triangle, own_a.matrix(), own_b.matrix(),
                                                    own_x.matrix(), options);
    EXPECT_EQ(outcome.info, 0);
    EXPECT_FALSE(outcome.fell_back);
    EXPECT_GE(outcome.refinements, 1);
    ASSERT_TRUE(is_solution(a, own_x.read(), b, element));
    EXPECT_TRUE(triangle_of(own_a.read(), triangle).numbers == triangle_of(a, triangle).numbers);
  }
}

TEST_P(Routines, MixedSolvesFallBackToFp64) {
  constexpr std::int64_t n = 10;
  const Dense hilbert = Dense::of(
      n, n, [](auto row, auto col) { return Wide(1.0 / static_cast<double>(row + col + 1)); });
  const Dense b = Dense::drawn(engine, Element::f64, n, 2);
  for (const Dense& a :
       {hilbert, 0x1p200L * positive_definite(engine, Element::f64, n), Dense{n, n}}) {
    for (const Routine routine : {Routine::gesv_mixed, Routine::posv_mixed}) {
      const StoredMatrix own_a = stored(a, Element::f64);
      const StoredMatrix own_b = stored(b, Element::f64);
      const StoredMatrix own_x = stored(b, Element::f64);
      const StoredPivots<std::int32_t> pivots(*machine, n);
      const Outcome outcome = run_routine(queue,
                                          {.routine = routine,
                                           .a = own_a.matrix(),
                                           .b = own_b.matrix(),
                                           .c = own_x.matrix(),
                                           .pivots = pivots.data()},
                                          options);
      const bool is_singular = a(0, 0) == Wide(0);
      EXPECT_TRUE(outcome.fell_back);
      EXPECT_EQ(outcome.info, is_singular ? 1 : 0);
      EXPECT_TRUE(is_singular || is_solution(a, own_x.read(), b, Element::f64));
    }
  }
}

TEST_P(Routines, TheFallbackOfAMixedSolveRoundsNoOperand) {
  constexpr std::int64_t n = 70;
  const Dense a = 0x1p200L * Dense::drawn(engine, Element::f64, n, n);
  const Dense b = Dense::drawn(engine, Element::f64, n, 1);
  const StoredMatrix own_a = stored(a, Element::f64);
  const StoredMatrix own_b = stored(b, Element::f64);
  const StoredMatrix own_x = stored(b, Element::f64);
  const StoredPivots<std::int32_t> pivots(*machine, n);
  options.operands = bf16;
  EXPECT_TRUE(
      gesv_mixed(queue, own_a.matrix(), pivots.data(), own_b.matrix(), own_x.matrix(), options)
          .fell_back);
  EXPECT_TRUE(is_solution(a, own_x.read(), b, Element::f64));
}

// Only so large a matrix is corrected with inverted blocks, of which the last is smaller.
TEST_P(Routines, MixedSolvesOfALargeMatrixConverge) {
  if (!is_fast && GetParam() != "cpu") GTEST_SKIP() << "it would take minutes";
  constexpr std::int64_t n = 4200;
  for (int trial = 0; trial < (is_fast ? 4 : 2); ++trial) {
    const Element element = trial % 3 == 0 ? Element::f64 : Element::c64;
    const bool is_general = trial % 2 == 0;
    SCOPED_TRACE(testing::Message() << name(element) << ", trial " << trial);
    const Dense drawn = Dense::drawn(engine, element, 300, 301);
    const auto any_at = [&](auto i, auto j) { return drawn((i + j * j) % 300, (j + i * i) % 301); };
    const Dense a = Dense::of(n, n, [&](auto row, auto col) {
      const Wide heavy = 2.0L * n;
      if (is_general) return row == (col + 5) % n ? heavy : any_at(row, col);
      return row == col ? heavy : row > col ? any_at(row, col) : std::conj(any_at(col, row));
    });
    const Dense b = Dense::drawn(engine, element, n, 2);
    const StoredMatrix own_a = stored(a, element);
    const StoredMatrix own_b = stored(b, element);
    const StoredMatrix own_x = stored(not_a_number * b, element);
    const StoredPivots<std::int32_t> pivots(*machine, n);
    const Outcome outcome =
        run_routine(queue,
                    {.routine = is_general ? Routine::gesv_mixed : Routine::posv_mixed,
                     .triangle = any<Triangle>(2),
                     .a = own_a.matrix(),
                     .b = own_b.matrix(),
                     .c = own_x.matrix(),
                     .pivots = pivots.data()},
                    options);
    EXPECT_FALSE(outcome.fell_back);
    EXPECT_LE(outcome.refinements, 3);
    EXPECT_TRUE(is_solution(a, own_x.read(), b, element));
  }
}

/// A lower triangle of ones times its transpose. For LU, the last row is halved and put first, so
/// that every step has an exchange to make.
std::vector<float> product_of_ones(std::int64_t n, bool is_for_lu) {
  std::vector<float> numbers(n * n);
  for (std::int64_t index = 0; index < n * n; ++index)
    numbers[index] = static_cast<float>(std::min(index % n, index / n) + 1);
  for (std::int64_t col = 0; col < n && is_for_lu; ++col) {
    float* const last = &numbers[col * n + n - 1];
    *last /= 2;
    std::rotate(&numbers[col * n], last, last + 1);
  }
  return numbers;
}

// Only so large a matrix is cut into halves. Its factors are all ones, and every sum is exact.
TEST_P(Routines, FactorsALargeMatrixOfIntegersExactly) {
  if (!is_fast && GetParam() != "cpu") GTEST_SKIP() << "it would take minutes";
  for (const Routine routine : {Routine::potrf, Routine::getrf}) {
    const std::int64_t n = routine == Routine::potrf ? 8300 : 4300;
    std::vector numbers = product_of_ones(n, routine == Routine::getrf);
    const verify::Memory memory = machine->allocate(numbers.size() * sizeof(float));
    machine->copy(memory.get(), numbers.data(), numbers.size() * sizeof(float));
    const StoredPivots<std::int32_t> pivots(*machine, n);
    const Matrix a = col_major(reinterpret_cast<float*>(memory.get()), n, n);
    ASSERT_EQ(
        run_routine(queue, {.routine = routine, .a = a, .pivots = pivots.data()}, options).info, 0);
    machine->copy(numbers.data(), memory.get(), numbers.size() * sizeof(float));
    for (std::int64_t index = 0; index < n * n; ++index) {
      const float expected = routine == Routine::potrf
                                 ? (index % n >= index / n ? 1 : static_cast<float>(index % n + 1))
                             : index % n == n - 1 ? 0.5F
                                                  : 1;
      if (numbers[index] != expected)
        FAIL() << to_string(routine) << " left " << numbers[index] << " at " << index;
    }
  }
}

TEST_P(Routines, ReproducibleFactorsAreThoseOfTheCpu) {
  const auto host = verify::open_machine(verify::find_device("systolic"));
  for (const Element element : routine_elements) {
    if (is_slow && element != Element::c32) continue;
    constexpr std::int64_t n = 140;
    const Dense general = Dense::drawn(engine, element, n, n);
    const Dense definite = positive_definite(engine, element, n);
    const Dense b = Dense::drawn(engine, element, n, 5);
    const auto solutions = [&](const verify::Machine& on, Options own, Order order) {
      own.accuracy = reproducible;
      const StoredMatrix first(on, general, element, order);
      const StoredMatrix second(on, definite, element, order);
      const StoredMatrix x(on, b, element, order);
      const StoredPivots<std::int32_t> pivots(on, n);
      gesv(on.queue(), first.matrix(), pivots.data(), x.matrix(), own);
      posv(on.queue(), Triangle::upper, second.matrix(), x.matrix(), own);
      trmm(on.queue(), Side::left, Triangle::upper, Transpose::adjoint, Diagonal::stored, 0.3,
           first.matrix(), x.matrix(), own);
      return x.read().numbers;
    };
    EXPECT_TRUE(solutions(*machine, options, Order::by_rows) ==
                solutions(*host, {}, Order::by_columns))
        << name(element);
  }
}

TEST(RoutinePlans, FactorisationsTakeLittleWorkspace) {
  for (const char* target : {"h200", "mi300x"}) {
    for (const std::int64_t n : {200, 1000, 4096, 12'000}) {
      const ConstMatrix a = transposed(described(Element::f64, n, n));
      const ConstMatrix b = transposed(described(Element::f64, 1, n));
      for (const Routine routine :
           {Routine::potrf, Routine::getrf, Routine::posv_mixed, Routine::gesv_mixed}) {
        EXPECT_LT(plan_routine(Queue::host(), {.routine = routine, .a = a, .b = b, .c = b},
                               {.target = target})
                      .workspace_bytes,
                  span_bytes(a) / (routine >= Routine::posv_mixed ? 1 : 2))
            << target << ' ' << n << ' ' << to_string(routine);
      }
    }
  }
}

}  // namespace
}  // namespace polygemm::test
