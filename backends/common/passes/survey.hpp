// Takes the profiles of both operands' rows. A block reads its few rows twice, so the second
// reading finds them in cache.
#pragma once

#include <array>
#include <cstdint>

#include "backends/common/emulation/profile.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/simt.hpp"

namespace polygemm::common {

class Surveyor {
 public:
  POLYGEMM_DEVICE Surveyor(const SurveyPlan& plan, int side, simt::Shared shared)
      : step_(plan.step),
        side_(plan.step.sides[side]),
        worst_(reinterpret_cast<std::uint32_t*>(&plan.step.verdict->worst[side])),
        shared_(shared),
        together_(plan.rows_together[side]) {}

  /// The block is number `first` of the `blocks` that take this side.
  POLYGEMM_DEVICE void run(std::int64_t first, std::int64_t blocks) const {
    const ConstMatrix& stored = side_.numbers.stored;
    const std::int64_t lines = stored.batch * stored.rows;
    POLYGEMM_UNROLL_BY(1)
    for (std::int64_t line = first * together_; line < lines; line += blocks * together_) {
      // A thread past the last row repeats it.
      const std::int64_t own = lesser(line + (simt::thread_index() & (together_ - 1)), lines - 1);
      survey(own / stored.rows, own % stored.rows,
             line + (simt::thread_index() & (together_ - 1)) < lines);
    }
  }

 private:
  static constexpr int warps = pass_threads / simt::lanes;

  POLYGEMM_DEVICE void survey(std::int64_t batch, std::int64_t row, bool is_inside) const {
    const RowReader reader(side_.numbers, batch, row * copies_of_each_row(side_.numbers));
    const int step = pass_threads / together_ * Run::length;
    const auto for_each_run = [&](const auto& body) {
      POLYGEMM_UNROLL_BY(1)
      for (int k = simt::thread_index() / together_ * Run::length; k < side_.numbers.depth();
           k += step)
        body(reader.run(k));
    };
    FirstReading first{};
    for_each_run([&](const Run& run) { first.add(run); });
    first = merged(first, 0);
    SecondReading second{};
    if (first.is_fit(step_.limits)) {
      const std::uint32_t typical_key = first.typical_key();
      for_each_run([&](const Run& run) { second.add(run, first.top(), typical_key); });
    }
    second = merged(second, survey_shared_bytes / 2);
    // A thread for each field, so that their atomics wait together.
    const int field = simt::thread_index() / together_;
    if (field >= core::Spread::fields || !is_inside) return;
    const core::Profile profile = profile_of(step_, side_, first, second);
    if (field == 0) store_profile(step_, side_, batch, row, profile);
    const auto words =
        detail::bit_cast<std::array<std::uint32_t, core::Spread::fields>>(profile.spread);
    std::uint32_t word = 0;
    POLYGEMM_UNROLL
    for (int known = 0; known < core::Spread::fields; ++known)
      word = known == field ? words[known] : word;
    simt::raise_to(worst_ + field, word);
  }

  /// Gives every thread its whole row's. The two readings use shared memory from different bytes,
  /// so the barrier of each keeps the other's apart from the next row's.
  template <class Reading>
  [[nodiscard]] POLYGEMM_DEVICE Reading merged(Reading reading, int first_byte) const {
    constexpr int count = sizeof(Reading) / 8;
    struct Words {
      std::uint64_t items[count];
    };
    static_assert(2 * sizeof(Reading) * warps * most_surveyed_together <= survey_shared_bytes);
    POLYGEMM_UNROLL_BY(1)
    for (int distance = together_; distance < simt::lanes; distance *= 2) {
      auto words = detail::bit_cast<Words>(reading);
      POLYGEMM_UNROLL
      for (std::uint64_t& word : words.items) word = simt::shuffle_xor(word, distance);
      reading.add(detail::bit_cast<Reading>(words));
    }
    const int own = simt::lane() & (together_ - 1);
    const auto offset_of = [&](int warp, int word) {
      return first_byte + ((warp * count + word) * most_surveyed_together + own) * 8;
    };
    auto words = detail::bit_cast<Words>(reading);
    if (simt::lane() < together_) {
      POLYGEMM_UNROLL
      for (int word = 0; word < count; ++word)
        shared_.store(offset_of(simt::warp(), word), words.items[word]);
    }
    simt::barrier();
    Reading whole{};
    POLYGEMM_UNROLL_BY(2)
    for (int warp = 0; warp < warps; ++warp) {
      POLYGEMM_UNROLL
      for (int word = 0; word < count; ++word)
        words.items[word] = shared_.load<std::uint64_t>(offset_of(warp, word));
      whole.add(detail::bit_cast<Reading>(words));
    }
    return whole;
  }

  const core::SurveyStep& step_;
  const core::SurveyStep::Side& side_;
  std::uint32_t* worst_;
  simt::Shared shared_;
  int together_;  ///< Neighbouring threads take this many rows, which is a power of two.
};

POLYGEMM_DEVICE void run_survey(const SurveyPlan& plan, simt::Shared shared) {
  const bool is_first = simt::block_index() < plan.first_blocks;
  Surveyor(plan, is_first ? 0 : 1, shared)
      .run(simt::block_index() - (is_first ? 0 : plan.first_blocks),
           is_first ? plan.first_blocks : simt::block_count() - plan.first_blocks);
}

}  // namespace polygemm::common
