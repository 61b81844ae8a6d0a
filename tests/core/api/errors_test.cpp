// Bad calls get a clear error, and leave D as it was.
#include <vector>

#include "tests/support/support.hpp"

namespace polygemm::test {
namespace {

class BadCall : public testing::Test {
 protected:
  void TearDown() override { EXPECT_THAT(storage, testing::Each(7)); }

  auto call() {
    return [this] { gemm(Queue::host(), alpha, a, b, beta, c, d, options); };
  }

  std::vector<float> storage = std::vector<float>(512, 7);
  double alpha = 1;
  double beta = 1;
  Operand a = row_major(storage.data(), 4, 6);
  Operand b = row_major(&storage[100], 6, 5);
  Matrix d = row_major(&storage[200], 4, 5);
  ConstMatrix c = d;
  Options options;
};

TEST_F(BadCall, InnerExtents) {
  b = transposed(b);
  EXPECT_THAT(call(), is_rejected("A is 4x6 and B is 5x6"));
}

TEST_F(BadCall, OutputExtents) {
  c.rows = 3;
  EXPECT_THAT(call(), is_rejected("C is 3x5"));
  d.cols = 4;
  EXPECT_THAT(call(), is_rejected("D is 4x4, but the product of A and B is 4x5"));
}

TEST_F(BadCall, BatchCounts) {
  a.values = a.values.batched(2, 24);
  EXPECT_THAT(call(), is_rejected("A is a batch of 2 and D of 1"));
}

TEST_F(BadCall, NegativeOrHugeGeometry) {
  a.values.row_stride = -6;
  EXPECT_THAT(call(), is_rejected("strides cannot be negative"));
  a.values.row_stride = std::int64_t{1} << 62;
  EXPECT_THAT(call(), is_rejected("2^52"));
  a.values.rows = -1;
  EXPECT_THAT(call(), is_rejected("extents cannot be negative"));
}

TEST_F(BadCall, Pointers) {
  b.values.data = nullptr;
  EXPECT_THAT(call(), is_rejected("B is 6x5, but its pointer is null"));
  b.values.data = reinterpret_cast<char*>(&storage[100]) + 1;
  EXPECT_THAT(call(), is_rejected("not a multiple of the 4 bytes"));
}

TEST_F(BadCall, OutputOverlapsAnInput) {
  c.data = d.data = &storage[23];
  EXPECT_THAT(call(), is_rejected("D overlaps A"));
  c.data = d.data = &storage[81];
  EXPECT_THAT(call(), is_rejected("D overlaps B"));
  c.data = &storage[201];
  d.data = &storage[200];
  EXPECT_THAT(call(), is_rejected("D overlaps C"));
  c = col_major(&storage[200], 4, 5);
  EXPECT_THAT(call(), is_rejected("D overlaps C"));
}

TEST_F(BadCall, OutputOverlapsItself) {
  d.row_stride = 4;
  EXPECT_THAT(call(), is_rejected("its elements may overlap"));
}

TEST_F(BadCall, Outputs) {
  d.element = Element::i8;
  EXPECT_THAT(call(), is_refused("D is i8"));
  d.element = Element::i32;
  EXPECT_THAT(call(), is_rejected("needs unscaled integer operands"));
  options.operands = i8;
  EXPECT_THAT(call(), is_rejected("C is f32"));
  alpha = 0.5;
  EXPECT_THAT(call(), is_rejected("alpha is 0.5"));
}

TEST_F(BadCall, Scales) {
  a.scales = row_major(&storage[300], 1, 6);
  EXPECT_THAT(call(), is_rejected("A has scales, but its format f32 has none"));
  a.format = f32.per_row();
  EXPECT_THAT(call(), is_rejected("needs 4x1 f32 scales, but has 1x6"));
  a.format = bf16;
  EXPECT_THAT(call(), is_rejected("A holds f32 elements"));
}

TEST_F(BadCall, Workspaces) {
  alignas(256) char scratch[512];  // NOLINT(modernize-avoid-c-arrays)
  options.operands = bf16.per_row();
  options.workspace = {scratch, 16};
  EXPECT_THAT(call(), is_refused("the limit is 16"));
  options.workspace = {&scratch[1], 511};
  EXPECT_THAT(call(), is_rejected("aligned to 256"));
  options.workspace = {scratch};
  EXPECT_THAT(call(), is_rejected("no size"));
  options.workspace = {scratch, sizeof scratch};
  a.values.data = &scratch[64];
  EXPECT_THAT(call(), is_rejected("the workspace overlaps A"));
}

TEST_F(BadCall, ImpossibleRequests) {
  options = {.accuracy = tolerance(1e-30)};
  EXPECT_THAT(call(), is_refused("exceeds the tolerance"));
  options = {.accuracy = tolerance(-1)};
  EXPECT_THAT(call(), is_rejected("must be positive"));
  options = {.backend = "opencl"};
  EXPECT_THAT(call(), is_rejected("no backend 'opencl'"));
  options = {.target = "h100"};
  EXPECT_THAT(call(), is_refused("would run on host"));
}

TEST_F(BadCall, Quantize) {
  Matrix codes{&storage[300], Element::i8, 4, 6, 6, 1};
  const auto quantizing = [&](const Format& format, const Matrix& scales) {
    return [=, this] { quantize(Queue::host(), a, {codes, format, scales}); };
  };
  EXPECT_THAT(quantizing(i8.per_row(), row_major(&storage[400], 1, 1)),
              is_rejected("needs 4x1 f32 scales"));
  EXPECT_THAT(quantizing(i8.per_tensor(), row_major(&storage[301], 1, 1)), is_rejected("overlaps"));
  EXPECT_THAT(quantizing(mxint8, {}), is_rejected("needs 4x1 u8 scales"));
  codes.cols = 5;
  EXPECT_THAT(quantizing(i8, {}), is_rejected("the result is 4x5"));
}

}  // namespace
}  // namespace polygemm::test
