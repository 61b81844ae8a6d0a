// The C interface's contexts, products and counts, over the C++ ones.
#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "core/base/text.hpp"
#include "interop/c/arguments.hpp"
#include "polygemm/polygemm.h"
#include "polygemm/raw.hpp"

namespace {

using namespace polygemm;
using namespace polygemm::c_api;
using core::throw_invalid_argument;

static_assert(POLYGEMM_PM1 + 1 == detail::element_count &&
              POLYGEMM_I32 == static_cast<int>(Element::i32));
static_assert(POLYGEMM_OUTCOMES == emulation_outcomes.size());
static_assert(POLYGEMM_HIP == static_cast<int>(Platform::hip));
static_assert(POLYGEMM_OUT_OF_MEMORY == 1 + static_cast<int>(ErrorCode::memory));

bool is_second(std::string_view name, const char* value, const char* first, const char* second) {
  if (value == nullptr || value == std::string_view(first)) return false;
  if (value != std::string_view(second))
    throw_invalid_argument(name, " is '", value, "'; use ", first, " or ", second);
  return true;
}

void set_option(Options& options, std::string_view name, const char* value) {
  const auto parsed = [&](auto parse) {
    return value == nullptr ? std::nullopt : std::optional(parse(value));
  };
  const std::string words = value == nullptr ? "" : value;
  if (name == "operands") {
    options.operands = parsed(parse_format);
  } else if (name == "a_format") {
    options.a_format = parsed(parse_format);
  } else if (name == "b_format") {
    options.b_format = parsed(parse_format);
  } else if (name == "accuracy") {
    options.accuracy = parsed(parse_accuracy);
  } else if (name == "emulation") {
    options.emulation = parsed(parse_emulation);
  } else if (name == "saturate") {
    options.rounding.saturate = !is_second(name, value, "on", "off");
  } else if (name == "scale_rule") {
    options.rounding.scale_rule =
        is_second(name, value, "floor", "up") ? ScaleRule::up : ScaleRule::floor;
  } else if (name == "backend") {
    options.backend = words;
  } else if (name == "target") {
    options.target = words;
  } else if (name == "kernel") {
    options.kernel = words;
  } else {
    throw_invalid_argument(
        "there is no option '", name,
        "'; use operands, a_format, b_format, accuracy, emulation, saturate, scale_rule, "
        "backend, target or kernel");
  }
}

void multiply(const polygemm_context& context, Scalar alpha, const polygemm_matrix* a,
              const polygemm_matrix* b, Scalar beta, const polygemm_matrix* c,
              const polygemm_matrix* d) {
  const Matrix output = plain("D", d);
  gemm(context.queue, alpha, operand_of("A", a), operand_of("B", b), beta,
       c == nullptr ? output : plain("C", c), output, context.options);
}

polygemm_matrix described(const void* data, polygemm_element element, std::int64_t rows,
                          std::int64_t cols, std::int64_t row_stride, std::int64_t col_stride) {
  return {const_cast<void*>(data),
          rows,
          cols,
          row_stride,
          col_stride,
          1,
          0,
          element,
          0,
          0,
          nullptr,
          nullptr,
          nullptr};
}

}  // namespace

polygemm_matrix polygemm_row_major(const void* data, polygemm_element element, int64_t rows,
                                   int64_t cols, int64_t leading) {
  return described(data, element, rows, cols, leading == 0 ? cols : leading, 1);
}

polygemm_matrix polygemm_col_major(const void* data, polygemm_element element, int64_t rows,
                                   int64_t cols, int64_t leading) {
  return described(data, element, rows, cols, 1, leading == 0 ? rows : leading);
}

polygemm_status polygemm_create(polygemm_context** context) {
  return status_of([&] {
    polygemm_context*& result = required("the place for the context", context);
    result = new polygemm_context();
  });
}

void polygemm_destroy(polygemm_context* context) { delete context; }

polygemm_status polygemm_set_queue(polygemm_context* context, polygemm_platform platform,
                                   void* stream, int device) {
  return status_of([&] {
    const auto code = static_cast<unsigned>(platform);
    if (code > POLYGEMM_HIP)
      throw_invalid_argument("the platform is ", code, ", which is no polygemm_platform");
    required("the context", context).queue = {static_cast<Platform>(code), stream, device};
  });
}

polygemm_status polygemm_set_workspace(polygemm_context* context, void* data, size_t bytes) {
  return status_of([&] { required("the context", context).options.workspace = {data, bytes}; });
}

polygemm_status polygemm_set_option(polygemm_context* context, const char* name,
                                    const char* value) {
  return status_of([&] {
    set_option(required("the context", context).options, &required("the name", name), value);
  });
}

polygemm_status polygemm_gemm(const polygemm_context* context, double alpha,
                              const polygemm_matrix* a, const polygemm_matrix* b, double beta,
                              const polygemm_matrix* c, const polygemm_matrix* d) {
  return status_of([&] { multiply(or_default(context), alpha, a, b, beta, c, d); });
}

polygemm_status polygemm_gemm_complex(const polygemm_context* context, const double alpha[2],
                                      const polygemm_matrix* a, const polygemm_matrix* b,
                                      const double beta[2], const polygemm_matrix* c,
                                      const polygemm_matrix* d) {
  return status_of([&] {
    multiply(or_default(context), {required("alpha", alpha), alpha[1]}, a, b,
             {required("beta", beta), beta[1]}, c, d);
  });
}

polygemm_status polygemm_quantize(const polygemm_context* context, const polygemm_matrix* source,
                                  const polygemm_matrix* result) {
  return status_of([&] {
    const auto& [queue, options] = or_default(context);
    quantize(queue, operand_of("the source", source), operand_of("the result", result),
             {.rounding = options.rounding});
  });
}

polygemm_status polygemm_plan_gemm(const polygemm_context* context, const double alpha[2],
                                   const polygemm_matrix* a, const polygemm_matrix* b,
                                   const double beta[2], const polygemm_matrix* c,
                                   const polygemm_matrix* d, polygemm_summary* summary) {
  return status_of([&] {
    const auto& [queue, options] = or_default(context);
    const Matrix output = plain("D", d);
    const Plan chosen = plan(queue, {required("alpha", alpha), alpha[1]}, operand_of("A", a),
                             operand_of("B", b), {required("beta", beta), beta[1]},
                             c == nullptr ? output : plain("C", c), output, options);
    required("the summary", summary) = summary_of(chosen);
  });
}

polygemm_status polygemm_plan(const polygemm_context* context, const polygemm_matrix* a,
                              const polygemm_matrix* b, const polygemm_matrix* d,
                              polygemm_summary* summary) {
  constexpr std::array one{1.0, 0.0};
  constexpr std::array zero{0.0, 0.0};
  return polygemm_plan_gemm(context, one.data(), a, b, zero.data(), nullptr, d, summary);
}

void polygemm_count_emulation(int is_on) { count_emulation(is_on != 0); }

polygemm_status polygemm_emulation_counts(polygemm_counts* counts) {
  return status_of([&] {
    polygemm_counts& result = required("the result", counts);
    const EmulationCounts all = emulation_counts();
    for (std::size_t outcome = 0; outcome < emulation_outcomes.size(); ++outcome) {
      result.products[outcome] = all.by_outcome.at(outcome).products;
      result.elements[outcome] = all.by_outcome.at(outcome).elements;
    }
  });
}

const char* polygemm_last_error() { return last_failure(); }

const char* polygemm_version() { return version(); }
