// 2:4 sparsity: the layout, pruning, validation and products.
#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <vector>

#include "tests/support/emulated_products.hpp"
#include "verify/oracle.hpp"

namespace polygemm::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using verify::Layout;
using verify::TestMatrix;

/// Guarded storage for a sparse matrix with K along its rows.
class SparseMatrix {
 public:
  SparseMatrix(const verify::Machine& machine, const Format& format, const ConstMatrix& dense,
               Layout layout = Layout::right)
      : operand(preferred_layout(format, dense.rows, dense.cols, dense.batch)),
        kept(machine, spec_of(operand.compressed.kept, layout)),
        positions(machine, spec_of(operand.compressed.positions, layout)) {
    operand.compressed = {kept.on_machine(), positions.on_machine()};
    if (format.scaled())
      operand.scales = scales_.emplace(machine, spec_of(operand.scales, layout)).on_machine();
  }

  MutableOperand operand;
  TestMatrix kept;
  TestMatrix positions;

 private:
  static verify::MatrixSpec spec_of(const Matrix& matrix, Layout layout) {
    return {matrix.element, matrix.rows, matrix.cols, matrix.batch, layout};
  }

  std::optional<TestMatrix> scales_;
};

Values listed(const std::vector<double>& row) {
  return [row](std::int64_t, std::int64_t col) { return row.at(col); };
}

std::vector<double> first_row(TestMatrix& matrix) {
  const ConstMatrix held = matrix.download();
  EXPECT_TRUE(matrix.guards_intact());
  std::vector<double> row(held.cols);
  for (std::int64_t col = 0; col < held.cols; ++col) row[col] = verify::read(held, 0, 0, col);
  return row;
}

QuantizeOptions converting_on(const verify::Subject& subject) {
  return {.backend = subject.options().backend};
}

TEST_P(OnDevice, SparseGroupsWithOneNonZeroOrNoneGetSoundPositions) {
  const std::vector<double> row{0, 0, 0, 0, 0, 0, 0, 5, 0, 6, 0, 0, 0, 0, 7, -8, 9};
  const QuantizeOptions options = converting_on(planned(*machine));
  const TestMatrix dense(*machine, {Element::f16, 1, 17}, listed(row));
  SparseMatrix sparse(*machine, f16.two_of_four(), dense.on_machine());
  validate_sparsity(machine->queue(), dense.on_machine(), options.backend);
  quantize(machine->queue(), dense.on_machine(), sparse.operand, options);
  validate_sparsity(machine->queue(), sparse.operand, options.backend);
  EXPECT_THAT(first_row(sparse.kept), ElementsAre(0, 0, 0, 5, 0, 6, 7, -8, 9, 0));
  EXPECT_THAT(first_row(sparse.positions), ElementsAre(0xc4, 0xe4, 0x44));
  TestMatrix back(*machine, {Element::f32, 1, 17});
  quantize(machine->queue(), sparse.operand, back.on_machine(), options);
  EXPECT_EQ(first_row(back), row);
}

TEST_P(OnDevice, PruningRanksBeforeItRoundsAndKeepsNan) {
  const TestMatrix dense(*machine, {Element::f32, 1, 12},
                         listed({1, 1.01, -1.02, 1.03, 2, -2, 2, 2, 9, 8, 7, NAN}));
  SparseMatrix sparse(*machine, e4m3.two_of_four(), dense.on_machine());
  const verify::Memory counted = machine->allocate(sizeof(Statistics));
  QuantizeOptions options = converting_on(planned(*machine));
  options.statistics = reinterpret_cast<Statistics*>(counted.get());
  quantize(machine->queue(), dense.on_machine(), sparse.operand, options);
  EXPECT_THAT(first_row(sparse.kept), ElementsAre(-1, 1, 2, -2, 9, testing::IsNan()));
  EXPECT_THAT(first_row(sparse.positions), ElementsAre(0x4e, 0x4c));
  Statistics statistics;
  machine->copy(&statistics, counted.get(), sizeof statistics);
  EXPECT_EQ(statistics.zeroed, 6);
}

TEST_P(OnDevice, ValidationNamesTheFirstGroupThatIsNotTwoOfFour) {
  const std::string backend = planned(*machine).options().backend;
  const TestMatrix dense(*machine, {Element::bf16, 3, 2051}, [](std::int64_t row, std::int64_t k) {
    return k % 2 == 0 || (row > 0 && k == 2049) ? 1.0 : 0.0;
  });
  Operand operand = dense.on_machine();
  const auto validate = [&] { validate_sparsity(machine->queue(), operand, backend); };
  EXPECT_THAT(validate, is_rejected("non-zeros at row 1, columns 2048 to 2050"));
  operand.k_axis = KAxis::along_rows;
  operand = transposed(operand);
  EXPECT_THAT(validate, is_rejected("non-zeros at column 1, rows 2048 to 2050"));

  const TestMatrix kept(*machine, {Element::f32, 1, 4}, listed({1, 2, 3, 4}));
  const TestMatrix positions(*machine, {Element::u8, 1, 1}, listed({0x5d}));
  operand = preferred_layout(f32.two_of_four(), 1, 8);
  operand.compressed = {kept.on_machine(), positions.on_machine()};
  EXPECT_THAT(validate, is_rejected("positions at row 0, columns 4 to 7"));
  TestMatrix back(*machine, {Element::f32, 1, 8});
  quantize(machine->queue(), operand, back.on_machine(), {.backend = backend});
  const auto not_a_number = testing::IsNan();
  EXPECT_THAT(first_row(back),
              ElementsAre(0, 1, 0, 2, not_a_number, not_a_number, not_a_number, not_a_number));
}

