// What a user could notice if an emulation stood in for the native product: exact results that are
// no longer exact, lost symmetry, and larger errors on the matrices that real codes have.
//
// POLYGEMM_TEST_SEED chooses the matrices.
#include <array>
#include <random>

#include "tests/support/emulated_products.hpp"
#include "tests/support/real_matrices.hpp"

namespace polygemm::test {
namespace {

struct Imitation {
  Element element;
  Accuracy accuracy;
  Emulation emulation;

  [[nodiscard]] std::string name() const {
    return polygemm::name(element) + (" " + to_string(accuracy)) + " " + to_string(emulation);
  }
};

/// A small product is emulated only if that is asked for, and then has the guard of a large one.
const std::array every_imitation{Imitation{Element::f32, standard, Emulation::parts},
                                 Imitation{Element::f32, standard, Emulation::residues},
                                 Imitation{Element::f64, standard, Emulation::residues},
                                 Imitation{Element::f64, fast, Emulation::residues},
                                 Imitation{Element::f32, reproducible, Emulation::automatic},
                                 Imitation{Element::f64, reproducible, Emulation::automatic}};

Values all_equal_to(double value) {
  return [=](std::int64_t, std::int64_t) { return value; };
}

Values diagonal_of(double value) {
  return [=](std::int64_t row, std::int64_t col) { return row == col ? value : 0; };
}

void expect_product(const verify::Subject& subject, const RealProduct& product,
                    const Values& exact) {
  const std::vector<std::uint64_t> codes = codes_of(subject, product);
  for (std::int64_t i = 0; i < std::ssize(codes); ++i) {
    const double wanted = exact(i / product.n, i % product.n);
    ASSERT_EQ(detail::decode(product.element, codes[i]),
              detail::decode(product.element, detail::encode(product.element, wanted)))
        << "at " << i / product.n << ", " << i % product.n;
  }
}

/// Compares each element of a square matrix with its mirror image.
std::int64_t count_unmirrored(const ConstMatrix& d, bool conjugates) {
  std::int64_t count = 0;
  for (const bool is_imaginary : {false, true}) {
    if (is_imaginary && !is_complex(d.element)) break;
    const ConstMatrix part = verify::part_of(d, is_imaginary);
    const double sign = is_imaginary && conjugates ? -1 : 1;
    for (std::int64_t i = 0; i < d.batch * d.rows * d.rows; ++i) {
      const std::int64_t batch = i / d.rows / d.rows;
      const std::int64_t row = i / d.rows % d.rows;
      const std::int64_t col = i % d.rows;
      if (verify::read(part, batch, row, col) !=
          sign * verify::read(transposed(part), batch, row, col))
        ++count;
    }
  }
  return count;
}

TEST_P(OnDevice, AProductWithTheIdentityIsUnchanged) {
  constexpr std::int64_t k = 1088;
  for (const Imitation& way : every_imitation) {
    SCOPED_TRACE(way.name());
    const verify::Subject subject = with(planned(*machine), way.accuracy, way.emulation);
    expect_product(subject, {way.element, 6, 6, k, diagonal_of(2049), diagonal_of(2049)},
                   diagonal_of(4198401));
    for (const Values& a : {normal_numbers(1), all_equal_to(1.1), all_equal_to(0x1p50 + 1)})
      expect_product(subject, {way.element, 6, 6, k, a, diagonal_of(1)}, a);
  }
}

/// The sizes at which the planner itself chooses to emulate.
TEST_P(OnDevice, LargeProductsPassForNativeByDefault) {
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "only a GPU emulates by default";
  const verify::Subject subject = with(planned(*machine), standard);
  expect_product(subject, {Element::f32, 1088, 1088, 1088, diagonal_of(2049), diagonal_of(2049)},
                 diagonal_of(4198401));
  const Values g = normal_numbers(1);
  expect_product(subject, {Element::f32, 2048, 2048, 2048, g, diagonal_of(1)}, g);
  for (const Values& a : {all_equal_to(1.1), all_equal_to(0x1p50 + 1)})
    expect_product(subject, {Element::f64, 4096, 4096, 4096, a, diagonal_of(1)}, a);

  const verify::TestMatrix x(*machine, {Element::f32, 2048, 2048}, g);
  verify::TestMatrix d(*machine, {Element::f32, 2048, 2048});
  gemm(machine->queue(), 1, transposed(x.on_machine()), x.on_machine(), 0, d.on_machine());
  EXPECT_EQ(count_unmirrored(d.download(), false), 0);
}

TEST_P(OnDevice, DoublesStaySymmetricWithStreamK) {
  if (device.target != "h100" && device.target != "h200")
    GTEST_SKIP() << "it names a kernel of Hopper's";
  constexpr std::int64_t side = 200;
  verify::Subject subject = with(planned(*machine), standard, Emulation::off);
  subject.kernel.name = "mma.f64-tma.128x64.sm90/stream";
  const verify::TestMatrix x(*machine, {Element::f64, side, 640}, normal_numbers(1));
  const verify::TestMatrix copy(*machine, {Element::f64, side, 640}, normal_numbers(1));
  verify::TestMatrix d(*machine, {Element::f64, side, side});
  ASSERT_THAT(plan(machine->queue(), x.on_machine(), transposed(x.on_machine()), d.on_machine(),
                   subject.options())
                  .explain(),
              testing::HasSubstr("stream-K"));
  // This launch is remembered, and must not stand for the next.
  gemm(machine->queue(), 1, x.on_machine(), transposed(copy.on_machine()), 0, d.on_machine(),
       subject.options());
  for (const double beta : {0.0, 0.3}) {
    gemm(machine->queue(), 1, x.on_machine(), transposed(x.on_machine()), beta, d.on_machine(),
         subject.options());
    EXPECT_EQ(count_unmirrored(d.download(), false), 0) << beta;
  }
}

/// Among ordinary ones, which must not hide them.
TEST_P(OnDevice, LinesThatOnlyPickANumberGiveItExactly) {
  std::mt19937_64 engine(setting("POLYGEMM_TEST_SEED", 0));
  constexpr std::int64_t side = 5;
  for (int round = 0; round < (emulated ? 1 : 6); ++round) {
    for (const Imitation& way : every_imitation) {
      const auto k = static_cast<std::int64_t>(600 + engine() % 900);
      const auto picked = static_cast<std::int64_t>(engine() % k);
      const double factor = std::ldexp(engine() % 2 == 0 ? 1 : -1, static_cast<int>(engine() % 9));
      const Values a = scattered(engine() % 1000, static_cast<int>(1 + engine() % 4));
      const Values b = [=, others = scattered(engine() % 1000)](std::int64_t row,
                                                                std::int64_t col) {
        return col != 2 ? others(row, col) : row == picked ? factor : 0;
      };
      SCOPED_TRACE(way.name() + ", round " + std::to_string(round));
      const verify::Subject subject = with(planned(*machine), way.accuracy, way.emulation);
      const auto codes = codes_of(subject, {way.element, side, side, k, a, b});
      const auto of_transposes =
          codes_of(subject, {way.element, side, side, k,
                             [&](std::int64_t row, std::int64_t col) { return b(col, row); },
                             [&](std::int64_t row, std::int64_t col) { return a(col, row); }});
      for (std::int64_t row = 0; row < side; ++row) {
        const std::uint64_t exact = detail::encode(way.element, factor * a(row, picked));
        EXPECT_EQ(codes[row * side + 2], exact);
        EXPECT_EQ(of_transposes[2 * side + row], exact);
      }
    }
  }
}

TEST_P(OnDevice, IntegersWhoseMagnitudesFitTheSignificandMultiplyExactly) {
  std::mt19937_64 engine(setting("POLYGEMM_TEST_SEED", 0));
  constexpr std::int64_t k = 1024;
  for (int round = 0; round < (emulated ? 2 : 12); ++round) {
    for (const Imitation& way : every_imitation) {
      // One in 2^gap_bits of A is not zero, and the other bits are shared out between A and B.
      const auto gap_bits = std::array{10, 0, 9, 5}.at(round % 4);
      const int spare_bits = (way.element == Element::f64 ? 53 : 24) - 10 + gap_bits;
      const int a_bits =
          std::array{spare_bits / 2, spare_bits, static_cast<int>(engine() % spare_bits)}.at(round %
                                                                                             3);
      const auto integers = [&](int bits, std::int64_t gap) -> Values {
        return [=, draw = scattered(engine() % 1000, 1)](std::int64_t row, std::int64_t col) {
          return col % gap != 0 ? 0 : std::round(std::ldexp(draw(row, col), bits - 1));
        };
      };
      const Values a = integers(a_bits, std::int64_t{1} << gap_bits);
      const Values b = integers(spare_bits - a_bits, 1);
      SCOPED_TRACE(way.name() + ", round " + std::to_string(round));
      expect_product(with(planned(*machine), way.accuracy, way.emulation),
                     {way.element, 4, 5, k, a, b}, [&](std::int64_t row, std::int64_t col) {
                       double sum = 0;
                       for (std::int64_t i = 0; i < k; ++i) sum += a(row, i) * b(i, col);
                       return sum;
                     });
    }
  }
}

TEST_P(OnDevice, OnRealMatricesEmulationErrsAtMostTwiceAsMuchAsTheNativeProduct) {
  constexpr std::int64_t lattice = 9;
  constexpr std::int64_t k = lattice * lattice * lattice;
  // Rows and columns from all over the matrix, which meet on its diagonal.
  const std::int64_t side = emulated ? 8 : 24;
  const std::int64_t step = (k - 1) / (side - 1);
  // A BLAS sums in blocks, so the yardstick is one chain of multiply-adds, as a GPU's is.
  const auto host = verify::open_machine(verify::find_device("systolic"));
  const verify::Subject yardstick{*host, planned(*host).kernel, "systolic", "h100", Emulation::off};
  static const auto families = matrix_families(lattice, setting("POLYGEMM_TEST_SEED", 0));
  for (const MatrixFamily& family : families) {
    for (const Imitation& way : every_imitation) {
      if (emulated && way.accuracy != standard) continue;
      verify::Trial trial{.m = side, .n = side, .k = k, .data = verify::Data::random};
      trial.a.stored = trial.b.stored = Format{trial.output = way.element};
      trial.a.values = [&](std::int64_t row, std::int64_t col) {
        return family.a(row * step, col);
      };
      trial.b.values = [&](std::int64_t row, std::int64_t col) {
        return family.b(row, col * step);
      };
      const verify::Subject subject = with(planned(*machine), way.accuracy, way.emulation);
      const double native =
          std::max(run(yardstick, trial).worst_error,
                   run(with(subject, standard, Emulation::off), trial).worst_error);
      const double one_rounding = way.element == Element::f64 ? 0x1p-53 : 0x1p-24;
      EXPECT_LE(run(subject, trial).worst_error, std::max(2 * native, one_rounding))
          << family.name << ", " << way.name();
    }
  }
}

TEST_P(OnDevice, AViewTimesItsOwnTransposeOrAdjointIsItsOwnMirrorImage) {
  constexpr std::int64_t side = 19;
  const auto check = [&](Element element, const verify::Subject& subject, bool conjugates) {
    SCOPED_TRACE(std::string(name(element)) + (conjugates ? " by its adjoint" : ""));
    const verify::TestMatrix x(*machine, {element, 700, side, 2}, one_after_another(5));
    const Operand turned = conjugates ? adjoint(x.on_machine()) : transposed(x.on_machine());
    verify::TestMatrix d(*machine, {element, side, side, 2, verify::Layout::left});
    // The second call updates a C that is symmetric already.
    for (const double beta : {0.0, 0.3}) {
      gemm(machine->queue(), -0.7, turned, x.on_machine(), beta, d.on_machine(), subject.options());
      EXPECT_EQ(count_unmirrored(d.download(), conjugates), 0) << beta;
    }
    verify::TestMatrix c(*machine, {element, side, side, 2}, one_after_another(6));
    gemm(machine->queue(), 1, turned, x.on_machine(), 1, c.on_machine(), subject.options());
    EXPECT_GE(count_unmirrored(c.download(), conjugates), side * (side - 1));
  };
  for (const Imitation& way : every_imitation) {
    SCOPED_TRACE(way.name());
    const verify::Subject subject = with(planned(*machine), way.accuracy, way.emulation);
    check(way.element, subject, false);
    if (!emulated) check(way.element == Element::f64 ? Element::c64 : Element::c32, subject, true);
  }
  const verify::Subject native = with(planned(*machine), standard, Emulation::off);
  for (const Element element : {Element::f32, Element::f64, Element::c32, Element::c64})
    check(element, native, false);
  check(Element::c64, native, true);
}

TEST_P(OnDevice, AListTimesItsOwnTransposesIsSymmetric) {
  constexpr std::int64_t side = 19;
  constexpr std::int64_t k = 300;
  const verify::TestMatrix x(*machine, {Element::c32, side, k}, one_after_another(5));
  verify::TestMatrix d(*machine, {Element::c32, side, side});
  const verify::Memory list = machine->allocate(sizeof(void*));
  ConstMatrix shape = x.on_machine();
  machine->copy(list.get(), static_cast<const void*>(&shape.data), sizeof(void*));
  const auto* const pointers = reinterpret_cast<const void* const*>(list.get());
  shape.data = nullptr;
  gemm(machine->queue(), 1, ConstBatch(pointers, shape), ConstBatch(pointers, transposed(shape)), 0,
       Batch(d.on_machine()), planned(*machine).options());
  EXPECT_EQ(count_unmirrored(d.download(), false), 0);
}

TEST_P(OnDevice, AProductThatIsStagedInPanelsIsSymmetric) {
  if (machine->queue().platform == Platform::host) GTEST_SKIP() << "it works on host memory";
  constexpr std::int64_t side = 1500;
  const auto host = verify::open_machine(verify::find_device("systolic"));
  const verify::TestMatrix x(*host, {Element::f32, side, 700}, one_after_another(5));
  verify::TestMatrix d(*host, {Element::f32, side, side});
  const Options options{
      .workspace = {.bytes = 16 << 20}, .backend = device.backend, .emulation = Emulation::parts};
  for (const double beta : {0.0, 0.3}) {
    gemm(Queue::host(), 1, x.on_machine(), transposed(x.on_machine()), beta, d.on_machine(),
         options);
    EXPECT_EQ(count_unmirrored(d.download(), false), 0) << beta;
  }
}

}  // namespace
}  // namespace polygemm::test
