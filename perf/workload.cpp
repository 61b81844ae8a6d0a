#include "perf/workload.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <random>

#include "verify/exact_number.hpp"

namespace polygemm::perf {
namespace {

Format stored_format(const Task& task, const Format& used) {
  return task.stored.value_or(used == tf32 ? f32 : used);
}

/// Only lines of packed elements are padded, so that each starts on a byte.
Matrix dense(Element element, std::int64_t rows, std::int64_t cols, std::int64_t batch, bool left) {
  const std::int64_t length = left ? rows : cols;
  const std::int64_t leading = size_bytes(element) == 0 ? (length + 7) / 8 * 8 : length;
  return {nullptr,
          element,
          rows,
          cols,
          left ? 1 : leading,
          left ? leading : 1,
          batch,
          (left ? cols : rows) * leading};
}

MutableOperand panel_layout(const Format& format, std::int64_t rows, const Shape& shape,
                            bool is_k_major) {
  MutableOperand layout = preferred_layout(format, rows, shape.k, shape.batch);
  layout.values = dense(format.element, rows, shape.k, shape.batch, !is_k_major);
  return layout;
}

MutableOperand a_layout(const Task& task) {
  return panel_layout(stored_format(task, task.a_format), task.shape.m, task.shape,
                      task.layouts.a_is_k_major);
}

MutableOperand b_layout(const Task& task) {
  return panel_layout(stored_format(task, task.b_format), task.shape.n, task.shape,
                      task.layouts.b_is_k_major);
}

Matrix d_layout(const Task& task) {
  return dense(task.output, task.shape.m, task.shape.n, task.shape.batch,
               task.layouts.d_is_column_major);
}

double bytes_of(const ConstMatrix& matrix) {
  return static_cast<double>(matrix.rows * matrix.cols * matrix.batch) * size_bits(matrix.element) /
         8;
}

/// The less of what the machine has, and what a container allows.
double available_bytes() {
  double limit = 0;
  if (!(std::ifstream("/sys/fs/cgroup/memory.max") >> limit)) limit = HUGE_VAL;
  std::ifstream info("/proc/meminfo");
  for (std::string word; info >> word;) {
    if (double kib = 0; word == "MemAvailable:" && info >> kib) return std::min(limit, 1024 * kib);
  }
  return limit;
}

std::function<double()> badly_scaled_values(unsigned seed) {
  return [engine = std::mt19937(seed), uniform = std::uniform_real_distribution(-0.5, 0.5),
          exponent = std::normal_distribution(0.0, 2.0)]() mutable {
    // Drawn apart, as compilers differ in which factor they evaluate first.
    const double factor = uniform(engine);
    return factor * std::exp(exponent(engine));
  };
}

void fill_randomly(OperandArrays& panel, const verify::Machine& machine,
                   const std::function<double()>& draw) {
  const MutableOperand layout = panel.in({});
  const Format& format = layout.format;
  if (!format.scaled()) {
    // Plain integers are spread as a quantiser would spread them.
    constexpr double largest_in_sigmas = 5;
    const double spread =
        is_integer(format.element) ? verify::largest_value(format.element) / largest_in_sigmas : 1;
    return panel.values.fill([&] { return draw() * spread; });
  }
  const Matrix& values = layout.values;
  Array source(dense(size_bytes(format.element) > 1 ? Element::f32 : Element::bf16, values.rows,
                     values.cols, values.batch, false));
  source.fill(draw);
  source.upload(machine, 1);
  panel.upload(machine, 1);
  quantize(machine.queue(), source.in(0), panel.dense_in(0));
  panel.download(machine);
}

void fill_exactly(OperandArrays& panel, std::mt19937& engine) {
  const ScaleEncoding encoding = panel.in({}).format.scale;
  panel.values.fill([&] { return static_cast<double>(engine() % 3) - 1; });
  panel.scales.fill([&] {
    const auto scale = static_cast<double>(1 + engine() % 2);
    return encoding == ScaleEncoding::f32
               ? scale
               : static_cast<double>(verify::code_of_scale(encoding, scale));
  });
  panel.tensor_scale.fill([] { return 0.5; });
}

}  // namespace

double Task::operations() const {
  return (is_complex(output) ? 8.0 : 2.0) * static_cast<double>(shape.m) *
         static_cast<double>(shape.n) * static_cast<double>(shape.k) *
         static_cast<double>(shape.batch);
}

double Task::bytes() const {
  const Call call = described_call(*this);
  double sum = bytes_of(call.d);
  for (const Operand& operand : {call.a, call.b}) {
    sum += bytes_of(operand.scales) +
           (operand.format.sparse()
                ? bytes_of(operand.compressed.kept) + bytes_of(operand.compressed.positions)
                : bytes_of(operand.values));
  }
  return sum;
}

Call described_call(const Task& task) {
  return {a_layout(task), transposed(Operand(b_layout(task))), task.beta, d_layout(task)};
}

void require_room(const verify::Machine& machine, const Task& task) {
  // Beside the originals are a quantiser's source, a peer's substitute and a fetched result. A CPU
  // also holds the copies that rotate.
  const double needed = task.bytes() * (machine.queue().platform == Platform::host ? 5 : 3);
  const double available = available_bytes();
  if (needed <= available) return;
  throw Error(ErrorCode::memory, "it needs about " + std::to_string(std::llround(needed / 0x1p30)) +
                                     " GiB of the host's memory, and " +
                                     std::to_string(std::llround(available / 0x1p30)) +
                                     " are free");
}

Workload::Workload(const verify::Machine& machine, const Task& task, Fill fill)
    : machine_(machine),
      fill_(fill),
      beta_(task.beta),
      a_(a_layout(task)),
      b_(b_layout(task)),
      d_(d_layout(task)) {
  if (fill != Fill::small_integers) {
    const auto values = fill == Fill::normal ? normal_values : badly_scaled_values;
    fill_randomly(a_, machine, values(1));
    fill_randomly(b_, machine, values(2));
    d_.fill(normal_values(3));
    copies_ = copies_beyond_cache(machine, a_.value_bytes() + b_.value_bytes() + d_.bytes());
  } else {
    std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): runs must be comparable.
    fill_exactly(a_, engine);
    fill_exactly(b_, engine);
    d_.fill([&] { return static_cast<double>(engine() % 3) - 1; });
  }
  a_.upload(machine, copies_);
  b_.upload(machine, copies_);
  d_.upload(machine, copies_);
}

