#include "core/routes/vendor.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "core/base/layout.hpp"
#include "core/base/text.hpp"
#include "core/routes/direct/direct.hpp"
#include "core/routes/direct/operands.hpp"
#include "core/routes/emulated/planner.hpp"
#include "core/routes/emulated/scheme.hpp"
#include "core/runtime/selftest_file.hpp"
#include "core/select/cost_model.hpp"
#include "core/select/error_bound.hpp"
#include "core/select/evaluate.hpp"
#include "core/steps/portable/epilogue.hpp"

namespace polygemm::core {
namespace {

/// cuBLAS asks for the most from Hopper on. rocBLAS would allocate for itself if it got none.
constexpr std::size_t most_scratch_bytes = 32 << 20;
constexpr std::size_t least_scratch_bytes = 256;

/// Neither time has been measured, so an emulation must be predicted to beat the peak by this much.
constexpr double least_gain_of_emulation = 1.25;

bool has_blas_factors(const Epilogue& epilogue) {
  const Element output = epilogue.d.element;
  if (component_of(output) == Element::f64) return true;
  // A library may saturate where our kernels wrap.
  if (output == Element::i32) return epilogue.alpha == 1 && epilogue.beta == 0;
  return std::ranges::all_of(
      std::array{epilogue.alpha, epilogue.beta, epilogue.alpha_imaginary, epilogue.beta_imaginary},
      [](double part) { return part == 0 || is_normal(static_cast<float>(part)); });
}

/// A step's D has contiguous rows, so the library computes its transpose from the step's B and A.
std::optional<BlasCall> blas_call_of(const MultiplyStep& step) {
  const Epilogue& epilogue = step.epilogue;
  const ConstMatrix c = epilogue.c.data == nullptr ? epilogue.d : epilogue.c;
  const auto of_a = blas_layout_of(step.b, step.conjugates_b);
  const auto of_b = blas_layout_of(transposed(step.a), step.conjugates_a);
  const auto of_c = blas_layout_of(transposed(c));
  const auto of_d = blas_layout_of(transposed(epilogue.d));
  if (!of_a || !of_b || !of_c || !of_d || of_c->operation != Operation::none ||
      of_d->operation != Operation::none || !has_blas_factors(epilogue))
    return {};
  const auto extent = [](std::int64_t count) { return static_cast<int>(count); };
  return BlasCall{{step.a.element, c.element, extent(c.cols), extent(c.rows), extent(step.a.cols),
                   extent(epilogue.d.batch), *of_a, *of_b, *of_c, *of_d},
                  {epilogue.alpha, epilogue.alpha_imaginary},
                  {epilogue.beta, epilogue.beta_imaginary},
                  step.b.data,
                  step.a.data,
                  c.data,
                  epilogue.d.data};
}

class Vendor final : public KernelRoute {
 public:
  /// `own` is null if the caller named the library.
  Vendor(const Candidate& candidate, KernelRoutePtr own)
      : KernelRoute(summary_with(candidate, own.get())),
        candidate_(candidate),
        own_(std::move(own)) {}

  [[nodiscard]] const Candidate& candidate() const override { return candidate_; }

  Handover multiply(const Execution& execution, const Problem& problem,
                    const Handover& from) const override {
    if (std::optional<BlasCall> call = blas_call_of(unpacked_step(problem, candidate_.swapped))) {
      call->workspace = execution.workspace;
      call->form.workspace_bytes = candidate_.workspace_bytes;
      if (execution.placement.gpu()->call_vendor(*call, execution.placement.queue())) return {};
    }
    if (!own_)
      throw_unsupported(candidate_.kernel->name, " has no kernel for these layouts and factors");
    // The next call may suit the library, so this one must not be kept for repeating.
    return own_->multiply(execution.after(0), problem, from);
  }

  void scale_c(const Execution& execution, const Problem& problem) const override {
    scale_c_in_double(execution, problem, candidate_.swapped);
  }

  void describe(const Site& /*site*/, Plan& plan) const override {
    add_step(plan, {PlanStep::Kind::multiply, "multiply: in the vendor's library"});
    if (own_) add_step(plan, guard_step(own_->summary().kernel->name));
  }

