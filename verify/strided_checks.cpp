#include "verify/strided_checks.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "verify/exact_number.hpp"

namespace polygemm::verify {
namespace {

constexpr std::array strided_layouts{Layout::right, Layout::left, Layout::strided,
                                     Layout::interleaved};

bool is_family(const KernelInfo& kernel, const char* family) {
  return kernel.name.find(family + std::string(".")) != std::string::npos;
}

bool takes_whole_matrices(const KernelInfo& kernel) {
  return is_family(kernel, "tiny") || is_family(kernel, "interleaved");
}

bool runs_on_a_stand_in(const Subject& subject) { return !subject.backend.empty(); }

/// The trial with A and B exchanged, so that the other one is real if either is.
Trial with_roles_exchanged(Trial trial) {
  std::swap(trial.a.stored, trial.b.stored);
  return trial;
}

void edges_of_any_tile(const Subject& subject) {
  const std::int64_t long_k = 11 * std::int64_t{subject.kernel.tile_k} + 3;
  const std::vector<std::array<std::int64_t, 3>> shapes{{1, 1, 1},   {3, 5, 7},    {16, 8, 4},
                                                        {15, 9, 33}, {1, 40, 32},  {133, 1, 9},
                                                        {20, 24, 1}, {49, 35, 18}, {5, 3, long_k}};
  for (const auto& [m, n, k] : shapes) {
    Trial trial = strided_trial(subject.kernel, m, n, k);
    for (const Spacing spacing : {Spacing::aligned, Spacing::shifted, Spacing::tight}) {
      // Shifted complex numbers are aligned only to their parts, which these kernels refuse.
      if (spacing == Spacing::shifted && is_complex(trial.output)) continue;
      Trial plain = trial;
      plain.alpha = 1;
      plain.beta = 0;
      plain.spacing = spacing;
      run(subject, plain);
    }
    trial.data = Data::random;
    trial.d_layout = Layout::left;
    run(subject, with_roles_exchanged(trial));
  }
}

void any_strides(const Subject& subject) {
  for (std::size_t index = 0; index < strided_layouts.size() * strided_layouts.size(); ++index) {
    Trial trial = strided_trial(subject.kernel, 19, 6, 13);
    trial.batch = 3;
    trial.a.layout = strided_layouts.at(index % 4);
    trial.b.layout = strided_layouts.at(index / 4);
    trial.d_layout = strided_layouts.at((index + index / 4) % 4);
    if (index % 3 == 0) trial.c_layout = strided_layouts.at(index / 3 % 4);
    trial.c_serves_whole_batch = index % 6 == 0;
    trial.a.serves_whole_batch = index == 5;
    trial.b.serves_whole_batch = index == 10;
    trial.spacing = index % 2 == 0 ? Spacing::tight : Spacing::aligned;
    run(subject, trial);
  }
}

/// Only a product that fills the device gets the largest tiles, and several for each thread block.
void full_tiles_and_long_batches(const Subject& subject) {
  const KernelInfo& kernel = subject.kernel;
  const bool is_fitted = is_family(kernel, "fitted");
  std::vector<std::array<std::int64_t, 4>> shapes{{kernel.tile_m, kernel.tile_n, 5, 301}};
  if (takes_whole_matrices(kernel)) shapes = {{3, 5, 4, 2501}, {9, 4, 6, 333}};
  if (is_fitted && !runs_on_a_stand_in(subject)) {
    shapes.insert(shapes.end(), {{2 * kernel.tile_m - 3, kernel.tile_n / 2, 150, 600},
                                 {kernel.tile_m / 2 - 1, 2 * kernel.tile_n, 70, 600},
                                 {kernel.tile_m - 17, kernel.tile_n - 9, 133, 1100},
                                 {1900, 1700, 203, 1},
                                 {40000, 13, 90, 1}});
  }
  for (const auto& [m, n, k, batch] : shapes) {
    for (const Layout layout : {Layout::left, Layout::right}) {
      if (layout == Layout::right && is_fitted && runs_on_a_stand_in(subject)) continue;
      Trial trial = strided_trial(kernel, m, n, k);
      trial.batch = batch;
      trial.a.layout = trial.d_layout = layout;
      trial.spacing = layout == Layout::left ? Spacing::tight : Spacing::aligned;
      trial.samples_per_axis = 40;
      run(subject, trial);
    }
  }
}

/// Batches that end within a chunk and on one, with several stages and several tiles.
void contiguous_batch_index(const Subject& subject) {
  std::vector<std::array<std::int64_t, 4>> shapes{{5, 3, 4, 21}};
  if (is_family(subject.kernel, "interleaved"))
    shapes = {{4, 4, 4, 517}, {13, 9, 21, 48}, {9, 7, 11, 333}, {32, 32, 32, 19}, {41, 70, 3, 16}};
  for (const auto& [m, n, k, batch] : shapes) {
    for (const Spacing spacing : {Spacing::aligned, Spacing::tight}) {
      Trial trial = strided_trial(subject.kernel, m, n, k);
      trial.batch = batch;
      trial.a.layout = trial.b.layout = trial.d_layout = Layout::batch_first;
      trial.b.serves_whole_batch = spacing == Spacing::tight && m == 13;
      trial.spacing = spacing;
      run(subject, trial);
    }
  }
}

/// Lines of 16-bit elements are copied in the aligned chunks that cover them. These start at every
/// offset in a chunk, and the first and the last of them touch the ends of the buffer.
void lines_at_every_alignment(const Subject& subject) {
  if (!is_family(subject.kernel, "fitted") || size_bytes(subject.native().element) != 2) return;
  for (int extra = 0; extra < 8; ++extra) {
    Trial trial = strided_trial(subject.kernel, 17 + extra, 9 + 3 * extra, 1 + 41 * extra);
    trial.batch = 3;
    trial.a.layout = extra % 4 < 2 ? Layout::left : Layout::right;
    trial.b.layout = extra < 4 ? Layout::left : Layout::right;
    trial.output = Element::f32;
    trial.spacing = Spacing::tight;
    run(subject, trial);
  }
}

void the_sums_own_element(const Subject& subject) {
  const Element own = subject.native().element;
  const bool has_double_sums = subject.kernel.instruction.find("f64") != std::string::npos;
  for (const Data data : {Data::exact, Data::random}) {
    Trial trial = strided_trial(subject.kernel, 21, 10, 17);
    trial.data = data;
    trial.output = is_complex(own) ? (has_double_sums ? Element::c64 : Element::c32)
                                   : (has_double_sums ? Element::f64 : Element::f32);
    trial.d_layout = data == Data::exact ? Layout::left : Layout::right;
    run(subject, trial);
  }
}

void conjugates(const Subject& subject) {
  if (!is_complex(subject.native().element)) return;
  for (int choice = 0; choice < 8; ++choice) {
    Trial trial = strided_trial(subject.kernel, 9, 7, 19);
    if ((choice & 4) != 0) trial = with_roles_exchanged(trial);
    trial.a.is_conjugated = (choice & 1) != 0;
    trial.b.is_conjugated = (choice & 2) != 0;
    trial.d_layout = choice % 3 == 0 ? Layout::left : Layout::right;
    if (choice > 4) trial.alpha = 1, trial.beta = 0;
    run(subject, trial);
  }
}

/// Both forms of the reduction, each with a last split that is cut short.
void splits_of_k(const Subject& subject) {
  if (takes_whole_matrices(subject.kernel) || subject.kernel.takes_groups) return;
  const std::int64_t unit = std::max(subject.kernel.tile_k, 32);
  for (const int splits : {3, 35}) {
    Subject split = subject;
    split.kernel.name.append("/").append(std::to_string(splits));
    Trial trial =
        strided_trial(subject.kernel, splits == 3 ? 5 : 2, splits == 3 ? 3 : 1, splits * unit - 5);
    trial.batch = splits == 3 ? 2 : 1;
    trial.a.is_conjugated = true;
    trial.data = size_bytes(subject.native().element) == 2 ? Data::random : Data::exact;
    run(split, trial);
  }
}

/// Several tiles count their splits at once, and each has more than its last block loads at a time.
void very_many_splits(const Subject& subject) {
  if (!is_family(subject.kernel, "dot") && !is_family(subject.kernel, "axpy")) return;
  const int splits = runs_on_a_stand_in(subject) ? 67 : 1100;
  Subject split = subject;
  split.kernel.name.append("/").append(std::to_string(splits));
  Trial trial = strided_trial(subject.kernel, subject.kernel.tile_m + 1, 1, splits * 32 - 5);
  trial.data = Data::random;
  trial.samples_per_axis = 6;
  // The second call finds the workspace as the first left it.
  for (int call = 0; call < (runs_on_a_stand_in(subject) ? 1 : 2); ++call) run(split, trial);
}

void empty_products(const Subject& subject) {
  for (const auto& [m, n, k] : {std::array{7, 5, 0}, {0, 5, 3}, {7, 0, 3}})
    run(subject, strided_trial(subject.kernel, m, n, k));
  Trial trial = strided_trial(subject.kernel, 7, 5, 3);
  trial.alpha = 0;
  trial.a.values = [](auto... /*place*/) { return nan; };
  run(subject, trial);
}

/// The padding of a tile must not turn either into a NaN in other elements.
void special_values(const Subject& subject) {
  const Element part = component_of(subject.native().element);
  for (const double special : {nan, is_complex(subject.native().element) ? nan : infinity}) {
    Trial trial = strided_trial(subject.kernel, 9, 6, 7);
    trial.a.values = [=](std::int64_t row, std::int64_t col) {
      return row == 8 && col == 6 ? special : 1;
    };
    trial.b.values = [](auto... /*place*/) { return 1; };
    run(subject, trial);
  }
  Trial trial = strided_trial(subject.kernel, 4, 3, 9);
  trial.beta = 0;
  trial.a.values = [=](auto... /*place*/) { return least_normal(part) / 4; };
  trial.b.values = [](auto... /*place*/) { return 128; };
  run(subject, trial);
}

/// A's two rows are 2^32 bytes apart, and only their used bytes are ever touched.
void strides_beyond_32_bits(const Subject& subject) {
  constexpr std::int64_t far_bytes = std::int64_t{1} << 32;
  const Trial own = strided_trial(subject.kernel, 2, 3, 5);
  const Element first = own.a.stored.value_or(subject.native()).element;
  const Machine& machine = subject.machine;
  const auto counting = [](std::int64_t row, std::int64_t col) {
    return static_cast<double>(row + 2 * col % 3);
  };
  TestMatrix a(machine, {first, 2, own.k}, counting);
  TestMatrix b(machine, {own.output, own.k, own.n}, counting);
  TestMatrix d(machine, {own.output, 2, own.n});
  // Checks may run side by side, and a small device has room for only one such buffer.
  const std::scoped_lock lock(large_buffer_mutex());
  const std::int64_t row_bytes = own.k * size_bytes(first);
  const Memory far = machine.allocate(far_bytes + row_bytes);
  for (const std::int64_t row : {0, 1}) {
    machine.copy(far.get() + row * far_bytes,
                 static_cast<const std::byte*>(a.original().data) +
                     row * a.original().row_stride * size_bytes(first),
                 row_bytes);
  }
  const ConstMatrix apart{far.get(), first, 2, own.k, far_bytes / size_bytes(first), 1};
  const Plan chosen =
      plan(machine.queue(), apart, b.on_machine(), d.on_machine(), subject.options());
  subject.call(machine.queue(), 1, apart, b.on_machine(), 0, {}, d.on_machine(), subject.options());
  const Verdict verdict =
      judge({1, a.original(), b.original(), 0, {}, d.download()}, chosen, {true});
  if (!verdict.passed())
    throw Nonconformance(subject.kernel.name + ": with rows far apart, " + verdict.first_failure);
}

}  // namespace

Trial strided_trial(const KernelInfo& kernel, std::int64_t m, std::int64_t n, std::int64_t k) {
  const Element own = kernel.elements.front();
  Trial trial{.m = m, .n = n, .k = k, .alpha = -2, .beta = 3, .output = own};
  if (is_family(kernel, "tiny")) {
    trial.m = std::min<std::int64_t>(m, 27);
    trial.n = std::min<std::int64_t>(n, 26);
    trial.k = std::min<std::int64_t>(k, 17);
  } else if (is_family(kernel, "dot") || is_family(kernel, "axpy")) {
    // A whole thread block takes each of these small tiles.
    trial.m = std::min<std::int64_t>(m, 2 * kernel.tile_m + 1);
    trial.n = std::min<std::int64_t>(n, kernel.tile_n + 1);
  }
  if (is_complex(own)) {
    trial.alpha.imag = 1;
    trial.beta.imag = -2;
  }
  trial.a.stored = Format{kernel.takes_a_real_operand ? component_of(own) : own};
  trial.b.stored = Format{own};
  return trial;
}

std::span<const Check> strided_checks() {
  static constexpr auto checks = std::to_array<Check>({
      {"edges_of_any_tile", edges_of_any_tile},
      {"any_strides", any_strides},
      {"full_tiles_and_long_batches", full_tiles_and_long_batches},
      {"contiguous_batch_index", contiguous_batch_index},
      {"lines_at_every_alignment", lines_at_every_alignment},
      {"the_sums_own_element", the_sums_own_element},
      {"conjugates", conjugates},
      {"splits_of_k", splits_of_k},
      {"very_many_splits", very_many_splits},
      {"empty_products", empty_products},
      {"special_values", special_values},
      {"strides_beyond_32_bits", strides_beyond_32_bits},
  });
  return checks;
}

}  // namespace polygemm::verify