TEST_P(OnDevice, EitherOperandMayBeSparseAsStoredOrOnTheWayIn) {
  constexpr std::int64_t k = 37;
  const Values values = [next = scattered(1, 4)](std::int64_t row, std::int64_t col) {
    return 50 * next(row, col);
  };
  TestMatrix weights(*machine, {Element::f32, 9, k, 2, Layout::left}, values);
  TestMatrix other(*machine, {Element::f32, 5, k}, values);
  const verify::Subject subject = planned(*machine);
  for (const Format& dense : {f16, bf16, e4m3.per_row(), i8, mxfp8}) {
    SCOPED_TRACE(to_string(dense));
    const SparseMatrix sparse(*machine, dense.two_of_four(), weights.on_machine(), Layout::strided);
    quantize(machine->queue(), weights.on_machine(), sparse.operand, converting_on(subject));
    for (const bool is_a : {true, false}) {
      Options options = subject.options();
      options.operands = dense;
      (is_a ? options.a_format : options.b_format) = dense.two_of_four();
      const auto operands = [&](const Operand& own, const Operand& second) {
        return is_a ? std::pair{own, transposed(second)} : std::pair{second, transposed(own)};
      };
      for (const Operand& given : {Operand(sparse.operand), Operand(weights.on_machine())}) {
        TestMatrix d(*machine, {Element::f32, is_a ? 9 : 5, is_a ? 5 : 9, 2});
        const auto [a, b] = operands(given, other.on_machine());
        gemm(machine->queue(), 1, a, b, 0, d.on_machine(), options);
        const auto [true_a, true_b] = operands(weights.original(), other.original());
        const verify::Verdict verdict =
            verify::judge({1, true_a, true_b, 0, {}, d.download()},
                          plan(machine->queue(), a, b, d.on_machine(), options), {});
        EXPECT_TRUE(verdict.passed()) << verdict.first_failure;
        EXPECT_TRUE(d.guards_intact());
      }
    }
  }
  EXPECT_TRUE(weights.unchanged());
}

/// Small integers, so that the product is exact.
void expect_exact_product(const verify::Subject& subject, Layout layout, bool is_a) {
  const verify::Machine& machine = subject.machine;
  const Format format = subject.native();
  constexpr std::int64_t rows = 37;
  constexpr std::int64_t others = 21;
  // It ends inside a group, and inside a word of positions.
  const std::int64_t k = subject.kernel.tile_k + 42;
  const Values values = [next = scattered(1)](std::int64_t row, std::int64_t col) {
    return std::round(3 * next(row, col));
  };
  TestMatrix weights(machine, {format.element, rows, k, 2}, values);
  TestMatrix other(machine, {format.element, others, k}, values);
  const SparseMatrix sparse(machine, format.two_of_four(), weights.on_machine(), layout);
  quantize(machine.queue(), weights.on_machine(), sparse.operand, converting_on(subject));
  TestMatrix pruned(machine, {Element::f32, rows, k, 2});
  quantize(machine.queue(), sparse.operand, pruned.on_machine(), converting_on(subject));

  Options options = subject.options();
  options.a_format.reset();
  TestMatrix d(machine, {Element::f32, is_a ? rows : others, is_a ? others : rows, 2});
  const Operand a = is_a ? Operand(sparse.operand) : other.on_machine();
  const Operand b = transposed(is_a ? other.on_machine() : Operand(sparse.operand));
  EXPECT_THAT(plan(machine.queue(), a, b, d.on_machine(), options).steps,
              testing::Each(testing::Not(HasSubstr("expand"))));
  gemm(machine.queue(), 1, a, b, 0, d.on_machine(), options);
  const ConstMatrix sums = is_a ? d.download() : transposed(d.download());
  const ConstMatrix dense = pruned.download();
  for (std::int64_t index = 0; index < 2 * rows * others; ++index) {
    const std::int64_t batch = index / (rows * others);
    const std::int64_t row = index / others % rows;
    const std::int64_t other_row = index % others;
    double sum = 0;
    for (std::int64_t term = 0; term < k; ++term)
      sum += verify::read(dense, batch, row, term) *
             verify::read(other.original(), 0, other_row, term);
    ASSERT_EQ(verify::read(sums, batch, row, other_row), sum)
        << batch << ", " << row << ", " << other_row;
  }
  EXPECT_TRUE(d.guards_intact());
}

