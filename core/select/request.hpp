// Reduces a product to what the choice of its kernel may depend on.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "core/operands/problem.hpp"
#include "core/targets/catalogue.hpp"
#include "core/targets/find_kernel.hpp"

namespace polygemm::core {

struct OperandRequest {
  /// These two are what the kernel's packs read: the caller's, or else `quantized`. Their pointers
  /// are cut down to the bits that show their alignment.
  ConstMatrix panel;  ///< Rows x K.
  ConstMatrix scales;
  Format stored;
  Format used;
  /// The caller's panel and format, if a pack cannot convert them and they are quantised first.
  std::optional<std::pair<ConstMatrix, Format>> original{};
  bool is_conjugated = false;
  /// If set, the operand goes to a sparse kernel, and all of the above is of its kept values.
  std::optional<ConstMatrix> positions{};

  [[nodiscard]] bool converts() const { return used != stored; }
};

using KernelNames = std::set<std::string>;

/// One product of dense operands, as far as the choice of a kernel may depend on it.
struct Request {
  /// For the product of a scheme's panels, which the kernel must read as they are.
  enum class Packing : std::uint8_t {
    none,
    any_element,  ///< They will be packed in the element that the kernel takes.
    own_element,
    parts,
  };

  OperandRequest a;
  OperandRequest b;
  std::int64_t batch = 1;
  Element output = Element::f32;
  bool output_runs_down_columns = false;
  bool output_is_scattered = false;  ///< Neither its rows nor its columns are contiguous.
  Accuracy accuracy;
  std::size_t workspace_limit_bytes = 0;
  Target target;
  std::string kernel;
  Rounding rounding{};
  bool is_fallback = false;  ///< For what the guard of a faster route turned away.
  Emulation emulation = Emulation::automatic;
  Packing packing = Packing::none;
  bool finishes_apart = false;    ///< No real epilogue can apply its complex factors, or its C.
  std::int64_t slices = 0;        ///< Of K, if they were named with the kernel.
  bool is_listed = false;         ///< Only the device knows where the matrices lie.
  bool is_alpha_near_one = true;  ///< Otherwise it may bring back a sum that FP32 does not hold.
  const KernelNames* unlocked = nullptr;  ///< The `compiled` kernels that may be chosen.

  [[nodiscard]] std::int64_t m() const { return a.panel.rows; }
  [[nodiscard]] std::int64_t n() const { return b.panel.rows; }
  [[nodiscard]] std::int64_t k() const { return (a.positions ? b : a).panel.cols; }
  [[nodiscard]] bool is_sparse() const { return a.positions || b.positions; }
  [[nodiscard]] bool names_an_emulation() const {
    return emulation == Emulation::parts || emulation == Emulation::residues;
  }
  /// Which side comes first would decide the order of a complex sum's terms.
  [[nodiscard]] bool swaps_panels() const {
    return output_runs_down_columns && !(is_complex(output) && accuracy == reproducible);
  }
};

inline bool is_complex(const Request& request) { return is_complex(request.output); }

/// The accuracy that the options name, and else the environment's or the default.
Accuracy accuracy_of(const Problem& problem, const Options& options, const Target& target);
Emulation emulation_of(const Options& options);

/// The environment supplies what `options` leave open.
Request request_of(const Problem& problem, const Options& options, const Target& target);

/// Takes a kernel's name, which "/" and a count of splits of K may follow, or nothing.
void name_kernel(const std::string& spelling, Request& request);

/// Whether rounding the operand on its way into the product could lose a NaN or an infinity.
bool hides_non_finite(const OperandRequest& operand);

}  // namespace polygemm::core
