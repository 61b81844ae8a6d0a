// The steps around a product that is built from others: survey, decide, pack and combine.
// docs/emulation.md explains the methods. As in steps.hpp, K runs along the rows.
#pragma once

#include <array>
#include <cstdint>

#include "core/steps/multiply.hpp"
#include "polygemm/epilogue.hpp"

namespace polygemm::core {

/// How a complex panel is read as a real one, which is twice as deep. A product of the two kinds
/// holds the complex product's real and imaginary parts side by side.
enum class Embedding : std::uint8_t {
  none,
  components,  ///< Each number is (re, im).
  factors,     ///< Each row is two: (re, -im), and then (im, re).
};

/// A real panel in any format, without the scales that an epilogue applies.
struct Numbers {
  ConstMatrix stored;  ///< If it is complex, its real parts, each of which the imaginary follows.
  BlockScales blocks{};
  Element rounding = Element::f64;  ///< Of each number as it is read.
  Embedding embedding = Embedding::none;
  bool has_imaginary = false;  ///< Otherwise an embedding takes zeros.
  bool is_conjugated = false;

  [[nodiscard]] POLYGEMM_HD std::int64_t rows() const {
    return embedding == Embedding::factors ? 2 * stored.rows : stored.rows;
  }
  [[nodiscard]] POLYGEMM_HD std::int64_t depth() const {
    return embedding == Embedding::none ? stored.cols : 2 * stored.cols;
  }
};

/// What the guard knows of a row. More is worse in every field, and none is negative, so the
/// greatest of each field describes many rows at once. Only the first two change when the row is
/// scaled by a power of two. A row of zeros has zeros.
struct Spread {
  static constexpr int fields = 10;
  static constexpr int exponent_bias = 2048;

  float reach;      ///< The biased exponent of a bound on its norm; infinite if the row is unfit.
  float smallness;  ///< The bias less the exponent of its largest magnitude.
  // The next three are the row's reference, which is its norm for residues and its top binade for
  // parts, over a magnitude.
  float over_least;    ///< That is not zero.
  float over_safe;     ///< Such that a method which resolves it changes no number in the row.
  float over_typical;  ///< Half of the geometric mean.
  float mean_over_typical;
  float small_share;  ///< Of its numbers that are less than typical.
  float zero_share;
  float digits;  ///< The significant bits of its longest number.
  /// No power of two above this many typical magnitudes divides all its numbers. It is far below
  /// one for numbers with full significands, and near one for small integers.
  float coarseness;
};

struct RowStatistics {
  Spread spread;
  std::int32_t top;  ///< The exponent of its largest magnitude.
  float norm;        ///< An upper bound, over 2^top.
};

struct RowStatisticsArray {
  RowStatistics* data = nullptr;
  /// What a one in each row's pack stands for: a float for parts, and an i32 exponent for residues.
  /// They lie apart from the profiles, as a combine reads them for every element.
  void* units = nullptr;
  std::int64_t batch_stride = 0;
};

/// The device's choice for one call.
struct RangeCheckResult {
  static constexpr int most_spare_moduli = 4;

  std::array<Spread, 2> worst;
  // These are the words of gates whose token is zero.
  std::uint64_t is_refused;  ///< The guard does not vouch for every element.
  std::array<std::uint64_t, most_spare_moduli> is_unused;
  double resolution;
  std::int32_t moduli;
};

/// A row is unfit if it holds a NaN or an infinity, or passes one of these exponents.
struct RowLimits {
  int least;
  int least_top;
  int most_top;
};

struct RowStatisticsStep {
  struct Side {
    Numbers numbers;
    RowStatisticsArray profiles;
    int least_bit;  ///< The exponent of the least number that its format has.
  };
  std::array<Side, 2> sides;
  RangeCheckResult* verdict;  ///< Whose `worst` is raised.
  RowLimits limits;
  bool refers_to_norm;
  int parts_top;  ///< The exponent to which splitting scales a row's largest magnitude.
};

/// When the guard vouches for an element. A method moves each number by at most its *resolution*
/// times its row's reference, and the *loss* bounds what that does to |A||B|, as a share of it.
struct Criterion {
  double most_loss;
  int least_exponent;  ///< Of the product of two rows' largest magnitudes.
  int most_exponent;   ///< Of the product of their norms.
  /// The unit roundoff of the native sums that the result must pass for. It is zero where the
  /// caller asked for a bound and nothing more.
  double native_roundoff;
  double depth;  ///< K, in real numbers.
  bool is_by_parts;
};

/// Takes the first count of moduli, from `least_moduli` on, that suits every element.
struct DecideStep {
  RangeCheckResult* verdict;
  Criterion criterion;
  int least_moduli;
  int choices;
  std::array<double, 1 + RangeCheckResult::most_spare_moduli> resolutions;
};

/// Where a panel starts in its operand, or in D.
struct Corner {
  std::int64_t batch = 0;
  std::int64_t row = 0;
  std::int64_t col = 0;

