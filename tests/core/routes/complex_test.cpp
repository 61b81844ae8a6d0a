// Complex products, on every backend and at every level.
#include <complex>

#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

using verify::Data;
using verify::Layout;
using verify::Spacing;
using verify::Trial;

Trial complex_trial(const Format& format, std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.m = m,
          .n = n,
          .k = k,
          .a = {.stored = format},
          .b = {.stored = format},
          .output = format.element};
}

TEST_P(OnDevice, ComplexProductsTakeEveryLayoutConjugationAndFactor) {
  constexpr std::array each_layout{Layout::right, Layout::left, Layout::strided};
  for (int index = 0; index < 27; ++index) {
    Trial trial = complex_trial(index % 2 == 0 ? c64 : c32, 13, 19, 21);
    trial.a.layout = each_layout.at(index % 3);
    trial.b.layout = each_layout.at(index / 3 % 3);
    trial.d_layout = each_layout.at(index / 9);
    trial.a.is_conjugated = index / 2 % 2 == 1;
    trial.b.is_conjugated = index / 4 % 2 == 1;
    trial.alpha = {2, index % 5 == 0 ? -3.0 : 0};
    trial.beta = {index % 4 == 0 ? 0.0 : -1, index % 7 == 0 ? 2.0 : 0};
    if (index % 5 == 1) trial.c_layout = each_layout.at(index / 5 % 3);
    trial.spacing = static_cast<Spacing>(index / 2 % 3);
    trial.batch = 1 + index % 4 / 3;
    trial.a.serves_whole_batch = index % 8 == 3;
    EXPECT_NO_THROW(run(planned(*machine), trial));
  }
}

TEST_P(OnDevice, ComplexProductsKeepEveryLevel) {
  const verify::Subject any = planned(*machine);
  for (const Format& format : {c32, c64}) {
    for (const verify::Subject& subject :
         {with(any, pedantic), with(any, standard), with(any, fast), with(any, reproducible),
          with(any, tolerance(1e-3)), with(any, standard, Emulation::residues),
          with(any, format == c32 ? standard : tolerance(1e-2), Emulation::parts)}) {
      Trial trial = complex_trial(format, 11, 9, 350);
      trial.data = Data::random;
      trial.a.is_conjugated = true;
      trial.beta = 0.4;
      EXPECT_NO_THROW(run(subject, trial));
      trial.alpha = {0.3, -1.1};
      trial.d_layout = Layout::left;
      // This takes an emulation to its fallback.
      trial.b.values = with_one(one_after_another(2), 5, 3, HUGE_VAL);
      if (format == c64) trial.b.values = with_one(one_after_another(2), 5, 3, 0x1p-1060);
      EXPECT_NO_THROW(run(subject, trial));
    }
  }
}

/// The trial must be right, and by residues alone.
void expect_residues(const verify::Subject& subject, const Trial& trial) {
  const EmulationCounts counts = counted([&] { EXPECT_NO_THROW(run(subject, trial)); });
  EXPECT_EQ(counts[EmulationOutcome::emulated].elements, trial.batch * trial.m * trial.n);
}

TEST_P(OnDevice, ComplexResiduesTakeEveryLayoutConjugationAndPartner) {
  constexpr std::array each_layout{Layout::right, Layout::left, Layout::strided};
  for (int index = 0; index < 27; index += emulated ? 5 : 1) {
    SCOPED_TRACE(index);
    const Format format = index % 2 == 0 ? c64 : c32;
    Trial trial = complex_trial(format, 7, 9 + index % 4, 150 + index);
    trial.data = index % 6 == 5 ? Data::exact : Data::random;
    trial.a.layout = each_layout.at(index % 3);
    trial.b.layout = each_layout.at(index / 3 % 3);
    trial.d_layout = each_layout.at(index / 9);
    trial.a.is_conjugated = index / 2 % 2 == 1;
    trial.b.is_conjugated = index / 4 % 2 == 1;
    if (index % 7 == 3) trial.a = {.stored = Format{component_of(format.element)}};
    if (index % 7 == 6) trial.b = {.stored = Format{component_of(format.element)}};
    trial.alpha = {2, index % 5 == 0 ? -3.0 : 0};
    trial.beta = {index % 4 == 0 ? 0.0 : -1, index % 7 == 0 ? 2.0 : 0};
    trial.spacing = static_cast<Spacing>(index / 2 % 3);
    trial.batch = 1 + index % 4 / 3;
    trial.b.serves_whole_batch = index % 8 == 3;
    expect_residues(with(planned(*machine), normwise(), Emulation::residues), trial);
  }
}

/// Equal numbers bring a part of a sum as near as it can be to half the product of the moduli.
TEST_P(OnDevice, ComplexResiduesDoNotWrapWithAnyCountOfModuli) {
  for (int step = 0; step < 32; step += emulated ? 7 : 1) {
    Trial trial = complex_trial(c64, 2, 3, 64);
    trial.data = Data::random;
    trial.a.values = trial.b.values = [=](std::int64_t row, std::int64_t col) {
      return std::exp2(step / 7.0) * ((row + col) % 2 == 0 ? 1 : -1);
    };
    // This moves the large sum between the real and the imaginary part.
    trial.a.is_conjugated = step % 2 == 0;
    const Accuracy accuracy = normwise(std::exp2(-1.45 * step - 2));
    SCOPED_TRACE(to_string(accuracy));
    expect_residues(with(planned(*machine), accuracy, Emulation::residues), trial);
  }
}

