// The planner's question and its answer.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "core/steps/conversion_steps.hpp"
#include "core/steps/kernel_descriptor.hpp"
#include "core/steps/multiply.hpp"
#include "core/targets/catalogue.hpp"
#include "polygemm/operand.hpp"
#include "polygemm/plan.hpp"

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
  friend bool operator==(const OperandRequest&, const OperandRequest&) = default;
};

using KernelNames = std::set<std::string>;

/// Everything that a route may depend on. The planner sees nothing else, so a request is also a
/// safe key for caching its route.
struct Request {
  static constexpr int no_device = -1;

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
  int device = no_device;  ///< The GPU that will run it, from which kernels may be withdrawn.
  Rounding rounding{};
  bool is_fallback = false;  ///< For what the guard of a faster route turned away.
  Emulation emulation = Emulation::automatic;
  Packing packing = Packing::none;
  bool finishes_apart = false;  ///< No real epilogue can apply its complex factors, or its C.
  std::int64_t slices = 0;      ///< Of K, if they were named with the kernel.
  bool is_listed = false;       ///< Only the device knows where the matrices lie.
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
  friend bool operator==(const Request&, const Request&) = default;
};

/// A matrix in the workspace. Its pointer is null, and it is empty if the route has no use for it.
struct Region {
  Matrix matrix;
  std::size_t offset_bytes = 0;

  [[nodiscard]] bool is_used() const { return matrix.rows > 0; }
};

inline Matrix placed(const Region& region, std::byte* workspace) {
  Matrix matrix = region.matrix;
  if (region.is_used()) matrix.data = workspace + region.offset_bytes;
  return matrix;
}

/// How a pack multiplies block scales into a wider element.
struct Folding {
  bool is_guarded = false;  ///< Exact only for E8M0 exponents between the two below.
  int least_exponent = 0;
  int most_exponent = 0;
  bool leaves_row_scales = false;  ///< The exponents count from each row's own scale.
  bool rounds = false;             ///< To the kernel's element.
};

struct OperandFeed {
  NativeElement native{};
  bool narrowed = false;  ///< The kernel's element cannot hold the operand's exactly.
  bool widened = false;   ///< The kernel's element is wider than the operand's.
  Recoding recoding = Recoding::none;
  std::optional<Folding> folding{};
  bool feeds_scales = false;          ///< The kernel takes block scales on this side.
  bool rounds_on_read = false;        ///< The kernel converts the operand, in place of a pack.
  double flushed_below = 0;           ///< Smaller elements may lose some or all of their value.
  double least_kept = 0;              ///< A smaller number, except zero, calls for the fallback.
  std::array<Region, 3> quantized{};  ///< Values, scales and tensor scale.
  Region packed;
  Region positions;     ///< Aligned for the kernel.
  Region row_scales;    ///< That the pack finds.
  Region block_scales;  ///< Laid out for the kernel.
  Block kernel_block;   ///< What each of those covers.

  [[nodiscard]] bool is_guarded() const { return folding && folding->is_guarded; }
};

struct Cost {
  double seconds = 0;
  double tile_efficiency = 1;
  double wave_efficiency = 1;
  double arithmetic_intensity = 0;
  bool limited_by_memory = false;
};

struct Scheme;

struct Candidate {
  const KernelDescriptor* kernel = nullptr;
  Arithmetic arithmetic{};  ///< The kernel's, as it acts on these operands.
  OperandFeed a;
  OperandFeed b;
  /// Kernels write along rows, so a column-major D is computed as the transpose, from B and A.
  bool swapped = false;
  /// K is taken in slices of `split_depth` whose sums are combined, where that is faster or keeps
  /// integers from wrapping.
  std::int64_t slices = 1;
  std::int64_t split_depth = 0;
  Region sums;
  bool may_wrap = false;
  /// A word that counts the routes which the operands turned out not to suit. The next is
  /// `fallback` if there is one, and the last, for scales that neither takes, is a plain loop in
  /// double.
  Region guard;
  std::shared_ptr<const Candidate> fallback;
  /// If set, the route works in panels. It then has a guard of its own, and `kernel` takes each
  /// panel.
  std::shared_ptr<const Scheme> scheme;
  std::size_t workspace_bytes = 0;
  ErrorBound bound;
  Cost cost;
};

inline bool leaves_row_scales(const Candidate& candidate) {
  return (candidate.a.folding && candidate.a.folding->leaves_row_scales) ||
         (candidate.b.folding && candidate.b.folding->leaves_row_scales);
}

}  // namespace polygemm::core
