// The `cpu` backend. It takes D in blocks, decodes the parts of A and B that a block needs into
// packed panels, and has the BLAS multiply them. An operand that the BLAS can read is used in
// place.
#include "backends/common/host/backend.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include <optional>
#include <utility>

#include "backends/common/host/finish.hpp"
#include "backends/cpu/blas.hpp"
#include "backends/cpu/blas_environment.hpp"
#include "backends/cpu/panel_memory.hpp"
#include "core/base/lifetime.hpp"
#include "core/base/threads.hpp"
#include "core/base/tiling.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::cpu {
namespace {

using core::ceil_div;
using host::Reader;
using host::Window;

constexpr std::int64_t largest_int = std::numeric_limits<int>::max();
constexpr std::int64_t elements_per_task = 1 << 16;

const Blas& blas() {
  static const auto& loaded = core::immortal(Blas());
  return loaded;
}

/// The leading dimension of the matrix, if the BLAS can take it as row-major `Real`s.
template <class Real>
std::optional<int> leading_of(const ConstMatrix& matrix) {
  const std::int64_t leading = matrix.rows == 1 ? matrix.cols : matrix.row_stride;
  if (matrix.element != element_of<Real> || (matrix.cols > 1 && matrix.col_stride != 1) ||
      leading < matrix.cols || leading > largest_int) {
    return {};
  }
  return static_cast<int>(leading);
}

/// The size of equal parts of `extent`, with as few parts as `most` allows.
std::int64_t even_part(std::int64_t extent, std::int64_t most) {
  constexpr std::int64_t multiple = 64;
  return std::min(
      {extent, most, core::round_up(ceil_div(extent, ceil_div(extent, most)), multiple)});
}

/// Calls `body` for bands of the window's rows, over the queue's threads.
template <class Body>
void in_bands(const Queue& queue, const Window& window, const Body& body) {
  const std::int64_t band = ceil_div(elements_per_task, window.cols);
  if (window.rows <= band) return body(window, 0);
  core::parallel_for(queue, ceil_div(window.rows, band), [&](std::int64_t index) {
    Window part = window;
    part.corner.row += index * band;
    part.rows = std::min(band, window.rows - index * band);
    body(part, index * band);
  });
}

/// One operand, as rows x K.
template <class Real>
class Side {
 public:
  explicit Side(const Reader& reader) : reader_(reader) {
    if (!reader.is_plain()) return;
    leading_ = leading_of<Real>(reader.goes_down() ? transposed(reader.stored()) : reader.stored());
  }

  [[nodiscard]] bool is_in_place() const { return leading_.has_value(); }

  /// Decodes the window into `panel` if need be, in the orientation that it has.
  BlasMatrix<Real> fetch(const Queue& queue, const Window& window, Real* panel) const {
    const bool down = reader_.goes_down();
    if (leading_) {
      const ConstMatrix& stored = reader_.stored();
      return {static_cast<const Real*>(stored.data) + core::offset_of(stored, window.corner),
              *leading_, down};
    }
    const Window lines{{}, down ? window.cols : window.rows, down ? window.rows : window.cols};
    in_bands(queue, lines, [&](const Window& band, std::int64_t first) {
      for (std::int64_t line = first; line < first + band.rows; ++line) {
        reader_.read({(host::Run{window.corner, !down} + line).first, down},
                     std::span(panel + line * lines.cols, lines.cols));
      }
    });
    return {panel, static_cast<int>(lines.cols), down};
  }

