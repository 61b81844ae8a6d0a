// Matrices for the tests of the routines: plain numbers to reckon with, and their stored copies.
#pragma once

#include <cmath>
#include <complex>
#include <cstdint>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "tests/support/support.hpp"
#include "verify/machine.hpp"

namespace polygemm::test {

using Wide = std::complex<long double>;

inline constexpr std::array routine_elements{Element::f32, Element::f64, Element::c32,
                                             Element::c64};

inline double roundoff_of(Element element) {
  return component_of(element) == Element::f64 ? 0x1p-53 : 0x1p-24;
}

struct Dense {
  std::int64_t rows = 0;
  std::int64_t cols = 0;
  std::vector<Wide> numbers = std::vector<Wide>(rows * cols);

  Wide& operator()(std::int64_t row, std::int64_t col) { return numbers[row * cols + col]; }
  const Wide& operator()(std::int64_t row, std::int64_t col) const {
    return numbers[row * cols + col];
  }

  template <class Body>
  static Dense of(std::int64_t rows, std::int64_t cols, const Body& number_at) {
    Dense dense{rows, cols};
    for (std::int64_t index = 0; index < rows * cols; ++index)
      dense.numbers[index] = number_at(index / cols, index % cols);
    return dense;
  }

  /// Every element holds these numbers exactly.
  static Dense drawn(std::mt19937_64& engine, Element element, std::int64_t rows,
                     std::int64_t cols) {
    std::normal_distribution<float> normal;
    return of(rows, cols, [&](auto, auto) {
      return Wide{normal(engine), is_complex(element) ? normal(engine) : 0};
    });
  }

  [[nodiscard]] Dense after(Transpose transpose) const {
    if (transpose == Transpose::none) return *this;
    return of(cols, rows, [&](auto i, auto j) {
      return transpose == Transpose::adjoint ? std::conj((*this)(j, i)) : (*this)(j, i);
    });
  }

  [[nodiscard]] Dense magnitudes() const {
    return of(rows, cols, [&](auto row, auto col) { return std::abs((*this)(row, col)); });
  }

  friend Dense operator*(const Dense& a, const Dense& b) {
    Dense product{a.rows, b.cols};
    for (std::int64_t row = 0; row < a.rows; ++row) {
      for (std::int64_t k = 0; k < a.cols; ++k) {
        const long double x = a(row, k).real();
        const long double y = a(row, k).imag();
        if (x == 0 && y == 0) continue;
        // The library's complex product, with its care for infinities, is several times slower.
        auto* const sums = reinterpret_cast<long double*>(product.numbers.data() + row * b.cols);
        const auto* const terms =
            reinterpret_cast<const long double*>(b.numbers.data() + k * b.cols);
        for (std::int64_t part = 0; part < 2 * b.cols; part += 2) {
          sums[part] += x * terms[part] - y * terms[part + 1];
          sums[part + 1] += x * terms[part + 1] + y * terms[part];
        }
      }
    }
    return product;
  }
  friend Dense operator*(Wide factor, const Dense& a) {
    return of(a.rows, a.cols, [&](auto row, auto col) { return factor * a(row, col); });
  }
  friend Dense operator+(const Dense& a, const Dense& b) {
    return of(a.rows, a.cols, [&](auto row, auto col) { return a(row, col) + b(row, col); });
  }
};

inline bool is_in(Triangle triangle, std::int64_t row, std::int64_t col) {
  return triangle == Triangle::lower ? col <= row : col >= row;
}

/// One triangle, with `other` in the rest.
inline Dense triangle_of(const Dense& a, Triangle triangle, Wide other = 0) {
  return Dense::of(a.rows, a.cols, [&](auto row, auto col) {
    return is_in(triangle, row, col) ? a(row, col) : other;
  });
}

inline const Wide not_a_number{std::numeric_limits<long double>::quiet_NaN(),
                               std::numeric_limits<long double>::quiet_NaN()};

/// Whether each element is within `share` times its `size` of the expected one.
inline testing::AssertionResult is_near(const Dense& got, const Dense& expected, const Dense& size,
                                        double share) {
  for (std::size_t index = 0; index < got.numbers.size(); ++index) {
    const long double allowed = share * size.numbers[index].real();
    if (std::abs(got.numbers[index] - expected.numbers[index]) <= allowed) continue;
    return testing::AssertionFailure()
           << "element (" << index / got.cols << ", " << index % got.cols << ") is "
           << got.numbers[index] << ", but should be " << expected.numbers[index] << " within "
           << allowed;
  }
  return testing::AssertionSuccess();
}

enum class Order : std::uint8_t { by_columns, by_rows, scattered };

/// A copy in a machine's memory, with NaN in the padding around its elements.
class StoredMatrix {
 public:
  StoredMatrix(const verify::Machine& machine, const Dense& dense, Element element,
               Order order = Order::by_columns, std::int64_t padding = 0)
      : machine_(machine), matrix_{nullptr, element, dense.rows, dense.cols} {
    const std::int64_t step = order == Order::scattered ? 2 : 1;
    matrix_.row_stride = order == Order::by_rows ? dense.cols + padding : step;
    matrix_.col_stride = order == Order::by_rows ? 1 : step * dense.rows + padding;
    bytes_.assign(span_bytes(matrix_) + 2 * margin_bytes, std::byte{0xff});
    for_each_part(bytes_, [&](std::int64_t index, int part, auto& stored) {
      stored = part == 0 ? dense.numbers[index].real() : dense.numbers[index].imag();
    });
    memory_ = machine.allocate(bytes_.size());
    machine.copy(memory_.get(), bytes_.data(), bytes_.size());
    matrix_.data = memory_.get() + margin_bytes;
  }

