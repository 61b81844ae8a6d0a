#include "verify/conformance.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>
#include <string>
#include <vector>

#include "verify/exact_number.hpp"
#include "verify/range_checks.hpp"
#include "verify/scale_checks.hpp"
#include "verify/spread_checks.hpp"
#include "verify/strided_checks.hpp"
#include "verify/vendor_checks.hpp"

namespace polygemm::verify {
namespace {

constexpr std::array all_layouts{Layout::right, Layout::left, Layout::strided};
constexpr std::array all_spacings{Spacing::aligned, Spacing::shifted, Spacing::tight};
constexpr std::array both_data{Data::exact, Data::random};

bool multiplies_integers(const Subject& subject) {
  return is_integer(subject.for_a(subject.native()).element);
}

TestMatrix::Values constant(double value) {
  return [value](std::int64_t /*row*/, std::int64_t /*col*/) { return value; };
}

void require(bool holds, const Subject& subject, const std::string& what) {
  if (!holds) throw Nonconformance(subject.kernel.name + ": " + what);
}

/// A little more than one tile each way, so that every edge is crossed.
Trial ragged(const Subject& subject) {
  const KernelInfo& kernel = subject.kernel;
  return {.m = kernel.tile_m + 9, .n = kernel.tile_n + 8, .k = kernel.tile_k + 5};
}

void tile_edges(const Subject& subject) {
  const std::int64_t m = subject.kernel.tile_m;
  const std::int64_t n = subject.kernel.tile_n;
  const std::int64_t k = subject.kernel.tile_k;
  const std::vector<std::array<std::int64_t, 3>> shapes{
      {1, 1, 1},  {3, 5, 7},     {m, n, k},   {m - 1, n - 1, k - 1}, {2 * m + 1, 2 * n + 1, 17},
      {1, n, 33}, {m + 1, 1, k}, {20, 24, 1}, {17, 40, 11 * k + 3}};
  for (const auto& [rows, cols, depth] : shapes) {
    for (const Spacing spacing : all_spacings) {
      run(subject, {.m = rows, .n = cols, .k = depth, .spacing = spacing});
    }
    run(subject,
        {.m = rows, .n = cols, .k = depth, .data = Data::random, .alpha = -0.7, .beta = 1.3});
  }
}

/// A CPU that stands in for a GPU is slow, but deals its tiles in rounds of only 15.
std::int64_t enough_tiles(const Subject& subject, std::int64_t on_a_device,
                          std::int64_t on_a_stand_in) {
  const bool is_stand_in = subject.backend == "systolic" ||
                           (!subject.backend.empty() && subject.kernel.evidence == "emulated");
  return is_stand_in ? on_a_stand_in : on_a_device;
}

/// More tiles than any device has processors, so that each block takes several.
void many_tiles(const Subject& subject) {
  const KernelInfo& kernel = subject.kernel;
  run(subject, {.m = enough_tiles(subject, 18, 8) * kernel.tile_m + 3,
                .n = enough_tiles(subject, 8, 1) * kernel.tile_n + 8,
                .k = 2 * kernel.tile_k + 16,
                .output = Element::bf16,
                .samples_per_axis = 200});
  run(subject, {.m = 9,
                .n = 8,
                .k = kernel.tile_k + 16,
                .batch = enough_tiles(subject, 450, 31),
                .beta = 1});
  // Stores of one tile may overlap the products of the next, for a short K or a long one.
  for (const int k_tiles : {1, 21}) {
    for (const Spacing spacing : {Spacing::aligned, Spacing::shifted}) {
      run(subject, {.m = 17,
                    .n = kernel.tile_n - 4,
                    .k = std::int64_t{k_tiles} * kernel.tile_k,
                    .batch = enough_tiles(subject, 150, 4),
                    .beta = 1,
                    .a = {.serves_whole_batch = true},
                    .b = {.layout = Layout::left, .serves_whole_batch = true},
                    .spacing = spacing,
                    .samples_per_axis = 40});
    }
  }
}

/// Without slices, so that every stage of any kernel's ring is filled again.
void many_stages(const Subject& subject) {
  Subject unsliced = subject;
  const KernelInfo& kernel = subject.kernel;
  unsliced.kernel.name += "/1";
  run(unsliced, {.m = kernel.tile_m,
                 .n = kernel.tile_n,
                 .k = 18 * kernel.tile_k + 16,
                 .beta = 1,
                 .samples_per_axis = 40});
}

void every_layout(const Subject& subject) {
  for (const Layout a : all_layouts) {
    for (const Layout b : all_layouts) {
      for (const Layout d : all_layouts) {
        Trial trial = ragged(subject);
        trial.alpha = 2;
        trial.beta = -1;
        trial.a.layout = a;
        trial.b.layout = b;
        trial.d_layout = d;
        // Tight spacing leaves these extents unaligned, so both routes see each layout.
        trial.spacing = d == Layout::strided ? Spacing::tight : Spacing::aligned;
        run(subject, trial);
      }
    }
  }
}

void every_output(const Subject& subject) {
  std::vector outputs{Element::f32, Element::f16, Element::bf16, Element::f64};
  if (multiplies_integers(subject)) outputs.push_back(Element::i32);
  for (const Element output : outputs) {
    for (const Spacing spacing : {Spacing::aligned, Spacing::shifted}) {
      for (const Data data : both_data) {
        Trial trial = ragged(subject);
        trial.k = 40;
        trial.data = data;
        trial.alpha = -3;
        trial.beta = data == Data::random ? 0 : 2;
        trial.output = output;
        trial.spacing = spacing;
        run(subject, trial);
        trial.beta = 1;
        run(subject, trial);
      }
    }
  }
}

void separate_c(const Subject& subject) {
  for (const Element c : {Element::f32, Element::f16, Element::bf16, Element::f64, Element::i32}) {
    for (const Layout layout : all_layouts) {
      run(subject, {.m = 21,
                    .n = subject.kernel.tile_n + 3,
                    .k = 16,
                    .beta = 0.5,
                    .c_layout = layout,
                    .c_element = c});
    }
  }
}

void every_element_pair(const Subject& subject) {
  for (const Element a : subject.kernel.elements) {
    for (const Element b : subject.kernel.elements) {
      for (const Layout d : {Layout::right, Layout::left}) {
        Trial trial = ragged(subject);
        trial.data = d == Layout::right ? Data::exact : Data::random;
        trial.a.stored = Format{a};
        trial.b.stored = Format{b};
        trial.d_layout = d;
        run(subject, trial);
      }
    }
  }
}

void stored_scales(const Subject& subject) {
  const Format plain = subject.native();
  const std::array formats{plain, plain.per_tensor(), plain.per_row()};
  for (const Format& a : formats) {
    for (const Format& b : formats) {
      for (const Data data : both_data) {
        Trial trial{
            .m = 37, .n = subject.kernel.tile_n + 40, .k = 48, .batch = 2, .data = data, .beta = 1};
        trial.a.stored = a;
        trial.b.stored = b;
        trial.d_layout = data == Data::exact ? Layout::right : Layout::left;
        run(subject, trial);
      }
    }
  }
}

/// Each block takes several tiles here too.
void stored_scales_to_every_output(const Subject& subject) {
  for (const Element output : {Element::bf16, Element::f16, Element::f32, Element::f64}) {
    for (const Format& b : {subject.native().per_tensor(), subject.native().per_row()}) {
      run(subject, {.m = 17,
                    .n = subject.kernel.tile_n - 8,
                    .k = 16,
                    .batch = enough_tiles(subject, 140, 4),
                    .a = {.stored = subject.native().per_row()},
                    .b = {.stored = b, .layout = Layout::left, .serves_whole_batch = true},
                    .output = output,
                    .samples_per_axis = 40});
    }
  }
}

/// The result is in range, but a product of some of its factors in FP32 would not be.
void extreme_factors(const Subject& subject) {
  const std::vector<std::array<double, 3>> factors{
      {0x1p110, 0x1p-85, 0x1p-85}, {0x1p40, 0x1p100, 0x1p-100}, {0x1p-200, 0x1p90, 0x1p90}};
  for (const auto& [alpha, a_scale, b_scale] : factors) {
    Trial trial{.m = 19, .n = 24, .k = 32, .alpha = alpha};
    trial.a.stored = trial.b.stored = subject.native().per_row();
    trial.a.scale = a_scale;
    trial.b.scale = b_scale;
    run(subject, trial);
  }
}

void rounding_on_the_way_in(const Subject& subject) {
  for (const Element element : subject.kernel.elements) {
    const Format plain{element};
    for (const Format& named : {plain, plain.per_tensor(), plain.per_row()}) {
      for (const Format& stored : {f32, f64, bf16, e4m3.per_row()}) {
        Trial trial{.m = 70, .n = 9, .k = 133, .batch = 2, .data = Data::random};
        trial.a = {.stored = stored, .named = named, .layout = Layout::left};
        trial.b = {.stored = stored, .named = named, .layout = Layout::left};
        run(subject, trial);
      }
    }
  }
}

/// Multiplying by one exposes each rounded operand, so a tie that goes the wrong way cannot hide
/// inside a bound.
void ties_round_to_even(const Subject& subject) {
  const Format named = subject.native();
  if (named == f64) return;
  const double half_step = std::ldexp(1.0, -detail::traits(named.element).fraction_bits - 1);
  const auto around_ties = [&](std::int64_t row, std::int64_t /*col*/) {
    const double tie = (1 + half_step * static_cast<double>(row % 16)) * (row % 32 < 16 ? 1 : -1);
    return tie * (1 + 0x1p-22 * static_cast<double>(row / 32 % 3 - 1));
  };
  for (const Format& stored : {f32, f64}) {
    for (const Spacing spacing : {Spacing::aligned, Spacing::shifted}) {
      Trial trial{.m = 96, .n = 1, .k = 1, .spacing = spacing};
      trial.a = {.stored = stored, .named = named, .values = around_ties};
      trial.b.values = constant(1);
      run(subject, trial);
    }
  }
  Trial trial{.m = 1, .n = 1, .k = 64};
  trial.a = {.stored = f32, .named = named, .values = constant(1 + 3.0 / 4096)};
  trial.b.values = constant(1);
  const double sum = run(subject, trial).first_element;
  require(named != f32 || sum == 64.046875, subject, "f32 was narrowed");
  require(named != tf32 || sum == 64.0625, subject, "tf32 was truncated, not rounded");
}

void zero_tensors_have_usable_scales(const Subject& subject) {
  for (const Format& named : {subject.native().per_tensor(), subject.native().per_row()}) {
    Trial trial{.m = 5, .n = 8, .k = 32};
    trial.a = {.stored = f32, .named = named, .values = constant(0)};
    run(subject, trial);
  }
}

void batches(const Subject& subject) {
  for (const Spacing spacing : all_spacings) {
    for (const int shared : {0, 1, 2}) {
      Trial trial{.m = 56, .n = 9, .k = 56, .batch = 3, .beta = 1, .spacing = spacing};
      trial.a.serves_whole_batch = shared == 1;
      trial.b.serves_whole_batch = shared == 2;
      trial.a.layout = shared == 2 ? Layout::left : Layout::right;
      run(subject, trial);
    }
  }
}

void interleaved_batches_and_one_c_for_all(const Subject& subject) {
  run(subject, {.m = 40,
                .n = 24,
                .k = 48,
                .batch = 3,
                .beta = 2,
                .a = {.layout = Layout::interleaved},
                .b = {.layout = Layout::interleaved},
                .d_layout = Layout::interleaved,
                .c_layout = Layout::right,
                .c_serves_whole_batch = true});
}

void nothing_to_multiply(const Subject& subject) {
  run(subject, {.m = 33, .n = 20, .k = 0, .beta = 2});
  run(subject, {.m = 33, .n = 20, .k = 0, .d_layout = Layout::left});
  run(subject, {.m = 33, .n = 20, .k = 16, .alpha = 0, .beta = 2, .a = {.values = constant(nan)}});
  run(subject, {.m = 0, .n = 20, .k = 16, .beta = 2});
  run(subject, {.m = 33, .n = 0, .k = 16, .beta = 2});
  run(subject, {.m = 33, .n = 20, .k = 16, .batch = 0, .beta = 2});
}

void nans_stay_in_their_row(const Subject& subject) {
  if (multiplies_integers(subject)) return;
  Trial trial{.m = 20, .n = 24, .k = 48};
  trial.a.values = [](std::int64_t row, std::int64_t col) {
    return row == 7 && col == 40 ? nan : 1;
  };
  run(subject, trial);
}

/// Times a finite number, in any part of a kernel's arithmetic, an infinity must not become NaN.
void infinities_stay_infinite(const Subject& subject) {
  const Element element = subject.native().element;
  if (detail::traits(element).encoding != detail::Encoding::ieee || size_bytes(element) == 1)
    return;
  Trial trial{.m = 20, .n = 24, .k = 48};
  trial.a.values = trial.b.values = [](std::int64_t row, std::int64_t col) {
    return row == 8 && col == 9 ? infinity : 1;
  };
  run(subject, trial);
}

void subnormals_count(const Subject& subject) {
  const Element element = subject.native().element;
  if (is_integer(element)) return;
  Trial trial{.m = 4, .n = 8, .k = 32, .output = Element::f64};
  trial.a.values = constant(least_normal(element) / 4);
  trial.b.values = constant(128);
  // A kernel may lose them only if its bound says so, which only `fast` allows.
  const ConstMatrix one{nullptr, element, 1, 1, 1, 1};
  const ErrorBound bound = plan(subject.machine.queue(), one, one,
                                ConstMatrix{nullptr, Element::f64, 1, 1, 1, 1}, subject.options())
                               .error_bound;
  if (bound.a_flushed_below > 0) {
    require(subject.kernel.accuracy == fast, subject, "it flushes subnormals without `fast`");
    trial.data = Data::random;
    run(subject, trial);
    trial.data = Data::exact;
    trial.a.values = constant(bound.a_flushed_below *
                              (1 + std::ldexp(1.0, -detail::traits(element).fraction_bits)));
  }
  run(subject, trial);
  // The same for results, and for a C that they are added to.
  for (const double beta : {1, 2}) {
    run(subject, {.m = 4,
                  .n = 8,
                  .k = 2,
                  .alpha = 0x1p-126,
                  .beta = beta,
                  .a = {.values = constant(0.125)},
                  .c_values = constant(0x1p-140)});
  }
}

/// Small terms after a large one are where narrow accumulators lose the most.
void small_terms_after_a_large_one(const Subject& subject) {
  if (is_integer(subject.native().element)) return;
  Trial trial{.m = 1, .n = 1, .k = 8192, .data = Data::random};
  // The FNUZ elements end below 256.
  const bool holds_256 = rounded(subject.native().element, 256) == 256;
  const double large = rounded(subject.native().element, holds_256 ? 256 : 128);
  trial.a.stored = trial.b.stored =
      holds_256 && !subject.kernel.widens_weights ? e4m3 : subject.native();
  trial.a.values = trial.b.values = [=](std::int64_t row, std::int64_t col) {
    return row + col == 0 ? large : 1;
  };
  const double ones = subject.kernel.takes_sparse ? 4095 : 8191;
  const double error = std::abs(run(subject, trial).first_element - (large * large + ones));
  const Accuracy accuracy = subject.kernel.accuracy;
  require(accuracy == fast || error <= (accuracy == pedantic ? 0 : 128), subject,
          "a long e4m3 sum is off by " + std::to_string(error));
}

void long_integer_sums(const Subject& subject) {
  if (!multiplies_integers(subject)) return;
  for (const Element output : {Element::i32, Element::f64}) {
    Trial trial{.m = 3, .n = 4, .k = 70001, .batch = 2, .beta = 1, .output = output};
    const bool takes_u8 = std::ranges::count(subject.kernel.elements, Element::u8) > 0;
    trial.a.stored = trial.b.stored = takes_u8 ? u8 : subject.native();
    trial.k *= (takes_u8 ? 1 : 2) * (subject.kernel.takes_sparse ? 2 : 1);
    trial.a.values = trial.b.values = [=](std::int64_t row, std::int64_t col) {
      return static_cast<double>((takes_u8 ? 255 : -126) - (row + col) % 3);
    };
    run(subject, trial);
  }
}

/// Long enough for a GPU to take it in slices, of which the last is cut short.
void long_k_for_a_small_d(const Subject& subject) {
  const std::int64_t k = 150 * std::int64_t{subject.kernel.tile_k} + 5;
  run(subject, {.m = 5,
                .n = 7,
                .k = k,
                .batch = 2,
                .alpha = 2,
                .beta = -1,
                .b = {.layout = Layout::left, .serves_whole_batch = true}});
  Trial trial{.m = 19, .n = 8, .k = k, .data = Data::random, .beta = 0.5};
  trial.a.stored = trial.b.stored = subject.native().per_row();
  trial.a.layout = trial.d_layout = Layout::left;
  trial.output = Element::bf16;
  run(subject, trial);
}

void same_bits_every_run(const Subject& subject) {
  Trial trial = ragged(subject);
  trial.data = Data::random;
  trial.a = {.stored = f32, .named = subject.native().per_tensor()};
  const Outcome first = run(subject, trial);
  require(run(subject, trial).bytes == first.bytes, subject, "two runs gave different bits");
}

/// A and D have three rows, 2^30 elements apart, of which only the used bytes are ever touched.
void offsets_beyond_32_bits(const Subject& subject) {
  constexpr std::int64_t stride = std::int64_t{1} << 30;
  constexpr std::int64_t rows = 3;
  constexpr std::int64_t side = 16;
  constexpr std::int64_t d_offset_bytes = 256;
  const Machine& machine = subject.machine;
  // Elements of two bytes keep the buffer at 4 GiB. Kernels for wider ones take them too.
  const Element of_b =
      size_bytes(subject.native().element) > 2 ? Element::f16 : subject.native().element;
  const Element element = subject.for_a({of_b}).element;
  // Checks may run side by side, and a small device has room for only one such buffer.
  const std::scoped_lock lock(large_buffer_mutex());
  const Memory far = machine.allocate((rows - 1) * stride * 2 + 2 * d_offset_bytes);
  const auto by_place = [](std::int64_t row, std::int64_t col) {
    return static_cast<double>(row % 4 + col % 3);
  };
  TestMatrix a(machine, {element, rows, side, 1, Layout::right, Spacing::tight}, by_place);
  TestMatrix b(machine, {of_b, side, side, 1, Layout::left}, by_place);
  const auto bytes_of = [&](std::int64_t count) { return count * size_bits(element) / 8; };
  for (const int shift : {0, 1}) {
    std::byte* const far_a = far.get() + shift * std::max<std::int64_t>(bytes_of(1), 1);
    const std::size_t d_start = d_offset_bytes + shift * sizeof(Half);
    const ConstMatrix spread_a{far_a, element, rows, side, stride, 1};
    const Matrix spread_d{far.get() + d_start, Element::f16, rows, side, stride, 1};
    for (std::int64_t row = 0; row < rows; ++row) {
      machine.copy(far_a + bytes_of(row * stride),
                   static_cast<const std::byte*>(a.original().data) + bytes_of(row * side),
                   bytes_of(side));
    }
    const Plan chosen =
        plan(machine.queue(), spread_a, b.on_machine(), spread_d, subject.options());
    subject.call(machine.queue(), 1, spread_a, b.on_machine(), 0, {}, spread_d, subject.options());
    std::array<Half, rows * side> d{};
    for (std::int64_t row = 0; row < rows; ++row) {
      machine.copy(&d.at(row * side), far.get() + d_start + row * stride * sizeof(Half),
                   side * sizeof(Half));
    }
    const Verdict verdict = judge(
        {1, a.original(), b.original(), 0, {}, row_major(d.data(), rows, side)}, chosen, {true});
    require(verdict.passed(), subject, "with a row stride of 2^30, " + verdict.first_failure);
  }
}

}  // namespace

std::mutex& large_buffer_mutex() {
  static std::mutex mutex;
  return mutex;
}

std::span<const Check> conformance_checks(const KernelInfo& kernel) {
  if (kernel.is_vendors) return vendor_checks();
  if (kernel.is_strided) return strided_checks();
  static constexpr auto checks = std::to_array<Check>({
      {"tile_edges", tile_edges},
      {"many_tiles", many_tiles},
      {"many_stages", many_stages},
      {"every_layout", every_layout},
      {"every_output", every_output},
      {"separate_c", separate_c},
      {"every_element_pair", every_element_pair},
      {"stored_scales", stored_scales},
      {"stored_scales_to_every_output", stored_scales_to_every_output},
      {"extreme_factors", extreme_factors},
      {"rounding_on_the_way_in", rounding_on_the_way_in},
      {"ties_round_to_even", ties_round_to_even},
      {"zero_tensors_have_usable_scales", zero_tensors_have_usable_scales},
      {"batches", batches},
      {"interleaved_batches_and_one_c_for_all", interleaved_batches_and_one_c_for_all},
      {"nothing_to_multiply", nothing_to_multiply},
      {"nans_stay_in_their_row", nans_stay_in_their_row},
      {"infinities_stay_infinite", infinities_stay_infinite},
      {"subnormals_count", subnormals_count},
      {"lone_subnormals", lone_subnormals},
      {"small_terms_after_a_large_one", small_terms_after_a_large_one},
      {"long_integer_sums", long_integer_sums},
      {"long_k_for_a_small_d", long_k_for_a_small_d},
      {"same_bits_every_run", same_bits_every_run},
      {"offsets_beyond_32_bits", offsets_beyond_32_bits},
      {"block_scales_in_the_loop", block_scales_in_the_loop},
      {"folded_block_scales", folded_block_scales},
      {"scales_beyond_the_kernels_range", scales_beyond_the_kernels_range},
      {"the_least_block_scales", the_least_block_scales},
      {"extreme_block_scales", extreme_block_scales},
  });
  return checks;
}

std::span<const Check> format_checks() {
  static constexpr auto checks = std::to_array<Check>({
      {"every_stored_format", every_stored_format},
      {"every_format_on_the_way_in", every_format_on_the_way_in},
      {"operands_of_two_formats", operands_of_two_formats},
      {"zero_blocks", zero_blocks},
      {"every_scale_code", every_scale_code},
      {"scales_that_spread", scales_that_spread},
      {"long_rows_of_spread_scales", long_rows_of_spread_scales},
      {"shifted_rows_against_wide_numbers", shifted_rows_against_wide_numbers},
  });
  return checks;
}

}  // namespace polygemm::verify
