// The sweep that makes a square matrix exactly symmetric or Hermitian, or finds whether it is.
#pragma once

#include <cstdint>

#include "core/steps/emulation/numbers.hpp"
#include "core/steps/outer_steps.hpp"

namespace polygemm::core {

/// An item takes a few adjacent elements in a row of the upper triangle. The next items take the
/// rows below, so that together they read whole 32-byte sectors of both triangles.
struct Mirror {
  static constexpr int side = 8;

  MirrorStep step;
  Places places{step.matrix.batch, ceil_div(step.matrix.rows, side),
                side * ceil_div(step.matrix.cols, side)};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position place = places.at(index);
    const std::int64_t row = place.row * side + place.col % side;
    const std::int64_t first = place.col / side * side;
    const std::int64_t end = lesser(first + side, step.matrix.cols);
    const bool has_pairs = is_complex(step.matrix.element);
    POLYGEMM_ROLLED
    for (std::int64_t col = greater(first, row); col < end; ++col) {
      const std::int64_t upper = offset_of(step.matrix, {place.batch, row, col});
      const std::int64_t lower = offset_of(step.matrix, {place.batch, col, row});
      if (has_pairs) {
        mirror(2 * upper, 2 * lower, false);
        mirror(2 * upper + 1, 2 * lower + 1, step.conjugates);
      } else {
        mirror(upper, lower, false);
      }
    }
  }

 private:
  /// The offsets count real numbers. Equal values keep their bits, such as the sign of a zero.
  POLYGEMM_HD void mirror(std::int64_t upper, std::int64_t lower, bool negates) const {
    const Element element = component_of(step.matrix.element);
    const std::uint64_t own_code = load_code(step.matrix.data, size_bytes(element), upper);
    const std::uint64_t image_code = load_code(step.matrix.data, size_bytes(element), lower);
    if (own_code == image_code && !negates) return;
    const double present = detail::decode(element, own_code);
    double image = detail::decode(element, image_code);
    // A NaN or an infinity on either side of the diagonal is left as the product gave it.
    if (step.mismatch == nullptr && !(is_finite(present) && is_finite(image))) return;
    if (negates) image = upper == lower ? 0 : -image;
    if (present == image || !(is_finite(present) || is_finite(image))) return;
    if (step.mismatch != nullptr) return store_agreed<std::uint64_t>(step.mismatch, 0, 1);
    store_code(step.matrix.data, size_bytes(element), upper, detail::encode(element, image));
  }

  static POLYGEMM_HD bool is_finite(double value) { return fabs(value) < detail::infinity(); }
};

}  // namespace polygemm::core