TEST_P(OnDevice, ComplexResiduesTakeSpareModuliAndKeepTheirBitsInSmallerPanels) {
  Trial trial = complex_trial(c64, 19, 23, 350);
  trial.data = Data::random;
  trial.beta = {0.5, 1};
  trial.a.values = [next = one_after_another(1)](std::int64_t row, std::int64_t col) {
    return col == 0 ? 0x1p12 : next(row, col);
  };
  trial.b.values = [next = one_after_another(2)](std::int64_t row, std::int64_t col) {
    return row == 0 ? 0 : next(row, col);
  };
  verify::Subject subject = with(planned(*machine), standard, Emulation::residues);
  expect_residues(subject, trial);
  const verify::Outcome usual = run(subject, trial);
  EXPECT_LT(usual.worst_error, 0x1p-50);
  subject.workspace_limit_bytes = 300'000;
  EXPECT_TRUE(run(subject, trial).bytes == usual.bytes);
}

TEST_P(OnDevice, ComplexSumsTooLongForAnI32AreTakenInRuns) {
  if (emulated) GTEST_SKIP() << "the emulator would take minutes";
  Trial trial = complex_trial(c32, 2, 3, 140001);
  trial.a.values = trial.b.values = [](std::int64_t row, std::int64_t col) {
    return 1 + static_cast<double>((row + col) % 3 == 0);
  };
  expect_residues(with(planned(*machine), normwise(), Emulation::residues), trial);
}

TEST_P(OnDevice, ComplexOperandsMixWithOthersAndAreRounded) {
  Trial trial = complex_trial(c64, 10, 12, 30);
  trial.data = Data::random;
  trial.beta = {0, 1};
  trial.c_layout = Layout::right;
  trial.c_element = Element::c32;
  for (const verify::TrialOperand& other : {verify::TrialOperand{.stored = f64},
                                            {.stored = c32},
                                            {.stored = i8},
                                            {.stored = c64, .named = c32},
                                            {.stored = f64, .named = c32},
                                            {.stored = c32, .named = bf16}}) {
    trial.a = other;
    trial.b = {.stored = c64, .named = other.named};
    EXPECT_NO_THROW(run(planned(*machine), trial));
    std::swap(trial.a, trial.b);
    EXPECT_NO_THROW(run(planned(*machine), trial));
  }
}

TEST_P(OnDevice, AComplexProductOfNothingScalesC) {
  Trial trial = complex_trial(c32, 5, 7, 0);
  trial.beta = {1, -2};
  EXPECT_NO_THROW(run(planned(*machine), trial));
  trial.k = 4;
  trial.alpha = 0;
  trial.a.values = [](std::int64_t, std::int64_t) { return NAN; };
  EXPECT_NO_THROW(run(planned(*machine), trial));
}

TEST_P(OnDevice, ComplexPanelsFitTheWorkspaceAndHostMatricesAreStaged) {
  const auto host = verify::open_machine(verify::find_device("systolic"));
  verify::Subject subject = planned(*host);
  subject.workspace_limit_bytes = 12000;
  for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
    Trial trial = complex_trial(c64, 23, 37, 20);
    trial.beta = 1;
    trial.a.layout = trial.d_layout = layout;
    EXPECT_NO_THROW(run(subject, trial));
  }
}

TEST(Complex, StandardNumbersMultiplyAsWritten) {
  using namespace std::complex_literals;
  const std::array a{1.0 + 2i, 3.0 - 1i};
  const std::array b{2.0 + 1i, -1i};
  std::complex<double> d = 1;
  gemm(Queue::host(), 1i, adjoint(row_major(a.data(), 2, 1)), row_major(b.data(), 2, 1), 2,
       row_major(&d, 1, 1));
  EXPECT_EQ(d, 1i * (std::conj(a[0]) * b[0] + std::conj(a[1]) * b[1]) + 2.0);
}

TEST(Complex, NoImaginaryPartIsDroppedInSilence) {
  std::complex<float> z;
  float x = 1;
  float y = 0;
  const auto call = [](Scalar alpha, const Matrix& a, const Matrix& d,
                       const Options& options = {}) {
    return [=] { gemm(Queue::host(), alpha, a, a, 0, d, options); };
  };
  const Matrix complex = row_major(&z, 1, 1);
  EXPECT_THAT(call(1, complex, row_major(&y, 1, 1)), is_rejected("A is complex, but D is f32"));
  EXPECT_THAT(call({1, 1}, row_major(&x, 1, 1), row_major(&y, 1, 1)),
              is_rejected("alpha is complex"));
  EXPECT_THAT(call(1, row_major(&x, 1, 1), complex), is_rejected("A and B are real"));
  EXPECT_THAT(call(1, complex, complex, {.operands = mxfp8}), is_refused("takes no scales"));
  EXPECT_THAT([&] { dequantize(Queue::host(), complex, row_major(&y, 1, 1)); },
              is_refused("complex"));
}

}  // namespace
}  // namespace polygemm::test
