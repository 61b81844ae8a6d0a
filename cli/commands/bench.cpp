#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <new>
#include <optional>

#include "cli/bench/baseline.hpp"
#include "cli/bench/recorder.hpp"
#include "cli/bench/summary.hpp"
#include "cli/cases.hpp"
#include "cli/progress.hpp"
#include "interop/files/bad_input.hpp"
#include "perf/turns.hpp"

namespace polygemm::cli {
namespace {

void print_start(const Case& item) {
  fmt::print("{:8} {:20} {:12} ", item.task.shape.group, spell_shape(item.task.shape),
             item.product.format);
  if (item.task.family != nullptr) fmt::print("{:12} ", item.product.data);
}

void print_case(const Case& item, const perf::Measurement& measured) {
  print_start(item);
  fmt::print("{:30} {:8.4g} TFLOP/s{}", measured.plan.kernel, measured.tflops,
             item.task.is_sparse() ? " sparse, counting the zeros" : "");
  if (measured.peer) {
    fmt::print("  peer {:6.4g}  ratio {:.3f}{}", measured.peer->tflops,
               measured.tflops / measured.peer->tflops,
               measured.peer->substitute.empty() ? "" : " to " + measured.peer->substitute);
    fmt::print(" ({})", measured.peer->routine);
  }
  if (measured.load.watts > 0) fmt::print("  {:.0f} W", measured.load.watts);
  const bool emulates = measured.plan.emulation != Emulation::off;
  if (emulates) fmt::print("  by {}", to_string(measured.plan.emulation));
  for (const EmulationOutcome outcome : emulation_outcomes) {
    const auto elements = static_cast<double>(measured.outcome[outcome].elements);
    if (!emulates || outcome == EmulationOutcome::emulated || elements == 0) continue;
    fmt::print(", but {:.3g}% {}",
               100 * elements / static_cast<double>(measured.outcome.total().elements),
               to_string(outcome));
  }
  if (emulates || item.task.family != nullptr) {
    fmt::print("  error {:.1e}", measured.worst_error);
    if (measured.peer && measured.peer->worst_error)
      fmt::print(", peer's {:.1e}", *measured.peer->worst_error);
  }
  fmt::print("{}\n", measured.failure.empty() ? "" : "  WRONG: " + measured.failure);
}

class Bench {
 public:
  Bench(const BenchArguments& arguments, const Choices& choices)
      : arguments_(arguments), device_(timed_device_of(choices)) {
    if (std::isnan(timed_seconds()) || timed_seconds() <= 0 || timed_seconds() > 600)
      bad_input("--seconds is {}, but must be above 0 and at most 600", timed_seconds());
    if (!arguments.baseline.empty()) baseline_.emplace(arguments.baseline, device_);
    cases_ = cases_of(arguments, choices,
                      baseline_ ? baseline_->products() : usual_products(is_on_the_cpu(device_)));
    for (Case& item : cases_) {
      item.task.seed = arguments.data_seed;
      item.options.target = choices.target;
      if (is_on_the_cpu(device_)) item.options.backend = device_.backend;
      if (arguments.quantize && item.task.is_sparse())
        bad_input("'{}' is sparse, and --quantize times dense formats", item.product.format);
      if (arguments.quantize && item.task.family != nullptr)
        bad_input("the data is '{}', and --quantize times normal data", item.product.data);
      compared_ += baseline_ && baseline_->has(item) ? 1 : 0;
    }
    if (baseline_ && compared_ == 0)
      bad_input("the baseline '{}' has none of these products", arguments.baseline);
    machine_ = verify::open_machine(device_);
    require_plannable(cases_, machine_->queue());
    if (arguments.peer || baseline_) peer_ = perf::open_peer(device_, *machine_);
    sensors_ = perf::open_sensors(machine_->queue().platform, machine_->pci_address());
  }

  int run() {
    Recorder recorder(arguments_.output, device_, *machine_, peer_.get(), sensors_.get());
    fmt::print("Measured on {}{}\n", device_.name, peer_ ? ", beside " + peer_->name() : "");
    if (baseline_ && !baseline_->has_peer(peer_->name()))
      fmt::print(
          "The baseline does not name this peer, so a case drops only if its own speed falls "
          "too\n");
    if (!recorder.interim_path().empty())
      fmt::print("Until the run succeeds, its cases are kept in {}\n", recorder.interim_path());
    std::vector<std::string> skipped;
    for (const Case& item : cases_) {
      const std::optional<std::string> reason = attempt(item, recorder);
      if (!reason) continue;
      print_start(item);
      fmt::print("skipped: {}\n", *reason);
      recorder.add_skipped(item, *reason);
      skipped.push_back(*reason);
      if (baseline_ && baseline_->has(item))
        drops_.push_back(
            fmt::format("{} {} did not run", spell_shape(item.task.shape), kind_of(item)));
    }
    if (skipped.size() == cases_.size())
      bad_input("no product could be timed: {}", skipped.front());
    print_summary(skipped.size());
    recorder.finish(is_right_ && drops_.empty());
    return is_right_ && drops_.empty() ? success : failed_check;
  }