TEST_P(OnDevice, EachSparseKernelTakesAStoredOperandOnEitherSideInAnyLayout) {
  int tested = 0;
  for (const KernelInfo& kernel : inventory().kernels) {
    if (!kernel.takes_sparse || std::ranges::count(kernel.targets, device.target) == 0) continue;
    verify::Subject subject = planned(*machine);
    subject.kernel = kernel;
    for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
      for (const bool is_a : {true, false}) {
        SCOPED_TRACE(testing::Message() << kernel.name << ", layout " << static_cast<int>(layout)
                                        << (is_a ? ", A" : ", B"));
        expect_exact_product(subject, layout, is_a);
      }
    }
    ++tested;
  }
  if (tested == 0) GTEST_SKIP() << device.target << " has no sparse instruction";
}

class Sparse : public testing::Test {
 protected:
  std::array<float, 8> a{1, -4, 3, 2, 5, 5, -5, 1};
  std::array<float, 8> b{1, 1, 1, 1, 1, 1, 1, 1};
  float d = 0;
  Options options{.a_format = f32.two_of_four()};

  void multiply(const Operand& first) {
    gemm(Queue::host(), 1, first, row_major(b.data(), 8, 1), 0, row_major(&d, 1, 1), options);
  }
};

TEST_F(Sparse, ProductsKeepToTheWorkspaceThatTheirPlanNames) {
  const Operand first = row_major(a.data(), 1, 8);
  const Plan chosen =
      plan(Queue::host(), first, row_major(b.data(), 8, 1), described(Element::f32, 1, 1), options);
  EXPECT_THAT(chosen.steps.front(), HasSubstr("prune A"));
  EXPECT_THAT(chosen.warnings, testing::Contains(HasSubstr("dense")));
  alignas(256) std::array<float, 1024> lent{};
  ASSERT_LE(chosen.workspace_bytes, sizeof lent);
  options.workspace = {lent.data(), chosen.workspace_bytes};
  multiply(first);
  EXPECT_EQ(d, 9);
  EXPECT_EQ(lent[1], -4);
  options.workspace.bytes = 16;
  EXPECT_THAT([&] { multiply(first); }, is_refused("the copies of the sparse operands need"));
}

TEST_F(Sparse, ProductsTakeAnEpilogue) {
  const float bias = 100;
  options.epilogue.row_bias = ConstVector(&bias, 1);
  multiply(row_major(a.data(), 1, 8));
  EXPECT_EQ(d, 109);
}

TEST_F(Sparse, OperandsThatDoNotFitTheirFormatAreRejected) {
  Operand operand = preferred_layout(f32.two_of_four(), 1, 8);
  const auto call = [&] { multiply(operand); };
  operand.compressed.kept.data = a.data();
  EXPECT_THAT(call, is_rejected("the position matrix of A is 1x1, but its pointer is null"));
  operand.compressed.positions.data = &d;
  EXPECT_THAT(call, is_rejected("D overlaps the position matrix of A"));
  operand.compressed.kept.cols = 8;
  EXPECT_THAT(call, is_rejected("needs 1x4 f32 kept values, but has 1x8"));
  operand.values.data = a.data();
  EXPECT_THAT(call, is_rejected("points to dense values"));
  EXPECT_THAT([] { preferred_layout(c32.two_of_four(), 1, 8); }, is_refused("complex"));
  EXPECT_THAT([] { preferred_layout(i8.per_block(1, 6).two_of_four(), 1, 8); },
              is_refused("multiple of four"));
}

TEST_F(Sparse, FormatsAreRefusedForOutputsAndForGroupsOnAGpu) {
  const ConstMatrix square = described(Element::f32, 8, 8);
  EXPECT_THAT(
      [&] { plan(Queue::host(), square, square, preferred_layout(f16.two_of_four(), 8, 8)); },
      is_refused("only A and B"));
  const Group<float> group{1, 1, 8, {a.data(), 8, 1}, {b.data(), 1, 1}, {&d, 1, 1}};
  Options on_a_gpu = options;
  on_a_gpu.target = "h100";
  EXPECT_THAT([&] { plan(Queue::host(), groups(&group, 1), on_a_gpu); },
              is_refused("only A and B"));
  gemm(Queue::host(), 1, row_major(a.data(), 1, 8), row_major(b.data(), 8, 1), 0,
       row_major(&d, 1, 1), options);
  const float pruned = std::exchange(d, 0);
  gemm(Queue::host(), 1, groups(&group, 1), 0, options);
  EXPECT_EQ(d, pruned);
}

}  // namespace
}  // namespace polygemm::test
