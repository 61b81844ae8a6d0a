// A first look at a few elements of D. Reading all of both operands would cost a product that must
// go to the native kernel some percent of its time.
#pragma once

#include <cstdint>

#include "core/steps/emulation/row_statistics.hpp"
#include "core/steps/portable/atomics.hpp"
#include "core/steps/tile_verdict_steps.hpp"

namespace polygemm::core {

/// An item takes a few runs of one sample.
struct TakeSamples {
  static constexpr int item_terms = 2 * Run::length;

  SampleStep step;
  Places places{1, VerdictTotals::sample_count, ceil_div(step.sides[0].depth(), item_terms)};

  [[nodiscard]] POLYGEMM_HD std::int64_t items() const { return places.count(); }

  POLYGEMM_HD void run(std::int64_t index) const {
    const Position place = places.at(index);
    // The powers of the plastic number spread points evenly over a square, and golden steps over a
    // line.
    const std::int64_t batch = spread_over(step.batch, place.row, 0.6180339887498949);
    const RowReader a(step.sides[0], batch,
                      spread_over(step.sides[0].rows(), place.row, 0.7548776662466927));
    const RowReader b(step.sides[1], batch,
                      spread_over(step.sides[1].rows(), place.row, 0.5698402909980532));
    const std::int64_t first = place.col * item_terms;
    Sample own{};
    POLYGEMM_ROLLED
    for (std::int64_t k = first; k < first + item_terms; k += Run::length) {
      const Run of_a = a.run(k);
      const Run of_b = b.run(k);
      POLYGEMM_UNROLLED
      for (int i = 0; i < Run::length; ++i) {
        const std::uint32_t a_key = key_of(of_a.terms[i]);
        const std::uint32_t b_key = key_of(of_b.terms[i]);
        own.of_rows = {greater(own.of_rows[0], a_key), greater(own.of_rows[1], b_key)};
        if (a_key != 0 && b_key != 0) own.of_terms = greater(own.of_terms, a_key + b_key);
        if (lesser(a_key, b_key) == 0 && k + i < step.sides[0].depth()) own.has_zeros = 1;
      }
    }
    Sample& sample = step.totals->samples[place.row];
    raise_atomically(sample.of_rows.data(), own.of_rows[0]);
    raise_atomically(&sample.of_rows[1], own.of_rows[1]);
    raise_atomically(&sample.of_terms, own.of_terms);
    raise_atomically(&sample.has_zeros, own.has_zeros);
    const std::int64_t eighth = step.sides[0].depth() / 8;
    if (first < eighth || first >= 7 * eighth)
      raise_atomically(&sample.of_ends[first < eighth ? 0 : 1], own.of_terms);
  }

 private:
  static POLYGEMM_HD std::int64_t spread_over(std::int64_t count, std::int64_t sample,
                                              double stride) {
    const double turns = static_cast<double>(sample + 1) * stride;
    return static_cast<std::int64_t>((turns - floor(turns)) * static_cast<double>(count));
  }
};

struct Screen {
  ScreenStep step;

  [[nodiscard]] static POLYGEMM_HD std::int64_t items() { return 1; }

  POLYGEMM_HD void run(std::int64_t /*index*/) const {
    // Normal numbers fall short by about two binades.
    constexpr int usual_binades = 4;
    int hopeless = 0;
    int unusual = 0;
    POLYGEMM_UNROLLED
    for (const Sample& stored : step.totals->samples) {
      const Sample sample = load_field(stored);
      // With zeros at an end of K, the row statistics are worth their time to the native kernel.
      const bool is_dense = lesser(sample.of_ends[0], sample.of_ends[1]) != 0;
      const auto binades = static_cast<int>(
          (sample.of_rows[0] + sample.of_rows[1] - sample.of_terms) >> key_fraction_bits);
      hopeless += is_dense && binades >= step.most_binades ? 1 : 0;
      unusual += sample.has_zeros != 0 || binades >= usual_binades ? 1 : 0;
    }
    const auto is_common = [](int count) -> std::uint64_t {
      return 4 * count > VerdictTotals::sample_count ? 1 : 0;
    };
    store_global(&step.range_check->is_hopeless, 0, is_common(hopeless));
    store_global(&step.range_check->expects_spares, 0, is_common(unusual));
  }
};

}  // namespace polygemm::core
