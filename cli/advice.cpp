#include "cli/advice.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace polygemm::cli {
namespace {

/// A prediction is no finer than this.
constexpr double least_gain = 1.05;
constexpr double full_wave = 0.95;

Operand panel(const Format& format, std::int64_t rows, std::int64_t k, std::int64_t batch) {
  Operand operand = preferred_layout(format, rows, k, batch);
  if (format.sparse()) return operand;
  operand.values.row_stride = k;
  operand.values.batch_stride = rows * k;
  return operand;
}

struct Answer {
  perf::Shape shape;
  Plan plan;

  [[nodiscard]] double rate() const {
    return static_cast<double>(shape.m * shape.n) * static_cast<double>(shape.k * shape.batch) /
           plan.predicted_seconds;
  }
};

std::optional<Answer> answer_to(const Question& question) {
  try {
    return Answer{question.shape, question.plan()};
  } catch (const Error&) {
    return std::nullopt;
  }
}

class Adviser {
 public:
  Adviser(const Question& question, const Plan& chosen)
      : question_(question), now_{question.shape, chosen} {}

  std::vector<Advice> advice;

  void fill_the_last_wave() {
    if (now_.plan.wave_efficiency >= full_wave || now_.plan.limited_by_memory) return;
    for (const int direction : {-1, 1}) {
      const std::optional<Answer> by_m = nearest_full(&perf::Shape::m, direction);
      const std::optional<Answer> by_n = nearest_full(&perf::Shape::n, direction);
      const bool takes_m = by_m && (!by_n || distance(*by_m) <= distance(*by_n));
      const std::optional<Answer>& full = takes_m ? by_m : by_n;
      if (!full) continue;
      add(*full,
          fmt::format("{} = {} fills the last wave: {:.0f}% more speed, in {:.2f} of the time",
                      takes_m ? 'M' : 'N', takes_m ? full->shape.m : full->shape.n,
                      100 * (full->rate() / now_.rate() - 1), share_of_time(*full)));
    }
  }

  void align() {
    const auto padded = [](std::int64_t extent, int bits) {
      const std::int64_t multiple = std::lcm(128, bits) / bits;
      return (extent + multiple - 1) / multiple * multiple;
    };
    Question other = question_;
    other.shape.k =
        padded(other.shape.k, std::min(size_bits(other.a.element), size_bits(other.b.element)));
    other.shape.n = padded(other.shape.n, size_bits(other.output));
    if (const auto answer = if_faster(other)) {
      add(*answer,
          fmt::format("padding with zeros to {}x{}x{} aligns the rows: {:.2f} of the time",
                      other.shape.m, other.shape.n, other.shape.k, share_of_time(*answer)));
    }
  }

  void relax_the_accuracy() {
    if (now_.plan.accuracy != standard && now_.plan.accuracy != pedantic) return;
    Question other = question_;
    other.options.accuracy = now_.plan.accuracy == pedantic ? standard : fast;
    if (const auto answer = if_faster(other)) {
      add(*answer, fmt::format("the accuracy {} takes {:.2f} of the time, with a bound of {:.2g}",
                               to_string(answer->plan.accuracy), share_of_time(*answer),
                               answer->plan.error_bound.relative));
    }
  }

  void narrow_the_operands() {
    const int bytes = std::max(size_bytes(question_.a.element), size_bytes(question_.b.element));
    if (!now_.plan.limited_by_memory || bytes < 2 || is_complex(question_.output)) return;
    Question other = question_;
    other.a = other.b = bytes == 8 ? f32 : bytes == 4 ? bf16 : e4m3.per_row();
    other.options.a_format = other.options.b_format = other.a;
    if (const auto answer = if_faster(other)) {
      add(*answer, fmt::format("memory limits it: if {} is precise enough, operands stored so take "
                               "{:.2f} of the time",
                               to_string(other.a), share_of_time(*answer)));
    }
  }

  void batch() {
    constexpr std::int64_t count = 64;
    if (question_.shape.batch > 1) return;
    Question other = question_;
    other.shape.batch = count;
    const auto answer = answer_to(other);
    if (!answer || answer->rate() < 2 * now_.rate()) return;
    add(*answer,
        fmt::format("it is too small to fill the device: in a batch of {}, each takes {:.2g} "
                    "of the time",
                    count, share_of_time(*answer) / count));
  }

 private:
  void add(const Answer& answer, std::string words) {
    advice.push_back({std::move(words), answer.shape, answer.plan.predicted_seconds});
  }

  [[nodiscard]] double share_of_time(const Answer& answer) const {
    return answer.plan.predicted_seconds / now_.plan.predicted_seconds;
  }

  [[nodiscard]] double distance(const Answer& answer) const {
    return std::abs(static_cast<double>(answer.shape.m * answer.shape.n) /
                        static_cast<double>(now_.shape.m * now_.shape.n) -
                    1);
  }

  [[nodiscard]] std::optional<Answer> if_faster(const Question& other) const {
    std::optional<Answer> answer = answer_to(other);
    return answer && share_of_time(*answer) * least_gain <= 1 ? answer : std::nullopt;
  }

  /// Within half of the extent. From the first that is full enough, it goes on while speed rises.
  [[nodiscard]] std::optional<Answer> nearest_full(std::int64_t perf::Shape::* axis,
                                                   int direction) const {
    constexpr std::int64_t step = 32;
    constexpr int most_steps = 256;
    const std::int64_t own = question_.shape.*axis;
    Question other = question_;
    std::int64_t& extent = other.shape.*axis;
    extent = (direction > 0 ? own : own + step - 1) / step * step;
    std::optional<Answer> best;
    for (int count = 0; count < most_steps; ++count) {
      extent += direction * step;
      const auto answer = 2 * std::abs(extent - own) <= own ? answer_to(other) : std::nullopt;
      if (!answer) break;
      const bool is_better = answer->plan.wave_efficiency >= full_wave &&
                             answer->rate() > (best ? best->rate() : least_gain * now_.rate());
      if (best && !is_better) break;
      if (is_better) best = answer;
    }
    return best;
  }

  const Question& question_;
  Answer now_;
};

}  // namespace

Plan Question::plan() const {
  const ConstMatrix d{nullptr, output, shape.m,     shape.n,
                      shape.n, 1,      shape.batch, shape.m * shape.n};
  return polygemm::plan(Queue::host(), panel(a, shape.m, shape.k, shape.batch),
                        transposed(panel(b, shape.n, shape.k, shape.batch)), d, options);
}

std::vector<Advice> advice_for(const Question& question, const Plan& chosen) {
  // A CPU's times are too rough for it.
  if (chosen.peak == 0 || chosen.arithmetic_intensity == 0) return {};
  Adviser adviser(question, chosen);
  adviser.fill_the_last_wave();
  adviser.align();
  adviser.relax_the_accuracy();
  adviser.narrow_the_operands();
  adviser.batch();
  return adviser.advice;
}

}  // namespace polygemm::cli
