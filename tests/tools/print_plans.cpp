// Prints the plans of seeded requests of every kind, for every target. A change that should leave
// the planner alone leaves this output alone, so compare it before and after.
//
// usage: print_plans COUNT SEED [BACKEND]
// With a GPU's backend, the requests are offloaded from host memory to its first device.
#include <array>
#include <cmath>
#include <cstdint>
#include <iostream>
#include <random>
#include <span>
#include <string>
#include <vector>

#include "polygemm/raw.hpp"

namespace polygemm {
namespace {

class Requests {
 public:
  Requests(unsigned seed, std::string backend) : engine_(seed), backend_(std::move(backend)) {}

  Plan plan_next() {
    const Format a = pick(formats());
    const Format b = one_in(5) ? pick(formats()) : a;
    const std::int64_t batch = one_in(5) ? side(3000) : 1;
    const std::int64_t longest = batch > 1 ? 300 : 20000;
    const std::int64_t m = side(longest);
    const std::int64_t n = side(longest);
    const std::int64_t k = one_in(100) ? 0 : side(one_in(8) ? 100 * longest : longest);
    Options options = draw_options();
    const Element output = draw_output(a, b);
    const Operand first = operand(a, m, k, batch, options.a_format);
    const Operand second = transposed(operand(b, n, k, one_in(4) ? 1 : batch, options.b_format));
    const Matrix d = matrix(output, m, n, batch);
    const auto listed = [&](const ConstMatrix& shape) {
      return ConstBatch(nullptr, shape.batched(batch, 0));
    };
    switch (engine_() % 12) {
      case 0:
        return plan(Queue::host(), listed(first.values),
                    one_in(2) ? listed(second.values) : ConstBatch(second.values), listed(d),
                    options);
      case 1:
        return plan(Queue::host(), Groups{nullptr, batch, a.element, output, {m, n, k}}, options);
      case 2:
        if (one_in(2)) options.epilogue = draw_epilogue(m, n);
        return plan(Queue::host(), first, second,
                    preferred_layout(pick({e4m3.per_row(), mxfp8, i8.per_tensor()}), m, n, batch),
                    options);
      case 3:
      case 4: options.epilogue = draw_epilogue(m, n); [[fallthrough]];
      default: return plan(Queue::host(), first, second, d, options);
    }
  }

 private:
  static std::vector<Format> formats() {
    std::vector<Format> all;
    for (const char* name :
         {"f64",        "f64",          "f32",   "f32",   "c64",   "c32",         "bf16",
          "bf16",       "f16",          "tf32",  "i8",    "e4m3",  "e5m2:tensor", "i8:row",
          "e4m3:1x128", "e4m3:128x128", "mxfp8", "mxfp4", "nvfp4", "i4"})
      all.push_back(parse_format(name));
    all.insert(all.end(), {bf16.two_of_four(), i8.two_of_four()});
    return all;
  }

  bool one_in(unsigned count) { return engine_() % count == 0; }

  template <class T>
  T pick(const std::vector<T>& choices) {
    return choices[engine_() % choices.size()];
  }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return pick(std::vector<T>(choices));
  }

  /// Log-uniform, and half of the time a multiple of 16.
  std::int64_t side(std::int64_t most) {
    const auto drawn = std::llround(std::pow(most, static_cast<double>(engine_() % 1000) / 1000));
    return one_in(2) ? (drawn + 15) / 16 * 16 : drawn;
  }

  Matrix matrix(Element element, std::int64_t rows, std::int64_t cols, std::int64_t batch) {
    if (one_in(2)) return {nullptr, element, rows, cols, cols, 1, batch, rows * cols};
    return {nullptr, element, rows, cols, 1, rows, batch, rows * cols};
  }

  /// Stored in `format`, or else in FP32 and `rounded` on the way in.
  Operand operand(const Format& format, std::int64_t rows, std::int64_t depth, std::int64_t batch,
                  std::optional<Format>& rounded) {
    if (one_in(6)) {
      rounded = format;
      return matrix(is_complex(format.element) ? Element::c64 : Element::f32, rows, depth, batch);
    }
    if (format == Format{format.element} && size_bytes(format.element) > 0)
      return matrix(format.element, rows, depth, batch);
    return preferred_layout(format, rows, depth, batch);
  }

  Element draw_output(const Format& a, const Format& b) {
    if (is_complex(a.element) || is_complex(b.element)) return pick({Element::c32, Element::c64});
    if (a == i8 && b == i8 && one_in(2)) return Element::i32;
    return pick({Element::f32, Element::f32, Element::f64, Element::bf16, Element::f16});
  }

  Options draw_options() {
    static const std::vector<TargetInfo> all_targets = targets();
    static const std::vector<KernelInfo> kernels = inventory().kernels;
    Options options{.backend = backend_};
    if (backend_.empty()) {
      options.target = one_in(4) ? "h100" : pick(all_targets).name;
      if (one_in(12)) options.backend = "systolic";
      options.after_selftest = one_in(4);
    }
    if (const KernelInfo kernel = pick(kernels); one_in(12) && !kernel.targets.empty()) {
      options.kernel = kernel.name + (one_in(4) ? "/3" : "");
      if (backend_.empty()) options.target = kernel.targets.front();
    }
    if (one_in(3))
      options.accuracy =
          pick({pedantic, fast, fast, reproducible, tolerance(1e-3), tolerance(1e-6)});
    if (one_in(8))
      options.emulation = pick({Emulation::off, Emulation::parts, Emulation::residues});
    if (one_in(6)) options.workspace.bytes = one_in(3) ? 0 : side(1 << 30);
    return options;
  }

  EpilogueOptions draw_epilogue(std::int64_t m, std::int64_t n) {
    constexpr const float* none = nullptr;
    EpilogueOptions epilogue{.activation = pick({Activation::none, Activation::gelu})};
    if (one_in(2)) epilogue.col_bias = ConstVector(none, n);
    if (one_in(4)) epilogue.row_bias = ConstVector(none, m);
    if (one_in(6)) epilogue.alpha = ConstVector(none);
    return epilogue;
  }

  std::mt19937 engine_;
  std::string backend_;
};

}  // namespace
}  // namespace polygemm

int main(int count, char** words) try {
  const std::span arguments(words, count);
  if (count < 3) throw std::invalid_argument("usage: print_plans COUNT SEED [BACKEND]");
  for (int index = 0; index < std::stoi(arguments[1]); ++index) {
    polygemm::Requests requests(std::stoul(arguments[2]) * 1000003 + index,
                                count > 3 ? arguments[3] : "");
    std::cout << "request " << index << '\n';
    try {
      const polygemm::Plan plan = requests.plan_next();
      const polygemm::ErrorBound& bound = plan.error_bound;
      std::cout << plan.explain() << "in full " << plan.predicted_seconds << ' ' << bound.relative
                << ' ' << bound.sum_underflow << ' ' << bound.output_underflow << ' '
                << plan.products << ' ' << plan.locked_kernel << '\n';
    } catch (const polygemm::Error& error) {
      std::cout << "error " << static_cast<int>(error.code()) << ' ' << error.what() << '\n';
    }
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
