// Conversions between formats and between layouts of scales, over pointers and a queue.
// docs/formats.md states their rules.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "polygemm/operand.hpp"
#include "polygemm/options.hpp"
#include "polygemm/queue.hpp"

namespace polygemm {

/// What a conversion lost. The sums and `largest` leave out the source's infinities and NaNs,
/// and the error is infinite if any other value became one.
struct Statistics {
  double largest = 0;  ///< The source's largest magnitude.
  double squared_source = 0;
  double squared_error = 0;
  std::int64_t clipped = 0;     ///< Values beyond what their scale reaches.
  std::int64_t zeroed = 0;      ///< Values that were not zero, and now are.
  std::int64_t not_finite = 0;  ///< Values that were, or now are, infinite or NaN.

  /// In the Frobenius norm.
  [[nodiscard]] double relative_error() const {
    return squared_error == 0 ? 0 : std::sqrt(squared_error / squared_source);
  }
};

/// Takes a tensor's scale from earlier calls, so that the source is read only once.
struct DelayedScaling {
  /// The largest finite magnitude of each call, latest first. Start with zeros.
  float* history = nullptr;
  std::int64_t length = 0;
  int margin = 0;  ///< Leaves room for values 2^margin times the largest in the history.
};

/// Pointers are to memory that the queue reaches, and are used in its order.
struct QuantizeOptions {
  Rounding rounding{};
  std::optional<std::uint64_t> stochastic_seed{};  ///< Without one, rounding is to nearest-even.
  std::optional<DelayedScaling> delayed{};
  Statistics* statistics = nullptr;
  std::string backend{};  ///< An emulator, for a host queue.
};

/// Writes `source` in the format, axis and rotation that `result` names. If the source has those
/// already, its codes and scales are copied. A sparse result keeps the source's largest magnitudes.
///
/// If the result's element has no NaN, and its rows have no scales of their own, as in `i8` or
/// `i8:tensor`, a NaN or an infinity in the source is an error. To find out, the call waits for the
/// queue, unless that is being captured.
void quantize(const Queue& queue, const Operand& source, const MutableOperand& result,
              const QuantizeOptions& options = {});

/// Writes the numbers that `source` stands for, with any rotation undone.
inline void dequantize(const Queue& queue, const Operand& source, const Matrix& values) {
  quantize(queue, source, values);
}

/// Throws, naming the first place, if a dense operand has more than two non-zeros among four along
/// K, or a sparse one has positions that do not ascend. It waits for the queue.
void validate_sparsity(const Queue& queue, const Operand& operand, const std::string& backend = {});

/// The products that kept residues are meant for. They serve another accuracy only if it has the
/// same moduli.
struct WithResidues {
  std::optional<Accuracy> accuracy{};  ///< Without one, a product's default.
  std::string backend{};               ///< An emulator, for a host queue.
};

/// What `keep_residues` needs for this operand: about three times its own size.
std::size_t residue_bytes(const Operand& operand, const WithResidues& options = {});

/// Copies one matrix of f64 or c64, and does an emulation's work on it ahead of its products, along
/// its `k_axis`. Returns the copy with its residues. Both lie in `residue_bytes` of `memory`, which
/// is aligned to 256 bytes, and must stay as it is while they are used.
Operand keep_residues(const Queue& queue, const Operand& operand, void* memory,
                      const WithResidues& options = {});

/// How other libraries hold block scales. The matrices of a batch follow each other.
enum class ScaleLayout : std::uint8_t {
  deepgemm_f32,
  deepgemm_ue8m0,  ///< Four to a 32-bit word.
  blackwell,       ///< Tiles of 128 rows by four scales.
};

/// What the scales of `operand` take in `layout`, with its padding.
std::size_t scale_bytes(const Operand& operand, ScaleLayout layout);

/// Both take `scale_bytes` of memory, and touch nothing of the operand but its `scales`.
void export_scales(const Queue& queue, const Operand& from, ScaleLayout layout, void* to);
void import_scales(const Queue& queue, const void* from, ScaleLayout layout,
                   const MutableOperand& to);

}  // namespace polygemm
