#include "verify/trial.hpp"

#include <array>
#include <cmath>
#include <random>
#include <sstream>
#include <string>

#include "verify/exact_number.hpp"
#include "verify/reference_quantizer.hpp"

namespace polygemm::verify {
namespace {

class Draw {
 public:
  explicit Draw(const Trial& trial)
      : data_(trial.data), engine_(static_cast<unsigned>(trial.m * 31 + trial.n * 17 + trial.k)) {}

  TestMatrix::Values values(Element element) {
    return [this, element](std::int64_t /*row*/, std::int64_t /*col*/) {
      const double value = data_ == Data::exact ? static_cast<double>(engine_() % 5) - 2
                                                : normal_(engine_) * (element == Element::i4     ? 3
                                                                      : size_bytes(element) == 0 ? 1
                                                                      : is_integer(element) ? 60
                                                                                            : 1);
      return element == Element::u8 ? std::abs(value) : value;
    };
  }

  /// Scales that vary along K do so less, since they spread the bits of a sum.
  TestMatrix::Values scales(double factor, const Format& format) {
    const unsigned choices = format.block.depth == Block::whole ? 4 : 2;

    return [this, factor, choices](std::int64_t /*row*/, std::int64_t /*col*/) {
      return factor * std::exp2(data_ == Data::exact ? static_cast<double>(engine_() % choices) - 2
                                                     : normal_(engine_) - 4);
    };
  }

 private:
  Data data_;
  std::mt19937 engine_;
  std::normal_distribution<double> normal_;
};

class TestOperand {
 public:
  TestOperand(const Subject& subject, const Trial& trial, bool is_a, Draw& draw)
      : spec_(is_a ? trial.a : trial.b),
        format_(spec_.stored.value_or(subject.native())),
        values_(subject.machine,
                {format_.element, is_a ? trial.m : trial.k, is_a ? trial.k : trial.n,
                 spec_.serves_whole_batch ? 1 : trial.batch, spec_.layout, trial.spacing},
                spec_.values ? spec_.values : draw.values(format_.element)) {
    if (!format_.scaled()) return;
    const std::int64_t lines = block_count(is_a ? trial.m : trial.n, format_.block.rows);
    const std::int64_t along_k = block_count(trial.k, format_.block.depth);
    const std::int64_t batch = values_.on_machine().batch;
    const auto scale_at = spec_.scales ? spec_.scales : draw.scales(spec_.scale, format_);
    const bool is_f32 = format_.scale == ScaleEncoding::f32;
    scales_.emplace(subject.machine,
                    MatrixSpec{is_f32 ? Element::f32 : Element::u8, is_a ? lines : along_k,
                               is_a ? along_k : lines, batch, spec_.layout, trial.spacing},
                    [&](std::int64_t row, std::int64_t col) {
                      const double scale = scale_at(row, col);
                      return is_f32 ? scale
                                    : static_cast<double>(code_of_scale(format_.scale, scale));
                    });
    if (!format_.tensor_scale) return;
    tensor_scale_.emplace(subject.machine, MatrixSpec{Element::f32, 1, 1, batch},
                          draw.scales(spec_.tensor_scale, f32.per_tensor()));
  }

  [[nodiscard]] Operand on_machine() const {
    return as_used({values_.on_machine(), format_, scales_ ? scales_->on_machine() : Matrix{},
                    tensor_scale_ ? tensor_scale_->on_machine() : Matrix{}});
  }
  [[nodiscard]] Operand original() {
    return as_used({values_.original(), format_, scales_ ? scales_->original() : ConstMatrix{},
                    tensor_scale_ ? tensor_scale_->original() : ConstMatrix{}});
  }
  [[nodiscard]] bool unchanged() {
    return values_.unchanged() && (!scales_ || scales_->unchanged()) &&
           (!tensor_scale_ || tensor_scale_->unchanged());
  }

 private:
  [[nodiscard]] Operand as_used(const Operand& operand) const {
    return spec_.is_conjugated ? conjugated(operand) : operand;
  }

  const TrialOperand& spec_;
  Format format_;
  TestMatrix values_;
  std::optional<TestMatrix> scales_;
  std::optional<TestMatrix> tensor_scale_;
};

class TestEpilogue {
 public:
  TestEpilogue(const Machine& machine, const Trial& trial, Draw& draw)
      : activation_(trial.epilogue.activation) {
    const auto fill = [&](std::optional<TestMatrix>& bias, std::optional<Element> element,
                          std::int64_t size, std::int64_t batch) {
      if (element)
        bias.emplace(machine, MatrixSpec{*element, size, 1, batch, Layout::left, trial.spacing},
                     draw.values(*element));
    };
    fill(row_bias_, trial.epilogue.row_bias, trial.m, trial.batch);
    fill(col_bias_, trial.epilogue.col_bias, trial.n, 1);
    if (!trial.epilogue.has_factors_in_memory) return;
    const MatrixSpec one_float{Element::f32, 1, 1};
    alpha_.emplace(machine, one_float, [&](auto... /*place*/) { return trial.alpha.real; });
    beta_.emplace(machine, one_float, [&](auto... /*place*/) { return trial.beta.real; });
  }

