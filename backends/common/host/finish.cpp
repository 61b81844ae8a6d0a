#include "backends/common/host/finish.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/common/host/vectors.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::host {
namespace {

template <class Real>
POLYGEMM_HD void finish_as(const core::Epilogue& epilogue, const Window& window, const Real* sums,
                           std::ptrdiff_t leading) {
  const double alpha = epilogue.alpha;
  const double beta = epilogue.beta;
  std::array<double, piece_length> col_scales;
  std::array<double, piece_length> buffer;
  for (std::int64_t done = 0; done < window.cols; done += piece_length) {
    const auto count =
        static_cast<std::size_t>(std::min<std::int64_t>(window.cols - done, piece_length));
    const std::span values(buffer.data(), count);
    core::Position at{window.corner.batch, window.corner.row, window.corner.col + done};
    decode(as_blocks(epilogue.b_scales), {{at.batch, at.col, 0}, true},
           std::span(col_scales.data(), count));
    for (std::int64_t row = 0; row < window.rows; ++row, ++at.row) {
      const Real* const line = sums + row * leading + done;
      if (epilogue.d.element == Element::i32) {
        for (std::size_t i = 0; i < count; ++i) {
          const core::Position each = (Run{at} + static_cast<std::int64_t>(i)).first;
          core::finish_element(epilogue, each, line[i], core::load_c(epilogue, each));
        }
        continue;
      }
      const double row_scale = core::scale_of(epilogue.a_scales, at.batch, at.row);
      const auto scaled = [&](std::size_t i) {
        return alpha * (row_scale * col_scales[i] * line[i]);
      };
      if (beta == 0) {
        for (std::size_t i = 0; i < count; ++i) values[i] = canonical(scaled(i) + 0.0);
      } else {
        decode(epilogue.c, {at}, values);
        for (std::size_t i = 0; i < count; ++i)
          values[i] = canonical(std::fma(beta, values[i], scaled(i)));
      }
      encode(values, epilogue.d, at);
    }
  }
}

}  // namespace

POLYGEMM_VECTORIZED void finish(const core::Epilogue& epilogue, const Window& window,
                                const float* sums, std::ptrdiff_t leading) {
  finish_as(epilogue, window, sums, leading);
}
POLYGEMM_VECTORIZED void finish(const core::Epilogue& epilogue, const Window& window,
                                const double* sums, std::ptrdiff_t leading) {
  finish_as(epilogue, window, sums, leading);
}

}  // namespace polygemm::host
