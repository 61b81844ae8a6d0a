// Operands that keep their residues from one product to the next.
#include <cmath>

#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

using testing::HasSubstr;
using verify::Layout;

class KeptOnDevice : public OnDevice {
 protected:
  static constexpr std::int64_t m = 37;
  static constexpr std::int64_t n = 22;
  static constexpr std::int64_t k = 403;

  Operand kept(Operand operand, KAxis axis, const Accuracy& accuracy = standard) {
    operand.k_axis = axis;
    const WithResidues options{accuracy, emulated ? device.backend : ""};
    memories_.push_back(machine->allocate(residue_bytes(operand, options)));
    return keep_residues(machine->queue(), operand, memories_.back().get(), options);
  }

  [[nodiscard]] Options options_at(const Accuracy& accuracy = standard) const {
    return with(planned(*machine), accuracy, Emulation::residues).options();
  }

  [[nodiscard]] std::vector<std::byte> product(const Operand& a, const Operand& b,
                                               const Options& options,
                                               Layout layout = Layout::right) const {
    verify::TestMatrix d(*machine, {a.values.element, a.values.rows, b.values.cols, 1, layout});
    gemm(machine->queue(), 0.3, a, b, 0, d.on_machine(), options);
    d.download();
    return d.bytes();
  }

 private:
  std::vector<verify::Memory> memories_;
};

TEST_P(KeptOnDevice, ResiduesGiveTheBitsOfThePlainOperand) {
  for (const Element element : {Element::f64, Element::c64}) {
    for (const Accuracy& accuracy : {standard, normwise(1e-9), reproducible}) {
      if ((element == Element::c64 && accuracy == reproducible) ||
          (emulated && accuracy != standard))
        continue;
      // The wider spread takes spare moduli.
      for (const int binades : {2, 12}) {
        SCOPED_TRACE(name(element) + (" " + to_string(accuracy)) + " " + std::to_string(binades));
        const verify::TestMatrix a(*machine, {element, m, k, 1, Layout::left},
                                   one_after_another(1, binades));
        const verify::TestMatrix b(*machine, {element, k, n}, one_after_another(2, binades));
        const Operand given_a = conjugated(a.on_machine());
        const Operand kept_a = kept(given_a, KAxis::along_rows, accuracy);
        const Operand kept_b = kept(b.on_machine(), KAxis::down_columns, accuracy);
        Options options = options_at(accuracy);
        const auto wanted = product(given_a, b.on_machine(), options);
        EXPECT_EQ(product(kept_a, kept_b, options), wanted);
        if (emulated) continue;
        EXPECT_EQ(product(given_a, kept_b, options), wanted);
        EXPECT_EQ(product(kept_a, kept_b, options, Layout::left),
                  product(given_a, b.on_machine(), options, Layout::left));
        options.workspace.bytes = 200'000;
        EXPECT_EQ(product(kept_a, kept_b, options), wanted);
      }
    }
  }
}

TEST_P(KeptOnDevice, ResiduesAreReadWhereTheyFitAndIgnoredElsewhere) {
  if (emulated) GTEST_SKIP() << "the emulator would take minutes";
  const verify::TestMatrix a(*machine, {Element::c64, k, k}, one_after_another(1));
  const verify::TestMatrix b(*machine, {Element::c64, k, n}, one_after_another(2));
  const Operand plain = a.on_machine();
  const Operand spoilt = kept(plain, KAxis::along_rows);
  const std::vector<std::byte> zeros(k);
  wait(machine->queue());
  machine->copy(const_cast<void*>(spoilt.residues.planes.data), zeros.data(), zeros.size());
  EXPECT_NE(product(spoilt, b.on_machine(), options_at()),
            product(plain, b.on_machine(), options_at()));
  for (const Accuracy& other : {normwise(), tolerance(1e-6)})
    EXPECT_EQ(product(spoilt, b.on_machine(), options_at(other)),
              product(plain, b.on_machine(), options_at(other)));
  for (const auto& [turned, wanted] :
       {std::pair{transposed(spoilt), transposed(plain)}, {conjugated(spoilt), conjugated(plain)}})
    EXPECT_EQ(product(turned, b.on_machine(), options_at()),
              product(wanted, b.on_machine(), options_at()));
  Operand moved = spoilt;
  moved.values = plain.values;
  EXPECT_EQ(product(moved, b.on_machine(), options_at()),
            product(plain, b.on_machine(), options_at()));
  moved.values = transposed(spoilt.values);
  EXPECT_EQ(product(moved, b.on_machine(), options_at()),
            product(transposed(plain), b.on_machine(), options_at()));
  const ConstMatrix d = described(Element::c64, k, n);
  EXPECT_THAT(plan(machine->queue(), spoilt, b.on_machine(), d, options_at()).explain(),
              HasSubstr("one operand has its own kept"));
}

TEST_P(KeptOnDevice, ARowThatIsNotFiniteStillGoesToTheNativeKernel) {
  const verify::TestMatrix a(*machine, {Element::f64, m, k}, with_one(scattered(1), 3, 77, NAN));
  const verify::TestMatrix b(*machine, {Element::f64, k, n}, scattered(2));
  const Operand kept_a = kept(a.on_machine(), KAxis::along_rows);
  const EmulationCounts counts =
      counted([&] { std::ignore = product(kept_a, b.on_machine(), options_at()); });
  EXPECT_EQ(counts[EmulationOutcome::out_of_range].products, 1U);
}

TEST_P(KeptOnDevice, ARotationIsKeptToo) {
  const verify::TestMatrix a(*machine, {Element::f64, 5, 320}, scattered(1));
  const verify::TestMatrix b(*machine, {Element::f64, 320, 6}, scattered(2));
  Operand rotated_a = a.on_machine();
  Operand rotated_b = b.on_machine();
  rotated_a.rotation = rotated_b.rotation = {16, 1};
  const Operand kept_a = kept(rotated_a, KAxis::along_rows);
  EXPECT_EQ(product(kept_a, rotated_b, options_at()), product(rotated_a, rotated_b, options_at()));
  EXPECT_THROW(std::ignore = product(kept_a, b.on_machine(), options_at()), Error);
}

TEST(KeptResidues, AreRefusedWhereNoProductCouldUseThem) {
  const ConstMatrix doubles = described(Element::f64, 8, 300);
  EXPECT_THAT([] { residue_bytes(described(Element::f32, 8, 300)); },
              is_refused("only of f64 and c64"));
  EXPECT_THAT([&] { residue_bytes(doubles.batched(2, 2400)); }, is_refused("only of one matrix"));
  EXPECT_THAT([&] { residue_bytes(doubles, {pedantic}); }, is_refused("no use for kept residues"));
  std::vector<double> values(2400);
  EXPECT_THROW(keep_residues(Queue::host(), row_major(values.data(), 8, 300), nullptr), Error);
}

INSTANTIATE_TEST_SUITE_P(Backends, KeptOnDevice,
                         testing::Values("cpu", "sm_90", "cuda", "hip", "gfx942"),
                         [](const auto& backend) { return backend.param; });

}  // namespace
}  // namespace polygemm::test
