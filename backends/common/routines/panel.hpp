// The kernel of a `PanelStep`, which takes all of the panel's columns in one launch.
//
// Each thread holds one row in registers. No row moves: a thread only keeps track of the *position*
// that the exchanges would have given it, and a later kernel makes them. After each column the
// registers shift by one, so the current column is always the first.
//
// For each column, every warp puts the *header* of its best row in shared memory. The warp with the
// best of those adds that row's numbers, which makes a *record*. With several thread blocks, it
// sends the record to all the others, reads the headers of theirs, and fetches the winner's
// numbers. Columns take two sets of records in turn. A block cannot get two columns ahead of
// another, since it needs that one's header for each.
//
// A panel may have more rows than a GPU has threads. Those *far* rows stay in global memory. They
// lie below the panel's square, so their position is their own until they are chosen.
#pragma once

#include <cstdint>

#include "backends/common/routines/lanes.hpp"
#include "backends/common/routines/table.hpp"
#include "core/steps/portable/routine_elements.hpp"

namespace polygemm::routines {

template <Element E>
class Panel {
  using Value = core::EntryOf<E>;
  static constexpr int width = core::most_panel_cols(E);
  using Chunk = EntryChunk<Value>;
  static constexpr int per_chunk = Chunk::count;
  static constexpr int row_words = width * size_bytes(E) / 4;
  static constexpr int header_words = 4;
  static constexpr int warps = block_threads / simt::lanes;
  /// Shared memory has the pivot's record, the warps' headers, and the rows that have been pivots.
  static constexpr int header_bytes = 4 * header_words;
  static constexpr int headers_offset = header_bytes + 4 * row_words;
  static constexpr int chosen_offset = headers_offset + warps * header_bytes;
  static_assert(block_threads == core::panel_block_rows &&
                header_words + row_words <= core::panel_record_words);

  struct alignas(core::chunk_bytes) Header {
    std::uint32_t key_high;
    std::uint32_t key_low;
    std::uint32_t rank;  ///< The complement of the position, or zero for no candidate.
    std::uint32_t row;

    [[nodiscard]] POLYGEMM_DEVICE bool beats(const Header& other) const {
      if (key_high != other.key_high) return key_high > other.key_high;
      return key_low != other.key_low ? key_low > other.key_low : rank > other.rank;
    }
  };

 public:
  using Step = core::PanelStep;
  static constexpr int shared_bytes = chosen_offset + 4 * width;

  static POLYGEMM_DEVICE void run(const Step& step, simt::Shared shared) {
    Panel(step, shared).factor();
  }

 private:
  POLYGEMM_DEVICE Panel(const Step& step, simt::Shared shared) : step_(step), shared_(shared) {}