 private:
  [[nodiscard]] double timed_seconds() const {
    return arguments_.seconds.value_or(perf::usual_timed_seconds);
  }

  /// Gives the reason if the case does not fit the memory, the kernels or the peer.
  std::optional<std::string> attempt(const Case& item, Recorder& recorder) {
    try {
      arguments_.quantize ? time_quantize(item, recorder) : time_product(item, recorder);
      return std::nullopt;
    } catch (const std::bad_alloc&) {
      return "it does not fit the host's memory";
    } catch (const Error& error) {
      if (error.code() != ErrorCode::memory && error.code() != ErrorCode::unsupported) throw;
      return error.what();
    }
  }

  [[nodiscard]] Progress progress_of(const Case& item) const {
    return Progress(fmt::format("case {} of {}, {}", &item - cases_.data() + 1, cases_.size(),
                                spell_shape(item.task.shape)));
  }

  void time_product(const Case& item, Recorder& recorder) {
    const auto measure = [&](double seconds) {
      const Progress progress = progress_of(item);
      return perf::measure(*machine_, item.task, item.options,
                           {peer_.get(), sensors_.get(), arguments_.energy, seconds});
    };
    perf::Measurement measured = measure(timed_seconds());
    const auto drop = [&] { return baseline_->drop_of(item, measured, peer_->name()); };
    // Among hundreds of cases, one will be unlucky, so it gets a second and steadier timing.
    if (baseline_ && measured.failure.empty() && drop()) {
      constexpr double steady_seconds = 0.5;
      measured = measure(std::max(timed_seconds(), steady_seconds));
      if (const auto words = drop()) drops_.push_back(*words);
    }
    recorder.add(item, measured);
    print_case(item, measured);
    is_right_ = is_right_ && measured.failure.empty();
    misses_.push_back(std::abs(measured.plan.predicted_seconds / measured.seconds - 1));
    if (measured.peer && measured.failure.empty()) {
      summary_.add(item, measured.tflops / measured.peer->tflops,
                   !measured.peer->substitute.empty());
    }
  }

  void time_quantize(const Case& item, Recorder& recorder) {
    const perf::Shape& shape = item.task.shape;
    const Format stored = item.task.stored.value_or(bf16);
    perf::require_room(*machine_, {{"", shape.m, 1, shape.k}, stored, stored, Element::f32});
    const bool is_left = !item.task.layouts.a_is_k_major;
    const ConstMatrix source{nullptr, stored.element,        shape.m,
                             shape.k, is_left ? 1 : shape.k, is_left ? shape.m : 1};
    const perf::QuantizeMeasurement measured = [&] {
      const Progress progress = progress_of(item);
      return perf::measure_quantize(*machine_, source, item.task.a_format);
    }();
    recorder.add(item, measured);
    fmt::print("quantize {:14} {} to {:14} {:8.4g} GB/s  copy {:6.4g}  ratio {:.3f}{}\n",
               fmt::format("{}x{}", shape.m, shape.k), to_string(stored), item.product.format,
               measured.bytes_per_second / 1e9, measured.copy_bytes_per_second / 1e9,
               measured.bytes_per_second / measured.copy_bytes_per_second,
               measured.checked ? "" : "  WRONG");
    is_right_ = is_right_ && measured.checked;
  }

  void print_summary(std::size_t skipped) const {
    summary_.print();
    if (misses_.size() >= 10 && !is_on_the_cpu(device_)) {
      fmt::print("Half of the predicted times are within {:.1f}%, and nine in ten within {:.1f}%\n",
                 100 * perf::quantile(misses_, 0.5), 100 * perf::quantile(misses_, 0.9));
    }
    if (skipped > 0) fmt::print("{} of {} cases were skipped\n", skipped, cases_.size());
    if (!baseline_) return;
    for (const std::string& drop : drops_) fmt::print("DROPPED {}\n", drop);
    fmt::print("{} of the {} cases that are in the baseline have dropped\n", drops_.size(),
               compared_);
  }

  const BenchArguments& arguments_;
  DeviceInfo device_;
  std::optional<Baseline> baseline_;
  std::vector<Case> cases_;
  std::unique_ptr<verify::Machine> machine_;
  std::unique_ptr<perf::Peer> peer_;
  std::unique_ptr<perf::Sensors> sensors_;

  int compared_ = 0;
  bool is_right_ = true;
  Summary summary_;
  std::vector<double> misses_;
  std::vector<std::string> drops_;
};

}  // namespace

int run_bench(const BenchArguments& arguments, const Choices& choices) {
  return Bench(arguments, choices).run();
}

}  // namespace polygemm::cli
