// One product on one kernel, on guarded matrices, judged by the oracle.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "verify/oracle.hpp"
#include "verify/test_matrix.hpp"

namespace polygemm::verify {

/// A result that breaks the library's promise.
class Nonconformance : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

using Gemm = std::function<void(const Queue&, Scalar, const Operand&, const Operand&, Scalar,
                                const ConstMatrix&, const Matrix&, const Options&)>;

/// The kernel under test, and where it runs.
struct Subject {
  const Machine& machine;
  KernelInfo kernel;
  std::string backend{};  ///< An emulator, or a GPU that stages a host machine's matrices.
  std::string target{};   ///< For an emulator, if the kernel is left to the planner.
  std::optional<Emulation> emulation{};
  std::size_t workspace_limit_bytes = Workspace{}.bytes;
  /// Replaced by tests that show the suite to catch a fault.
  Gemm call = [](const auto&... arguments) { polygemm::gemm(arguments...); };

  [[nodiscard]] Format native() const { return {kernel.elements.front()}; }
  /// What stands in for A's format. Floating-point sums cannot serve a product of two integers.
  [[nodiscard]] Format for_a(Format format) const {
    if (kernel.widens_weights && is_integer(format.element) && format.block.depth == Block::whole)
      format.element = Element::bf16;
    return format;
  }
  /// A sparse kernel's A is pruned on the way in.
  [[nodiscard]] Options options() const {
    return {.a_format = kernel.takes_sparse ? std::optional(native().two_of_four()) : std::nullopt,
            .accuracy = kernel.accuracy,
            .workspace = {.bytes = workspace_limit_bytes},
            .backend = backend,
            .target = target,
            .kernel = kernel.name,
            .emulation = emulation};
  }
};

enum class Data : std::uint8_t {
  exact,   ///< Small integers and power-of-two scales, which allow only the exact result.
  random,  ///< Normal values and arbitrary scales, judged by the plan's bound.
};

struct TrialOperand {
  std::optional<Format> stored{};  ///< By default the kernel's first element.
  std::optional<Format> named{};
  Layout layout = Layout::right;
  bool serves_whole_batch = false;
  double scale = 1;             ///< Multiplies the stored scales.
  TestMatrix::Values values{};  ///< By default drawn as `Data` says.
  TestMatrix::Values scales{};  ///< The same, by the place of the block.
  bool is_conjugated = false;
  double tensor_scale = 1;  ///< Multiplies the second level of scales.
};

struct TrialEpilogue {
  std::optional<Element> row_bias{};
  std::optional<Element> col_bias{};
  Activation activation = Activation::none;
  bool has_factors_in_memory = false;  ///< Alpha and beta must then be real, and fit FP32.
};

struct Trial {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  std::int64_t batch = 1;
  Data data = Data::exact;
  Scalar alpha = 1;
  Scalar beta = 0;  ///< When zero, D starts as NaN.
  TrialOperand a{};
  TrialOperand b{.layout = Layout::left};
  Element output = Element::f32;
  Layout d_layout = Layout::right;
  std::optional<Layout> c_layout{};  ///< Makes C a matrix of its own.
  std::optional<Element> c_element{};
  bool c_serves_whole_batch = false;
  TestMatrix::Values c_values{};
  TrialEpilogue epilogue{};
  Rounding rounding{};
  Spacing spacing = Spacing::aligned;
  std::int64_t samples_per_axis = Standard{}.samples_per_axis;
};

struct Outcome {
  double first_element = 0;
  std::vector<std::byte> bytes;  ///< Of D's whole buffer.
  double worst_error = 0;        ///< As the oracle measures it.
};

/// Throws `Nonconformance` unless D is right, every guard is intact and no input has changed.
Outcome run(const Subject& subject, Trial trial);

}  // namespace polygemm::verify