 private:
  const Reader& reader_;
  std::optional<int> leading_;
};

template <class Real>
class Product {
 public:
  /// `exact_depth` is the most terms that a `Real` sums exactly, or zero if sums may round.
  Product(const core::MultiplyStep& step, const Reader& a, const Reader& b,
          std::int64_t exact_depth)
      : epilogue_(step.epilogue), a_(a), b_(b), k_(step.a.cols) {
    const Matrix& d = epilogue_.d;
    if (exact_depth == 0 && blas_can_finish()) d_leading_ = leading_of<Real>(d);
    // Blocks grow with the threads, each of which brings a cache and needs a share of every call.
    constexpr double side_per_thread = 1024;
    constexpr std::int64_t panel_bytes_deep = 2048;
    const auto side = static_cast<std::int64_t>(
        side_per_thread * std::sqrt(std::clamp(core::plain_threads(), 4, 16)));
    const bool in_place = a_.is_in_place() && b_.is_in_place();
    rows_ = even_part(d.rows, d_leading_ && a_.is_in_place() ? largest_int : side);
    cols_ = even_part(d.cols, d_leading_ && b_.is_in_place() ? largest_int : side);
    depth_ = even_part(k_, in_place ? largest_int : std::int64_t{panel_bytes_deep / sizeof(Real)});
    if (exact_depth > 0) depth_ = std::min(depth_, exact_depth);
    keeps_totals_ = exact_depth > 0 && k_ > exact_depth;
  }

  void run(const Queue& queue) const {
    // The BLAS gives a product this small only one thread.
    constexpr std::int64_t small_terms = 1 << 18;
    const Matrix& d = epilogue_.d;
    const core::TileGrid<std::int64_t> grid{d.batch, ceil_div(d.rows, rows_),
                                            ceil_div(d.cols, cols_), 1};
    const auto make_panels = [this] { return new_panels(); };
    const auto multiply_blocks = [&](const Queue& threads, const Panels& panels, std::int64_t first,
                                     std::int64_t count) {
      for (std::int64_t index = first; index < std::min(first + count, grid.count()); ++index) {
        const auto [batch, row, col] = grid.at(index);
        multiply_block(threads, panels,
                       {{batch, row * rows_, col * cols_},
                        std::min(rows_, d.rows - row * rows_),
                        std::min(cols_, d.cols - col * cols_)});
      }
    };
    if (d.rows * d.cols > small_terms / k_) {
      const BlasEnvironment environment(blas());
      const bool has_threads = queue.parallel_for.run != nullptr;
      return multiply_blocks(has_threads ? queue : Queue::host(blas().threads()), make_panels(), 0,
                             grid.count());
    }
    const std::int64_t per_task =
        16 * small_terms / std::max<std::int64_t>(d.rows * d.cols * k_, small_terms / 16);
    const Queue serial = Queue::host(
        {[](const void*, std::int64_t count, ParallelFor::Body body, const void* state) {
          for (std::int64_t index = 0; index < count; ++index) body(state, index);
        }});
    core::parallel_for(queue, ceil_div(grid.count(), per_task), make_panels,
                       [&](const Panels& panels, std::int64_t task) {
                         multiply_blocks(serial, panels, task * per_task, per_task);
                       });
  }

 private:
  struct Panels {
    PanelMemory memory;
    Real* a;
    Real* b;
    Real* sums;
    double* totals;
  };

  [[nodiscard]] Panels new_panels() const {
    constexpr std::size_t line_bytes = 64;
    std::size_t bytes = 0;
    const auto reserve = [&](bool is_needed, std::int64_t count, std::size_t each) {
      return std::exchange(bytes,
                           bytes + (is_needed ? core::round_up(count * each, line_bytes) : 0));
    };
    const std::size_t a = reserve(!a_.is_in_place(), rows_ * depth_, sizeof(Real));
    const std::size_t b = reserve(!b_.is_in_place(), cols_ * depth_, sizeof(Real));
    const std::size_t sums = reserve(!d_leading_, rows_ * cols_, sizeof(Real));
    const std::size_t totals = reserve(keeps_totals_, rows_ * cols_, sizeof(double));
    PanelMemory memory(bytes);
    std::byte* const first = memory.data();
    const auto reals_at = [&](std::size_t offset) {
      return reinterpret_cast<Real*>(first + offset);
    };
    return {std::move(memory), reals_at(a), reals_at(b), reals_at(sums),
            reinterpret_cast<double*>(first + totals)};
  }

