// The sweeps that prune, expand and check 2:4 matrices.
#pragma once

#include <cstdint>

#include "core/steps/portable/epilogue.hpp"
#include "core/steps/portable/source.hpp"
#include "core/steps/sparse_steps.hpp"

namespace polygemm::core {

/// The positions of the two kept values in their group of four. Valid if `first < second`.
struct KeptPair {
  int first;
  int second;

  [[nodiscard]] POLYGEMM_HD int nibble() const { return first | second << 2; }
};

/// The pair of the group that starts at `at`.
POLYGEMM_HD KeptPair kept_pair(const ConstMatrix& positions, Position at) {
  const int byte = load_global<std::uint8_t>(
      positions.data, offset_of(positions, {at.batch, at.row, at.col / positions_span}));
  const int nibble = at.col % positions_span == 0 ? byte : byte >> 4;
  return {nibble & 3, nibble >> 2 & 3};
}

/// The start of span `index`, when each row of `matrix` is cut into spans of `length`.
POLYGEMM_HD Position span_at(ConstMatrix matrix, std::int64_t length, std::int64_t index) {
  matrix.cols = ceil_div(matrix.cols, length);
  const Position span = position_in(matrix, index);
  return {span.batch, span.row, span.col * length};
}

POLYGEMM_HD std::int64_t count_spans(const ConstMatrix& matrix, std::int64_t length) {
  return matrix.batch * matrix.rows * ceil_div(matrix.cols, length);
}

/// An item covers a whole byte of positions, so that no two items write the same byte.
struct Prune {
  PruneStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const {
    return count_spans(step.codes, positions_span);
  }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position at = span_at(step.codes, positions_span, index);
    int byte = 0;
    for (int half = 0; half < 2; ++half) {
      const Position group{at.batch, at.row, at.col + half * sparse_group};
      const KeptPair pair = largest_two(group);
      if (group.col < step.codes.cols) keep(group, pair);
      byte |= pair.nibble() << 4 * half;
    }
    const Matrix& positions = step.compressed.positions;
    if (positions.data == nullptr) return;
    store_global(positions.data, offset_of(positions, {at.batch, at.row, at.col / positions_span}),
                 static_cast<std::uint8_t>(byte));
  }

 private:
  /// Orders magnitudes, with NaN above all others so that pruning never hides one.
  [[nodiscard]] POLYGEMM_HD std::int64_t rank_of(Position at) const {
    if (at.col >= step.codes.cols) return 0;
    return detail::bit_cast<std::int64_t>(canonical(value_of(step.ranked, at))) & INT64_MAX;
  }

  /// A tie goes to the earlier place.
  [[nodiscard]] POLYGEMM_HD KeptPair largest_two(Position group) const {
    KeptPair best{0, 0};
    std::int64_t top = -1;
    std::int64_t next = -1;
    for (int place = 0; place < sparse_group; ++place) {
      const std::int64_t rank = rank_of({group.batch, group.row, group.col + place});
      if (rank <= next) continue;
      best = rank > top ? KeptPair{place, best.first} : KeptPair{best.first, place};
      next = lesser(rank, top);
      top = greater(rank, top);
    }
    return {lesser(best.first, best.second), greater(best.first, best.second)};
  }

  POLYGEMM_HD void keep(Position group, KeptPair pair) const {
    const int bytes = size_bytes(step.codes.element);
    const Matrix& kept = step.compressed.kept;
    for (int place = 0; place < sparse_group; ++place) {
      const Position at{group.batch, group.row, group.col + place};
      const bool is_inside = at.col < step.codes.cols;
      const bool is_kept = place == pair.first || place == pair.second;
      const std::uint64_t code =
          is_inside && is_kept ? load_code(step.codes.data, bytes, offset_of(step.codes, at)) : 0;
      if (is_inside && step.pruned.data != nullptr)
        store_code(step.pruned.data, bytes, offset_of(step.pruned, at), code);
      if (!is_kept || kept.data == nullptr) continue;
      const std::int64_t slot = group.col / 2 + (place == pair.first ? 0 : 1);
      store_code(kept.data, bytes, offset_of(kept, {at.batch, at.row, slot}), code);
    }
  }
};

/// A group whose positions are not valid becomes NaN, if the element has one.
struct Expand {
  ExpandStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const {
    return count_spans(step.dense, sparse_group);
  }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position group = span_at(step.dense, sparse_group, index);
    const KeptPair pair = kept_pair(step.compressed.positions, group);
    const ConstMatrix& kept = step.compressed.kept;
    const int bytes = size_bytes(kept.element);
    for (int place = 0; place < sparse_group && group.col + place < step.dense.cols; ++place) {
      std::uint64_t code = 0;
      if (pair.first >= pair.second) {
        code = detail::encode(kept.element, detail::quiet_nan());
      } else if (place == pair.first || place == pair.second) {
        const std::int64_t slot = group.col / 2 + (place == pair.first ? 0 : 1);
        code = load_code(kept.data, bytes, offset_of(kept, {group.batch, group.row, slot}));
      }
      store_code(step.dense.data, bytes,
                 offset_of(step.dense, {group.batch, group.row, group.col + place}), code);
    }
  }
};

struct CheckSparsity {
  CheckSparsityStep step;

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return count_of(step.faults); }

  POLYGEMM_HD void run(std::int64_t index) const {
    constexpr std::int64_t stretch = CheckSparsityStep::stretch;
    const Position start = span_at(step.values, stretch, index);
    const std::int64_t length = lesser(stretch, step.values.cols - start.col);
    std::int32_t first = 0;
    while (first < length && is_sound({start.batch, start.row, start.col + first}))
      first += sparse_group;
    store_global(step.faults.data, index, first < length ? first : -1);
  }

 private:
  [[nodiscard]] POLYGEMM_HD bool is_sound(Position group) const {
    if (step.positions.data != nullptr) {
      const KeptPair pair = kept_pair(step.positions, group);
      return pair.first < pair.second;
    }
    const std::int64_t end = lesser(group.col + sparse_group, step.values.cols);
    int count = 0;
    for (; group.col < end; ++group.col) count += load_packed(step.values, group) != 0 ? 1 : 0;
    return count <= 2;
  }
};

}  // namespace polygemm::core
