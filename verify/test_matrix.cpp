#include "verify/test_matrix.hpp"

#include <algorithm>

#include "verify/exact_number.hpp"

namespace polygemm::verify {
namespace {

constexpr std::byte guard{0xff};
constexpr std::int64_t margin_bytes = 4096;

Matrix shape_of(const MatrixSpec& spec) {
  const bool left = spec.layout == Layout::left;
  const bool tight = spec.spacing == Spacing::tight;
  const std::int64_t step = spec.layout == Layout::strided ? 3 : 1;
  const std::int64_t length =
      spec.layout == Layout::batch_first ? spec.batch : (left ? spec.rows : spec.cols) * step;
  const std::int64_t multiple = size_bytes(spec.element) == 0 ? 128 : 16;
  const std::int64_t leading = tight ? length : (length / multiple + 1) * multiple;
  const std::int64_t lines = (left ? spec.cols : spec.rows) + (tight ? 0 : 1);
  if (spec.layout == Layout::batch_first)
    return {nullptr, spec.element,        spec.rows,  spec.cols,
            leading, spec.rows * leading, spec.batch, 1};
  if (spec.layout == Layout::interleaved) {
    return {nullptr, spec.element, spec.rows, spec.cols, spec.batch * leading,
            1,       spec.batch,   leading};
  }
  return {nullptr,    spec.element,          spec.rows,
          spec.cols,  left ? step : leading, left ? leading : step,
          spec.batch, lines * leading};
}

/// With the guards after its last line.
std::int64_t elements_of(const MatrixSpec& spec, const Matrix& shape) {
  if (spec.layout == Layout::batch_first) return shape.cols * shape.col_stride;
  return std::max(shape.batch * shape.batch_stride,
                  spec.layout == Layout::interleaved ? shape.rows * shape.row_stride : 0);
}

std::int64_t offset_bytes_of(const MatrixSpec& spec) {
  if (spec.spacing == Spacing::tight) return 0;
  return margin_bytes + (spec.spacing == Spacing::shifted
                             ? std::max(size_bytes(component_of(spec.element)), 1)
                             : 0);
}

template <class Body>
void for_each_element(const Matrix& matrix, const Body& body) {
  for (std::int64_t batch = 0; batch < matrix.batch; ++batch) {
    for (std::int64_t row = 0; row < matrix.rows; ++row) {
      for (std::int64_t col = 0; col < matrix.cols; ++col) body(batch, row, col);
    }
  }
}

}  // namespace

TestMatrix::TestMatrix(const Machine& machine, const MatrixSpec& spec, const Values& values)
    : machine_(machine),
      shape_(shape_of(spec)),
      offset_bytes_(offset_bytes_of(spec)),
      original_(2 * offset_bytes_ + (elements_of(spec, shape_) * size_bits(spec.element) + 7) / 8,
                guard),
      memory_(machine.allocate(original_.size())) {
  if (values) {
    const Matrix matrix = at(original_.data());
    for_each_element(matrix, [&](std::int64_t batch, std::int64_t row, std::int64_t col) {
      write(part_of(matrix, false), batch, row, col, values(row, col));
      if (is_complex(matrix.element))
        write(part_of(matrix, true), batch, row, col, values(row, col));
    });
  }
  machine.copy(memory_.get(), original_.data(), original_.size());
}

Matrix TestMatrix::at(std::byte* buffer) const {
  Matrix matrix = shape_;
  matrix.data = buffer + offset_bytes_;
  return matrix;
}

ConstVector TestMatrix::as_vector() const {
  ConstVector vector = ConstVector().batched(shape_.batch, shape_.batch_stride);
  vector.data = on_machine().data;
  vector.element = shape_.element;
  vector.size = shape_.rows;
  vector.stride = shape_.row_stride;
  return vector;
}

ConstMatrix TestMatrix::download() {
  fetched_.resize(original_.size());
  machine_.copy(fetched_.data(), memory_.get(), fetched_.size());
  return at(fetched_.data());
}

bool TestMatrix::guards_intact() const {
  std::vector<std::byte> masked = fetched_;
  const int bits = size_bits(shape_.element);
  for_each_element(shape_, [&](std::int64_t batch, std::int64_t row, std::int64_t col) {
    const std::int64_t index =
        batch * shape_.batch_stride + row * shape_.row_stride + col * shape_.col_stride;
    std::fill_n(masked.begin() + offset_bytes_ + index * bits / 8,
                (index * bits % 8 + bits + 7) / 8, guard);
  });
  return std::ranges::all_of(masked, [](std::byte byte) { return byte == guard; });
}

}  // namespace polygemm::verify
