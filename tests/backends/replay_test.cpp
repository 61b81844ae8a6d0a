// Each GPU kernel against the CPU's replay of it, in every bit: on the device where there is one,
// and for AMD in the emulator.
#include <array>

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <sstream>
#include <tuple>

#include "tests/support/support.hpp"
#include "tests/support/venues.hpp"
#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"
#include "verify/strided_checks.hpp"
#include "verify/test_matrix.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::TestMatrix;

/// Draws the numbers of one operand, as rows x K. `side` is 0 for A and 1 for B.
class Numbers {
 public:
  Numbers(Element element, int side, unsigned seed)
      : side_(side),
        least_(is_integer(element) ? 1 : verify::least_normal(element)),
        largest_(verify::largest_value(element)),
        spread_(is_integer(element) ? 40 : 1),
        engine_(seed) {}

  double normal(std::int64_t /*k*/) { return gauss() * spread_; }

  /// Neighbouring products nearly cancel.
  double cancelling(std::int64_t k) {
    if (k % 2 == 0) return last_ = gauss() * spread_ * (engine_() % 4 == 0 ? 16 : 1);
    return (side_ == 0 ? last_ : -last_) * (engine_() % 8 == 0 ? 1 + gauss() / 16 : 1);
  }

  double sparse_and_wide(std::int64_t /*k*/) {
    const int binades = std::clamp(std::ilogb(largest_) - std::ilogb(least_), 1, 40);
    return engine_() % 3 == 0 ? std::copysign(0.0, gauss())
                              : std::ldexp(gauss(), within(binades) - binades / 2);
  }

  double subnormal(std::int64_t /*k*/) {
    return gauss() * (side_ == 0 || engine_() % 2 == 0 ? least_ * std::ldexp(1.0, -within(4)) : 1) *
           within(2);
  }

  /// The products lie about FP32's least numbers, or as low as the element allows.
  double underflowing(std::int64_t k) {
    if (k == 0) last_ = std::max(std::ldexp(1.0, -62 - within(20)), least_);
    return gauss() * last_;
  }

  /// Some sums pass FP32's largest number, and some of those come back.
  double overflowing(std::int64_t k) {
    if (k == 0) last_ = std::min(std::ldexp(1.0, 58 + within(7)), largest_ / 4);
    return gauss() * last_;
  }

  double special(std::int64_t k) {
    constexpr std::array<double, 4> specials{HUGE_VAL, -HUGE_VAL,
                                             std::numeric_limits<double>::quiet_NaN(), 0};
    return engine_() % 600 == 0 ? specials.at(engine_() % specials.size()) : normal(k);
  }

 private:
  double gauss() { return normal_(engine_); }
  int within(int count) { return static_cast<int>(engine_() % count); }

  int side_;
  double least_;
  double largest_;
  double spread_;
  double last_ = 0;
  std::mt19937 engine_;
  std::normal_distribution<double> normal_;
};

struct Kind {
  const char* name;
  double (Numbers::*draw)(std::int64_t k);
};
void PrintTo(const Kind& kind, std::ostream* out) { *out << kind.name; }  // NOLINT

constexpr auto kinds = std::to_array<Kind>({{"normal", &Numbers::normal},
                                            {"cancelling", &Numbers::cancelling},
                                            {"sparse_and_wide", &Numbers::sparse_and_wide},
                                            {"subnormal", &Numbers::subnormal},
                                            {"underflowing", &Numbers::underflowing},
                                            {"overflowing", &Numbers::overflowing},
                                            {"special", &Numbers::special}});

struct Variant {
  Element output = Element::f32;
  double alpha = 1;
  double beta = 0;
  Layout d_layout = Layout::right;
  Layout c_layout = Layout::right;
  bool has_row_scales = false;
  int scale_binades = 4;
  bool is_stored_as_f32 = false;
  int block_scale_binades = 4;
  bool is_fast = false;  ///< No guard then keeps subnormals from a kernel that flushes them.
};