  friend bool operator==(const Corner&, const Corner&) = default;
};

/// The rows of every panel are aligned and padded to 16 bytes, which these steps may overwrite.
struct PanelPack {
  Numbers numbers;
  RowStatisticsArray profiles;
  Corner corner;
  Matrix panel;  ///< With the extents of the numbers that it takes.
  Predicate predicate;
};

/// Scales each row to integers, and writes a whole `panel` of their residues for each modulus.
struct ResiduesStep : PanelPack {
  const RangeCheckResult* verdict;
};

/// Scales each row by a power of two, and rounds it to one or two parts. Like parts lie `together`:
/// either `parts_together` of them, or all.
struct PartsStep : PanelPack {
  int count;
  int parts_top;
  std::int64_t together;
  std::int64_t high_offset;
  std::int64_t low_offset;
};

/// Writes the numbers as they are.
struct EmbedStep : PanelPack {};

/// Does for i32 sums what a kernel with the extension `residues` does, and may add that to what is
/// there.
struct ReduceStep {
  ConstMatrix sums;
  Matrix residues;
  Moduli moduli;
  bool accumulates;
  Predicate predicate;
};

/// An epilogue that takes complex numbers too, and gives the same bits everywhere, even for NaN.
/// Its positions count real columns.
struct ComplexEpilogue {
  Epilogue epilogue;
  double alpha_imaginary = 0;
  double beta_imaginary = 0;
};

/// The guard's choice for each element of D.
struct ElementRangeCheck {
  std::array<RowStatisticsArray, 2> profiles;
  const RangeCheckResult* verdict;
  Criterion criterion;
};

/// Finishes, from a whole `panel` of residues for each modulus, the elements that a `ChainsStep`
/// has not marked.
struct ReconstructStep {
  ConstMatrix panel;
  Corner corner;
  ElementRangeCheck guard;
  ComplexEpilogue ending;
  Predicate predicate;
};

/// Adds `count` whole panels of f32 or f64 sums, and finishes them. With none, it leaves beta * C.
struct GatherStep {
  ConstMatrix panel;
  int count;
  bool first_is_low;  ///< It holds the products with low parts.
  Corner corner;
  std::array<RowStatisticsArray, 2> profiles;  ///< For their scales, unless they are null.
  ComplexEpilogue ending;
  Predicate predicate;
};

/// Finishes elements of a panel of D, each by one chain of FP64 multiply-adds. It needs no
/// workspace. With a guard it takes only the elements that residues would get wrong, and marks
/// them, so that a `ReconstructStep` leaves them alone.
struct ChainsStep {
  /// A mark replaces the residue under the second modulus, 255, which is never this large.
  static constexpr int marked_modulus = 1;
  static constexpr std::uint8_t mark = 255;

  /// The rest of a call's epilogue, for a real D. A matrix that the call lacks is null.
  struct PostOps {
    std::array<ConstMatrix, 2> biases{};   ///< With D's extents.
    std::array<ConstMatrix, 2> factors{};  ///< 1 x 1. They multiply alpha and beta.
    Activation activation = Activation::none;
    float* amax = nullptr;
    bool is_used = false;
  };

  std::array<Numbers, 2> sides;
  Matrix marks;  ///< Has the panel's extents in real numbers, and a pointer only under a guard.
  Corner corner;
  ElementRangeCheck guard;
  ComplexEpilogue ending;
  PostOps post_ops;
  Predicate predicate;
};

}  // namespace polygemm::core
