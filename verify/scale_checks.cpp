#include "verify/scale_checks.hpp"

#include <array>
#include <cmath>

#include "verify/exact_number.hpp"

namespace polygemm::verify {
namespace {

constexpr std::array named_formats{mxfp8, mxfp8_e5m2, mxfp6, mxfp6_e2m3, mxfp4, mxint8, nvfp4};

bool takes(const Subject& subject, const Format& a, const Format& b,
           Layout d_layout = Layout::right) {
  const Operand first = preferred_layout(a, 2, 64);
  const Operand second = preferred_layout(b, 2, 64);
  const ConstMatrix d{nullptr, Element::f32, 2, 2, 2, 1};
  try {
    plan(subject.machine.queue(), first, transposed(second),
         d_layout == Layout::left ? transposed(d) : d, subject.options());
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    return false;
  }
}

Trial stored_as(const Format& a, const Format& b, std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.m = m, .n = n, .k = k, .a = {.stored = a}, .b = {.stored = b, .layout = Layout::left}};
}

Subject at_accuracy(Subject subject, const Accuracy& accuracy) {
  subject.kernel.accuracy = accuracy;
  return subject;
}

void ragged_blocks(const Subject& subject, const Format& a, const Format& b) {
  const KernelInfo& kernel = subject.kernel;
  for (const Data data : {Data::exact, Data::random}) {
    for (const Spacing spacing : {Spacing::aligned, Spacing::shifted, Spacing::tight}) {
      // What lies after the scales of a K that ends inside a tile reads as NaN.
      for (const int k : {20, 48, 4 * kernel.tile_k, 9 * kernel.tile_k + 43}) {
        Trial trial = stored_as(a, b, kernel.tile_m + 9, kernel.tile_n + 136, k);
        trial.data = data;
        trial.spacing = spacing;
        trial.samples_per_axis = k > 48 ? 60 : trial.samples_per_axis;
        if (data == Data::exact || spacing == Spacing::aligned) run(subject, trial);
      }
    }
  }
}

}  // namespace

std::vector<Format> narrow_formats() {
  using ScaleEncoding::e8m0, ScaleEncoding::ue4m3, ScaleEncoding::ue5m3;
  std::vector<Format> formats;
  for (const Format& plain : {e4m3, e5m2, e4m3fnuz, e5m2fnuz, e3m2, e2m3, e2m1, i8, i4}) {
    formats.insert(formats.end(),
                   {plain, plain.per_tensor(), plain.per_row(), plain.per_block(1, 128),
                    plain.per_block(128, 128), plain.per_block(3, 7), plain.per_block(1, 32, e8m0),
                    plain.per_block(1, 128, e8m0), plain.per_block(2, 16, ue4m3),
                    plain.per_block(1, 16, ue5m3), Format{plain.element, ue4m3, {1, 16}, true}});
  }
  formats.insert(formats.end(), {b1, pm1, pm1.per_row(), pm1.per_block(1, 32, e8m0)});
  return formats;
}

void block_scales_in_the_loop(const Subject& subject) {
  const KernelInfo& kernel = subject.kernel;
  Format own = kernel.block_format;
  if (!own.scaled()) return;
  // Wide elements may have scales on only one side.
  if (size_bytes(own.element) > 1) own.element = Element::e4m3;
  const Format by_rows = own.per_block(1, own.block.depth, own.scale);
  const Format a = subject.kernel.widens_weights ? bf16 : by_rows;
  ragged_blocks(subject, a, own);
  const Format coarse = own.per_block(3 * own.block.rows, 2 * own.block.depth, own.scale);
  const Format in_powers = own.per_block(own.block.rows, own.block.depth, ScaleEncoding::e8m0);
  const Format plain{own.element};
  const std::vector<std::pair<Format, Format>> pairs{
      {own, by_rows},         {coarse, coarse},
      {plain.per_row(), own}, {by_rows, plain.per_tensor()},
      {in_powers, in_powers}, {own, a}};
  for (const auto& [first, second] : pairs) {
    for (const Layout layout : {Layout::right, Layout::left}) {
      if (!takes(subject, first, second, layout)) continue;
      Trial trial = stored_as(first, second, 37, 41, 2 * kernel.tile_k + 32);
      trial.batch = 2;
      trial.beta = 1;
      trial.a.layout = trial.d_layout = layout;
      run(subject, trial);
    }
  }
  for (const Element first : kernel.elements) {
    for (const Element second : kernel.elements) {
      Trial trial = stored_as(a, own, 20, 24, 2 * kernel.tile_k);
      if (a.scaled()) trial.a.stored = Format{first, a.scale, a.block};
      if (size_bytes(second) < 2) trial.b.stored = Format{second, own.scale, own.block};
      if (size_bytes(first) < 2) run(subject, trial);
    }
  }
  // Each block takes several tiles.
  Trial trial = stored_as(a, own, 9, 8, 2 * kernel.tile_k);
  trial.batch = 300;
  trial.samples_per_axis = 60;
  run(subject, trial);
}

void folded_block_scales(const Subject& subject) {
  for (const Format& format : {mxfp8, mxfp4, nvfp4, e4m3.per_block(2, 24)}) {
    if (!takes(subject, format, format)) continue;
    Trial trial = stored_as(format, format, 21, 19, 203);
    trial.beta = 1;
    run(subject, trial);
    // The bytes after the scales of a block and a half are 0xff, which is NaN.
    if (format == mxfp8) run(subject, stored_as(format, format, 5, 8, 48));
  }
}

