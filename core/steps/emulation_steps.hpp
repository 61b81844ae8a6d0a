// The steps around an emulated product: row statistics, the range check, the packs, and the
// reconstruction of D from the kernel's sums. docs/emulation.md explains the methods. As in
// arguments.hpp, every operand is rows x K.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/multiply.hpp"
#include "polygemm/emulation_counts.hpp"
#include "polygemm/epilogue.hpp"

namespace polygemm::core {

/// How a complex operand is read as a real one with twice the K. The real product of `components`
/// and `factors` holds the complex product's real and imaginary parts in adjacent columns.
enum class Embedding : std::uint8_t {
  none,
  components,  ///< Each number is (re, im).
  factors,     ///< Each row becomes two: one of (re, -im), and then one of (im, re).
};

/// An operand in any format, read as a real matrix. Scales per tensor or row are left to the
/// epilogue.
struct Numbers {
  /// For a complex operand, the real parts. Each imaginary part follows its real one.
  ConstMatrix stored;
  BlockScales blocks{};
  Element rounding = Element::f64;  ///< Each number is rounded to this as it is read.
  Embedding embedding = Embedding::none;
  bool has_imaginary = false;  ///< If false, an embedding uses zeros as the imaginary parts.
  bool is_conjugated = false;

  [[nodiscard]] POLYGEMM_HD std::int64_t rows() const {
    return embedding == Embedding::factors ? 2 * stored.rows : stored.rows;
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t depth() const {
    return embedding == Embedding::none ? stored.cols : 2 * stored.cols;
  }
};

/// What the range check knows of a row. No field is negative, and the maximum of each describes
/// many rows at once. In all but `terms`, a larger value is worse. Only the first three change when
/// the row is scaled by a power of two. A row of zeros has all zeros.
struct Spread {
  static constexpr int fields = 14;
  static constexpr int segment_terms = 128;
  static constexpr int exponent_bias = 2048;

  float reach;  ///< The biased exponent of a bound on its norm; infinite if the row is unfit.
  /// The biased exponent of its largest magnitude. An unfit row has this too, and `digits` and
  /// `terms`.
  float largest;
  float smallness;  ///< The bias less the exponent of its largest magnitude.
  // The next three are the row's reference divided by some magnitude. The reference is the row's
  // norm for residues, and the power of two of its largest number for parts.
  float over_least;    ///< Over the least nonzero magnitude.
  float over_safe;     ///< Over a magnitude that a method must resolve to change no number.
  float over_typical;  ///< Over the typical magnitude, which is half the geometric mean.
  float mean_over_typical;
  float small_share;  ///< The fraction of its numbers below the typical magnitude.
  float zero_share;
  float digits;  ///< The significant bits of its longest number.
  /// A bound on the largest power of two that divides all its numbers, over the typical magnitude.
  /// It is far below one for numbers with full significands, and near one for small integers.
  float coarseness;
  float terms;  ///< How many of its numbers are not zero.
  /// The *segments* of K up to its last non-zero. It is infinite if even the other operand's zeros
  /// matter: they may meet a NaN, or follow a sum that has underflowed to a negative zero.
  float from_start;
  float to_end;  ///< The segments from its first non-zero on.
};

struct alignas(16) RowStatistics {
  Spread spread;
  std::int32_t top;  ///< The exponent of its largest magnitude.
  float norm;        ///< An upper bound on its 2-norm, divided by 2^top.
};

struct RowStatisticsArray {
  RowStatistics* data = nullptr;
  /// The scale of each packed row: a float for parts, and an i32 exponent for residues. They have
  /// an array of their own, because the reconstruction reads them for every element of D.
  void* units = nullptr;
  std::int64_t batch_stride = 0;
};

/// The outcome of an emulation's range check for one call. It stays in device memory.
struct RangeCheckResult {
  static constexpr int most_spare_moduli = 4;

