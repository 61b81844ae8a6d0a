#include "core/routes/routines/script.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>
#include <stdexcept>
#include <utility>

#include "core/base/overlap.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/routes/product.hpp"
#include "core/routes/routines/side_queue.hpp"
#include "core/routes/routines/step_costs.hpp"
#include "core/routes/tree.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/workspace_layout.hpp"
#include "core/steps/scale_windows.hpp"

namespace polygemm::core {
namespace {

Problem problem_of(const Update& update) {
  const auto operand_of = [](const Factor& factor) {
    return factor.is_conjugated ? conjugated(factor.matrix) : Operand(factor.matrix);
  };
  Problem problem{update.alpha, operand_of(update.a), operand_of(update.b), update.beta, update.c,
                  update.c};
  problem.needs_only_lower = update.needs_only_lower;
  problem.half = update.half;
  return problem;
}

/// Keeps track of the workspace, in the same way while planning and while running. It is a stack,
/// and the urgent one of two tasks has a stack of its own.
class ScriptedWork : public Work {
 public:
  void pop(std::size_t bytes) noexcept final { top_ -= aligned_bytes(bytes); }

  [[nodiscard]] bool may_multiply_plainly() const final { return may_multiply_plainly_; }

  void in_full_precision(const Task& task) final {
    is_in_full_precision_ = true;
    task();
    is_in_full_precision_ = false;
  }

 protected:
  enum class Lane : std::uint8_t { alone, urgent, other };

  explicit ScriptedWork(const Script& script)
      : room_bytes_(script.room_bytes), may_multiply_plainly_(script.may_multiply_plainly) {}

  [[nodiscard]] bool is_in_full_precision() const { return is_in_full_precision_; }
  [[nodiscard]] Lane lane() const { return lane_; }
  [[nodiscard]] std::size_t top() const { return top_; }
  std::size_t raise_top(std::size_t bytes) {
    return std::exchange(top_, top_ + aligned_bytes(bytes));
  }

  /// What is left for a product.
  [[nodiscard]] std::size_t room() const {
    const std::size_t urgent_bytes = room_bytes_ / 8;
    const std::size_t own = lane_ == Lane::alone    ? room_bytes_
                            : lane_ == Lane::urgent ? urgent_bytes
                                                    : room_bytes_ - urgent_bytes;
    return own - std::min(own, top_);
  }

  void run_in(Lane lane, const Task& task) {
    const std::size_t top = std::exchange(top_, lane == Lane::urgent ? 0 : top_);
    lane_ = lane;
    task();
    lane_ = Lane::alone;
    top_ = top;
  }

  [[nodiscard]] Script::Key key_of(const Update& update) const {
    return key_of(
        {update.a.matrix, update.b.matrix, update.c},
        {update.alpha.real == 0, is_near_one(update.alpha.real), update.alpha.imag != 0,
         update.beta != 0, update.beta.imag != 0, update.a.is_conjugated, update.b.is_conjugated,
         update.needs_only_lower, update.half.matrix == StoredHalf::Of::output,
         update.half.matrix == StoredHalf::Of::first_operand, update.half.is_hermitian,
         is_in_full_precision_});
  }
  [[nodiscard]] Script::Key key_of(const Question& question) const {
    Script::Key key =
        key_of({question.matrices[0], question.matrices[1], {}}, {is_in_full_precision_});
    key.back() += 2 * static_cast<std::int64_t>(question.kind);
    return key;
  }

 private:
  [[nodiscard]] Script::Key key_of(const std::array<ConstMatrix, 3>& matrices,
                                   std::initializer_list<bool> flags) const {
    Script::Key key{};
    auto* next = key.begin();
    for (const ConstMatrix& matrix : matrices) {
      next = std::ranges::copy(
                 std::array<std::int64_t, 8>{
                     matrix.rows, matrix.cols, matrix.batch, matrix.row_stride, matrix.col_stride,
                     matrix.batch_stride, static_cast<std::int64_t>(matrix.element),
                     reinterpret_cast<std::intptr_t>(alignment_of(matrix.data))},
                 next)
                 .out;
    }
    *next = static_cast<std::int64_t>(room());
    for (const bool flag : flags) key.back() = 2 * key.back() + (flag ? 1 : 0);
    return key;
  }

