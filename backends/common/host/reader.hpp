// Reads parts of an operand in any format as plain numbers, so that no multiply on the CPU needs a
// copy of a whole matrix.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "backends/common/host/codecs.hpp"
#include "core/base/layout.hpp"
#include "core/steps/scale_windows.hpp"

namespace polygemm::host {

struct Window {
  core::Position corner;
  std::int64_t rows;
  std::int64_t cols;
};

/// The numbers include any block scales, and leave out the scales that an epilogue applies.
class Reader {
 public:
  explicit Reader(const ConstMatrix& values, const core::BlockScales& blocks = {},
                  const core::Conversion* conversion = nullptr, const core::RowScales& outer = {})
      : values_(values), blocks_(blocks), conversion_(conversion), outer_(outer) {}

  static Reader of_a(const core::MultiplyStep& step) {
    return Reader(step.a, step.a_blocks, step.a_conversion, step.epilogue.a_scales);
  }
  static Reader of_b(const core::MultiplyStep& step) {
    return Reader(step.b, step.b_blocks, step.b_conversion, step.epilogue.b_scales);
  }

  [[nodiscard]] const ConstMatrix& stored() const { return values_; }
  [[nodiscard]] Element element() const {
    return conversion_ != nullptr ? conversion_->element : values_.element;
  }
  /// Whether the numbers are the stored elements, unchanged.
  [[nodiscard]] bool is_plain() const { return blocks_.data == nullptr && conversion_ == nullptr; }
  /// Whether reading down columns is faster than along rows.
  [[nodiscard]] bool goes_down() const { return core::runs_down_columns(values_); }

  /// Whether it has block scales that span FP32's range.
  [[nodiscard]] bool has_wide_scales() const {
    return blocks_.data != nullptr && core::spans_f32(blocks_.encoding);
  }
  /// Whether no block scale can take an element out of FP32's range, or cost it bits near the end,
  /// and all are within `window` too, if there is one.
  [[nodiscard]] bool scales_fit_f32(const std::optional<core::ScaleWindow>& window) const;

  void read(Run run, std::span<float> numbers) const;
  void read(Run run, std::span<double> numbers) const;

  /// Puts number (i, j) of the window at `i * row_step + j * col_step`.
  template <class Real>
  void read(const Window& window, Real* numbers, std::ptrdiff_t row_step,
            std::ptrdiff_t col_step) const;

 private:
  template <class Real>
  void read_as(Run run, std::span<Real> numbers) const;
  void convert(Run run, std::span<double> numbers) const;

  ConstMatrix values_;
  core::BlockScales blocks_;
  const core::Conversion* conversion_;
  core::RowScales outer_;
};

/// Whether a kernel of the kind `decoding` must sum in double, because a scale is out of FP32's
/// range.
bool needs_double(const core::MultiplyStep& step);

}  // namespace polygemm::host