  [[nodiscard]] const Matrix& matrix() const { return matrix_; }

  /// It also checks that the padding is as it was.
  [[nodiscard]] Dense read() const {
    std::vector<std::byte> now(bytes_.size());
    machine_.copy(now.data(), memory_.get(), now.size());
    Dense dense{matrix_.rows, matrix_.cols};
    for_each_part(now, [&](std::int64_t index, int part, auto& stored) {
      part == 0 ? dense.numbers[index].real(stored) : dense.numbers[index].imag(stored);
      std::memset(&stored, 0xff, sizeof stored);
    });
    EXPECT_EQ(std::ranges::count(now, std::byte{0xff}), std::ssize(now))
        << "the padding was written";
    return dense;
  }

 private:
  static constexpr int margin_bytes = 256;

  template <class Body>
  void for_each_part(std::vector<std::byte>& bytes, const Body& body) const {
    const int parts = is_complex(matrix_.element) ? 2 : 1;
    std::byte* const first = bytes.data() + margin_bytes;
    for (std::int64_t index = 0; index < matrix_.rows * matrix_.cols; ++index) {
      const std::int64_t at =
          index / matrix_.cols * matrix_.row_stride + index % matrix_.cols * matrix_.col_stride;
      for (int part = 0; part < parts; ++part) {
        component_of(matrix_.element) == Element::f64
            ? body(index, part, reinterpret_cast<double*>(first)[parts * at + part])
            : body(index, part, reinterpret_cast<float*>(first)[parts * at + part]);
      }
    }
  }

  const verify::Machine& machine_;
  Matrix matrix_;
  std::vector<std::byte> bytes_;
  verify::Memory memory_{nullptr, nullptr};
};

template <class Integer>
class StoredPivots {
 public:
  StoredPivots(const verify::Machine& machine, std::int64_t count)
      : machine_(machine),
        count_(count),
        memory_(machine.allocate((count + 1) * sizeof(Integer))) {}

  [[nodiscard]] Integer* data() const { return reinterpret_cast<Integer*>(memory_.get()); }
  [[nodiscard]] std::vector<Integer> read() const {
    std::vector<Integer> pivots(count_);
    machine_.copy(pivots.data(), memory_.get(), count_ * sizeof(Integer));
    return pivots;
  }

 private:
  const verify::Machine& machine_;
  std::int64_t count_;
  verify::Memory memory_;
};

}  // namespace polygemm::test
