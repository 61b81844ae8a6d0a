#include "verify/spread_checks.hpp"

#include <array>
#include <cmath>
#include <functional>
#include <utility>
#include <vector>

namespace polygemm::verify {
namespace {

/// The exponent of a scale, by its row of A or column of B, and its place along K in 128s.
using Exponents = std::function<double(std::int64_t line, std::int64_t place)>;
constexpr std::int64_t place_terms = 128;

Exponents all_at(int exponent) {
  return [=](std::int64_t line, std::int64_t place) { return exponent + (line + place) % 3; };
}

/// Line 1 has one odd place.
Exponents one_at(double odd, int usual = -8) {
  return
      [=](std::int64_t line, std::int64_t place) { return line == 1 && place == 1 ? odd : usual; };
}

/// Every line has the least scale but in its first place, as in the tail of a softmax.
double with_tails(std::int64_t /*line*/, std::int64_t place) { return place == 0 ? -8 : -127; }

Trial spread_trial(const Format& a, const Format& b, const Exponents& of_a, const Exponents& of_b,
                   std::int64_t k = 2 * place_terms + 44) {
  Trial trial{.m = 19, .n = 34, .k = k, .data = Data::random};
  trial.a.stored = a;
  trial.b.stored = b;
  trial.a.scales = [=](std::int64_t row, std::int64_t block) {
    return std::exp2(of_a(row, block * a.block.depth / place_terms));
  };
  trial.b.scales = [=](std::int64_t block, std::int64_t col) {
    return std::exp2(of_b(col, block * b.block.depth / place_terms));
  };
  // Most columns are zero in one place, so that their sums show the terms of the other places.
  trial.b.values = [=](std::int64_t term, std::int64_t col) {
    const double value = static_cast<double>((term * 5 + col * 3) % 7 - 3) / 2;
    if (term / place_terms == col % 4 - 1 && col != 1 && col != 2) return 0.0;
    return b.scaled() ? value : value * std::exp2(of_b(col, term / place_terms));
  };
  return trial;
}

/// Gives the trial one of four kinds of epilogue.
void vary_epilogue(Trial& trial, int kind) {
  if (kind % 4 == 1) trial.beta = 2;
  if (kind % 4 == 2) trial.output = Element::f64;
  if (kind % 4 != 3) return;
  trial.alpha = 0x1p-12;
  trial.beta = -1;
  trial.batch = 2;
  trial.b.serves_whole_batch = true;
  trial.c_layout = Layout::right;
  trial.d_layout = Layout::left;
}

}  // namespace

void scales_that_spread(const Subject& subject) {
  const std::vector<std::pair<Exponents, Exponents>> cases{
      {one_at(100), all_at(-8)},       {one_at(-125), all_at(-8)},      {with_tails, all_at(-8)},
      {with_tails, with_tails},        {all_at(-110), all_at(95)},      {one_at(95), one_at(-125)},
      {one_at(110, -120), all_at(-8)}, {all_at(-8), one_at(110, -120)}, {one_at(NAN), all_at(-8)}};
  const std::array<std::pair<Format, Format>, 5> formats{
      {{mxfp8, mxfp8},
       {mxfp4, mxfp4},
       {mxfp8, bf16},
       {e4m3.per_block(1, 128), e4m3.per_block(1, 128)},
       {e4m3.per_block(1, 128), e4m3.per_block(128, 128)}}};
  int kind = 0;
  for (const auto& [a, b] : formats) {
    Subject own = subject;
    if (a == mxfp4) own.kernel.accuracy = fast;
    for (const auto& [of_a, of_b] : cases) {
      Trial trial = spread_trial(a, b, of_a, of_b);
      vary_epilogue(trial, kind++);
      run(own, trial);
    }
  }
}

/// Such rows have their shifts found by a pass of its own.
void long_rows_of_spread_scales(const Subject& subject) {
  for (const Exponents& of_a : {Exponents(with_tails), one_at(110, -120)}) {
    Trial trial = spread_trial(mxfp8, mxfp8, of_a, all_at(-8), 130 * place_terms + 5);
    trial.m = trial.n = 4;
    run(subject, trial);
  }
}

/// A shift that serves the scales alone would take these sums out of FP32's range.
void shifted_rows_against_wide_numbers(const Subject& subject) {
  const auto run_with = [&](const Exponents& of_a, int of_b, Element output) {
    for (const double beta : {0, 1}) {
      Trial trial{.m = 20, .n = 18, .k = 2 * place_terms, .beta = beta, .output = output};
      trial.a = {.stored = mxfp8, .values = [](auto... /*place*/) { return 1; }};
      trial.a.scales = [&](std::int64_t row, std::int64_t block) {
        return std::exp2(of_a(row, block * mxfp8.block.depth / place_terms));
      };
      trial.b.stored = bf16;
      trial.b.values = [=](std::int64_t term, std::int64_t /*col*/) {
        return term < place_terms ? std::ldexp(1.0, of_b) : 0;
      };
      trial.c_values = [](auto... /*place*/) { return 0; };
      run(subject, trial);
    }
  };
  run_with(with_tails, 125, Element::f32);
  run_with(one_at(120, -10), -100, Element::f64);
}

}  // namespace polygemm::verify