constexpr auto variants = std::to_array<Variant>({
    {},
    {.beta = 1, .is_fast = true},
    {.alpha = -0.7,
     .beta = 1.3,
     .d_layout = Layout::left,
     .c_layout = Layout::left,
     .is_stored_as_f32 = true},
    {.output = Element::bf16, .alpha = 0.3, .beta = -2.1, .has_row_scales = true},
    {.output = Element::f16, .alpha = 1e-2, .c_layout = Layout::left, .is_stored_as_f32 = true},
    {.output = Element::f64, .alpha = 1.1, .beta = 0.9, .has_row_scales = true},
    {.alpha = 1.7, .beta = 0.1, .c_layout = Layout::strided},
    {.alpha = 1e-3, .has_row_scales = true, .scale_binades = 124},
    {.block_scale_binades = 150},
});

/// The formats that only this kernel's own loop takes.
std::array<Format, 2> formats_for(const KernelInfo& kernel, const Variant& variant,
                                  unsigned choice) {
  const Format& own = kernel.block_format;
  if (own.scaled()) {
    if (kernel.widens_weights) return {bf16, own};
    if (size_bytes(own.element) > 1)
      return {Format{own.element}, e4m3.per_block(128, own.block.depth)};
    return {own, own};
  }
  const auto pick = [&](std::size_t index) {
    const Format plain{kernel.elements[index % kernel.elements.size()]};
    return variant.has_row_scales ? plain.per_row() : plain;
  };
  return {kernel.widens_weights ? bf16 : pick(choice), pick(choice / 2)};
}

class TestOperand {
 public:
  TestOperand(const verify::Machine& machine, const Format& format, std::int64_t rows,
              std::int64_t k, const TestMatrix::Values& values, const TestMatrix::Values& scales)
      : format_(format),
        values_(machine, {format.element, rows, k}, values),
        scales_(machine,
                {format.scale == ScaleEncoding::f32 ? Element::f32 : Element::u8,
                 count_of(rows, format.block.rows), count_of(k, format.block.depth)},
                [&](std::int64_t row, std::int64_t col) {
                  const double scale = scales(row, col);
                  return format.scale == ScaleEncoding::f32 || !format.scaled()
                             ? scale
                             : static_cast<double>(verify::code_of_scale(format.scale, scale));
                }),
        tensor_scale_(machine, {Element::f32, 1, 1}, scales) {}

  [[nodiscard]] Operand on_machine() const {
    return of(values_.on_machine(), scales_.on_machine(), tensor_scale_.on_machine());
  }
  [[nodiscard]] Operand on_host() {
    return of(values_.original(), scales_.original(), tensor_scale_.original());
  }

 private:
  static std::int64_t count_of(std::int64_t length, std::int64_t block) {
    return block == Block::whole ? 1 : (length + block - 1) / block;
  }
  [[nodiscard]] Operand of(const ConstMatrix& values, const ConstMatrix& scales,
                           const ConstMatrix& outer) const {
    return {values, format_, format_.scaled() ? scales : ConstMatrix{},
            format_.tensor_scale ? outer : ConstMatrix{}};
  }

  Format format_;
  TestMatrix values_;
  TestMatrix scales_;
  TestMatrix tensor_scale_;
};

/// Which NaN comes out is modelled only for NVIDIA's FP32 sums.
std::string differences(const ConstMatrix& got, const ConstMatrix& replayed, bool nans_are_alike) {
  std::ostringstream out;
  int count = 0;
  const int bytes = size_bytes(got.element);
  const auto code_at = [&](const ConstMatrix& matrix, std::int64_t row, std::int64_t col) {
    std::uint64_t code = 0;
    std::memcpy(&code,
                static_cast<const std::byte*>(matrix.data) +
                    (row * matrix.row_stride + col * matrix.col_stride) * bytes,
                bytes);
    return code;
  };
  for (std::int64_t row = 0; row < got.rows; ++row) {
    for (std::int64_t col = 0; col < got.cols; ++col) {
      const bool are_nans = std::isnan(verify::read(got, 0, row, col)) &&
                            std::isnan(verify::read(replayed, 0, row, col));
      if (code_at(got, row, col) == code_at(replayed, row, col) || (nans_are_alike && are_nans) ||
          count++ >= 3)
        continue;
      out << std::dec << "D(" << row << ", " << col << ") is " << std::hex << code_at(got, row, col)
          << ", replayed " << code_at(replayed, row, col) << "; ";
    }
  }
  if (count > 0) out << std::dec << count << " of " << got.rows * got.cols << " differ";
  return out.str();
}