  POLYGEMM_DEVICE void factor() {
    POLYGEMM_UNROLL
    for (int col = 0; col < width; ++col) {
      if (is_open_ && col < step_.cols) values_[col] = load(row_, col);
    }
    POLYGEMM_UNROLL_BY(1)
    for (int col = 0; col < step_.cols; ++col) {
      const Header own = candidate(col);
      const bool leads = wins_in_warp(own) && (own.rank != 0 || simt::lane() == 0);
      if (leads) shared_.store(headers_offset + simt::warp() * header_bytes, own);
      simt::barrier();
      if (is_best_warp()) find_pivot(col, own, leads);
      simt::barrier();
      eliminate(col);
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE std::int64_t offset_of(int row, int col) const {
    return corner_ + row * step_.a.row_stride + col * step_.a.col_stride;
  }
  [[nodiscard]] POLYGEMM_DEVICE Value load(int row, int col) const {
    return Value::load(step_.a.data, offset_of(row, col));
  }
  [[nodiscard]] POLYGEMM_DEVICE int block_of(int row) const {
    const auto turn = static_cast<int>(static_cast<unsigned>(row) / block_threads);
    return turn < blocks_ ? turn : turn % blocks_;
  }
  static POLYGEMM_DEVICE int in_record(int col) { return header_bytes + col * size_bytes(E); }

  static POLYGEMM_DEVICE Header header_of(Value value, int position, int row) {
    const std::uint64_t key = core::pivot_key(value);
    return {static_cast<std::uint32_t>(key >> 32), static_cast<std::uint32_t>(key),
            ~static_cast<std::uint32_t>(position), static_cast<std::uint32_t>(row)};
  }

  /// Whether no lane's header beats this one's.
  static POLYGEMM_DEVICE bool wins_in_warp(const Header& header) {
    bool wins = true;
    if constexpr (sizeof(typename Value::Real) == 8)
      wins = header.key_high == largest_in_warp(header.key_high);
    wins &= header.key_low == largest_in_warp(wins ? header.key_low : 0);
    wins &= header.rank == largest_in_warp(wins ? header.rank : 0);
    return wins;
  }

  /// Calls `body` for those of the thread's far rows that are no pivot of the first `cols` columns.
  template <class Body>
  POLYGEMM_DEVICE void for_each_far_row(int cols, const Body& body) const {
    const int stride = blocks_ * block_threads;
    POLYGEMM_UNROLL_BY(1)
    for (int row = row_; row < rows_ - stride;) {
      row += stride;
      bool is_open = true;
      POLYGEMM_UNROLL_BY(1)
      for (int col = 0; col < cols; ++col)
        is_open &= shared_.load<int>(chosen_offset + 4 * col) != row;
      if (is_open) body(row);
    }
  }

  [[nodiscard]] POLYGEMM_DEVICE Header candidate(int col) const {
    Header best = is_open_ ? header_of(values_[0], position_, row_) : Header{};
    for_each_far_row(col, [&](int row) {
      const Header own = header_of(load(row, col), row, row);
      if (own.beats(best)) best = own;
    });
    return best;
  }

  /// If no warp has a candidate, it is the first.
  [[nodiscard]] POLYGEMM_DEVICE bool is_best_warp() const {
    const int rival = simt::lane() % warps;
    const auto own = shared_.load<Header>(headers_offset + simt::warp() * header_bytes);
    const auto other = shared_.load<Header>(headers_offset + rival * header_bytes);
    return largest_in_warp(other.beats(own) || (rival < simt::warp() && own.rank == 0) ? 1 : 0) ==
           0;
  }

  POLYGEMM_DEVICE void write_record(int col, const Header& header) const {
    shared_.store(0, header);
    shared_.store(chosen_offset + 4 * col, header.row);
    POLYGEMM_UNROLL
    for (int first = 0; first < width; first += per_chunk) {
      Chunk chunk;
      POLYGEMM_UNROLL
      for (int index = 0; index < per_chunk; ++index) chunk.values[index] = values_[first + index];
      shared_.store(in_record(first), chunk);
    }
    if (header.rank == 0 || static_cast<int>(header.row) == row_) return;
    POLYGEMM_UNROLL_BY(1)
    for (int later = col; later < step_.cols; ++later)
      store_entry(shared_, in_record(later - col), load(static_cast<int>(header.row), later));
  }

  /// Leaves the pivot's record in shared memory. In global memory, word w of the header of block b
  /// lies at w * blocks + b, so that the lanes of a warp read neighbours. The rows follow those.
  POLYGEMM_DEVICE void find_pivot(int col, const Header& own, bool leads) const {
    constexpr int each = core::ceil_div(row_words, simt::lanes);
    const auto tag = static_cast<std::uint32_t>(step_.failure.first_col + col + 1);
    std::uint64_t* const headers = step_.exchange + col % 2 * blocks_ * core::panel_record_words;
    const int lane = simt::lane();
    const auto word_of = [&](int index) { return (lane + index * simt::lanes) % row_words; };
    const auto in_row_of = [&](int block, int index) {
      return headers + header_words * blocks_ + block * row_words + word_of(index);
    };
    const auto block = static_cast<int>(simt::block_index());
    if (blocks_ > 1 && lane < header_words) {
      send(headers + lane * blocks_ + block, tag,
           shared_.load<std::uint32_t>(headers_offset + simt::warp() * header_bytes + 4 * lane));
    }
    if (leads) write_record(col, own);
    if (blocks_ == 1) return;
    simt::warp_barrier();
    POLYGEMM_UNROLL
    for (int index = 0; index < each; ++index)
      send(in_row_of(block, index), tag,
           shared_.load<std::uint32_t>(in_record(0) + 4 * word_of(index)));
    simt::warp_barrier();

    Header best{};
    const auto compare = [&]<int Count>(int first) {
      std::uint32_t words[Count * header_words];
      receive(words, tag, [&](int index) {
        const int other = first + index / header_words * simt::lanes + lane;
        return headers + index % header_words * blocks_ + core::lesser(other, blocks_ - 1);
      });
      POLYGEMM_UNROLL
      for (int index = 0; index < Count * header_words; index += header_words) {
        const Header other{words[index], words[index + 1], words[index + 2], words[index + 3]};
        if (other.beats(best)) best = other;
      }
    };
    if (blocks_ <= simt::lanes) {
      compare.template operator()<1>(0);
    } else {
      constexpr int at_once = 128;
      POLYGEMM_UNROLL_BY(1)
      for (int first = 0; first < blocks_; first += at_once)
        compare.template operator()<at_once / simt::lanes>(first);
    }
    const bool wins = wins_in_warp(best);
    if (wins) {
      shared_.store(0, best);
      shared_.store(chosen_offset + 4 * col, best.row);
    }
    const auto winner = block_of(static_cast<int>(largest_in_warp(wins ? best.row : 0)));
    std::uint32_t words[each];
    receive(words, tag, [&](int index) { return in_row_of(winner, index); });
    POLYGEMM_UNROLL
    for (int index = 0; index < each; ++index)
      shared_.store(in_record(0) + 4 * word_of(index), words[index]);
  }

  POLYGEMM_DEVICE void eliminate(int col) {
    const auto header = shared_.load<Header>(0);
    const auto position = static_cast<int>(~header.rank);
    const auto pivot = load_entry<Value>(shared_, in_record(0));
    const core::Reciprocal<Value> reciprocal(pivot);
    const auto multiplier_of = [&](Value value) {
      return pivot.is_zero() ? value : reciprocal.times(value);
    };
    const auto chosen = static_cast<int>(header.row);
    is_open_ &= row_ != chosen;
    if (position_ == col) position_ = position;
    const Value multiplier = multiplier_of(values_[0]);
    for_each_in_line<Value, width>(shared_, in_record(0), 1, [&](int later, Value factor) {
      values_[later - 1] = values_[later].minus(multiplier, factor);
    });
    if (is_open_) multiplier.store(step_.a.data, offset_of(row_, col));
    for_each_far_row(col + 1, [&](int row) {
      const Value own = multiplier_of(load(row, col));
      own.store(step_.a.data, offset_of(row, col));
      POLYGEMM_UNROLL_BY(4)
      for (int later = col + 1; later < step_.cols; ++later) {
        load(row, later)
            .minus(own, load_entry<Value>(shared_, in_record(later - col)))
            .store(step_.a.data, offset_of(row, later));
      }
    });
    // The last warp has the least else to do.
    const int helper = block_threads - 1 - simt::thread_index();
    if (helper >= width) return;
    // Only the block that read a row may write to it, since no fence orders one block after
    // another.
    const bool owns_row = block_of(chosen) == static_cast<int>(simt::block_index());
    if (owns_row && helper < step_.cols - col) {
      load_entry<Value>(shared_, in_record(helper))
          .store(step_.a.data, offset_of(chosen, col + helper));
    }
    if (helper != 0 || simt::block_index() != 0) return;
    core::set_pivot(step_.pivots, step_.failure.first_col + col,
                    step_.failure.first_col + position);
    if (pivot.is_zero()) core::record(step_.failure, col);
  }

  const Step& step_;
  simt::Shared shared_;
  int blocks_ = static_cast<int>(simt::block_count());
  /// Rows and positions count from the panel's first.
  int rows_ = static_cast<int>(step_.a.rows - step_.failure.first_col);
  int row_ = static_cast<int>(simt::block_index()) * block_threads + simt::thread_index();
  std::int64_t corner_ = core::offset_of(step_.a, {0, step_.failure.first_col, step_.col});
  int position_ = row_;
  bool is_open_ = row_ < rows_;  ///< The row has not been a pivot.
  Value values_[width] = {};
};

}  // namespace polygemm::routines
