// The level-3 routines, against sums in extended precision. Whatever must not be read holds NaN.
#include "tests/core/routines/fixture.hpp"

namespace polygemm::test {
namespace {

INSTANTIATE_TEST_SUITE_P(On, Routines,
                         testing::Values("cpu", "systolic", "cuda", "hip", "staged_cuda",
                                         "staged_hip", "gfx942", "gfx1201"),
                         [](const auto& venue) { return venue.param; });

Dense unless_zero(Wide factor, const Dense& dense) {
  return factor != Wide(0)
             ? dense
             : Dense::of(dense.rows, dense.cols, [](auto, auto) { return not_a_number; });
}

}  // namespace

void Routines::check_update(Routine routine, Element element, std::int64_t n, std::int64_t k) {
  const bool is_hermitian = routine == Routine::herk || routine == Routine::her2k;
  const bool has_b = routine >= Routine::syr2k;
  const Transpose mirror = is_hermitian ? Transpose::adjoint : Transpose::transpose;
  const Transpose transpose = any<bool>(2) ? mirror : Transpose::none;
  const auto triangle = any<Triangle>(2);
  const Wide alpha = any_factor(is_complex(element) && routine != Routine::herk);
  const Wide beta = any_factor(is_complex(element) && !is_hermitian);
  SCOPED_TRACE(testing::Message() << to_string(routine) << ' ' << name(element) << ' ' << n << 'x'
                                  << k);
  const Dense a = Dense::drawn(engine, element, n, k);
  const Dense b = has_b ? Dense::drawn(engine, element, n, k) : a;
  const Dense c = Dense::drawn(engine, element, n, n);
  const StoredMatrix own_a = stored(unless_zero(alpha, a.after(transpose)), element);
  const StoredMatrix own_b = stored(unless_zero(alpha, b.after(transpose)), element);
  const StoredMatrix own_c =
      stored(triangle_of(unless_zero(beta, c), triangle, not_a_number), element);
  const RoutineCall call{.routine = routine,
                         .triangle = triangle,
                         .transpose = transpose,
                         .alpha = scalar_of(alpha),
                         .a = own_a.matrix(),
                         .b = own_b.matrix(),
                         .beta = scalar_of(beta),
                         .c = own_c.matrix()};
  run_routine(queue, call, options);

  Dense product = alpha * (a * b.after(mirror));
  Dense size = std::abs(alpha) * (a.magnitudes() * b.after(mirror).magnitudes());
  if (has_b) product = product + product.after(mirror);
  if (has_b) size = size + size.after(mirror);
  const bool returns_at_once = (alpha == Wide(0) || k == 0) && beta == Wide(1);
  const Dense expected = product + beta * filled(c, triangle, is_hermitian && !returns_at_once);
  const Dense got = own_c.read();
  expect_untouched_beyond(got, triangle);
  EXPECT_TRUE(is_near(triangle_of(got, triangle), triangle_of(expected, triangle),
                      size + std::abs(beta) * c.magnitudes(), allowed_for(element, 2 * k)));
  for (std::int64_t row = 0; row < n && is_hermitian && !returns_at_once; ++row)
    EXPECT_EQ(got(row, row).imag(), 0);
}

void Routines::check_symmetric(Routine routine, Element element, std::int64_t n,
                               std::int64_t width) {
  const auto side = any<Side>(2);
  const auto triangle = any<Triangle>(2);
  const Wide alpha = any_factor(is_complex(element));
  const Wide beta = any_factor(is_complex(element));
  SCOPED_TRACE(testing::Message() << to_string(routine) << ' ' << name(element) << ' ' << n << 'x'
                                  << width);
  const Dense half = Dense::drawn(engine, element, n, n);
  const Dense b =
      Dense::drawn(engine, element, side == Side::left ? n : width, side == Side::left ? width : n);
  const Dense c = Dense::drawn(engine, element, b.rows, b.cols);
  const StoredMatrix own_a =
      stored(triangle_of(unless_zero(alpha, half), triangle, not_a_number), element);
  const StoredMatrix own_b = stored(unless_zero(alpha, b), element);
  const StoredMatrix own_c = stored(unless_zero(beta, c), element);
  const RoutineCall call{.routine = routine,
                         .side = side,
                         .triangle = triangle,
                         .alpha = scalar_of(alpha),
                         .a = own_a.matrix(),
                         .b = own_b.matrix(),
                         .beta = scalar_of(beta),
                         .c = own_c.matrix()};
  run_routine(queue, call, options);

  const Dense a = filled(half, triangle, routine == Routine::hemm);
  const auto product = [&](const Dense& x, const Dense& y) {
    return side == Side::left ? x * y : y * x;
  };
  EXPECT_TRUE(is_near(
      own_c.read(), alpha * product(a, b) + beta * c,
      std::abs(alpha) * product(a.magnitudes(), b.magnitudes()) + std::abs(beta) * c.magnitudes(),
      allowed_for(element, n)));
}

namespace {

TEST_P(Routines, UpdatesOfOneTriangle) {
  for (int trial = 0; trial < 2 * trials() && !HasFailure(); ++trial) {
    const Element element = routine_elements.at(trial % 4);
    const std::int64_t k = trial % 23 == 22 ? 0 : any_width();
    // With a tolerance, no square on the diagonal goes to the plain step.
    options.accuracy = trial % 3 == 0 ? tolerance(allowed_for(element, 2 * k + 4)) : standard;
    check_update(static_cast<Routine>(trial / 4 % 4), element, any_side(), k);
  }
}

TEST_P(Routines, ProductsWithASymmetricMatrix) {
  for (int trial = 0; trial < trials() && !HasFailure(); ++trial) {
    const Element element = routine_elements.at(trial % 4);
    const std::int64_t n = any_side();
    options.workspace = {};
    // So little that the squares on the diagonal must be small.
    if (trial % 3 == 0 && !GetParam().starts_with("staged"))
      options.workspace.bytes = (128 * n + 64) * size_bytes(element);
    check_symmetric(trial / 4 % 2 == 1 ? Routine::hemm : Routine::symm, element, n, any_width());
  }
}

// Without room for a square of workspace, a kernel that is named must keep to the triangle itself.
TEST_P(Routines, FittedKernelsKeepToATriangle) {
  if (GetParam() == "cpu" || GetParam() == "systolic" || GetParam().starts_with("staged"))
    GTEST_SKIP() << "it has no such kernel, or needs workspace";
  int calls = 0;
  for (int trial = 0; trial < 6 * trials() && !HasFailure(); ++trial) {
    const Element element = routine_elements.at(trial % 4);
    const auto routine = static_cast<Routine>(trial / 4 % 6);
    options.kernel = fitted_kernel(element);
    if (options.kernel.empty()) continue;
    ++calls;
    const std::int64_t n = 1 + any<std::int64_t>(is_fast ? 500 : 150);
    options.workspace.bytes = 0;
    if (routine < Routine::symm) {
      check_update(routine, element, n, 1 + any<std::int64_t>(90));
      continue;
    }
    // This has room for the partial sums of two splits, but seldom for a square.
    if (n > 64 && any<bool>(2)) {
      options.kernel += "/2";
      options.workspace.bytes = 3 * (n + 4) * 8 * size_bytes(Element::c64);
    }
    check_symmetric(routine, element, n, options.workspace.bytes > 0 ? 5 : any_width());
  }
  EXPECT_GE(calls, 3 * trials());
}

// A launch is kept from one call to the next, and so are the checks of the last call.
TEST_P(Routines, ACallOfAKnownFormUsesItsOwnMatricesAndFactors) {
  constexpr std::int64_t n = 40;
  constexpr std::int64_t k = 50;
  options.kernel = fitted_kernel(Element::c64);
  if (!GetParam().starts_with("staged")) options.workspace.bytes = 0;
  for (const double alpha : {2.0, 3.0}) {
    const Dense a = Dense::of(n, k, [&](auto, auto) { return Wide(any<int>(5), any<int>(3)); });
    const StoredMatrix own_a(*machine, a, Element::c64, Order{}, 0);
    const StoredMatrix own_c(*machine, Dense{n, n}, Element::c64, Order{}, 0);
    const auto update = [&](const Matrix& c) {
      syrk(queue, Triangle::lower, Transpose::none, alpha, own_a.matrix(), 1, c, options);
    };
    update(own_c.matrix());
    update(own_c.matrix());
    EXPECT_EQ(
        own_c.read().numbers,
        triangle_of(2 * alpha * (a * a.after(Transpose::transpose)), Triangle::lower).numbers);
    Matrix inside_a = own_c.matrix();
    inside_a.data = own_a.matrix().data;
    EXPECT_THROW(update(inside_a), Error);
  }
}

// A solve is judged by its backward error, element by element, which holds however ill-conditioned
// A is.
TEST_P(Routines, ProductsAndSolvesWithATriangle) {
  for (int trial = 0; trial < 2 * trials(); ++trial) {
    const Element element = routine_elements.at(trial % 4);
    const bool solves = trial / 4 % 2 == 1;
    const auto side = any<Side>(2);
    const auto triangle = any<Triangle>(2);
    const auto transpose = any<Transpose>(3);
    const auto diagonal = any<Diagonal>(2);
    const std::int64_t n = any_side();
    const std::int64_t width = any_width();
    const Wide alpha = any_factor(is_complex(element));
    SCOPED_TRACE(testing::Message() << (solves ? "trsm " : "trmm ") << name(element) << ' ' << n
                                    << 'x' << width << ", trial " << trial);
    Dense half = triangle_of(0.125 * Dense::drawn(engine, element, n, n), triangle);
    Dense given = triangle_of(half, triangle, not_a_number);
    for (std::int64_t row = 0; row < n; ++row) {
      half(row, row) = diagonal == Diagonal::unit
                           ? 1
                           : Wide{0.5L + row % 3, is_complex(element) ? row % 5 - 2.0L : 0};
      given(row, row) = diagonal == Diagonal::unit ? not_a_number : half(row, row);
    }
    const Dense b = Dense::drawn(engine, element, side == Side::left ? n : width,
                                 side == Side::left ? width : n);
    const StoredMatrix own_a = stored(unless_zero(alpha, given), element);
    const StoredMatrix own_b = stored(unless_zero(alpha, b), element);
    (solves ? trsm : trmm)(queue, side, triangle, transpose, diagonal, scalar_of(alpha),
                           own_a.matrix(), own_b.matrix(), options);

    const Dense a = half.after(transpose);
    const auto product = [&](const Dense& x, const Dense& y) {
      return side == Side::left ? x * y : y * x;
    };
    const Dense got = own_b.read();
    if (solves) {
      ASSERT_TRUE(is_near(product(a, got), alpha * b, product(a.magnitudes(), got.magnitudes()),
                          2 * allowed_for(element, n)));
    } else {
      ASSERT_TRUE(is_near(got, alpha * product(a, b),
                          std::abs(alpha) * product(a.magnitudes(), b.magnitudes()),
                          allowed_for(element, n)));
    }
  }
}

TEST_P(Routines, ANaNInBSpoilsOnlyWhatItMeets) {
  constexpr std::int64_t n = 300;
  constexpr std::int64_t spoilt_row = 150;
  for (const auto routine : {trmm, trsm}) {
    Dense b = Dense::drawn(engine, Element::f64, n, 3);
    b(spoilt_row, 1) = not_a_number;
    const StoredMatrix own_a =
        stored(0.03125 * Dense::drawn(engine, Element::f64, n, n), Element::f64);
    const StoredMatrix own_b = stored(b, Element::f64);
    routine(queue, Side::left, Triangle::lower, Transpose::none, Diagonal::unit, 1, own_a.matrix(),
            own_b.matrix(), options);
    const Dense got = own_b.read();
    for (std::int64_t index = 0; index < 3 * n; ++index)
      ASSERT_EQ(std::isnan(got.numbers[index].real()), index % 3 == 1 && index / 3 >= spoilt_row)
          << index;
  }
}

TEST_P(Routines, ASolveTakesADiagonalAtEitherEndOfTheRange) {
  for (const Element element : routine_elements) {
    const bool is_double = component_of(element) == Element::f64;
    for (const long double size :
         {is_double ? 0x1p-1070L : 0x1p-145L, is_double ? 0x1p1021L : 0x1p125L}) {
      const Dense a{1, 1, {{size, is_complex(element) ? size : 0}}};
      const StoredMatrix own_a = stored(a, element);
      const StoredMatrix own_b = stored(3 * a, element);
      trsm(queue, Side::left, Triangle::upper, Transpose::none, Diagonal::stored, 1, own_a.matrix(),
           own_b.matrix(), options);
      EXPECT_EQ(own_b.read()(0, 0), Wide(3)) << name(element) << ' ' << size;
    }
  }
}

// Here a GPU's kernels, native or emulated, leave out the tiles above the diagonal.
TEST_P(Routines, LargeUpdatesSkipNoTileThatTheyNeed) {
  if (is_slow && GetParam() != "gfx942") GTEST_SKIP() << "one emulator is enough";
  const std::int64_t n = is_fast ? 1100 : 400;
  const std::int64_t k = is_slow ? 6 : 40;
  for (int trial = 0; trial < (is_slow ? 2 : 8); ++trial) {
    const Element element = trial % 2 == 0 ? Element::f64 : Element::c64;
    const Triangle triangle = trial / 2 % 2 == 0 ? Triangle::lower : Triangle::upper;
    Dense a = Dense::drawn(engine, element, n, k);
    // No emulation takes this row, so its tiles go to the native kernel.
    if (trial % 3 == 0) a(n / 2, 1) *= 0x1p200L;
    const StoredMatrix own_a(*machine, a, element);
    const StoredMatrix own_c(*machine, unless_zero(0, Dense{n, n}), element);
    Options own = options;
    if (trial >= 4) own.emulation = Emulation::residues;
    herk(queue, triangle, Transpose::none, 1, own_a.matrix(), 0, own_c.matrix(), own);
    const Dense got = own_c.read();
    expect_untouched_beyond(got, triangle);
    ASSERT_TRUE(is_near(
        triangle_of(got, triangle), triangle_of(a * a.after(Transpose::adjoint), triangle),
        a.magnitudes() * a.magnitudes().after(Transpose::transpose), allowed_for(element, k)))
        << trial;
  }
}

// With a short K and a beta, some thread blocks store while their neighbours multiply. A stage of
// shared memory that is refilled too soon then spoils a few sums, but only once in many calls.
TEST_P(Routines, ManyUpdatesWithAShortKAddUpExactly) {
  if (GetParam() != "cuda" && GetParam() != "cpu") GTEST_SKIP() << "it would take minutes";
  // This workspace holds little but the operands' real forms, so C is updated in place.
  if (is_fast) options = {.workspace = {nullptr, 64 << 20}, .kernel = "mma.f64-tma.64x64.sm90"};
  if (is_fast && !target.starts_with("h")) GTEST_SKIP() << "it needs a Hopper";
  using Number = std::complex<double>;
  const std::int64_t n = is_fast ? 7058 : 150;
  const int calls = is_fast ? 1000 : 3;
  constexpr std::int64_t k = 205;
  constexpr std::int64_t period = 7;
  const auto integer = [&] { return static_cast<double>(engine() % 9) - 4; };
  std::vector<Number> both(2 * k * n);
  for (std::int64_t index = 0; index < 2 * k * n; ++index)
    both[index] =
        index % (k * n) < k * period ? Number(integer(), integer()) : both[index - k * period];
  std::vector<Number> sums(n * n);
  const auto copy_of = [&](const std::vector<Number>& numbers) {
    verify::Memory memory = machine->allocate(numbers.size() * sizeof(Number));
    machine->copy(memory.get(), numbers.data(), numbers.size() * sizeof(Number));
    return memory;
  };
  const verify::Memory operands = copy_of(both);
  const verify::Memory result = copy_of(sums);
  const auto* const first = reinterpret_cast<const Number*>(operands.get());
  for (int call = 0; call < calls; ++call)
    her2k(queue, Triangle::upper, Transpose::adjoint, 1, col_major(first, k, n),
          col_major(first + k * n, k, n), 1,
          col_major(reinterpret_cast<Number*>(result.get()), n, n), options);
  machine->copy(sums.data(), result.get(), sums.size() * sizeof(Number));
  std::array<std::array<Number, period>, period> products{};
  for (std::int64_t row = 0; row < period; ++row) {
    for (std::int64_t index = 0; index < period * k; ++index)
      products.at(row).at(index / k) += std::conj(both[row * k + index % k]) * both[k * n + index];
  }
  for (std::int64_t col = 0; col < n; ++col) {
    for (std::int64_t row = 0; row <= col; ++row) {
      const Number once =
          products[row % period][col % period] + std::conj(products[col % period][row % period]);
      if (sums[col * n + row] != static_cast<double>(calls) * once)
        FAIL() << "at " << row << ", " << col;
    }
  }
}

TEST_P(Routines, OperandsAreRoundedAsForAProduct) {
  const Dense a = Dense::of(40, 30, [](auto, auto) { return 1 + 0x1p-12L; });
  const StoredMatrix own_a = stored(a, Element::f32);
  const StoredMatrix own_c = stored(Dense{40, 40}, Element::f32);
  options.operands = bf16;
  syrk(queue, Triangle::lower, Transpose::none, 1, own_a.matrix(), 0, own_c.matrix(), options);
  EXPECT_EQ(own_c.read()(39, 3), Wide(30));
}

TEST(RoutineErrors, NameTheMatrixAndTheRule) {
  std::vector<double> numbers(64, 1);
  const Matrix a = col_major(numbers.data(), 4, 4);
  const Matrix b = col_major(numbers.data() + 16, 4, 3);
  const Matrix c = col_major(numbers.data() + 32, 3, 3);
  std::array pivots{1, 2, 0, 4};
  const Queue host = Queue::host();
  const auto lower = Triangle::lower;
  const auto none = Transpose::none;
  EXPECT_THAT([&] { syrk(host, lower, none, 1, b, 0, c); },
              is_rejected("C is 3x3, but syrk needs it to be 4x4, as A is 4x3"));
  EXPECT_THAT([&] { syrk(host, lower, none, 1, a, 0, a); }, is_rejected("C overlaps A"));
  EXPECT_THAT([&] { syrk(host, lower, none, {1, 1}, b, 0, a); }, is_rejected("alpha is complex"));
  EXPECT_THAT([&] { potrf(host, lower, b); },
              is_rejected("A is 4x3, but potrf needs it to be 4x4"));
  EXPECT_THAT([&] { trsm(host, Side::right, lower, none, Diagonal::unit, 1, a, b); },
              is_rejected("needs it to be 4x4"));
  EXPECT_THAT([&] { getrs(host, none, a, pivots.data(), b); },
              is_rejected("the pivot at index 2 is 0"));
  EXPECT_THAT([&] { getrf(host, a, static_cast<int*>(nullptr)); }, is_rejected("list of pivots"));
  EXPECT_THAT([&] { potrf(host, lower, c.batched(2, 9)); }, is_refused("single matrices"));
  EXPECT_THAT([&] { potrs(host, lower, described(Element::f32, 4, 4), b); },
              is_refused("one element for all"));
  EXPECT_THAT(
      [&] {
        syrk(host, lower, none, 1, b, 0, a, {.accuracy = reproducible, .workspace = {.bytes = 0}});
      },
      is_refused("bytes of workspace"));
  const ConstMatrix z = described(Element::c64, 4, 4);
  EXPECT_THAT(
      [&] {
        plan_routine(host,
                     {.routine = Routine::herk, .transpose = Transpose::transpose, .a = z, .c = z});
      },
      is_rejected("and not its transpose"));
  EXPECT_THAT(numbers, testing::Each(1));
}

TEST(RoutinePlans, DoOnlyTheTrianglesWork) {
  for (const char* target : {"h200", "mi300x"}) {
    for (const Element element : routine_elements) {
      const ConstMatrix x = described(element, 8192, 8192);
      const Options options{.target = target, .emulation = Emulation::off};
      const double whole = plan(Queue::host(), x, x, x, options).predicted_seconds;
      for (const Routine routine : {Routine::syrk, Routine::trmm, Routine::trsm}) {
        EXPECT_LT(plan_routine(Queue::host(), {.routine = routine, .a = x, .b = x, .c = x}, options)
                      .predicted_seconds,
                  0.7 * whole)
            << target << ' ' << name(element) << ' ' << to_string(routine);
      }
    }
  }
}

}  // namespace
}  // namespace polygemm::test