  std::size_t room_bytes_;
  bool may_multiply_plainly_;
  bool is_in_full_precision_ = false;
  Lane lane_ = Lane::alone;
  std::size_t top_ = 0;
};

class ScriptWriter final : public ScriptedWork {
 public:
  ScriptWriter(const Site& site, const Options& options, Script& script)
      : ScriptedWork(script),
        site_(site),
        options_(options),
        script_(script),
        totals_(script.totals) {}

  void multiply(const Update& update) override {
    if (is_empty(update.c)) return;
    RoutePtr& route = script_.routes[key_of(update)];
    if (!route) route = plan_update(update);
    if (!route) return void(totals_.seconds = HUGE_VAL);
    const Summary& summary = route->summary();
    reach(top() + summary.workspace_bytes);
    totals_.seconds += weight_ * summary.seconds;
    if (weight_ == 0) return;
    ++totals_.products;
    widen(totals_.bound, summary.bound);
    if (!totals_.largest || summary.seconds > totals_.largest->summary().seconds)
      totals_.largest = route;
  }

  void run(const RoutineStep& step) override {
    totals_.seconds += weight_ * step_seconds(site_, step);
    totals_.steps += weight_ > 0 ? 1 : 0;
  }

  void beside(const Task& urgent, const Task& other) override {
    if (lane() != Lane::alone) return urgent(), other();
    const double start = totals_.seconds;
    run_in(Lane::urgent, urgent);
    const double middle = totals_.seconds;
    reach(top());
    totals_.other_bytes = std::max(totals_.other_bytes, top());
    run_in(Lane::other, other);
    // The two get in each other's way.
    if (!site_.is_the_host())
      totals_.seconds -= std::min(middle - start, totals_.seconds - middle) / 2;
  }

  void choose(const Question& question, int count, const std::function<void(int)>& way) override {
    const auto [answer, is_new] = script_.answers.try_emplace(key_of(question), count - 1);
    if (is_new && count > 1 && accuracy_of_options() != reproducible)
      answer->second = fastest(count, way);
    way(answer->second);
  }

  void read(void* to, const void* /*from*/, std::size_t bytes) override {
    std::memset(to, 0, bytes);
    totals_.seconds += weight_ * waiting_seconds(site_);
  }
  void fill(const Matrix& /*matrix*/, float /*value*/) override {
    totals_.seconds += weight_ * site_.target.rates.launch_seconds;
  }

  [[nodiscard]] bool is_planning() const override { return true; }
  void expect(double times, const Task& task) override {
    const double weight = std::exchange(weight_, weight_ * times);
    task();
    weight_ = weight;
  }

  [[nodiscard]] std::byte* push(std::size_t bytes) override {
    std::ignore = raise_top(bytes);
    reach(top());
    return static_cast<std::byte*>(alignment_of(nullptr, 1));
  }

 private:
  [[nodiscard]] Accuracy accuracy_of_options() const {
    return accuracy_of({}, options_, site_.target);
  }

  void reach(std::size_t bytes) {
    std::size_t& most = lane() == Lane::alone    ? totals_.alone_bytes
                        : lane() == Lane::urgent ? totals_.urgent_bytes
                                                 : totals_.other_bytes;
    most = std::max(most, bytes);
  }

  /// Null if no kernel can keep to its triangle.
  [[nodiscard]] RoutePtr plan_update(const Update& update) const {
    Options own = options_;
    own.workspace = {nullptr, room()};
    if (is_in_full_precision()) {
      const Accuracy asked = accuracy_of_options();
      own = {
          .accuracy = asked == reproducible || asked == pedantic ? asked : standard,
          .workspace = own.workspace,
          .emulation = emulation_of(own) == Emulation::off ? Emulation::off : Emulation::automatic,
          .vendor_library = own.vendor_library};
    }
    const Call form = form_of(Call{problem_of(update)});
    if (update.half.matrix != StoredHalf::Of::neither)
      return product_if_any(site_, request_at(site_, form.problem, own), form.problem);
    if (RoutePtr route = unless_refused([&] { return plan_call(site_, form, own); })) return route;
    // Whether that much may be had is judged for the whole call.
    own.workspace = {};
    return plan_call(site_, form, own);
  }

  int fastest(int count, const std::function<void(int)>& way) {
    const Script::Totals before = totals_;
    const double weight = std::exchange(weight_, 1);
    int best = 0;
    std::pair<std::size_t, double> least{SIZE_MAX, HUGE_VAL};
    for (int index = 0; index < count; ++index) {
      totals_ = {};
      way(index);
      if (std::isinf(totals_.seconds)) continue;
      const std::size_t bytes = totals_.workspace_bytes();
      const std::pair cost{bytes - std::min(bytes, top() + room()), totals_.seconds};
      if (cost < least) std::tie(best, least) = std::pair{index, cost};
    }
    totals_ = before;
    weight_ = weight;
    return best;
  }

