#include "perf/workload.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <random>

#include "verify/exact_number.hpp"

namespace polygemm::perf {
namespace {

/// Elements narrower than a byte have no storage of their own yet, and are rounded from f32 too.
Format stored_format(const Task& task, const Format& used) {
  return task.stored.value_or(used == tf32 || size_bytes(used.element) == 0 ? f32 : used);
}

Matrix dense(Element element, std::int64_t rows, std::int64_t cols, std::int64_t batch, bool left) {
  return {nullptr, element, rows, cols, left ? 1 : cols, left ? rows : 1, batch, rows * cols};
}

Matrix scales_shape(const Format& format, std::int64_t rows, std::int64_t batch) {
  if (!format.scaled()) return dense(Element::f32, 0, 0, batch, false);
  return dense(Element::f32, format.block.rows == 1 ? rows : 1, 1, batch, false);
}

/// How far unit normal values are spread before rounding: as a quantiser would, for scaled bytes.
double spread_of(const Format& format) {
  constexpr double largest_in_sigmas = 5;
  if (size_bytes(format.element) > 1 || (!format.scaled() && !is_integer(format.element))) return 1;
  return 1 / verify::scale_for(format.element, largest_in_sigmas);
}

/// Drawing every element would take longer than the benchmark, so a prime number of them repeats.
template <class Draw>
std::vector<std::byte> filled(const Matrix& shape, Draw draw) {
  constexpr std::int64_t period = 262139;
  const std::int64_t count = shape.rows * shape.cols * shape.batch;
  const int bytes = size_bytes(shape.element);
  std::vector<std::byte> data(count * bytes);
  const Matrix first = dense(shape.element, 1, std::min(count, period), 1, false);
  Matrix target = first;
  target.data = data.data();
  for (std::int64_t index = 0; index < first.cols; ++index)
    verify::write(target, 0, 0, index, draw());
  for (std::int64_t index = period; index < count; index += period) {
    std::memcpy(&data[index * bytes], data.data(), std::min(period, count - index) * bytes);
  }
  return data;
}

}  // namespace

Workload::Workload(const verify::Machine& machine, const Task& task, Fill fill)
    : machine_(machine),
      fill_(fill),
      beta_(task.beta),
      a_stored_(stored_format(task, task.a_format)),
      b_stored_(stored_format(task, task.b_format)) {
  const Shape& s = task.shape;
  const bool left = task.layouts == Layouts::left;
  a_.shape = dense(a_stored_.element, s.m, s.k, s.batch, left);
  b_.shape = dense(b_stored_.element, s.k, s.n, s.batch, task.layouts != Layouts::right);
  d_.shape = dense(task.output, s.m, s.n, s.batch, left);
  a_scales_.shape = scales_shape(a_stored_, s.m, s.batch);
  b_scales_.shape = transposed(scales_shape(b_stored_, s.n, s.batch));

  std::mt19937 engine(1);  // NOLINT(bugprone-random-generator-seed): runs must be comparable.
  std::normal_distribution<double> normal;
  const auto fill_values = [&](Array& values, Array* scales, const Format& format) {
    const double spread = fill == Fill::normal ? spread_of(format) : 1;
    values.host = filled(values.shape, [&] {
      return fill == Fill::normal ? normal(engine) * spread : static_cast<double>(engine() % 3) - 1;
    });
    if (scales != nullptr) scales->host = filled(scales->shape, [&] { return 1 / spread; });
  };
  fill_values(a_, &a_scales_, a_stored_);
  fill_values(b_, &b_scales_, b_stored_);
  fill_values(d_, nullptr, {task.output});

  constexpr std::size_t most_copies = 256;
  const std::size_t bytes = a_.host.size() + b_.host.size() + d_.host.size();
  const std::size_t copies =
      fill == Fill::normal ? std::min(3 * machine.cache_bytes() / bytes + 2, most_copies) : 1;
  for (Array* array : {&a_, &b_, &a_scales_, &b_scales_, &d_}) {
    for (std::size_t copy = 0; copy < copies && !array->host.empty(); ++copy) {
      array->copies.push_back(machine.allocate(array->host.size()));
      machine.copy(array->copies.back().get(),
                   copy == 0 ? array->host.data() : array->copies[0].get(), array->host.size());
    }
  }
}

Matrix Workload::Array::in(std::byte* memory) const {
  Matrix matrix = shape;
  matrix.data = memory;
  return matrix;
}

Call Workload::call_of(std::optional<std::size_t> copy) {
  const auto view = [&](Array& array) {
    if (array.host.empty()) return Matrix{};
    return array.in(copy ? array.copies[*copy].get() : array.host.data());
  };
  return {{view(a_), a_stored_, view(a_scales_)},
          {view(b_), b_stored_, view(b_scales_)},
          beta_,
          view(d_)};
}

Call Workload::next() { return call_of(next_copy_++ % d_.copies.size()); }

verify::Verdict Workload::check(const Options& options) {
  constexpr std::int64_t samples_per_axis = 32;
  const Call call = call_of(0);
  machine_.copy(call.d.data, d_.host.data(), d_.host.size());
  gemm(machine_.queue(), 1, call.a, call.b, beta_, call.d, options);
  std::vector<std::byte> result(d_.host.size());
  machine_.copy(result.data(), call.d.data, result.size());

  const Plan chosen = plan(machine_.queue(), call.a, call.b, call.d, options);
  // Scales that the call finds for itself are not powers of two, so their products round.
  const bool finds_scales = (chosen.a_format.scaled() && chosen.a_format != a_stored_) ||
                            (chosen.b_format.scaled() && chosen.b_format != b_stored_);
  const bool exact = fill_ == Fill::small_integers && !finds_scales && beta_ == std::rint(beta_);
  const Call host = call_of(std::nullopt);
  return verify::judge({1, host.a, host.b, beta_, host.d, d_.in(result.data())}, chosen,
                       {exact, samples_per_axis});
}

}  // namespace polygemm::perf