  [[nodiscard]] PlanStep guard_step(const std::string& fallback) const override {
    return {PlanStep::Kind::guard,
            text("guard: if the library refuses the call, take ", fallback, " instead")};
  }

 private:
  static Summary summary_with(const Candidate& candidate, const KernelRoute* own) {
    Summary summary = summary_of(candidate);
    if (own == nullptr) return summary;
    summary.workspace_bytes = std::max(summary.workspace_bytes, own->summary().workspace_bytes);
    widen(summary.bound, own->summary().bound);
    return summary;
  }

  Candidate candidate_;
  KernelRoutePtr own_;
};

bool has_own_formats(const Request& request, const KernelDescriptor& kernel) {
  const Element element = kernel.elements.front().element;
  const bool has_own_output = request.output == (is_integer(element) ? Element::i32 : element) ||
                              (size_bytes(element) == 2 && request.output == Element::f32);
  return has_own_output && request.has_plain_output && !request.has_lists &&
         std::ranges::all_of(std::array{&request.a, &request.b},
                             [&](const OperandRequest* operand) {
                               return operand->stored == Format{element} && !operand->converts() &&
                                      !operand->original && !operand->positions;
                             });
}

bool has_blas_layouts(const Request& request) {
  const bool swapped = request.output_runs_down_columns;
  const auto suits = [&](const OperandRequest& operand, bool is_first) {
    const ConstMatrix& values = operand.values;
    if (is_integer(values.element)) return has_aligned_rows(values, chunk_bytes);
    return reinterpret_cast<std::uintptr_t>(values.data) % size_bytes(values.element) == 0 &&
           blas_layout_of(is_first ? values : transposed(values),
                          operand.is_conjugated && is_complex(values.element));
  };
  // The stride of a single column becomes the leading dimension of its transpose.
  return suits(request.a, swapped) && suits(request.b, !swapped) &&
         (!request.output_is_scattered || request.n() == 1) && !request.output_is_interleaved;
}

Candidate candidate_of(const Request& request, const KernelDescriptor& kernel) {
  Candidate candidate{.kernel = &kernel,
                      .arithmetic = kernel.arithmetic,
                      .a = {},
                      .b = {},
                      .swapped = request.output_runs_down_columns,
                      .sums = {},
                      .guard = {},
                      .scratch = {},
                      .bound = {},
                      .cost = {}};
  candidate.a.native = candidate.b.native = kernel.elements.front();
  candidate.workspace_bytes =
      std::min(most_scratch_bytes,
               request.workspace_limit_bytes / least_scratch_bytes * least_scratch_bytes);
  candidate.bound = error_bound(request, candidate);
  // The library may also add in FP32, in any order.
  if (kernel.arithmetic.aligns())
    candidate.bound.relative =
        compound(candidate.bound.relative, repeated(unit_roundoff(Element::f32), request.k()));

  // Its time is taken to be the least that the device allows.
  const Rates& rates = request.target.rates;
  const double outputs =
      static_cast<double>(request.m() * request.n()) * static_cast<double>(request.batch);
  const double operations =
      (is_complex(request) ? 8 : 2) * outputs * static_cast<double>(request.k());
  const double bytes = bytes_of(request.a.values) + bytes_of(request.b.values) +
                       outputs * size_bytes(request.output);
  const Peak* const peak = request.target.info->peak_of({component_of(request.a.used.element)});
  const double sustained =
      peak == nullptr ? 0 : peak->operations_per_cycle * rates.processors * rates.cycles_per_second;
  const double math_seconds =
      peak == nullptr
          ? 0
          : operations / (sustained > 0 ? std::min(sustained, peak->rate()) : peak->rate());
  const double memory_seconds = bytes / rates.memory_bytes_per_second;
  candidate.cost = {.seconds = rates.launch_seconds + std::max(math_seconds, memory_seconds),
                    .arithmetic_intensity = bytes > 0 ? operations / bytes : 0,
                    .limited_by_memory = memory_seconds > math_seconds};
  return candidate;
}

/// Why the library cannot take the request, or an empty string.
std::string obstacle_to(const Site& site, const Request& request, const Candidate& candidate) {
  using Level = Accuracy::Level;
  const KernelDescriptor& kernel = *candidate.kernel;
  const Element element = kernel.elements.front().element;
  const Level level = request.accuracy.level;
  constexpr std::int64_t most_matrices = 65535;
  constexpr std::int64_t longest_integer_sum = (1 << 17) - 1;
  if (!has_own_formats(request, kernel))
    return text(
        "it takes only ", name(element),
        " that is stored so and not rounded in the call, with a C and a D of one usual element");
  if (!has_blas_layouts(request))
    return is_integer(element)
               ? "it takes integers only K-major and aligned"
               : "it takes only the layouts of a BLAS, which conjugates only what it transposes";
  if (std::max({request.m(), request.n(), request.k()}) > kernel.largest_extent ||
      request.batch > most_matrices || (is_integer(element) && request.k() > longest_integer_sum))
    return "the product is too large for it";
  if (level == Level::reproducible || request.names_an_emulation())
    return "it takes no part in an emulation";
  if ((level == Level::pedantic && strictest_accuracy(kernel) != pedantic) ||
      (level == Level::tolerance && !(candidate.bound.relative <= request.accuracy.tolerance)))
    return text("its bound of ", candidate.bound.relative,
                " or its rounding does not meet the accuracy");
  if (request.splits > 0 || request.asks_for_stream_k || request.asks_for_strassen)
    return "it decides for itself how to cut K";
  if (candidate.workspace_bytes == 0)
    return text("it needs at least ", least_scratch_bytes, " bytes of workspace");
  if (site.gpu == nullptr) return site.is_present ? "no CPU can stand in for it" : "";
  return site.vendor_absence();
}

}  // namespace

Choice choose_named_vendor(const Site& site, const Request& request,
                           const KernelDescriptor& kernel) {
  const Candidate candidate = candidate_of(request, kernel);
  const std::string obstacle = obstacle_to(site, request, candidate);
  if (!obstacle.empty()) return {nullptr, {{}, {}, {{kernel.name, obstacle}}}};
  return {std::make_shared<Vendor>(candidate, nullptr), {}};
}

Choice prefer_vendor(const Site& site, const Request& request, Choice own) {
  if (site.gpu == nullptr || !own.route || !request.allows_vendor || !request.kernel.empty() ||
      request.m() * request.n() * request.k() == 0)
    return own;
  const auto kernel = std::ranges::find_if(kernel_table(), [&](const KernelDescriptor& known) {
    return known.is(KernelKind::vendor) && !known.is_only_by_name && takes(request.target, known) &&
           has_own_formats(request, known);
  });
  if (kernel == kernel_table().end()) return own;
  const auto refused = [&](std::string reason) {
    own.refusals.all.push_back({kernel->name, std::move(reason)});
    return std::move(own);
  };
  const Candidate candidate = candidate_of(request, *kernel);
  KernelRoutePtr native = own.route;
  if (const Method* const method = native->method(); method != nullptr && method->is_emulated()) {
    if (native->summary().seconds * least_gain_of_emulation <= candidate.cost.seconds)
      return refused("an emulation is predicted to be faster than the device's peak");
    Request plain = request;
    plain.emulation = Emulation::off;
    native = choose_native_or_emulated(plain, site.failure_of).route;
    if (!native) return own;
  }
  const std::string& rival = native->summary().kernel->name;
  if (site.unlocked != nullptr && site.unlocked->contains(rival + faster_than_vendor))
    return refused(text("`polygemm selftest` measured ", rival, " to be faster"));
  if (std::string obstacle = obstacle_to(site, request, candidate); !obstacle.empty())
    return refused(std::move(obstacle));
  if (const std::string failure = site.failure_of(*kernel); !failure.empty()) {
    own.refusals.withdrawn.push_back(
        {kernel->name, text("it failed its first check on this device, where ", failure)});
    return refused(own.refusals.withdrawn.back().reason);
  }
  own.route = std::make_shared<Vendor>(candidate, std::move(native));
  return own;
}

}  // namespace polygemm::core