  std::array<Spread, 2> worst;
  // The next ones are the words of predicates whose token is zero.
  /// How many methods some of the data has failed, of those that the `Criterion` tries in turn.
  std::uint64_t refusals;
  std::uint64_t is_passed_over;  ///< The first method takes none of the product.
  std::array<std::uint64_t, most_spare_moduli> is_unused;
  std::uint64_t is_hopeless;       ///< So a `ScreenStep` has found, and no row has been read.
  std::uint64_t wants_magnitudes;  ///< A product of magnitudes is likely to pay.
  std::uint64_t is_uneven;         ///< The tiles differ in their routes, or have zeros to skip.
  std::uint64_t expects_spares;    ///< Early residues would be wasted, or have been lost.
  std::uint64_t needs_no_packs;    ///< No step has to write residues over the early ones.
  std::uint64_t takes_least;       ///< The method runs, and with the least count of moduli.
  double resolution;
  std::int32_t moduli;
  std::int32_t spares;  ///< The moduli beyond the least count, or -1 if the method is passed over.
};

/// What a tile of D needs for residues to compute it. A lower value is a count of spare moduli.
enum class Need : std::uint8_t {
  // No count will do. These three are as in `EmulationOutcome`.
  native_better = RangeCheckResult::most_spare_moduli + 1,
  too_spread,
  out_of_range,
  nothing,  ///< All of its terms are zero.
};

struct TileVerdict {
  /// The least `ScoreStep` score of its elements, as the complement of a float's bits.
  std::uint32_t least_score;
  Need need;
  /// The scores rule out any element that passes the error bound but not for native.
  bool has_no_doubts;
};

/// The tiles of D that each get a verdict of their own. A *band* is the rows of one operand that a
/// row or a column of tiles takes. Arrays are for the first operand and the second.
struct VerdictTiles {
  TileVerdict* verdicts = nullptr;  ///< Row by row. It is null unless the method is residues.
  std::array<Spread*, 2> bands{};   ///< The worst of each band's rows.
  std::array<std::int64_t, 2> counts{};
  std::array<std::int64_t, 2> sides{};  ///< In real numbers. A tile has whole complex ones.
  std::array<double, 2> per_side{};     ///< Their reciprocals.
  std::array<bool, 2> are_batched{};
};

/// Limits on the exponents of a row's least and largest magnitudes. A row is *unfit* for emulation
/// if it is outside them, or holds a NaN or an infinity.
struct RowLimits {
  int least;
  int least_top;
  int most_top;
};

/// The products that each modulus has. Each has its own *plane*: a matrix in either pack, and one
/// of residues for D.
enum class ResidueForm : std::uint8_t {
  plain,        ///< One.
  by_2m,        ///< Two, whose columns and terms count complex numbers.
  by_strassen,  ///< Seven, with half of the block's rows, columns and terms.
};

POLYGEMM_HD constexpr int planes_of(ResidueForm form) {
  return form == ResidueForm::plain ? 1 : form == ResidueForm::by_2m ? 2 : 7;
}

/// Most data takes the least count of moduli, so those residues can be made before the range check:
/// as the statistics are gathered, or ahead of the call.
struct EarlyResidues {
  /// The longest row that a GPU's thread block holds in its registers.
  static constexpr int most_terms = 8192;

  int moduli = 0;
  double resolution = 0;  ///< Zero unless the rows' units are wanted for that count.
  ResidueForm form = ResidueForm::plain;
  Predicate predicate{};  ///< Whether to write them.
};

struct RowStatisticsStep {
  struct Side {
    Numbers numbers;
    RowStatisticsArray statistics;
    int least_bit;  ///< The exponent of the least positive number of its format.
    /// The first plane for the early residues of its first matrices and rows, if they are wanted.
    /// Its rows must then be contiguous pairs of doubles, aligned, and of at most
    /// `EarlyResidues::most_terms`.
    Matrix packed{};
    /// The statistics of each stored row, if they are known. The operand is then not read.
    const RowStatistics* kept = nullptr;
  };
  std::array<Side, 2> sides;
  RangeCheckResult* range_check;  ///< Its `worst` is raised to cover every row.
  VerdictTiles tiles;             ///< And so are any bands.
  Predicate predicate;
  RowLimits limits;
  bool refers_to_norm;
  int parts_top;  ///< The exponent to which splitting scales a row's largest magnitude.
  EarlyResidues early;
};

/// When an element of D passes the range check. A method changes each number by at most its
/// *resolution* times the row's reference (see `Spread`). The *loss* bounds the resulting error of
/// the dot product, as a fraction of |A||B|.
struct Criterion {
  double most_loss;
  int least_exponent;  ///< The limit for the product of two rows' largest magnitudes.
  int most_exponent;   ///< The limit for the product of their norms.
  /// The unit roundoff of the native product, whose actual accuracy the result must match. It is
  /// zero where the caller asked only for a bound.
  double native_roundoff;
  double depth;  ///< K, in real numbers.
  bool is_by_parts;
  /// The limits above are those of the first method, which is in fixed point. Three parts come
  /// after it, or alone.
  bool tries_fixed_point = true;
  bool tries_three_parts = false;

  [[nodiscard]] POLYGEMM_HD std::uint32_t methods() const {
    return (tries_fixed_point ? 1 : 0) + (tries_three_parts ? 1 : 0);
  }
};

/// The range check of a whole product by parts.
struct DecideStep {
  RangeCheckResult* range_check;
  Criterion criterion;
  double resolution;
};

/// Where a block starts in its operand, or in D.
struct Corner {
  std::int64_t batch = 0;
  std::int64_t row = 0;
  std::int64_t col = 0;

