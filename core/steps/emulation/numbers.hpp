// Reads an operand of an emulated product a few terms at a time, in double, and shares a pack's
// work among threads. The common elements get a specialised loop.
#pragma once

#include <cstdint>

#include "core/steps/emulation_steps.hpp"
#include "core/steps/portable/source.hpp"

// Loops over an array that must stay in a GPU's registers are unrolled. Loops whose code must stay
// small are not.
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
#define POLYGEMM_UNROLLED _Pragma("unroll")
#define POLYGEMM_ROLLED _Pragma("unroll 1")
#else
#define POLYGEMM_UNROLLED
#define POLYGEMM_ROLLED
#endif

namespace polygemm::core {

/// Adding it rounds a number below 2^51 to an integer, which then fills the low bits.
inline constexpr double integer_shifter = 0x1.8p52;

POLYGEMM_HD std::uint32_t low_word(double value) {
  return static_cast<std::uint32_t>(detail::bit_cast<std::uint64_t>(value));
}
POLYGEMM_HD std::uint32_t high_word(double value) {
  return static_cast<std::uint32_t>(detail::bit_cast<std::uint64_t>(value) >> 32);
}
POLYGEMM_HD double from_high_word(std::uint32_t word) {
  return detail::bit_cast<double>(std::uint64_t{word} << 32);
}

/// Consecutive terms along K, starting at a multiple of `length`. Terms beyond the row are zero.
template <int Length>
struct RunOf {
  static constexpr int length = Length;
  double terms[length];
};
using Run = RunOf<8>;

class RowReader {
 public:
  POLYGEMM_HD RowReader(const Numbers& numbers, std::int64_t batch, std::int64_t row)
      : numbers_(numbers),
        at_{batch, numbers.embedding == Embedding::factors ? row / 2 : row, 0},
        swaps_(numbers.embedding == Embedding::factors && row % 2 == 1),
        negates_(numbers.is_conjugated != (numbers.embedding == Embedding::factors && !swaps_)) {}

  template <class Run = core::Run>
  [[nodiscard]] POLYGEMM_HD Run run(std::int64_t first) const {
    const Element element = numbers_.stored.element;
    const bool is_plain = numbers_.blocks.data == nullptr && numbers_.rounding == Element::f64 &&
                          is_embedded() == numbers_.has_imaginary;
    if (is_plain && element == Element::f32) return plain_run<Run, Element::f32>(first);
    if (is_plain && element == Element::f64) return plain_run<Run, Element::f64>(first);
    if (is_plain && element == Element::bf16) return plain_run<Run, Element::bf16>(first);
    Run run{};
    POLYGEMM_ROLLED
    for (int index = 0; index < Run::length; ++index) {
      const double term = any_term(first + index);
      // Registers cannot be indexed at run time.
      POLYGEMM_UNROLLED
      for (int known = 0; known < Run::length; ++known) {
        if (known == index) run.terms[known] = term;
      }
    }
    return run;
  }

 private:
  [[nodiscard]] POLYGEMM_HD bool is_embedded() const {
    return numbers_.embedding != Embedding::none;
  }

  [[nodiscard]] POLYGEMM_HD double any_term(std::int64_t k) const {
    const bool is_imaginary = is_embedded() && (k % 2 == 1) != swaps_;
    if (k >= numbers_.depth() || (is_imaginary && !numbers_.has_imaginary)) return 0;
    const Position at{at_.batch, at_.row, is_embedded() ? k / 2 : k};
    ConstMatrix from = numbers_.stored;
    if (is_imaginary) from.data = static_cast<const char*>(from.data) + size_bytes(from.element);
    const double value = load_packed(from, at) * scale_of(numbers_.blocks, at);
    return detail::decode(
        numbers_.rounding,
        detail::encode(numbers_.rounding, is_imaginary && negates_ ? -value : value));
  }

  template <class Run, Element E>
  [[nodiscard]] POLYGEMM_HD Run plain_run(std::int64_t first) const {
    using Code = CodeOfSize<size_bytes(E)>;
    struct alignas(lesser<int>(Run::length * sizeof(Code), chunk_bytes)) Codes {
      Code items[Run::length];
    };
    const ConstMatrix& stored = numbers_.stored;
    const Code* const from =
        static_cast<const Code*>(stored.data) +
        offset_of(stored, {at_.batch, at_.row, is_embedded() ? first >> 1 : first});
    const std::int64_t inside = numbers_.depth() - first;
    const std::int64_t to_odd = is_embedded() ? 1 : stored.col_stride;
    const std::int64_t to_even = is_embedded() ? stored.col_stride : 2 * stored.col_stride;
    Codes codes;
    if (inside >= Run::length && to_even == 2 &&
        reinterpret_cast<std::uintptr_t>(from) % alignof(Codes) == 0) {
      codes = load_global<Codes>(from, 0);
    } else {
      POLYGEMM_UNROLLED
      for (int i = 0; i < Run::length; ++i)
        codes.items[i] = i < inside ? load_global<Code>(from, i / 2 * to_even + i % 2 * to_odd) : 0;
    }
    if (is_embedded()) {
      const Code sign = negates_ ? Code{1} << (8 * sizeof(Code) - 1) : 0;
      POLYGEMM_UNROLLED
      for (int i = 0; i < Run::length; i += 2) {
        const Code real = codes.items[i];
        const Code imaginary = codes.items[i + 1] ^ sign;
        codes.items[i] = swaps_ ? imaginary : real;
        codes.items[i + 1] = swaps_ ? real : imaginary;
      }
    }
    Run run;
    POLYGEMM_UNROLLED
    for (int i = 0; i < Run::length; ++i) run.terms[i] = detail::decode(E, codes.items[i]);
    return run;
  }

