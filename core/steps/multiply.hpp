// The arguments of a GEMM kernel. Kernels include this and no step's header, so a new step
// compiles none of them again.
#pragma once

#include <cstdint>

#include "core/steps/arguments.hpp"

namespace polygemm::core {

/// Turns sums into D = alpha * a_scale * b_scale * sum + beta * C.
struct Epilogue {
  double alpha = 1;
  double beta = 0;
  RowScales a_scales;
  RowScales b_scales;
  ConstMatrix c;
  Matrix d;
};

/// The product in double, element by element, for operands that a guard turned away.
struct ExactStep {
  ConstMatrix a;
  ConstMatrix b;
  BlockScales a_blocks;
  BlockScales b_blocks;
  Epilogue epilogue;
  Predicate predicate;
};

/// Has a kernel of the kind `decoding` round an operand as it reads it. The step then holds the
/// stored values, but the scales of the format that they are rounded to.
struct Conversion {
  RowScales stored_scales;
  BlockScales stored_blocks;
  Element element;
  bool saturates;
};

/// Has a kernel with the extension `residues` write each sum modulo its matrix's modulus, and apply
/// no epilogue. D is then u8, in rows that are aligned and padded to 16 bytes.
struct Moduli {
  int first = 0;          ///< An index into `moduli`.
  int matrices_each = 0;  ///< Zero for no reduction.
};

/// A kernel of the kind `two_part` reads each number as a high and a low f16. The parts of
/// `parts_together` terms lie side by side, the high ones first.
inline constexpr int parts_together = 32;
/// A low part is stored this many binades too high, which keeps it from underflowing.
inline constexpr int low_part_gain = 11;

/// Has a kernel with the extension `split_k` cut K, so that a small D can keep every processor
/// busy. D then has `count` times as many matrices as the product, with those of the first slice
/// first.
struct SplitK {
  struct Split {
    std::uint32_t batch;  ///< Of the operands.
    int first;            ///< Of its terms.
  };

  int count = 1;
  int depth = 0;  ///< In whole tiles, but the end of K may cut the last slice short.
  std::uint32_t batch = 1;

  [[nodiscard]] POLYGEMM_HD Split of_matrix(std::uint32_t index) const {
    if (count == 1) return {index, 0};
    return {index % batch, static_cast<int>(index / batch) * depth};
  }
};

/// Tells a kernel of the kind `grouped` where each matrix of the batch lies. A listed matrix has no
/// pointer and no batch stride in the step, and a listed D is its own C.
struct MatrixLists {
  const void* groups = nullptr;  ///< `Group`s, whose extents and strides replace the step's too.
  const void* const* a = nullptr;
  const void* const* b = nullptr;
  void* const* d = nullptr;
};

struct FusedPostOps;

struct MultiplyStep {
  ConstMatrix a;
  ConstMatrix b;
  Epilogue epilogue;
  BlockScales a_blocks{};  ///< As the kernel's `ScaleFeed` asks.
  BlockScales b_blocks{};
  Predicate predicate{};
  const ExactStep* last_resort =
      nullptr;  ///< On the host, for a kernel with the extension `last_resort`.
  const Conversion* a_conversion = nullptr;
  const Conversion* b_conversion = nullptr;
  Moduli moduli{};
  SplitK slices{};
  MatrixLists listing{};
  const FusedPostOps* fusion =
      nullptr;              ///< On the host, for a kernel with the extension `post_ops`.
  ConstMatrix positions{};  ///< For a kernel of the kind `sparse`. `a` then has the kept values.
};

}  // namespace polygemm::core
