#include "backends/common/host/largest.hpp"

#include <algorithm>
#include <array>

#include "backends/common/host/reader.hpp"
#include "backends/common/host/vectors.hpp"
#include "core/base/threads.hpp"
#include "core/steps/portable/quantization.hpp"

namespace polygemm::host {
namespace {

using core::ceil_div;

// These are signed because vector units have only signed comparisons of 64 bits.
using Keys = std::array<std::int64_t, piece_length>;

/// Raises each key to that of its number. Keys above `most` are ignored.
POLYGEMM_VECTORIZED void raise(Keys& keys, std::span<const double> numbers, std::int64_t most) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const auto key = static_cast<std::int64_t>(core::magnitude_key(numbers[i]));
    keys[i] = core::greater(keys[i], key > most ? 0 : key);
  }
}

POLYGEMM_VECTORIZED std::int64_t largest_of(std::span<const std::int64_t> keys) {
  std::int64_t largest = 0;
  for (const std::int64_t key : keys) largest = core::greater(largest, key);
  return largest;
}

/// A line is a row or column along the contiguous axis. One item of work covers the lines of one
/// block, and along them as many whole blocks as fit `piece_length`, but at least one.
class Search {
 public:
  Search(const core::Source& source, Block block, bool counts_non_finite)
      : source_(source),
        most_key_(counts_non_finite ? INT64_MAX : std::int64_t{core::infinite_key - 1}),
        as_stored_{source.matrix.scales, source.blocks, Element::f64, false},
        reader_(source.matrix.values, {}, &as_stored_),
        down_(reader_.goes_down()),
        lines_(down_ ? transposed(source.matrix.values) : source.matrix.values),
        across_(extent_of(down_ ? block.depth : block.rows, lines_.rows)),
        along_(extent_of(down_ ? block.rows : block.depth, lines_.cols)),
        span_(along_ * std::max<std::int64_t>(piece_length / along_, 1)),
        grid_{nullptr,
              Element::u8,
              core::blocks_along(lines_.rows, down_ ? block.depth : block.rows),
              ceil_div(core::blocks_along(lines_.cols, down_ ? block.rows : block.depth),
                       span_ / along_),
              0,
              0,
              lines_.batch} {}

  [[nodiscard]] std::int64_t items() const { return core::count_of(grid_); }
  [[nodiscard]] std::int64_t elements_per_item() const { return across_ * span_; }

  void run(std::int64_t index, const FoundLargest& found) const {
    const auto [batch, band, part] = core::position_in(grid_, index);
    const std::int64_t first = part * span_;
    const std::int64_t length = std::min(span_, lines_.cols - first);
    Keys keys{};
    std::array<double, piece_length> piece;
    for (std::int64_t line = band * across_; line < std::min((band + 1) * across_, lines_.rows);
         ++line) {
      for (std::int64_t done = 0; done < length; done += piece_length) {
        const std::span numbers(piece.data(), std::min<std::int64_t>(length - done, piece_length));
        read({place_of(batch, line, first + done), down_}, numbers);
        raise(keys, numbers, most_key_);
      }
    }
    for (std::int64_t begin = 0; begin < std::max<std::int64_t>(length, 1); begin += along_) {
      const auto own = std::span(keys).subspan(begin, std::min<std::int64_t>(along_, piece_length));
      found(place_of(batch, band, (first + begin) / along_), largest_of(own));
    }
  }

 private:
  static std::int64_t extent_of(std::int32_t block, std::int64_t length) {
    return block == Block::whole ? std::max<std::int64_t>(length, 1) : block;
  }
  [[nodiscard]] core::Position place_of(std::int64_t batch, std::int64_t across,
                                        std::int64_t along) const {
    return {batch, down_ ? along : across, down_ ? across : along};
  }

  void read(Run run, std::span<double> numbers) const {
    if (source_.rotation.size == 0) return reader_.read(run, numbers);
    for (std::int64_t i = 0; i < std::ssize(numbers); ++i)
      numbers[i] = core::value_of(source_, (run + i).first);
  }

  const core::Source& source_;
  std::int64_t most_key_;
  core::Conversion as_stored_;  ///< Applies every scale, and rounds nothing.
  Reader reader_;
  bool down_;
  ConstMatrix lines_;
  std::int64_t across_;  ///< A block's extent across the lines, and next along them.
  std::int64_t along_;
  std::int64_t span_;
  ConstMatrix grid_;  ///< Its extents count the items of work.
};

}  // namespace

void find_largest(const Queue& queue, const core::Source& source, Block block,
                  bool counts_non_finite, const FoundLargest& found) {
  constexpr std::int64_t searched_per_task = 1 << 16;
  const Search search(source, block, counts_non_finite);
  const std::int64_t per_task = ceil_div(searched_per_task, search.elements_per_item());
  core::parallel_for(queue, ceil_div(search.items(), per_task), [&](std::int64_t task) {
    for (std::int64_t index = task * per_task;
         index < std::min((task + 1) * per_task, search.items()); ++index)
      search.run(index, found);
  });
}

}  // namespace polygemm::host
