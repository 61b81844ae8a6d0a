#include "verify/range_checks.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "verify/exact_number.hpp"

namespace polygemm::verify {
namespace {

class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  /// Either end comes up a quarter of the time.
  int from(int least, int most) {
    const unsigned choice = engine_() % 4;
    return choice == 0 ? least : choice == 1 ? most : least + below(most - least + 1);
  }
  int below(int count) { return static_cast<int>(engine_() % count); }

 private:
  std::mt19937 engine_;
};

/// Integers from -2 to 2, times a power of two.
TestMatrix::Values small_multiples(int exponent) {
  return [exponent](std::int64_t row, std::int64_t col) {
    return std::ldexp(static_cast<double>((row * 3 + col * 2 + row * col / 3) % 5 - 2), exponent);
  };
}

/// The exponents that a format's scales may take, short of the few that a trial varies them by.
int scale_reach(const Format& format) {
  const bool is_wide = format.scale == ScaleEncoding::f32 || format.scale == ScaleEncoding::e8m0;
  return is_wide || format.tensor_scale ? 124 : 0;
}

/// The same for its elements. Those of FP8 and f16 can bring a product of scales back into range.
int element_reach(Element element) {
  const bool has_five_bits = element == Element::e5m2 || element == Element::f16;
  return has_five_bits ? 14 : element == Element::e4m3 ? 6 : 0;
}

void set_exponents(TrialOperand& operand, int of_scales, int of_elements) {
  (operand.stored.value_or(f32).tensor_scale ? operand.tensor_scale : operand.scale) =
      std::ldexp(1.0, of_scales);
  operand.values = small_multiples(of_elements);
}

}  // namespace

Trial with_extreme_scales(const Format& a, const Format& b, unsigned seed) {
  // With a result within this many binades of one, FP32 holds all of its bits.
  constexpr int result_reach = 108;
  Dice dice(seed);
  Trial trial{.m = 1 + dice.below(20), .n = 1 + dice.below(40), .k = 136 + 8 * dice.below(4)};
  trial.a.stored = a;
  trial.b.stored = b;
  trial.d_layout = dice.below(4) == 0 && a == b && a.block.rows <= 1 ? Layout::left : Layout::right;
  const int side = dice.from(-1, 1);
  const int a_elements = side * element_reach(a.element);
  const int b_elements = side * element_reach(b.element);
  const int a_scales = dice.from(-scale_reach(a), scale_reach(a));
  int b_scales = dice.from(-scale_reach(b), scale_reach(b));
  const int result = dice.from(-result_reach, result_reach);
  const int rest = a_elements + b_elements + a_scales;
  switch (seed % 3) {
    case 0: b_scales = std::clamp(result - rest, -scale_reach(b), scale_reach(b)); break;
    case 1: trial.alpha = std::ldexp(1.0, result - rest - b_scales); break;
    default: trial.output = Element::f64;
  }
  if (seed % 3 == 0 && std::abs(rest + b_scales) > result_reach) trial.output = Element::f64;
  set_exponents(trial.a, a_scales, a_elements);
  set_exponents(trial.b, b_scales, b_elements);
  return trial;
}

Trial with_large_scales_apart(const Format& a, const Format& b) {
  const std::int64_t depth = std::max(a.block.depth, b.block.depth);
  Trial trial{.m = 19, .n = 21, .k = depth + 24, .beta = 1};
  const auto terms = small_multiples(0);
  const auto scales = [=](std::int64_t k) { return k < depth ? 0x1p70 : 1; };
  trial.a.stored = a;
  trial.a.values = [=](std::int64_t row, std::int64_t k) {
    return k < depth && k % 2 == 0 ? 0 : terms(row, k);
  };
  trial.a.scales = [=](std::int64_t /*row*/, std::int64_t block) {
    return scales(block * a.block.depth);
  };
  trial.b.stored = b;
  trial.b.values = [=](std::int64_t k, std::int64_t col) {
    return k < depth && k % 2 == 1 ? 0 : terms(k, col);
  };
  trial.b.scales = [=](std::int64_t block, std::int64_t /*col*/) {
    return scales(block * b.block.depth);
  };
  return trial;
}