  const Numbers& numbers_;
  Position at_;
  bool swaps_;    ///< The imaginary part comes first.
  bool negates_;  ///< The imaginary part is negated.
};

/// The embedding turns a complex row into two real rows with the same magnitudes, so statistics are
/// gathered for the first and stored for both.
POLYGEMM_HD int copies_of_each_row(const Numbers& numbers) {
  return numbers.embedding == Embedding::factors ? 2 : 1;
}

POLYGEMM_HD std::int64_t index_of(const RowStatisticsArray& statistics, std::int64_t batch,
                                  std::int64_t row) {
  return batch * statistics.batch_stride + row;
}

/// Loads one field of a struct in global memory.
template <class T>
POLYGEMM_HD T load_field(const T& field) {
  return load_global<T>(&field, 0);
}

/// Integer division is slow on a GPU. This is exact below 2^50, because adding a half keeps the
/// product away from whole numbers.
POLYGEMM_HD std::int64_t quotient(std::int64_t dividend, double reciprocal) {
  return static_cast<std::int64_t>((static_cast<double>(dividend) + 0.5) * reciprocal);
}

/// Turns a flat index into a (batch, row, column) position. The column changes fastest.
class Places {
 public:
  Places(std::int64_t batch, std::int64_t rows, std::int64_t cols)
      : count_(batch * rows * cols),
        rows_(rows),
        cols_(cols),
        per_row_(1 / static_cast<double>(greater(rows, 1))),
        per_col_(1 / static_cast<double>(greater(cols, 1))) {}

  [[nodiscard]] POLYGEMM_HD std::int64_t count() const { return count_; }

  [[nodiscard]] POLYGEMM_HD Position at(std::int64_t index) const {
    const std::int64_t line = quotient(index, per_col_);
    const std::int64_t batch = quotient(line, per_row_);
    return {batch, line - batch * rows_, index - line * cols_};
  }

 private:
  std::int64_t count_;
  std::int64_t rows_;
  std::int64_t cols_;
  double per_row_;
  double per_col_;
};

/// Numbers the runs of a pack so that neighbouring threads read, and write, neighbouring memory.
/// A run has `Length` terms, and takes at least `RunBytes` of a packed row.
template <int RunBytes = Run::length, int Length = Run::length>
class PackRuns {
 public:
  /// Each packed row has `depth` terms, which may be more than the operand has.
  PackRuns(const OperandPack& pack, std::int64_t depth)
      : depth_(depth),
        goes_down_(pack.numbers.stored.rows > 1 &&
                   pack.numbers.stored.row_stride < pack.numbers.stored.col_stride),
        places_(goes_down_ ? Places(pack.packed.batch, ceil_div(depth, abreast * Length),
                                    abreast * pack.packed.rows)
                           : Places(pack.packed.batch, pack.packed.rows, ceil_div(depth, Length))) {
  }

  [[nodiscard]] POLYGEMM_HD std::int64_t count() const { return places_.count(); }

  /// The place of the run's first term. Its column is negative for an index that has no run.
  [[nodiscard]] POLYGEMM_HD Position at(std::int64_t index) const {
    const auto [batch, line, place] = places_.at(index);
    if (!goes_down_) return {batch, line, place * Length};
    const std::int64_t col = (line * abreast + (place & (abreast - 1))) * Length;
    return {batch, place / abreast, col < depth_ ? col : -1};
  }

 private:
  /// If the source is column-major, this many consecutive items take runs of the same row, so that
  /// their writes fill a cache line.
  static constexpr std::int64_t abreast = 128 / RunBytes;

  std::int64_t depth_;
  bool goes_down_;
  Places places_;
};

template <class Run = core::Run>
POLYGEMM_HD Run read_run(const OperandPack& pack, Position at) {
  return RowReader(pack.numbers, pack.corner.batch + at.batch, pack.corner.row + at.row)
      .run<Run>(pack.corner.col + at.col);
}

/// The index of the statistics of the row that holds `at`.
POLYGEMM_HD std::int64_t statistics_index(const OperandPack& pack, Position at) {
  return index_of(pack.statistics, pack.corner.batch + at.batch, pack.corner.row + at.row);
}

}  // namespace polygemm::core
