// Each kernel that fuses an epilogue, and the split-K reduction, against the host's bits.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "tests/support/drawn_call.hpp"
#include "tests/support/post_ops.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::test {
namespace {

using testing::Contains;
using testing::HasSubstr;
using verify::Layout;
using verify::nan;
using verify::TestMatrix;

/// A call whose every sum is exact, so that each way of adding its terms gives the same bits.
struct ExactLayer {
  Element a_element = Element::bf16;
  Element b_element = Element::bf16;
  std::int64_t m = 21;
  std::int64_t n = 40;
  std::int64_t k = 96;
  std::int64_t batch = 1;
  Element output = Element::f32;
  Element bias = Element::f32;
  Layout layout = Layout::right;
  Activation activation = Activation::none;
  bool has_c = false;
  bool has_row_bias = false;
  bool has_col_bias = false;
  bool has_scales = false;
  bool has_nan = false;
  bool has_factors = false;
  double alpha = 0.25;
};

struct LayerResult {
  std::vector<double> values;  ///< D, and then the amax. A NaN is given as the largest double.
  std::vector<std::string> steps;
};

LayerResult exact_layer_on(const verify::Subject& subject, const ExactLayer& layer) {
  const verify::Machine& machine = subject.machine;
  const auto wholes = [](int seed, int least, int most) -> Values {
    return
        [=, random = std::minstd_rand(seed)](std::int64_t /*row*/, std::int64_t /*col*/) mutable {
          return least + static_cast<double>(random() % (most - least + 1));
        };
  };
  const auto operand = [&](const verify::MatrixSpec& spec, int seed) {
    return TestMatrix(machine, spec, wholes(seed, spec.element == Element::u8 ? 0 : -1, 1));
  };
  const Values powers = [](std::int64_t row, std::int64_t col) {
    return std::ldexp(1.0, static_cast<int>((row + col) % 3) - 1);
  };
  const TestMatrix a = operand({layer.a_element, layer.m, layer.k, layer.batch}, 1);
  const TestMatrix b = operand({layer.b_element, layer.k, layer.n, layer.batch, Layout::left}, 2);
  const TestMatrix a_scales(machine, {Element::f32, layer.m, 1}, powers);
  const TestMatrix b_scales(machine, {Element::f32, 1, layer.n}, powers);
  const TestMatrix rows(machine, {layer.bias, layer.m, 1, layer.batch}, wholes(3, -2, 2));
  const TestMatrix cols(machine, {layer.bias, layer.n, 1},
                        with_one(wholes(4, -2, 2), 3, 0, layer.has_nan ? nan : 1));
  const TestMatrix factors(machine, {Element::f16, 1, 1, layer.batch}, wholes(5, 2, 3));
  TestMatrix d(machine, {layer.output, layer.m, layer.n, layer.batch, layer.layout},
               layer.has_c ? wholes(6, -4, 4) : constant(nan));
  TestMatrix amax(machine, {Element::f32, 1, 1}, constant(1e9));
  Options options = subject.options();
  EpilogueOptions& epilogue = options.epilogue;
  epilogue = {.activation = layer.activation, .amax = static_cast<float*>(amax.on_machine().data)};
  if (layer.has_row_bias) epilogue.row_bias = rows.as_vector();
  if (layer.has_col_bias) epilogue.col_bias = cols.as_vector();
  if (layer.has_factors) epilogue.alpha = factors.as_vector();
  if (layer.has_factors && layer.has_c) epilogue.beta = factors.as_vector();
  const auto scaled = [&](const TestMatrix& values, const TestMatrix& scales) {
    const ConstMatrix matrix = values.on_machine();
    return layer.has_scales ? Operand(matrix, Format{matrix.element}.per_row(), scales.on_machine())
                            : Operand(matrix);
  };
  const double beta = layer.has_c ? -0.5 : 0;
  LayerResult result;
  result.steps = plan(machine.queue(), layer.alpha, scaled(a, a_scales), scaled(b, b_scales), beta,
                      d.on_machine(), d.on_machine(), options)
                     .steps;
  gemm(machine.queue(), layer.alpha, scaled(a, a_scales), scaled(b, b_scales), beta, d.on_machine(),
       options);
  const ConstMatrix stored = d.download();
  EXPECT_TRUE(d.guards_intact());
  for (std::int64_t index = 0; index < layer.batch * layer.m * layer.n; ++index) {
    result.values.push_back(verify::read(stored, index / (layer.m * layer.n),
                                         index / layer.n % layer.m, index % layer.n));
  }
  result.values.push_back(verify::read(amax.download(), 0, 0, 0));
  std::ranges::replace_if(
      result.values, [](double value) { return std::isnan(value); },
      std::numeric_limits<double>::max());
  return result;
}

/// Sides that end inside a tile, and with a C also on a whole chunk, as fusing it takes.
ExactLayer drawn_layer(const verify::Subject& subject, std::minstd_rand& random) {
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  const auto one_of = [&](const auto& items) { return items.at(random() % items.size()); };
  constexpr std::array narrow{Element::f32, Element::bf16, Element::f16};
  const Element element = subject.kernel.elements.front();
  ExactLayer layer{
      .a_element = subject.kernel.widens_weights ? Element::bf16 : element,
      .b_element = element,
      .batch = one_in(4) ? 2 : 1,
      .output = one_of(narrow),
      .bias = one_of(narrow),
      .layout = one_in(4) && !subject.kernel.widens_weights ? Layout::left : Layout::right,
      .activation = one_of(activations),
      .has_c = one_in(2),
      .has_row_bias = one_in(2),
      .has_col_bias = !one_in(4),
      .has_scales = one_in(2),
      .has_nan = one_in(8)};
  const auto side = [&](int tile) {
    const auto length = static_cast<std::int64_t>(8 + random() % (tile + 24));
    return layer.has_c ? length / 8 * 8 : length;
  };
  layer.m = side(subject.kernel.tile_m);
  layer.n = side(subject.kernel.tile_n);
  if (!layer.has_c && one_in(6)) layer.layout = Layout::strided;
  // FP32 cannot apply this alpha. Any other term would absorb so small a product.
  if (layer.output == Element::f32 && !layer.has_c && !layer.has_row_bias && !layer.has_col_bias)
    layer.alpha = 0x1p-130;
  return layer;
}

class FusingLayers {
 public:
  /// Returns false if the call is not fused in that place.
  [[nodiscard]] bool agrees_with_host(const verify::Subject& subject, const ExactLayer& layer,
                                      const std::string& place) const {
    const LayerResult result = exact_layer_on(subject, layer);
    EXPECT_TRUE(result.values == exact_layer_on({*host_, {}}, layer).values)
        << subject.kernel.name << ", " << layer.m << " x " << layer.n << " of "
        << name(layer.output) << ", " << to_string(layer.activation)
        << (layer.has_c ? " with C" : "");
    return testing::Value(result.steps, Contains(HasSubstr("fused into the " + place)));
  }

