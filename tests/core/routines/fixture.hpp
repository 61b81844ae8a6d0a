// The fixture of the routines' tests. level3_test.cpp instantiates it.
#pragma once

#include <random>
#include <string>

#include "tests/support/dense.hpp"

namespace polygemm::test {

/// The parameter is a backend, an emulated architecture, or `staged_` and a GPU's backend.
class Routines : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const std::string& name = GetParam();
    const bool is_staged = name.starts_with("staged_");
    try {
      const DeviceInfo device = name.starts_with("gfx")
                                    ? verify::find_device("hip-emulated", name)
                                    : verify::find_device(name.substr(is_staged ? 7 : 0));
      machine = verify::open_machine(is_staged ? verify::find_device("systolic") : device);
      queue = machine->queue();
      if (queue.platform == Platform::host) options.backend = device.backend;
      if (name.starts_with("gfx")) options.target = device.target;
      is_slow = device.backend.starts_with("hip-") || std::getenv("POLYGEMM_MOCK_HIP") != nullptr;
      target = device.target;
      is_fast = device.backend == "cuda";
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  template <class Choice>
  Choice any(int count) {
    return static_cast<Choice>(engine() % count);
  }

  /// Most are near a multiple of the steps' sides.
  std::int64_t any_side() {
    constexpr std::array sides{1, 2, 7, 16, 31, 33, 65, 127, 128, 129, 161, 257, 300, 385, 530};
    return sides.at(engine() % (sides.size() - (is_fast ? 0 : is_slow ? 4 : 2)));
  }
  std::int64_t any_width() { return std::array{1, 3, 17, 40, 75}.at(engine() % (is_slow ? 4 : 5)); }
  [[nodiscard]] int trials() const {
    return static_cast<int>(setting("POLYGEMM_ROUTINE_TRIALS", is_slow ? 8 : 40));
  }

  StoredMatrix stored(const Dense& dense, Element element) {
    const auto order = any<Order>(engine() % 4 == 0 ? 3 : 2);
    return {*machine, dense, element, order, any<std::int64_t>(4)};
  }

  Wide any_factor(bool may_be_complex) {
    constexpr std::array parts{1.0, 1.0, -1.0, 0.0, 0.75, -2.5};
    const double real = parts.at(engine() % parts.size());
    return {real, may_be_complex && engine() % 2 == 0 ? 0.5 : 0};
  }

  /// The first of the device's kernels that can keep to a triangle, or an empty name.
  [[nodiscard]] std::string fitted_kernel(Element element) const {
    static const Inventory all = inventory();
    for (const KernelInfo& kernel : all.kernels) {
      if (kernel.name.find(std::string("a-fitted.") + name(element) + '.') != std::string::npos &&
          std::ranges::count(kernel.targets, target) > 0)
        return kernel.name;
    }
    return {};
  }

  /// Each draws the rest of a call, runs it, and checks the result.
  void check_update(Routine routine, Element element, std::int64_t n, std::int64_t k);
  void check_symmetric(Routine routine, Element element, std::int64_t n, std::int64_t width);

  std::mt19937_64 engine{setting("POLYGEMM_ROUTINE_SEED", 1)};
  std::unique_ptr<verify::Machine> machine;
  Queue queue;
  Options options;
  std::string target;
  bool is_slow = false;
  bool is_fast = false;
};

inline Scalar scalar_of(Wide number) {
  return {static_cast<double>(number.real()), static_cast<double>(number.imag())};
}

/// What a sum of so many terms may err by, as a share of their magnitudes.
inline double allowed_for(Element element, std::int64_t terms) {
  return (is_complex(element) ? 3 : 1) * static_cast<double>(terms + 8) * roundoff_of(element);
}

/// All of a symmetric or Hermitian matrix.
inline Dense filled(const Dense& a, Triangle triangle, bool is_hermitian) {
  const Dense image = a.after(is_hermitian ? Transpose::adjoint : Transpose::transpose);
  return Dense::of(a.rows, a.cols, [&](auto row, auto col) {
    if (is_hermitian && row == col) return Wide(a(row, col).real());
    return is_in(triangle, row, col) ? a(row, col) : image(row, col);
  });
}

/// Checks that the other triangle still holds NaN.
inline void expect_untouched_beyond(const Dense& a, Triangle triangle) {
  for (std::int64_t index = 0; index < a.rows * a.cols; ++index) {
    if (is_in(triangle, index / a.cols, index % a.cols)) continue;
    ASSERT_TRUE(std::isnan(a.numbers[index].real())) << index / a.cols << ", " << index % a.cols;
  }
}

}  // namespace polygemm::test
