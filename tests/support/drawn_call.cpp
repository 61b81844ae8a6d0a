#include "tests/support/drawn_call.hpp"

#include <cmath>
#include <exception>
#include <initializer_list>
#include <random>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "tests/support/support.hpp"
#include "verify/scale_checks.hpp"
#include "verify/strided_checks.hpp"

namespace polygemm::test {
namespace {

using verify::Layout;
using verify::Spacing;
using verify::Trial;

/// The standard's distributions differ between libraries, and a seed must mean one call.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  bool one_in(unsigned count) { return engine_() % count == 0; }

  template <class Choices>
  auto any_of(const Choices& choices) {
    return *(choices.begin() + static_cast<std::ptrdiff_t>(engine_() % choices.size()));
  }
  template <class Choice>
  Choice any_of(std::initializer_list<Choice> choices) {
    return any_of<std::initializer_list<Choice>>(choices);
  }

  std::int64_t extent(std::int64_t most) {
    if (one_in(100)) return 0;
    const auto even = static_cast<std::int64_t>(1 + engine_() % most);
    const std::int64_t drawn = one_in(2) ? even : 1 + (even - 1) / (1 << engine_() % 6);
    return one_in(3) ? (drawn + 15) / 16 * 16 : drawn;
  }

  Layout layout(Layout usual) {
    return one_in(2) ? usual
                     : any_of({Layout::right, Layout::left, Layout::strided, Layout::interleaved});
  }

 private:
  std::mt19937_64 engine_;
};

Format any_format(Dice& dice) {
  static const std::vector<Format> narrow = verify::narrow_formats();
  if (dice.one_in(4)) return dice.any_of({mxfp8, mxfp6, mxfp4, mxint8, nvfp4, f16.per_row()});
  return dice.one_in(2) ? dice.any_of(narrow) : dice.any_of({f64, f32, f16, bf16, e4m3, i8});
}

Format format_for(Dice& dice, const KernelInfo& kernel) {
  const Format own{dice.any_of(kernel.elements)};
  if (kernel.block_format.scaled() && size_bytes(own.element) <= 1) return kernel.block_format;
  if (own == tf32) return f32;
  if (kernel.is_strided || size_bytes(own.element) > 2 || own == Format{Element::u8} ||
      !dice.one_in(3))
    return own;
  return dice.one_in(2) ? own.per_tensor() : own.per_row();
}

bool is_plain_integer(const Format& format) {
  return is_integer(format.element) && !format.scaled();
}

void draw_shape(Dice& dice, std::int64_t longest_side, Trial& trial) {
  trial.m = dice.extent(longest_side);
  trial.n = dice.extent(longest_side);
  trial.k = dice.extent(4 * longest_side);
  trial.batch = dice.one_in(4) ? dice.any_of({2, 3}) : 1;
  trial.a.layout = dice.layout(Layout::right);
  trial.b.layout = dice.layout(Layout::left);
  trial.d_layout = dice.layout(Layout::right);
  trial.spacing =
      dice.any_of({Spacing::aligned, Spacing::aligned, Spacing::shifted, Spacing::tight});
  trial.a.serves_whole_batch = dice.one_in(5);
  trial.b.serves_whole_batch = dice.one_in(5);
  trial.samples_per_axis = 16;
}

void draw_output(Dice& dice, Trial& trial) {
  const Format a = trial.a.named.value_or(trial.a.stored.value_or(f32));
  const Format b = trial.b.named.value_or(trial.b.stored.value_or(f32));
  trial.alpha = dice.any_of({1.0, 1.0, 1.0, -1.0, 2.0, 0.375, 0.0});
  trial.beta = dice.any_of({0.0, 0.0, 0.0, 1.0, 1.0, -2.0, 0.75});
  trial.output = dice.any_of({Element::f32, Element::bf16, Element::f16, Element::f64});
  if (is_complex(a.element) || is_complex(b.element)) {
    trial.output = is_complex(a.element) ? a.element : b.element;
    trial.alpha.imag = dice.any_of({0.0, -0.5});
    trial.beta.imag = trial.beta == 0 ? 0 : dice.any_of({0.0, 2.0});
  } else if (is_plain_integer(a) && is_plain_integer(b) && dice.one_in(2)) {
    trial.output = Element::i32;
    trial.alpha = std::ceil(trial.alpha.real);
    trial.beta = std::ceil(trial.beta.real);
  }
  if (!dice.one_in(3)) return;
  trial.c_layout = dice.layout(trial.d_layout);
  trial.c_serves_whole_batch = dice.one_in(4);
  if (trial.output != Element::i32 && !is_complex(trial.output) && dice.one_in(3))
    trial.c_element = dice.any_of({Element::f32, Element::bf16, Element::f64});
}

verify::TrialEpilogue any_epilogue(Dice& dice) {
  const auto bias = [&] {
    const Element element = dice.any_of({Element::f32, Element::bf16, Element::f16, Element::f64});
    return dice.one_in(2) ? std::optional(element) : std::nullopt;
  };
  using enum Activation;
  return {bias(), bias(), dice.any_of({none, relu, gelu, gelu_tanh, silu}), dice.one_in(4)};
}

void name_a_kernel(Dice& dice, const KernelInfo& kernel, DrawnCall& call) {
  call.subject.kernel = kernel;
  if (dice.one_in(4)) call.subject.kernel.name += "/" + std::to_string(dice.any_of({2, 3}));
  call.trial.a.stored = kernel.widens_weights ? bf16 : format_for(dice, kernel);
  call.trial.b.stored = format_for(dice, kernel);
  if (kernel.takes_a_real_operand)
    (dice.one_in(2) ? call.trial.a : call.trial.b).stored =
        Format{component_of(kernel.elements[0])};
  call.trial.a.is_conjugated = is_complex(kernel.elements[0]) && dice.one_in(2);
  call.may_be_refused = true;
}

void leave_to_the_planner(Dice& dice, DrawnCall& call) {
  Trial& trial = call.trial;
  trial.a.stored = any_format(dice);
  trial.b.stored = dice.one_in(2) ? trial.a.stored : any_format(dice);
  if (dice.one_in(12)) {
    trial.a.stored = trial.b.stored = Format{dice.any_of({Element::c32, Element::c64})};
    trial.a.is_conjugated = dice.one_in(2);
  } else if (dice.one_in(4)) {
    trial.a.named = dice.one_in(6) ? dice.any_of({tf32, bf16.two_of_four()}) : any_format(dice);
    trial.b.named = dice.one_in(2) ? trial.a.named : any_format(dice);
    for (verify::TrialOperand* side : {&trial.a, &trial.b}) {
      // Narrower elements are not pruned on the way in.
      if (side->named == bf16.two_of_four()) side->stored = dice.any_of({f32, bf16, e4m3});
    }
  }
  Accuracy& accuracy = call.subject.kernel.accuracy;
  accuracy = dice.any_of({standard, standard, standard, fast, pedantic, reproducible});
  if (!dice.one_in(6)) return;
  call.may_be_refused = true;
  if (dice.one_in(3)) {
    accuracy = tolerance(dice.any_of({1e-1, 1e-2, 1e-4, 1e-7, 1e-11}));
  } else if (dice.one_in(2)) {
    call.subject.emulation = dice.any_of({Emulation::parts, Emulation::residues});
    trial.a.stored = trial.b.stored = dice.any_of({f32, f64});
    trial.a.is_conjugated = false;
  } else {
    call.subject.workspace_limit_bytes = dice.any_of({0, 1 << 14, 1 << 17});
  }
}

}  // namespace