  friend bool operator==(const Corner&, const Corner&) = default;
};

/// The arguments shared by the steps that pack a block of an operand. Packed rows are aligned and
/// padded to 16 bytes, and these steps may overwrite the padding.
struct OperandPack {
  Numbers numbers;
  RowStatisticsArray statistics;
  Corner corner;
  Matrix packed;  ///< The destination. Its extents say how much of the operand is packed.
  Predicate predicate;
};

/// Scales each row to integers, and writes their residues. `packed` is the first plane.
struct ResiduesStep : OperandPack {
  const RangeCheckResult* range_check;
  ResidueForm form;
  int side;
  EarlyResidues
      early{};  ///< Has the count of moduli and their resolution if `range_check` is null.
};

/// Splits each number into `count` parts. For one or two it first scales each row by a power of
/// two, and the high parts of `together` terms are contiguous, and so are their low parts. That is
/// either a step of `in_two_parts` or a whole row. Three are packed as `in_three_parts` says if
/// `together` is its step. Otherwise each run of so many terms has this side's factors of all six
/// products, with the high parts last.
struct PartsStep : OperandPack {
  int count;
  int parts_top;
  std::int64_t together;
  std::int64_t high_offset;
  std::int64_t low_offset;
  int side;
};

/// Packs the real embedding of a complex operand, without scaling or splitting it.
struct EmbedStep : OperandPack {};

/// Writes three e4m3 matrices for each of `residues`: all the high digits, then all the sums of
/// digits, and then all the low digits. It may overwrite the padding of their rows.
struct DigitsStep {
  ConstMatrix residues;
  Matrix digits;
  Predicate predicate;
};

/// Reduces i32 sums modulo `moduli`, for a kernel that lacks the extension `residues`. Floating
/// sums are those of a `DigitsStep`'s matrices, three for each residue. If it `accumulates`, the
/// residues that are already there are added first.
struct ReduceStep {
  ConstMatrix sums;
  Matrix residues;
  Moduli moduli;
  bool accumulates;
  Predicate predicate;
};

/// What is needed to apply the range check to each element of D separately.
struct ElementRangeCheck {
  std::array<RowStatisticsArray, 2> statistics;
  const RangeCheckResult* range_check;
  Criterion criterion;
  VerdictTiles tiles;
  bool guards_elements;  ///< A tile that fails goes to a `ChainsStep`, and not to a fallback.
};

/// Reconstructs a block of D from its planes of residues, and applies the epilogue. It skips the
/// tiles that are left to a fallback, and the elements that a `ChainsStep` has marked.
struct ReconstructStep {
  ConstMatrix residues;  ///< The first plane.
  std::int64_t rows;
  std::int64_t cols;  ///< In real numbers.
  Corner corner;
  ElementRangeCheck guard;
  Epilogue epilogue;
  Predicate predicate;
  ResidueForm form;
};

/// Adds `count` matrices of f32 or f64 partial products for a block of D, and applies the epilogue.
/// With a count of zero, it leaves beta * C.
struct GatherStep {
  ConstMatrix sums;
  int count;
  /// Powers of two that undo the parts' gains: in the first matrix, and in each of the others.
  std::array<double, 2> weights;
  Corner corner;
  /// They supply the rows' scales, unless they are null.
  std::array<RowStatisticsArray, 2> statistics;
  Epilogue epilogue;
  Predicate predicate;
};

/// Computes elements of a block of D, each by one chain of FP64 multiply-adds. It needs no
/// workspace. If `guard` is set, it computes only the elements that fail that range check, and
/// marks them so that a `ReconstructStep` skips them.
struct ChainsStep {
  /// The mark replaces the element's byte in the second matrix of residues. That one's modulus is
  /// at most 255, so no true residue equals the mark.
  static constexpr int marked_plane = 1;
  static constexpr std::uint8_t mark = 255;

  std::array<Numbers, 2> sides;
  /// Has the block's extents in real numbers. Its pointer is null unless `guard` is set.
  Matrix marks;
  bool marks_pairs = false;  ///< The two parts of a complex number share a byte, as by 2M.
  Corner corner;
  ElementRangeCheck guard;
  Epilogue epilogue;
  FusedPostOps post_ops;  ///< Only for a real D.
  Predicate predicate;
};

/// Adds `count` to the one of `counts` that stands for the range check's outcome. If any of it is
/// emulated, all counts as that until a later step corrects it.
struct CountProductsStep {
  EmulationCounts::Count* counts;
  EmulationCounts::Count count;
  ElementRangeCheck guard;
};

/// Moves each element that a `ChainsStep` has marked from the emulated ones to its own outcome.
struct CountMarksStep {
  EmulationCounts::Count* counts;
  ConstMatrix marks;  ///< One for each element of the block of D.
  int width;          ///< The real columns of an element.
  Corner corner;
  ElementRangeCheck guard;
  Predicate predicate;
};

}  // namespace polygemm::core