class Replay : public testing::TestWithParam<std::tuple<Venue, Kind>> {
 protected:
  static std::string compare(const verify::Machine& machine, const Variant& variant,
                             unsigned seed) {
    const auto& [venue, kind] = GetParam();
    const KernelInfo& kernel = venue.kernel();
    std::mt19937 engine(seed);
    const auto up_to = [&](int most) { return 1 + static_cast<std::int64_t>(engine() % most); };
    const std::int64_t m = up_to(venue.emulated ? 60 : 150);
    const std::int64_t n =
        seed % 2 == 0 ? 8 * up_to(venue.emulated ? 8 : 36) : up_to(venue.emulated ? 60 : 280);
    const std::int64_t k = up_to((seed % 3 == 0    ? 1
                                  : venue.emulated ? 3
                                  : seed % 3 == 1  ? 20
                                                   : 80) *
                                 std::min(kernel.tile_k, 128));
    const auto formats = formats_for(kernel, variant, engine());
    const auto scales = [&](std::int64_t /*row*/, std::int64_t /*col*/) {
      const int binades =
          kernel.block_format.scaled() ? variant.block_scale_binades : variant.scale_binades;
      return std::exp2(std::uniform_real_distribution(-0.5, 0.5)(engine) * binades);
    };
    const auto operand = [&](int side, std::int64_t rows) {
      const Format& format = formats.at(side);
      Numbers numbers(format.element, side, engine());
      return TestOperand(
          machine, variant.is_stored_as_f32 && !format.scaled() ? f32 : format, rows, k,
          [&](std::int64_t /*row*/, std::int64_t col) { return (numbers.*kind.draw)(col); },
          scales);
    };
    TestOperand a = operand(0, m);
    TestOperand b = operand(1, n);
    Numbers addends(variant.output, 0, engine());
    const auto c_values = [&](std::int64_t /*row*/, std::int64_t col) {
      return (addends.*kind.draw)(col);
    };
    const verify::MatrixSpec d_spec{variant.output, m, n, 1, variant.d_layout};
    TestMatrix c(machine, {variant.output, m, n, 1, variant.c_layout}, c_values);
    TestMatrix d(machine, d_spec, c_values);
    const auto host = verify::open_machine(verify::find_device("systolic"));
    TestMatrix replayed(*host, d_spec);
    const bool in_place = variant.c_layout == variant.d_layout;

    Options options{.a_format = kernel.takes_sparse ? formats[0].two_of_four() : formats[0],
                    .b_format = formats[1],
                    .accuracy = variant.is_fast ? fast : kernel.accuracy,
                    .backend = venue.backend(),
                    .kernel = kernel.name};
    gemm(machine.queue(), variant.alpha, a.on_machine(), transposed(b.on_machine()), variant.beta,
         (in_place ? d : c).on_machine(), d.on_machine(), options);
    options.backend = "systolic";
    options.target = venue.device()->target;
    gemm(Queue::host(), variant.alpha, a.on_host(), transposed(b.on_host()), variant.beta,
         (in_place ? d : c).original(), replayed.on_machine(), options);
    // An emulation gives a NaN to its fallback, which for f32 may have FP64 accumulators.
    const std::string planned =
        plan(Queue::host(), variant.alpha, a.on_host(), transposed(b.on_host()), variant.beta,
             (in_place ? d : c).original(), replayed.on_machine(), options)
            .explain();
    const bool sums_doubles = formats[0].element == Element::f64 ||
                              planned.find("take mma-fitted.f32") != std::string::npos;
    const std::string found =
        differences(d.download(), replayed.download(), kernel.backend != "cuda" || sums_doubles);
    return found.empty()
               ? found
               : (std::ostringstream() << m << "x" << n << "x" << k << ": " << found).str();
  }
};

