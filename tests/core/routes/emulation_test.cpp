// FP32 and FP64 from narrower products: their accuracy, their guards and their panels.
#include <array>
#include <limits>

#include "tests/support/emulated_products.hpp"

namespace polygemm::test {
namespace {

using verify::Data;
using verify::Layout;
using verify::Spacing;
using verify::Trial;

struct Way {
  Element element;
  Emulation emulation;
};
constexpr std::array every_way{Way{Element::f32, Emulation::parts},
                               Way{Element::f32, Emulation::residues},
                               Way{Element::f64, Emulation::residues}};

std::string name_of(const Way& way) {
  return name(way.element) + (" by " + to_string(way.emulation));
}

/// Deep enough that a native sum's bound leaves room for every device's parts.
constexpr std::int64_t depth = 700;

Trial trial_of(Element element, std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.m = m,
          .n = n,
          .k = k,
          .data = Data::random,
          .a = {.stored = Format{element}},
          .b = {.stored = Format{element}, .layout = Layout::left},
          .output = element};
}

TEST_P(OnDevice, EmulationTakesEveryLayoutFactorAndBatch) {
  for (const Way& way : every_way) {
    SCOPED_TRACE(name_of(way));
    const verify::Subject subject = with(planned(*machine), standard, way.emulation);
    for (const Layout layout : {Layout::right, Layout::left, Layout::strided}) {
      Trial trial = trial_of(way.element, 21, 35, depth + 3);
      trial.a.layout = trial.b.layout = trial.d_layout = layout;
      trial.spacing = layout == Layout::right ? Spacing::shifted : Spacing::tight;
      trial.alpha = -0.7;
      trial.beta = layout == Layout::left ? 0 : 1.3;
      run(subject, trial);
    }
    Trial trial = trial_of(way.element, 9, 18, depth);
    trial.data = Data::exact;
    trial.batch = 2;
    trial.beta = 2;
    trial.b.serves_whole_batch = true;
    trial.c_layout = Layout::left;
    run(subject, trial);
    trial.a = {.stored = f64, .named = Format{way.element}};
    trial.b.stored = Format{way.element}.per_row();
    trial.output = Element::bf16;
    run(subject, trial);
    trial.alpha = 0;
    run(subject, trial);
  }
}

TEST_P(OnDevice, EmulationErrsNoMoreThanTwiceAsMuchAsTheNativeProduct) {
  // A BLAS sums in blocks, so the yardstick is one chain of multiply-adds, as a GPU's is.
  const auto host = verify::open_machine(verify::find_device("systolic"));
  const verify::Subject yardstick{*host, planned(*host).kernel, "systolic", "h100"};
  for (const Way& way : every_way) {
    for (const bool is_positive : {false, true}) {
      Trial trial = trial_of(way.element, 24, 24, 2048);
      if (is_positive) {
        trial.a.values =
            trial.b.values = [draw = scattered(1)](std::int64_t row, std::int64_t col) {
              return std::abs(draw(row, col));
            };
      }
      const verify::Outcome native = run(yardstick, trial);
      const verify::Outcome emulation =
          run(with(planned(*machine), standard, way.emulation), trial);
      EXPECT_LE(emulation.worst_error, 2 * native.worst_error) << name_of(way);
      EXPECT_NE(emulation.bytes, native.bytes) << name_of(way);
    }
  }
}

TEST_P(OnDevice, TheGuardGivesWhatTheNativeProductGives) {
  for (const Way& way : every_way) {
    const double largest = verify::largest_value(way.element);
    const auto is_native = [&](const Values& a, const Values& b = scattered(2)) {
      const RealProduct product{way.element, 5, 9, depth, a, b};
      return codes_of(with(planned(*machine), standard, way.emulation), product) ==
             codes_of(with(planned(*machine), standard, Emulation::off), product);
    };
    SCOPED_TRACE(name_of(way));
    EXPECT_FALSE(is_native(scattered(1)));
    for (const double special : {std::numeric_limits<double>::quiet_NaN(), -HUGE_VAL, largest})
      EXPECT_TRUE(is_native(with_one(scattered(1), 3, 77, special))) << special;
    EXPECT_TRUE(is_native(scattered(1), with_one(scattered(2), depth - 1, 8, HUGE_VAL)));
    // Three parts take the rest, and have tests of their own.
    if (way.emulation == Emulation::parts) continue;
    EXPECT_TRUE(is_native(with_one(scattered(1), 3, 77, verify::least_normal(way.element) / 4)));
    // Large numbers that meet only zeros, beside small ones that carry the sum.
    EXPECT_TRUE(is_native(
        with_one(scattered(1), 2, 5, 0x1p60),
        [](std::int64_t row, std::int64_t col) { return row == 5 ? 0 : scattered(2)(row, col); }));
  }
}

/// A holds rotations of x D and B of x / D, so every diagonal entry is x . x.
TEST_P(OnDevice, EmulationPassesDemmelsDetectorOfFixedPoint) {
  for (const Way& way : every_way) {
    for (const int reach : {8, 20, way.element == Element::f64 ? 400 : 50}) {
      const auto side = [=](int sign) {
        return [=](std::int64_t row, std::int64_t col) {
          const std::int64_t index = (row + col) % depth;
          return std::ldexp(std::abs(scattered(3, 1)(0, index)),
                            sign * static_cast<int>(2 * index * reach / depth - reach));
        };
      };
      Trial trial = trial_of(way.element, 6, 6, depth);
      trial.a.values = side(1);
      trial.b.values = side(-1);
      EXPECT_NO_THROW(run(with(planned(*machine), standard, way.emulation), trial));
      EXPECT_NO_THROW(run(with(planned(*machine), reproducible), trial));
    }
  }
}

TEST_P(OnDevice, PowersOfTwoScaleAnEmulatedResultExactly) {
  for (const Way& way : every_way) {
    const int step = way.element == Element::f64 ? 90 : 9;
    const auto exponent = [=](std::int64_t line) {
      return step * (static_cast<int>(line) % 9 - 4);
    };
    const RealProduct plain{way.element, 9, 10, depth, scattered(1, 6), scattered(2, 6)};
    RealProduct scaled = plain;
    scaled.a = [&](std::int64_t row, std::int64_t col) {
      return std::ldexp(plain.a(row, col), exponent(row));
    };
    scaled.b = [&](std::int64_t row, std::int64_t col) {
      return std::ldexp(plain.b(row, col), exponent(col));
    };
    for (const verify::Subject& subject : {with(planned(*machine), standard, way.emulation),
                                           with(planned(*machine), reproducible)}) {
      const auto before = codes_of(subject, plain);
      const auto after = codes_of(subject, scaled);
      for (std::int64_t i = 0; i < plain.m * plain.n; ++i) {
        ASSERT_EQ(verify::value_of_code(way.element, after[i]),
                  std::ldexp(verify::value_of_code(way.element, before[i]),
                             exponent(i / plain.n) + exponent(i % plain.n)))
            << name_of(way);
      }
    }
  }
}

/// Each row has one number so large that the fewest moduli would leave the others too few bits.
TEST_P(OnDevice, DataThatSpreadsTakesMoreModuli) {
  Trial trial = trial_of(Element::f64, 7, 12, depth);
  trial.a.values = [](std::int64_t row, std::int64_t col) {
    return col == 0 ? 0x1p17 : scattered(1)(row, col);
  };
  trial.b.values = [](std::int64_t row, std::int64_t col) {
    return row == 0 ? 0 : scattered(2)(row, col);
  };
  const verify::Outcome emulation =
      run(with(planned(*machine), standard, Emulation::residues), trial);
  EXPECT_NE(emulation.bytes, run(with(planned(*machine), standard, Emulation::off), trial).bytes);
  EXPECT_LT(emulation.worst_error, 0x1p-50);
}

/// Equal numbers bring a sum as near as it can be to half the product of the moduli.
TEST_P(OnDevice, TheLargestSumsDoNotWrap) {
  for (int step = 0; step < 8; ++step) {
    Trial trial = trial_of(Element::f64, 32, 2, 256);
    trial.a.values = trial.b.values = [=](std::int64_t row, std::int64_t col) {
      return std::exp2(step / 8.0) * ((row + col) % 2 == 0 ? 1 : -1);
    };
    EXPECT_NO_THROW(run(with(planned(*machine), standard, Emulation::residues), trial));
  }
}

TEST_P(OnDevice, SumsTooLongForAnI32AreTakenInRuns) {
  if (emulated) GTEST_SKIP() << "the emulator would take minutes";
  Trial trial = trial_of(Element::f32, 3, 5, 270001);
  trial.a.values = trial.b.values = [](std::int64_t row, std::int64_t col) {
    return 1 + static_cast<double>((row + col) % 3 == 0);
  };
  trial.data = Data::exact;
  EXPECT_NO_THROW(run(with(planned(*machine), reproducible), trial));
}

TEST_P(OnDevice, SmallerPanelsGiveTheSameBitsWithinTheCallersWorkspace) {
  for (const Way& way : every_way) {
    verify::Subject subject = with(planned(*machine), standard, way.emulation);
    Trial trial = trial_of(way.element, 41, 35, depth);
    trial.batch = emulated ? 1 : 3;
    trial.beta = -1;
    const verify::Outcome usual = run(subject, trial);
    for (const std::int64_t share : {2, 5}) {
      subject.call = [&](const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                         Scalar beta, const ConstMatrix& c, const Matrix& d, Options options) {
        const auto bytes =
            static_cast<std::int64_t>(plan(queue, a, b, d, options).workspace_bytes) / share;
        verify::TestMatrix workspace(*machine, {Element::u8, 1, bytes});
        options.workspace = {workspace.on_machine().data, static_cast<std::size_t>(bytes)};
        gemm(queue, alpha, a, b, beta, c, d, options);
        EXPECT_FALSE(workspace.unchanged());
        EXPECT_TRUE(workspace.guards_intact());
      };
      // A BLAS rounds by the shape of its call.
      const bool rounds_by_shape = GetParam() == "cpu" && way.emulation == Emulation::parts;
      EXPECT_TRUE(run(subject, trial).bytes == usual.bytes || rounds_by_shape) << name_of(way);
      if (emulated) break;
    }
  }
}

TEST_P(OnDevice, EveryRungOfTheLadderKeepsItsTolerance) {
  for (const double bound : {0.4, 1e-2, 1e-4, 1e-7, 1e-10, 1e-12}) {
    for (const Emulation emulation : {Emulation::parts, Emulation::residues}) {
      if (emulation == Emulation::parts && bound < 1e-4) continue;
      for (const int binades : {2, 60}) {
        Trial trial = trial_of(Element::f64, 10, 9, 200);
        trial.a.values = scattered(1, binades);
        trial.b.values = scattered(2, binades);
        const double error =
            run(with(planned(*machine), tolerance(bound), emulation), trial).worst_error;
        EXPECT_LE(error, bound);
        if (binades == 2 && bound > 1e-10) {
          EXPECT_GT(error, 1e-14) << "it was not emulated";
        }
      }
    }
  }
}

}  // namespace
}  // namespace polygemm::test