/// The guard must keep the kernel from touching C, which is D here.
void scales_beyond_the_kernels_range(const Subject& subject) {
  if (!takes(subject, mxfp4, mxfp4)) return;
  for (const double extreme : {0x1p-127, 0x1p-40, 0x1p127}) {
    // Each large scale meets a small one, so that the sums stay in range.
    const auto scales = [](double far) {
      return [far](std::int64_t row, std::int64_t col) { return row == 1 && col == 1 ? far : 1; };
    };
    Trial trial = stored_as(mxfp4, mxfp4, 5, 9, 96);
    trial.data = Data::random;
    trial.beta = 2;
    trial.a.scales = [=](std::int64_t /*row*/, std::int64_t col) { return col == 1 ? extreme : 1; };
    trial.b.scales = [=](std::int64_t row, std::int64_t /*col*/) {
      return row == 1 ? 1 / extreme : 1;
    };
    run(subject, trial);
    trial.a = {.stored = mxfp4};
    trial.b.scales = scales(std::min(extreme, 0x1p100));
    run(subject, trial);
  }
  Trial trial = stored_as(mxfp4, mxfp4, 5, 9, 96);
  trial.b.scales = [](std::int64_t row, std::int64_t col) {
    return row == 2 && col == 3 ? NAN : 1;
  };
  run(subject, trial);
}

void the_least_block_scales(const Subject& subject) {
  for (const Format& format : {mxfp4, mxfp8}) {
    if (!takes(subject, format, format)) continue;
    // Only B's large scales lift these terms above FP32's subnormals.
    Trial trial = stored_as(format, format, 9, 5, 96);
    trial.data = Data::random;
    trial.a.scales = [](std::int64_t row, std::int64_t col) {
      return std::ldexp(1.0, static_cast<int>(row + col) - 127);
    };
    trial.b.scales = [](auto... /*place*/) { return 0x1p30; };
    run(subject, trial);
  }
}

void every_stored_format(const Subject& subject) {
  for (const Format& format : narrow_formats()) {
    Trial trial = stored_as(format, format, 131, 18, 277);
    trial.samples_per_axis = 24;
    run(subject, trial);
    trial.m = 11;
    trial.batch = 2;
    trial.data = Data::random;
    trial.a.layout = trial.d_layout = Layout::left;
    trial.b.layout = Layout::right;
    trial.spacing = Spacing::tight;
    run(subject, trial);
  }
  // Rows long enough for several pieces of a widening pass, at each accuracy.
  for (const Format& format : named_formats) {
    for (const Accuracy& accuracy : {pedantic, standard, fast}) {
      Trial trial = stored_as(format, format, 20, 24, accuracy == pedantic ? 100 : 8270);
      trial.data = Data::random;
      trial.samples_per_axis = 6;
      run(at_accuracy(subject, accuracy), trial);
    }
  }
}

void every_format_on_the_way_in(const Subject& subject) {
  std::vector<Format> formats = narrow_formats();
  formats.insert(formats.end(), {f16.per_block(1, 32), bf16.per_block(4, 16, ScaleEncoding::e8m0),
                                 f64.per_block(1, 8)});
  constexpr std::array sources{f32, bf16, f64, mxfp8};
  for (std::size_t index = 0; index < formats.size(); ++index) {
    Trial trial = stored_as(sources.at(index % 4), sources.at((index + 1) % 4), 9, 7, 150);
    trial.data = Data::random;
    trial.a.named = trial.b.named = formats[index];
    trial.rounding = {index % 5 != 0, index % 3 == 0 ? ScaleRule::up : ScaleRule::floor};
    run(subject, trial);
  }
}

void operands_of_two_formats(const Subject& subject) {
  for (const Format& weights :
       {mxfp4, nvfp4, mxfp8, e4m3.per_block(128, 128), i4.per_block(1, 128)}) {
    for (const Format& activations :
         {bf16, f16, f32, e4m3.per_row(), e4m3.per_block(1, 128), mxfp6}) {
      Trial trial = stored_as(activations, weights, 3, 140, 352);
      trial.samples_per_axis = 24;
      run(subject, trial);
      trial = stored_as(weights, activations, 140, 3, 352);
      trial.samples_per_axis = 24;
      run(at_accuracy(subject, fast), trial);
    }
  }
}

void zero_blocks(const Subject& subject) {
  std::vector<Format> formats(named_formats.begin(), named_formats.end());
  formats.insert(formats.end(), {e4m3.per_block(1, 128), e4m3.per_block(128, 128),
                                 e2m1.per_block(1, 16, ScaleEncoding::ue5m3)});
  for (const Format& format : formats) {
    for (const int zero_cols : {128, 256}) {
      Trial trial = stored_as(f32, bf16, 5, 8, 256);
      trial.data = Data::random;
      trial.a.named = format;
      trial.a.values = [=](std::int64_t /*row*/, std::int64_t col) {
        return col < zero_cols ? 0 : 1;
      };
      run(subject, trial);
    }
  }
}

/// Each scale meets a one alone, so the product is its value.
void every_scale_code(const Subject& subject) {
  const auto one = [](std::int64_t /*row*/, std::int64_t /*col*/) { return 1; };
  for (const Format& format : {mxfp8, mxfp4, nvfp4, e2m1.per_block(1, 16, ScaleEncoding::ue5m3)}) {
    // The middle codes alone do not trip a guard.
    for (const int margin : {0, 20}) {
      Trial trial = stored_as(bf16, format, 1, (format == nvfp4 ? 128 : 256) - 2 * margin, 32);
      trial.output = Element::f64;
      trial.a.values = [](std::int64_t /*row*/, std::int64_t col) { return col == 0 ? 1 : 0; };
      trial.b.values = one;
      trial.b.scales = [&](std::int64_t /*row*/, std::int64_t col) {
        return value_of_scale(format.scale, col + margin);
      };
      run(subject, trial);
    }
  }
}

}  // namespace polygemm::verify
