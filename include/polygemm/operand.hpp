// A matrix together with what its codes mean. Like a matrix, it owns nothing.
#pragma once

#include <concepts>
#include <cstdint>

#include "polygemm/format.hpp"
#include "polygemm/matrix.hpp"

namespace polygemm {

/// The axis that a product sums over, which blocks and rotations follow.
enum class KAxis : std::uint8_t {
  by_role,  ///< Down the columns of B, and otherwise along the rows.
  along_rows,
  down_columns,
};

/// Random signs along K, then a Hadamard transform of each `size` neighbours. It spreads outliers
/// over their group, and leaves the product as it was if both operands have the same one.
struct Rotation {
  std::int32_t size = 0;  ///< A power of two up to 1024, or zero for none.
  std::uint64_t seed = 0;

  friend constexpr bool operator==(const Rotation&, const Rotation&) = default;
};

/// What a sparse operand stores, oriented as its values. docs/sparsity.md has the layout.
template <class Void>
struct BasicCompressed {
  BasicMatrix<Void> kept;       ///< Two codes for each four along K.
  BasicMatrix<Void> positions;  ///< A `u8` for each eight.

  friend constexpr bool operator==(const BasicCompressed&, const BasicCompressed&) = default;
};

/// What `keep_residues` has worked out from an operand, so that an emulated product need not.
struct KeptResidues {
  ConstMatrix planes;  ///< Oriented as the values, with K contiguous. Empty if none are kept.
  const void* source =
      nullptr;  ///< The values' address. A product ignores the residues of any others.
  bool is_normwise = false;

  friend constexpr bool operator==(const KeptResidues&, const KeptResidues&) = default;
};

/// `scales` holds one entry per block and is oriented as `values` is: 1 x 1 for a scale per tensor,
/// M x 1 for the rows of A, K/32 x N for an MX B. Scales of one byte are `u8`.
template <class Void>
struct BasicOperand {
  BasicMatrix<Void> values;  ///< In a sparse format, only its element and extents count.
  Format format;
  BasicMatrix<Void> scales;
  BasicMatrix<Void> tensor_scale;  ///< 1 x 1, if the format has one.
  KAxis k_axis = KAxis::by_role;
  Rotation rotation;  ///< What the values went through before they were rounded.
  bool is_conjugated = false;
  BasicCompressed<Void> compressed;  ///< In a sparse format.
  KeptResidues residues;             ///< Not for an operand that is written.

  BasicOperand() = default;
  template <class Other>
    requires std::convertible_to<Other*, Void*>
  constexpr BasicOperand(const BasicMatrix<Other>& plain) : values(plain), format{plain.element} {}
  constexpr BasicOperand(const BasicMatrix<Void>& codes, const Format& stored,
                         const BasicMatrix<Void>& block_scales,
                         const BasicMatrix<Void>& outer_scale = {}, KAxis axis = KAxis::by_role,
                         Rotation rotated = {})
      : values(codes),
        format(stored),
        scales(block_scales),
        tensor_scale(outer_scale),
        k_axis(axis),
        rotation(rotated) {}

  template <std::same_as<const void> Const>
  constexpr operator BasicOperand<Const>() const {
    BasicOperand<Const> result{values, format, scales, tensor_scale, k_axis, rotation};
    result.is_conjugated = is_conjugated;
    result.compressed = {compressed.kept, compressed.positions};
    return result;
  }

  friend constexpr bool operator==(const BasicOperand&, const BasicOperand&) = default;
};

/// A or B as stored.
using Operand = BasicOperand<const void>;
/// Where `quantize` writes one.
using MutableOperand = BasicOperand<void>;

template <class Void>
constexpr BasicOperand<Void> transposed(BasicOperand<Void> operand) {
  operand.values = transposed(operand.values);
  operand.scales = transposed(operand.scales);
  operand.compressed = {transposed(operand.compressed.kept),
                        transposed(operand.compressed.positions)};
  operand.residues.planes = transposed(operand.residues.planes);
  if (operand.k_axis != KAxis::by_role) {
    operand.k_axis = operand.k_axis == KAxis::along_rows ? KAxis::down_columns : KAxis::along_rows;
  }
  return operand;
}

/// Negates the imaginary parts without moving data. A real operand stays as it is.
constexpr Operand conjugated(Operand operand) {
  operand.is_conjugated = is_complex(operand.values.element) && !operand.is_conjugated;
  return operand;
}

/// The conjugate transpose.
constexpr Operand adjoint(const Operand& operand) { return conjugated(transposed(operand)); }

/// The shapes and strides, with null pointers, in which every backend reads `rows` x `depth`
/// numbers of `format` best. `span_bytes` says how much memory each of its matrices needs.
MutableOperand preferred_layout(const Format& format, std::int64_t rows, std::int64_t depth,
                                std::int64_t batch = 1);

}  // namespace polygemm
