// The arguments of a GEMM kernel. Kernels include this header and none of the other steps', so
// adding a step does not recompile them.
#pragma once

#include <cstdint>

#include "core/steps/arguments.hpp"
#include "core/steps/fused_post_ops.hpp"
#include "core/steps/strided_shape.hpp"

namespace polygemm::core {

/// Turns accumulators into D = alpha * a_scale * b_scale * sum + beta * C.
struct Epilogue {
  double alpha = 1;
  double beta = 0;
  RowScales a_scales;
  RowScales b_scales;
  ConstMatrix c;
  Matrix d;
  double alpha_imaginary = 0;  ///< These two are zero unless D is complex.
  double beta_imaginary = 0;
};

/// The product in double, element by element, for operands that failed a range check.
struct ExactStep {
  ConstMatrix a;
  ConstMatrix b;
  BlockScales a_blocks;
  BlockScales b_blocks;
  Epilogue epilogue;
  Predicate predicate;
};

/// Asks a kernel of the kind `decoding` to round an operand as it reads it. The step then holds the
/// stored values, but the scales of the format that they are rounded to.
struct Conversion {
  RowScales stored_scales;
  BlockScales stored_blocks;
  Element element;
  bool saturates;
};

/// Asks a kernel with the extension `residues` to write each sum modulo the modulus of its matrix,
/// in place of the epilogue. D is then u8, in rows that are aligned and padded to 16 bytes.
struct Moduli {
  int first = 0;  ///< An index into `moduli`.
  /// Consecutive matrices of the batch that share a modulus. Zero for no reduction.
  int matrices_each = 0;
};

/// Asks a kernel with the extension `split_k` to split K, so that a small D can keep every
/// processor busy. D then holds partial sums, in `count` times as many matrices as the product has.
/// Those of the first split come first.
struct SplitK {
  struct Split {
    std::uint32_t batch;  ///< The operands' matrix in the batch.
    int first;            ///< Its first term along K.
  };

  int count = 1;
  int depth = 0;  ///< Terms in each split, in whole tiles. The last split may be shorter.
  std::uint32_t batch = 1;

  [[nodiscard]] POLYGEMM_HD Split of_matrix(std::uint32_t index) const {
    if (count == 1) return {index, 0};
    return {index % batch, static_cast<int>(index / batch) * depth};
  }
};

/// Asks a kernel with the extension `joins_splits` to add the partial sums of split-K too.
struct JoinSplits {
  const Epilogue* epilogue = nullptr;  ///< For the totals. It is a host pointer, or null for none.
  std::uint64_t* arrivals = nullptr;   ///< A word for each tile of D, with any contents.
  std::int64_t tiles = 0;
};

/// Asks a kernel with the extension `stream_k` to share the tiles of its last wave among all its
/// workers, where they would otherwise leave some idle. core/steps/stream_k.hpp explains it.
struct StreamK {
  int tiles = 0;    ///< Those that are shared. They are the last ones, and zero turns this off.
  int workers = 0;  ///< The clusters of thread blocks that the launch has.
  int parts = 1;    ///< Each shared tile is cut along K into so many.
  /// The tiles of K in the first part, and in each later one. The last part may have fewer.
  int first_steps = 0;
  int steps = 0;
  void* workspace = nullptr;  ///< Of `stream_k_bytes`, with any contents.
};

/// Tells a kernel that `takes_lists` where each matrix of the batch lies. A matrix that comes
/// from a list has no pointer and no batch stride in the step, and such a D is also C.
struct MatrixLists {
  const void* groups = nullptr;  ///< `Group`s, whose extents and strides replace the step's too.
  const void* const* a = nullptr;
  const void* const* b = nullptr;
  void* const* d = nullptr;
};

/// The FP32 scales of one operand of each `Group`, in place of any that the step has.
struct ListedScales {
  const void* list = nullptr;  ///< Of `Strided<const float>`, or null for no scales.
  Block block{};
  bool is_of_b = false;  ///< The strides are then those of K x rows.
};

/// The terms of K from `first` up to `end`.
struct Span {
  std::int32_t first = 0;
  std::int32_t end = 0;

  [[nodiscard]] POLYGEMM_HD bool is_empty() const { return first >= end; }
};

/// Tells a kernel with the extension `spans` what the device has found out about each of its tiles.
/// It must leave a tile with an empty span alone. Any other tile has only terms of zero outside its
/// span, which the kernel may leave out.
struct TileSpans {
  const Span* data = nullptr;  ///< Null if all tiles are whole.
  Predicate applies{};         ///< They are whole too unless this holds.
  /// The extents of D that share a span. They are multiples of a cluster's tiles.
  int rows = 1;
  int cols = 1;
  int matrices = 1;  ///< Later matrices of the batch repeat the spans of so many.
  int row_stride = 0;
  int col_stride = 0;
  int matrix_stride = 0;
};

struct MultiplyStep {
  ConstMatrix a;
  ConstMatrix b;
  Epilogue epilogue;
  BlockScales a_blocks{};  ///< As the kernel's `ScaleFeed` asks.
  BlockScales b_blocks{};
  Predicate predicate{};
  /// Unless this holds, every row scale of the epilogue is one, and a kernel may pass them over.
  Predicate has_row_scales{};
  /// A host pointer, for a kernel with the extension `last_resort`.
  const ExactStep* last_resort = nullptr;
  const Conversion* a_conversion = nullptr;
  const Conversion* b_conversion = nullptr;
  Moduli moduli{};
  SplitK split_k{};
  JoinSplits join{};
  StreamK stream_k{};
  TileSpans spans{};
  MatrixLists lists{};
  ListedScales a_listed_scales{};
  ListedScales b_listed_scales{};
  void* scratch = nullptr;  ///< As much as the kernel's descriptor asks for, with any contents.
  FusedPostOps post_ops{};  ///< For a kernel with the extension `post_ops`, or a list of `Group`s.
  ConstMatrix positions{};  ///< For a kernel of the kind `sparse`. `a` then has the kept values.
  Fit fit{};                ///< This and the rest are for a kernel of the kind `strided`.
  bool conjugates_a = false;
  bool conjugates_b = false;
};

}  // namespace polygemm::core