Trial with_large_terms_that_cancel(const Format& a, const Format& b) {
  const std::int64_t depth = std::max(a.block.depth, b.block.depth);
  Trial trial{.m = 19, .n = 21, .k = 2 * depth};
  const auto terms = small_multiples(0);
  trial.a.stored = a;
  trial.a.values = [=](std::int64_t row, std::int64_t k) {
    return (k < depth ? 1 : -1) * terms(row, k % depth);
  };
  trial.b.stored = b;
  trial.b.values = [=](std::int64_t k, std::int64_t col) { return terms(k % depth, col); };
  trial.a.scales =
      trial.b.scales = [](std::int64_t /*row*/, std::int64_t /*col*/) { return 0x1p70; };
  return trial;
}

Trial with_one_subnormal(Element element, Element stored, unsigned seed) {
  constexpr std::array layouts{Layout::right, Layout::left, Layout::strided};
  Dice dice(seed);
  Trial trial{.m = 1 + dice.below(40), .n = 1 + dice.below(40), .k = 1 + dice.below(150)};
  trial.batch = 1 + dice.below(2);
  trial.spacing = dice.below(2) == 0 ? Spacing::aligned : Spacing::tight;
  trial.d_layout = layouts.at(dice.below(2));
  for (TrialOperand* operand : {&trial.a, &trial.b}) {
    *operand = {.stored = Format{stored}, .layout = layouts.at(dice.below(3))};
    if (stored != element) operand->named = Format{element};
    operand->values = small_multiples(dice.from(0, 6));
  }
  const bool is_in_a = seed % 2 == 0;
  const int own_line = dice.from(0, static_cast<int>(is_in_a ? trial.m : trial.n) - 1);
  const int own_k = dice.from(0, static_cast<int>(trial.k) - 1);
  const double subnormal =
      std::ldexp(least_normal(element), -dice.from(1, detail::traits(element).fraction_bits));
  TestMatrix::Values& values = (is_in_a ? trial.a : trial.b).values;
  values = [=, others = values](std::int64_t row, std::int64_t col) {
    if ((is_in_a ? row : col) != own_line) return others(row, col);
    return (is_in_a ? col : row) == own_k ? -subnormal : 0;
  };
  return trial;
}

void extreme_block_scales(const Subject& subject) {
  Format b = subject.kernel.block_format;
  if (!b.scaled()) return;
  // Wide elements may have scales on only one side.
  if (size_bytes(b.element) > 1) b.element = Element::e4m3;
  if (std::ranges::count(subject.kernel.elements, Element::e5m2) > 0) b.element = Element::e5m2;
  const bool is_skinny = subject.kernel.widens_weights;
  const Format a = is_skinny ? bf16.per_row() : b.per_block(1, b.block.depth, b.scale);
  for (unsigned seed = 0; seed < 18; ++seed) run(subject, with_extreme_scales(a, b, seed));
  if (is_skinny || scale_reach(b) == 0) return;
  run(subject, with_large_scales_apart(a, b));
  run(subject, with_large_terms_that_cancel(a, b));
  // The product of the scales is too small even for a subnormal, or too large, but no term is.
  for (const int sign : {-1, 1}) {
    if (b.element != Element::e5m2) continue;
    Trial trial = with_extreme_scales(a, b, 0);
    trial.output = Element::f32;
    for (TrialOperand* operand : {&trial.a, &trial.b})
      set_exponents(*operand, sign < 0 ? -74 : 66, -14 * sign);
    run(subject, trial);
  }
}

void lone_subnormals(const Subject& subject) {
  const Element element = subject.native().element;
  // `subnormals_count` has the bytes, and a kernel that only `fast` allows may lose them.
  if (size_bytes(element) < 2 || element == Element::f64 || subject.kernel.accuracy == fast) return;
  for (unsigned seed = 0; seed < 6; ++seed)
    run(subject, with_one_subnormal(element, seed < 4 ? element : Element::f32, seed));
}

}  // namespace polygemm::verify
