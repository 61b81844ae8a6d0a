// A matrix inside a buffer of guard bytes, held both on the host and on a machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "verify/machine.hpp"

namespace polygemm::verify {

enum class Layout : std::uint8_t {
  right,
  left,
  strided,      ///< No unit stride.
  interleaved,  ///< As `right`, but the matrices of a batch alternate row by row.
  batch_first,  ///< As a rank-3 `LayoutLeft` view: the index in the batch is the contiguous one.
};

enum class Spacing : std::uint8_t {
  aligned,  ///< Lines start on 16 bytes, with guards between them.
  shifted,  ///< The same, one element further on.
  tight,    ///< No guards at all, so that a sanitizer sees any access outside.
};

struct MatrixSpec {
  Element element;
  std::int64_t rows;
  std::int64_t cols;
  std::int64_t batch = 1;
  Layout layout = Layout::right;
  Spacing spacing = Spacing::aligned;
};

class TestMatrix {
 public:
  /// Called twice for a complex element: for its real part, and then its imaginary one.
  using Values = std::function<double(std::int64_t row, std::int64_t col)>;

  /// Without `values`, the elements are guards too. A guard reads as NaN in every float format
  /// that the kernels take, so one that leaks into a sum shows.
  TestMatrix(const Machine& machine, const MatrixSpec& spec, const Values& values = {});

  [[nodiscard]] Matrix on_machine() const { return at(memory_.get()); }
  /// Its first column there.
  [[nodiscard]] ConstVector as_vector() const;
  /// What the matrix held at first.
  [[nodiscard]] ConstMatrix original() { return at(original_.data()); }
  /// Fetches what the machine holds now.
  ConstMatrix download();

  /// Whether the machine still holds the original, guards included.
  [[nodiscard]] bool unchanged() {
    download();
    return fetched_ == original_;
  }

  /// These describe the last download.
  [[nodiscard]] bool guards_intact() const;
  [[nodiscard]] const std::vector<std::byte>& bytes() const { return fetched_; }

 private:
  [[nodiscard]] Matrix at(std::byte* buffer) const;

  const Machine& machine_;
  Matrix shape_;
  std::int64_t offset_bytes_;
  std::vector<std::byte> original_;
  std::vector<std::byte> fetched_;
  Memory memory_;
};

}  // namespace polygemm::verify