DrawnCall draw_call(std::uint64_t seed, const verify::Subject& planned,
                    std::span<const KernelInfo> kernels, std::int64_t longest_side) {
  Dice dice(seed);
  DrawnCall call{planned, {.m = 0, .n = 0, .k = 0}, false};
  Trial& trial = call.trial;
  draw_shape(dice, longest_side, trial);
  const bool names_a_kernel = dice.one_in(2);
  if (names_a_kernel) {
    name_a_kernel(dice, dice.any_of(kernels), call);
  } else {
    leave_to_the_planner(dice, call);
  }
  draw_output(dice, trial);
  if (names_a_kernel && call.subject.kernel.is_strided) {
    const Trial own = verify::strided_trial(call.subject.kernel, trial.m, trial.n, trial.k);
    std::tie(trial.m, trial.n, trial.k, trial.output) = std::tie(own.m, own.n, own.k, own.output);
    trial.c_element.reset();
  }
  if (trial.output != Element::i32 && !is_complex(trial.output) && dice.one_in(4))
    trial.epilogue = any_epilogue(dice);

  // A bound for a narrow output would let a lost term through, which equality does not.
  const bool can_be_exact = names_a_kernel && call.subject.kernel.accuracy != fast &&
                            trial.epilogue.activation <= Activation::relu;
  trial.data = can_be_exact && dice.one_in(2) ? verify::Data::exact : verify::Data::random;
  return call;
}

std::vector<KernelInfo> kernels_of(const DeviceInfo& device) {
  std::vector<KernelInfo> kernels = inventory().kernels;
  std::erase_if(kernels, [&](const KernelInfo& kernel) {
    return kernel.is_vendors || verify::device_for({device}, kernel) == nullptr;
  });
  return kernels;
}

std::optional<verify::Outcome> make(const DrawnCall& call, std::uint64_t seed) {
  try {
    return run(call.subject, call.trial);
  } catch (const Error& error) {
    if (call.may_be_refused && error.code() == ErrorCode::unsupported) return {};
    ADD_FAILURE() << "seed " << seed << ": " << error.what();
  } catch (const std::exception& error) {
    ADD_FAILURE() << "seed " << seed << ": " << error.what();
  }
  return {};
}

void check_captured_calls(const verify::Subject& planned, const DeviceInfo& device,
                          const Capture& capture, std::uint64_t count, std::int64_t longest_side) {
  verify::Subject subject = planned;
  subject.call = [&](const Queue& queue, Scalar alpha, const Operand& a, const Operand& b,
                     Scalar beta, const ConstMatrix& c, const Matrix& d, const Options& options) {
    const auto call = [&] { gemm(queue, alpha, a, b, beta, c, d, options); };
    std::exception_ptr failure;
    bool could_lose_a_nan = false;
    // An exception must not leave the stream capturing.
    const auto replay = capture([&] {
      try {
        call();
      } catch (const Error& error) {
        failure = std::current_exception();
        could_lose_a_nan = std::string_view(error.what()).starts_with("a captured graph could not");
      }
    });
    // Floats that are rounded for an i32 D are the one thing that a graph must refuse.
    if (could_lose_a_nan && d.element == Element::i32) return call();
    if (failure) std::rethrow_exception(failure);
    replay();
    planned.machine.wait();
  };
  const std::vector<KernelInfo> kernels = kernels_of(device);
  const std::uint64_t first = setting("POLYGEMM_TEST_SEED", 0);
  std::uint64_t made = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed)
    made += make(draw_call(seed, subject, kernels, longest_side), seed) ? 1 : 0;
  EXPECT_GE(made, count * 2 / 3);
}

}  // namespace polygemm::test