  [[nodiscard]] EpilogueOptions on_machine() const {
    const auto vector = [](const std::optional<TestMatrix>& column) {
      return column ? std::optional(column->as_vector()) : std::nullopt;
    };
    return {vector(alpha_), vector(beta_), vector(row_bias_), vector(col_bias_), activation_};
  }

  [[nodiscard]] Product added_to(Product product) {
    if (row_bias_) product.row_bias = row_bias_->original();
    if (col_bias_) product.col_bias = col_bias_->original();
    product.activation = activation_;
    return product;
  }

 private:
  Activation activation_;
  std::optional<TestMatrix> alpha_;
  std::optional<TestMatrix> beta_;
  std::optional<TestMatrix> row_bias_;
  std::optional<TestMatrix> col_bias_;
};

[[noreturn]] void fail(const Trial& trial, const Plan& plan, const std::string& what) {
  constexpr std::array layouts{"right", "left", "strided", "interleaved", "batch first"};
  constexpr std::array spacings{"aligned", "shifted", "tight"};
  const auto layout = [&](Layout value) { return layouts.at(static_cast<std::size_t>(value)); };
  std::ostringstream message;
  message << plan.kernel << ", " << trial.m << "x" << trial.n << "x" << trial.k << ", batch "
          << trial.batch << ", " << to_string(plan.a_format) << " (" << layout(trial.a.layout)
          << ") by " << to_string(plan.b_format) << " (" << layout(trial.b.layout) << ") to "
          << name(trial.output) << " (" << layout(trial.d_layout) << "), "
          << spacings.at(static_cast<std::size_t>(trial.spacing)) << ", alpha " << trial.alpha.real
          << ", beta " << trial.beta.real << ": " << what;
  throw Nonconformance(message.str());
}

}  // namespace

Outcome run(const Subject& subject, Trial trial) {
  trial.a.stored = subject.for_a(trial.a.stored.value_or(subject.native()));
  if (trial.a.named) trial.a.named = subject.for_a(*trial.a.named);
  Draw draw(trial);
  TestOperand a(subject, trial, true, draw);
  TestOperand b(subject, trial, false, draw);
  const Element c_element = trial.c_element.value_or(trial.output);
  const auto c_values = trial.beta == 0  ? TestMatrix::Values{}
                        : trial.c_values ? trial.c_values
                                         : draw.values(c_element);
  TestMatrix d(subject.machine,
               {trial.output, trial.m, trial.n, trial.batch, trial.d_layout, trial.spacing},
               trial.c_layout ? TestMatrix::Values{} : c_values);
  std::optional<TestMatrix> separate_c;
  if (trial.c_layout) {
    separate_c.emplace(
        subject.machine,
        MatrixSpec{c_element, trial.m, trial.n, trial.c_serves_whole_batch ? 1 : trial.batch,
                   *trial.c_layout, trial.spacing},
        c_values);
  }
  TestMatrix& c = separate_c ? *separate_c : d;
  TestEpilogue epilogue(subject.machine, trial, draw);

  Options options = subject.options();
  options.epilogue = epilogue.on_machine();
  options.a_format = trial.a.named;
  if (subject.kernel.takes_sparse)
    options.a_format = trial.a.named.value_or(a.on_machine().format).two_of_four();
  options.b_format = trial.b.named;
  options.rounding = trial.rounding;
  const Queue queue = subject.machine.queue();
  const Plan chosen = plan(queue, a.on_machine(), b.on_machine(), d.on_machine(), options);
  const bool passes_ones = trial.epilogue.has_factors_in_memory;
  subject.call(queue, passes_ones ? 1 : trial.alpha, a.on_machine(), b.on_machine(),
               passes_ones ? 1 : trial.beta, c.on_machine(), d.on_machine(), options);

  const ConstMatrix result = d.download();
  const Verdict verdict = judge(epilogue.added_to({trial.alpha, a.original(), b.original(),
                                                   trial.beta, c.original(), result}),
                                chosen, {trial.data == Data::exact, trial.samples_per_axis});
  if (!verdict.passed()) {
    fail(trial, chosen,
         std::to_string(verdict.failed) + " of " + std::to_string(verdict.checked) +
             " elements are wrong; " + verdict.first_failure);
  }
  if (!d.guards_intact()) fail(trial, chosen, "memory around D was overwritten");
  if (!a.unchanged() || !b.unchanged() || (separate_c && !separate_c->unchanged())) {
    fail(trial, chosen, "an input was overwritten");
  }
  return {verdict.checked > 0 ? read(part_of(result, false), 0, 0, 0) : 0, d.bytes(),
          verdict.worst_error};
}

}  // namespace polygemm::verify