  const Site& site_;
  const Options& options_;
  Script& script_;
  Script::Totals& totals_;
  double weight_ = 1;
};

class ScriptRunner final : public ScriptedWork {
 public:
  ScriptRunner(const Script& script, const Execution& execution)
      : ScriptedWork(script), script_(script), execution_(execution) {}

  void multiply(const Update& update) override {
    if (is_empty(update.c)) return;
    const Route& route = *planned(script_.routes, key_of(update));
    const Problem problem = problem_of(update);
    Execution own{execution_.site, placement(), nullptr, base() + top(), execution_.lent};
    if (update.half.matrix != StoredHalf::Of::neither && placement().gpu() != nullptr) {
      auto& [stream, context, launch] = script_.launches[&route];
      if (launch && stream == placement().queue().stream && context == placement().context()) {
        launch->step = unpacked_step(problem, launch->swapped);
        return launch->repeat(placement().backend(), placement().queue(), own.workspace);
      }
      launch.reset();
      stream = placement().queue().stream;
      context = placement().context();
      own.launch = &launch;
    }
    route.run(own, {problem});
  }

  void run(const RoutineStep& step) override {
    placement().backend().run_routine_step(step, placement().queue());
  }

  void beside(const Task& urgent, const Task& other) override {
    if (lane() != Lane::alone) return urgent(), other();
    if (!side_ && execution_.placement.gpu() != nullptr) side_.emplace(execution_.placement);
    if (side_) side_->fork();
    run_in(Lane::urgent, urgent);
    run_in(Lane::other, other);
    if (side_) side_->join();
  }

  void choose(const Question& question, int /*count*/,
              const std::function<void(int)>& way) override {
    way(planned(script_.answers, key_of(question)));
  }

  void read(void* to, const void* from, std::size_t bytes) override {
    const GpuBackend* const gpu = placement().gpu();
    if (gpu != nullptr) return gpu->copy(to, from, bytes, placement().queue());
    std::memcpy(to, from, bytes);
  }
  void fill(const Matrix& matrix, float value) override {
    placement().backend().run(FillStep{matrix, value}, placement().queue());
  }

  [[nodiscard]] bool is_planning() const override { return false; }
  void expect(double /*times*/, const Task& task) override { task(); }

  [[nodiscard]] std::byte* push(std::size_t bytes) override { return base() + raise_top(bytes); }

 private:
  template <class Value>
  static const Value& planned(const std::map<Script::Key, Value>& known, const Script::Key& key) {
    const auto found = known.find(key);
    if (found == known.end())
      throw std::logic_error("polygemm: a part of the routine was not planned");
    return found->second;
  }

  [[nodiscard]] const Placement& placement() const {
    return lane() == Lane::urgent && side_ ? side_->placement() : execution_.placement;
  }
  [[nodiscard]] std::byte* base() const {
    return execution_.workspace + (lane() == Lane::urgent ? script_.totals.other_bytes : 0);
  }

  const Script& script_;
  const Execution& execution_;
  std::optional<SideQueue> side_;
};

}  // namespace

Script plan_script(const Site& site, const Options& options, std::size_t room_bytes,
                   const Algorithm& algorithm) {
  const Emulation emulation = emulation_of(options);
  const Accuracy::Level level = accuracy_of({}, options, site.target).level;
  const bool is_open = !options.operands && !options.a_format && !options.b_format &&
                       options.kernel.empty() && emulation != Emulation::parts &&
                       emulation != Emulation::residues && level != Accuracy::Level::reproducible &&
                       level != Accuracy::Level::tolerance;
  Script script{.room_bytes = room_bytes,
                .may_multiply_plainly = is_open,
                .routes = {},
                .answers = {},
                .totals = {}};
  ScriptWriter writer(site, options, script);
  algorithm(writer);
  script.totals.other_bytes = aligned_bytes(script.totals.other_bytes);
  return script;
}

void run_script(const Script& script, const Execution& execution, const Algorithm& algorithm) {
  ScriptRunner runner(script, execution);
  algorithm(runner);
}

}  // namespace polygemm::core