TEST_P(Replay, GivesTheKernelsBits) {
  const auto& venue = std::get<Venue>(GetParam());
  if (venue.device() == nullptr) GTEST_SKIP() << "needs " << venue.kernel().targets.front();
  const auto machine = verify::open_machine(*venue.device());
  const auto first_seed = static_cast<unsigned>(
      std::hash<std::string>()(venue.test_name(std::get<Kind>(GetParam()).name)));
  for (unsigned trial = 0; trial < variants.size() * (venue.emulated ? 1 : 4); ++trial) {
    const Variant& variant = variants.at(trial % variants.size());
    const bool multiplies_scales = venue.kernel().block_format.scale == ScaleEncoding::f32;
    if (variant.block_scale_binades != Variant{}.block_scale_binades && !multiplies_scales)
      continue;
    EXPECT_EQ(compare(*machine, variant, first_seed + trial + trial / variants.size()), "")
        << "variant " << trial % variants.size();
  }
}

/// AMD's rules are not confirmed, so a real device is not held to them.
std::vector<Venue> replayed_venues(bool are_strided) {
  std::vector<Venue> all = venues();
  std::erase_if(all, [&](const Venue& venue) {
    return venue.kernel().backend != (venue.emulated ? "hip" : "cuda") ||
           venue.kernel().is_strided != are_strided || venue.repeats_another();
  });
  return all;
}

INSTANTIATE_TEST_SUITE_P(
    EveryKernel, Replay,
    testing::Combine(testing::ValuesIn(replayed_venues(false)), testing::ValuesIn(kinds)),
    [](const auto& test) {
      return std::get<Venue>(test.param).test_name(std::get<Kind>(test.param).name);
    });

class StridedReplay : public testing::TestWithParam<Venue> {};

TEST_P(StridedReplay, GivesTheKernelsBits) {
  const Venue& venue = GetParam();
  const KernelInfo& kernel = venue.kernel();
  if (venue.device() == nullptr) GTEST_SKIP() << "needs " << kernel.targets.front();
  const auto machine = verify::open_machine(*venue.device());
  const auto host = verify::open_machine(verify::find_device("systolic"));
  const bool can_split =
      !kernel.name.starts_with("tiny") && !kernel.name.starts_with("inter") && !kernel.takes_groups;
  for (int choice = 0; choice < 4; ++choice) {
    const int splits = !can_split || choice < 2 ? 1 : choice == 2 ? 2 : 33;
    verify::Trial trial = verify::strided_trial(kernel, choice < 2 ? 23 : 2, choice < 2 ? 11 : 1,
                                                (splits + 1) * std::max(kernel.tile_k, 32) - 3);
    trial.data = verify::Data::random;
    trial.alpha.real = 0.3;
    trial.a.is_conjugated = choice % 2 == 1;
    trial.d_layout = choice == 1 ? Layout::left : Layout::right;
    if (choice == 0) trial.alpha = 1, trial.beta = 0;
    KernelInfo named = kernel;
    if (can_split) named.name.append("/").append(std::to_string(splits));
    EXPECT_TRUE(run({*machine, named, venue.backend()}, trial).bytes ==
                run({*host, named, "systolic", venue.device()->target}, trial).bytes)
        << "choice " << choice;
  }
}

/// An H200 gave this NaN, both for one that it read and for one that it made.
TEST(StridedReplayOfHopper, GivesTheNanOfItsFp32Arithmetic) {
  constexpr float infinity = std::numeric_limits<float>::infinity();
  const std::array a{std::numeric_limits<float>::quiet_NaN(), 1.0F, infinity, -infinity};
  const std::array b{1.0F, 1.0F};
  std::array<float, 2> d{};
  gemm(Queue::host(), 1, row_major(a.data(), 2, 2), col_major(b.data(), 2, 1), 0,
       row_major(d.data(), 2, 1),
       {.backend = "systolic", .target = "h200", .kernel = "dot.f32.4x4.sm90"});
  for (const float result : d) EXPECT_EQ(std::bit_cast<std::uint32_t>(result), 0x7fffffffU);
}

INSTANTIATE_TEST_SUITE_P(EveryKernel, StridedReplay, testing::ValuesIn(replayed_venues(true)),
                         [](const auto& test) { return test.param.test_name("bits"); });

}  // namespace
}  // namespace polygemm::test