 private:
  std::unique_ptr<verify::Machine> host_ = verify::open_machine(verify::find_device("cpu"));
};

/// The families that the manual says fuse, without the elements that a test matrix cannot hold.
bool must_fuse(const KernelInfo& kernel) {
  constexpr auto families =
      R"((wgmma\.(b?f16|fp8|fp8-fast)|(skinny|wgmma-weights)\.(i8|e4m3)|(mma|mfma|wmma|fma|tcgen05))"
      R"((-gather)?\.(b?f16|f32|int8|i8|fp8)(-tma)?)\..*)";
  return testing::Value(kernel.name, testing::MatchesRegex(families));
}

TEST_P(OnDevice, EachKernelThatFusesAgreesWithTheHost) {
  if (!emulated && machine->queue().platform == Platform::host)
    GTEST_SKIP() << "only a GPU's kernels fuse an epilogue";
  const FusingLayers layers;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  int fused = 0;
  for (const KernelInfo& kernel : kernels_of(device)) {
    if (!must_fuse(kernel)) continue;
    verify::Subject subject = planned(*machine);
    subject.kernel = kernel;
    subject.kernel.name += "/1";
    // At a stricter level, some of these kernels would run behind a range check.
    subject.kernel.accuracy = fast;
    for (int turn = 0; turn < (emulated ? 3 : 12); ++turn, ++fused) {
      EXPECT_TRUE(layers.agrees_with_host(subject, drawn_layer(subject, random), "multiply"))
          << kernel.name;
    }
  }
  EXPECT_GT(fused, 0);
}

TEST_P(OnDevice, TheSplitKReductionAppliesAnyEpilogue) {
  if (!emulated && machine->queue().platform == Platform::host)
    GTEST_SKIP() << "only a GPU's reduction fuses an epilogue";
  const FusingLayers layers;
  std::minstd_rand random(2);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (const Element element : {Element::bf16, Element::f64, Element::i8}) {
    const std::vector<KernelInfo> kernels = kernels_of(device);
    const auto kernel = std::ranges::find_if(kernels, [&](const KernelInfo& known) {
      return known.elements.front() == element && !known.takes_groups && !known.takes_sparse &&
             !known.is_strided && !known.block_format.scaled();
    });
    ASSERT_NE(kernel, kernels.end());
    // Many splits have a reduction of their own.
    for (const int splits : {2, 3, 5, 40}) {
      verify::Subject subject = planned(*machine);
      subject.kernel = *kernel;
      subject.kernel.name += "/" + std::to_string(splits);
      subject.kernel.accuracy = fast;
      ExactLayer layer = drawn_layer(subject, random);
      layer.m = 13;
      layer.n = 27;
      layer.k = std::int64_t{splits} * kernel->tile_k;
      layer.has_factors = splits % 2 == 1;
      if (splits == 5) layer.bias = Element::f64;
      EXPECT_TRUE(layers.agrees_with_host(subject, layer, "split-K")) << subject.kernel.name;
      // A large D goes in chunks.
      if (splits != 2 || element != Element::bf16) continue;
      layer.m = 515;
      layer.n = 513;
      EXPECT_TRUE(layers.agrees_with_host(subject, layer, "split-K"));
    }
  }
}

}  // namespace
}  // namespace polygemm::test
