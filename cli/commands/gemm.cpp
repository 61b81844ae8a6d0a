#include <fmt/format.h>

#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

#include "cli/arguments.hpp"
#include "cli/check.hpp"
#include "cli/chip.hpp"
#include "cli/files/npy.hpp"
#include "cli/files/operand.hpp"
#include "cli/progress.hpp"
#include "interop/files/bad_input.hpp"
#include "interop/files/file.hpp"
#include "polygemm/result_type.hpp"
#include "verify/machine.hpp"

namespace polygemm::cli {
namespace {

Operand oriented(StoredOperand& stored, bool transpose, bool conjugate) {
  const Operand operand = transpose ? transposed(stored.operand()) : stored.operand();
  return conjugate ? conjugated(operand) : operand;
}

/// No kernel multiplies 32-bit integers, so unless they are converted, f64 holds them.
StoredOperand read_factor(const std::string& source, bool is_converted, const Choices& choices) {
  StoredOperand stored = read_operand(source, choices.unscaled);
  if (is_converted || stored.format != Format{Element::i32}) return stored;
  return {.values = widened(stored.values, Element::f64), .is_vector = stored.is_vector};
}

/// Nothing if `source` is empty. With a beta of zero, C is no part of the result either.
std::optional<StoredOperand> read_addend(const std::string& source, Scalar beta,
                                         const Choices& choices) {
  if (source.empty()) return std::nullopt;
  StoredOperand stored = read_operand(source, choices.unscaled);
  if (stored.scales || stored.rotation.size > 0)
    bad_input("C is '{}', which has scales or a rotation; it must be plain", source);
  if (beta == 0) return std::nullopt;
  return stored;
}

/// Where A or B is a vector, C may lack that axis, as D will.
Matrix addend_of(StoredOperand& c, const StoredOperand& a, const StoredOperand& b, bool is_batch) {
  Extents& shape = c.values.shape;
  if (is_batch && shape.size() == 2 && (a.is_vector || b.is_vector)) {
    shape.insert(shape.begin() + 1, 1);
    c.is_vector = true;
  }
  return c.is_vector && b.is_vector ? transposed(c.values.matrix()) : c.values.matrix();
}

Scalar beta_of(const GemmArguments& arguments) {
  if (arguments.beta.empty()) return arguments.c.empty() ? 0 : 1;
  const Scalar beta = parse_scalar("--beta", arguments.beta);
  if (beta != 0 && arguments.c.empty())
    bad_input("--beta is {}, but there is no C; give one with --c", arguments.beta);
  return beta;
}

/// The same real numbers with imaginary parts of zero, in double so that none is rounded.
Tensor as_complex(const Tensor& real) {
  const Tensor parts = widened(real, Element::f64);
  Tensor result{Element::c64, real.shape, real.column_major,
                std::vector<std::byte>(2 * parts.bytes.size())};
  for (std::size_t byte = 0; byte < parts.bytes.size(); byte += sizeof(double))
    std::memcpy(&result.bytes[2 * byte], &parts.bytes[byte], sizeof(double));
  return result;
}

/// The library wants a complex C and a complex operand for a complex D.
void make_complex(Element output, const Operand& a, const Operand& b,
                  std::optional<StoredOperand>& c, Options& options) {
  if (c && !is_complex(c->values.element)) c->values = as_complex(c->values);
  if (!is_complex(a.format.element) && !is_complex(b.format.element) && !options.a_format)
    options.a_format = a.format.element == Element::f64 ? c64 : Format{output};
}

struct GemmCall {
  Queue queue;
  Scalar alpha;
  Operand a;
  Operand b;
  Scalar beta;
  ConstMatrix c;
  Options options;
};

struct GemmOutcome {
  Tensor d;
  Plan plan;
  double seconds;
  std::optional<std::int64_t> cycles;
};

/// `d` gets its memory only once the product is known to be possible.
GemmOutcome multiply(const GemmCall& call, Tensor d, const GemmArguments& arguments) {
  const auto& [queue, alpha, a, b, beta, c, options] = call;
  const std::size_t d_bytes = bytes_of(d.shape, size_bytes(d.element), arguments.output);
  Plan chosen = plan(queue, alpha, a, b, beta, c, d.matrix(), options);
  d.bytes.resize(d_bytes);
  const auto start = std::chrono::steady_clock::now();
  std::optional<std::int64_t> cycles;
  if (arguments.chip.step) {
    Progress progress("stepping");
    // Any other target lends the cells only its arithmetic.
    const systolic::Chip chip =
        chip_of(chosen.target.starts_with("tpu") ? chosen.target : usual_tpu, arguments.chip);
    cycles = systolic::step(queue, chip, alpha, a, b, beta, c, d.matrix(), options,
                            [&](double share) { progress.show(share); });
  } else {
    const Progress progress("multiplying");
    gemm(queue, alpha, a, b, beta, c, d.matrix(), options);
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return {std::move(d), std::move(chosen), elapsed.count(), cycles};
}

void report_check(const Check& checked, const Matrix& d, bool names_a_format) {
  const verify::Verdict& verdict = checked.verdict;
  if (verdict.passed()) {
    fmt::print(
        "check passed on {} of {} elements: relative error {:.3g}, at worst {:.3g} of the bound\n",
        verdict.checked, d.rows * d.cols * d.batch, verdict.relative_error,
        verdict.worst_share_of_bound);
  }
  if (!names_a_format) return;
  fmt::print("against the unrounded inputs: relative error {:.3g}, with {} of them clipped\n",
             checked.unrounded_relative_error, checked.clipped);
}

void report(const Plan& plan, const Matrix& d, double seconds, std::optional<std::int64_t> cycles,
            const std::optional<Check>& checked, const Choices& choices) {
  if (choices.json) {
    Json json = to_json(plan);
    json.erase("refused");
    json["seconds"] = seconds;
    if (cycles) json["stepped_cycles"] = *cycles;
    if (checked) {
      const verify::Verdict& verdict = checked->verdict;
      json["check"] = {{"passed", verdict.passed()},
                       {"elements", verdict.checked},
                       {"not_finite", verdict.not_finite},
                       {"relative_error", json_number(verdict.relative_error)},
                       {"worst_share_of_bound", verdict.worst_share_of_bound},
                       {"unrounded_relative_error", json_number(checked->unrounded_relative_error)},
                       {"clipped", checked->clipped}};
    }
    print(json);
    return;
  }
  fmt::print("{}x{} {} from {} x {} by {} on {} ({}; evidence: {})\n", d.rows, d.cols,
             name(d.element), to_string(plan.a_format), to_string(plan.b_format), plan.kernel,
             plan.target, plan.backend, plan.evidence);
  fmt::print("{:.3g} s measured, with any rounding and copying; error bound {:.3g}\n", seconds,
             plan.error_bound.relative);
  if (cycles) fmt::print("{} cycles stepped\n", *cycles);
  for (const std::string& warning : plan.warnings)
    fmt::print(stderr, "polygemm: warning: {}\n", warning);
  const bool names_a_format =
      !choices.a_format.empty() || !choices.b_format.empty() || !choices.out_format.empty();
  if (checked) report_check(*checked, d, names_a_format);
}

/// Writes D unless its check failed, and returns the command's status.
int deliver(const Tensor& d, const std::optional<Check>& checked, OutputFile& output) {
  if (checked && !checked->verdict.passed()) {
    fmt::print(stderr, "polygemm: check failed on {} elements, so nothing was written: {}\n",
               checked->verdict.failed, checked->verdict.first_failure);
    return failed_check;
  }
  write_npy(d, output);
  output.commit();
  if (checked && checked->verdict.not_finite > 0) {
    fmt::print(stderr,
               "polygemm: warning: {} checked elements are infinite or NaN, as an input is\n",
               checked->verdict.not_finite);
  }
  return success;
}

}  // namespace

int run_gemm(const GemmArguments& arguments, const Choices& choices) {
  Options options = options_of(choices);
  const Scalar alpha = parse_scalar("--alpha", arguments.alpha);
  const Scalar beta = beta_of(arguments);
  if (!arguments.output.ends_with(".npy"))
    bad_input("the output '{}' must be a .npy file", arguments.output);
  OutputFile output(arguments.output);

  StoredOperand stored_a = read_factor(arguments.a, options.a_format.has_value(), choices);
  StoredOperand stored_b = read_factor(arguments.b, options.b_format.has_value(), choices);
  std::optional<StoredOperand> stored_c = read_addend(arguments.c, beta, choices);
  // As in NumPy, a vector is a row on the left and a column on the right.
  const Operand a =
      oriented(stored_a, !stored_a.is_vector && arguments.transpose_a, arguments.conjugate_a);
  const Operand b =
      oriented(stored_b, stored_b.is_vector || arguments.transpose_b, arguments.conjugate_b);
  const bool is_batch = stored_a.values.shape.size() == 3 || stored_b.values.shape.size() == 3;
  const std::optional<Element> named = named_output(choices);
  const Element element =
      named ? *named
            : result_element(
                  Queue::host(), alpha, a, b, beta,
                  stored_c ? std::optional<ConstMatrix>(stored_c->values.matrix()) : std::nullopt,
                  options, {ResultWidth::of_sums});
  if (is_complex(element)) make_complex(element, a, b, stored_c, options);
  const ConstMatrix c = stored_c ? addend_of(*stored_c, stored_a, stored_b, is_batch) : Matrix{};

  std::vector<std::int64_t> shape{a.values.rows, b.values.cols};
  if (is_batch) {
    shape.insert(shape.begin(), a.values.batch == 1 ? b.values.batch : a.values.batch);
  }
  if (stored_c && element == Element::i32 && c.element != Element::i32) {
    bad_input(
        "the output is i32, so '{}' must hold int32 too; convert it, or leave out --out-format",
        arguments.c);
  }

  Choices placed = choices;
  if (arguments.chip.step && placed.backend.empty()) placed.backend = "systolic";
  const DeviceInfo device = device_of(placed);
  options.backend = device.backend;
  // Opening the device here keeps its start-up out of the time.
  const auto machine = verify::open_machine(device);
  Queue queue = Queue::host();
  queue.device = device.index;
  const GemmCall call{queue, alpha, a, b, beta, c, options};
  GemmOutcome outcome = multiply(call, {element, shape}, arguments);
  if (const auto wider =
          named ? std::nullopt : result_element_to_retry(queue, outcome.d.matrix())) {
    GemmCall again = call;
    again.options = options_to_retry(options, a, *wider);
    GemmOutcome wide = multiply(again, {*wider, shape}, arguments);
    if (retry_has_helped(queue, outcome.d.matrix(), wide.d.matrix())) outcome = std::move(wide);
  }

  auto& [d, chosen, seconds, cycles] = outcome;
  const Matrix result = d.matrix();
  std::optional<Check> checked;
  if (arguments.check) checked = check({alpha, a, b, beta, c, result}, chosen, queue, options);
  if (stored_a.is_vector) d.shape.erase(d.shape.end() - 2);
  if (stored_b.is_vector) d.shape.pop_back();
  const int status = deliver(d, checked, output);
  report(chosen, result, seconds, cycles, checked, choices);
  return status;
}

}  // namespace polygemm::cli