  /// A BLAS applies alpha to each part of a sum, where a tiny one would let them all underflow,
  /// and a large one overflow parts that cancel.
  [[nodiscard]] bool blas_can_finish() const {
    constexpr double least_alpha = 0x1p-6;
    return epilogue_.a_scales.data == nullptr && epilogue_.b_scales.data == nullptr &&
           core::factors_fit_f32(epilogue_) && std::abs(epilogue_.alpha) >= least_alpha &&
           std::abs(epilogue_.alpha) <= 1 &&
           (epilogue_.beta == 0 || epilogue_.c.data == epilogue_.d.data);
  }

  void multiply_block(const Queue& queue, const Panels& panels, const Window& block) const {
    const auto [batch, row, col] = block.corner;
    const auto m = static_cast<int>(block.rows);
    const auto n = static_cast<int>(block.cols);
    for (std::int64_t k = 0; k < k_; k += depth_) {
      const auto depth = static_cast<int>(std::min(depth_, k_ - k));
      const auto a = a_.fetch(queue, {{batch, row, k}, m, depth}, panels.a);
      auto b = b_.fetch(queue, {{batch, col, k}, n, depth}, panels.b);
      b.is_transposed = !b.is_transposed;
      if (d_leading_) {
        Real* const d =
            static_cast<Real*>(epilogue_.d.data) + core::offset_of(epilogue_.d, block.corner);
        blas().gemm<Real>(m, n, depth, epilogue_.alpha, a, b, k == 0 ? epilogue_.beta : 1, d,
                          *d_leading_);
        continue;
      }
      blas().gemm<Real>(m, n, depth, 1, a, b, k == 0 || keeps_totals_ ? 0 : 1, panels.sums, n);
      if (keeps_totals_) add_to_totals(queue, panels, block, k == 0);
    }
    if (d_leading_) return;
    in_bands(queue, block, [&](const Window& band, std::int64_t first) {
      if (keeps_totals_) return host::finish(epilogue_, band, &panels.totals[first * n], n);
      host::finish(epilogue_, band, &panels.sums[first * n], n);
    });
  }

  static void add_to_totals(const Queue& queue, const Panels& panels, const Window& block,
                            bool is_first) {
    in_bands(queue, block, [&](const Window& band, std::int64_t first) {
      const std::span sums(&panels.sums[first * band.cols], band.rows * band.cols);
      double* const totals = &panels.totals[first * band.cols];
      if (is_first) {
        std::ranges::copy(sums, totals);
      } else {
        std::transform(sums.begin(), sums.end(), totals, totals, std::plus<double>());
      }
    });
  }

  const core::Epilogue& epilogue_;
  Side<Real> a_;
  Side<Real> b_;
  std::int64_t k_;
  std::optional<int> d_leading_;  ///< Set if the BLAS writes D itself.
  std::int64_t rows_;             ///< The extents of a block of D, and of a panel along K.
  std::int64_t cols_;
  std::int64_t depth_;
  bool keeps_totals_;  ///< Adds each panel's exact sums in double.
};

class CpuBackend final : public host::HostBackend {
 public:
  [[nodiscard]] std::string absence() const override { return blas().failure(); }

 private:
  void multiply(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                const Queue& queue) const override {
    const Reader a = Reader::of_a(step);
    const Reader b = Reader::of_b(step);
    if (kernel.arithmetic.rule == core::Arithmetic::Rule::integer) {
      const auto magnitude = [](const Reader& side) {
        return std::max(detail::largest_value(side.element()),
                        -detail::lowest_value(side.element()));
      };
      const auto exact_depth = static_cast<std::int64_t>(0x1p24 / (magnitude(a) * magnitude(b)));
      return Product<float>(step, a, b, exact_depth).run(queue);
    }
    if (kernel.arithmetic.accumulator == Element::f64 || host::needs_double(step)) {
      return Product<double>(step, a, b, 0).run(queue);
    }
    Product<float>(step, a, b, 0).run(queue);
  }
};

}  // namespace
}  // namespace polygemm::cpu

const polygemm::core::Backend& polygemm::core::cpu_backend() {
  static const auto* const backend = new cpu::CpuBackend();
  return *backend;
}