Call Workload::call_of(Copy copy) {
  return {a_.in(copy), transposed(b_.in(copy)), beta_, d_.in(copy)};
}

Call Workload::next() { return call_of(next_copy_++ % copies_); }

verify::Verdict Workload::judge(const std::function<void(const Call&)>& multiply,
                                const Plan& chosen, bool equality) {
  const Call call = call_of(0);
  // The oracle takes about a second for this many terms.
  constexpr double most_terms = 1 << 24;
  const auto samples_per_axis = static_cast<std::int64_t>(
      std::clamp(std::sqrt(most_terms / static_cast<double>(call.a.values.cols)), 3.0, 32.0));
  d_.upload(machine_, 1);
  multiply(call);
  std::vector<std::byte> bytes(d_.bytes());
  machine_.copy(bytes.data(), call.d.data, bytes.size());
  Matrix result = call.d;
  result.data = bytes.data();
  const Call host = call_of(std::nullopt);
  return verify::judge({1, host.a, host.b, beta_, host.d, result}, chosen,
                       {equality, samples_per_axis});
}

double Workload::worst_error_of(const std::function<void(const Call&)>& multiply,
                                const Plan& formats) {
  return judge(multiply, formats, false).worst_error;
}

verify::Verdict Workload::check(const Options& options) {
  const Call call = call_of(0);
  const Plan chosen = plan(machine_.queue(), call.a, call.b, call.d, options);
  // Scales that the call finds for itself need not be powers of two, so their products round.
  const bool finds_scales = (chosen.a_format.scaled() && chosen.a_format != call.a.format) ||
                            (chosen.b_format.scaled() && chosen.b_format != call.b.format);
  const bool exact = fill_ == Fill::small_integers && !finds_scales && beta_ == std::rint(beta_);
  return judge(
      [&](const Call& own) { gemm(machine_.queue(), 1, own.a, own.b, own.beta, own.d, options); },
      chosen, exact);
}

}  // namespace polygemm::perf
