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
  /// These two are what the kernel's packs read: the caller's matrices, or their quantised copies.
  /// Their pointers keep only the low bits that show their alignment.
  ConstMatrix values;  ///< Rows x K.
  ConstMatrix scales;
  Format stored;
  Format used;
  /// The caller's matrix and format, if a pack cannot convert them and they are quantised first.
  std::optional<std::pair<ConstMatrix, Format>> original{};
  bool is_conjugated = false;
  /// If set, the operand goes to a sparse kernel, and all of the above is of its kept values.
  std::optional<ConstMatrix> positions{};
  /// The planes of residues that the caller keeps of these very numbers along K, or zero.
  std::int64_t kept_planes = 0;
  bool are_kept_normwise = false;

  [[nodiscard]] bool converts() const { return used != stored; }
};

using KernelNames = std::set<std::string>;

/// One product of dense operands, as far as the choice of a kernel may depend on it.
struct Request {
  /// Set for the inner product of an emulation, whose packs the kernel must read as they are.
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
  bool output_is_scattered = false;    ///< Neither its rows nor its columns are contiguous.
  bool output_is_interleaved = false;  ///< Its index in the batch is the contiguous one.
  /// D is aligned to the size of its element, and so is a C that is read, which has that element
  /// too.
  bool has_plain_output = true;
  Accuracy accuracy;
  std::size_t workspace_limit_bytes = 0;
  Target target;
  std::string kernel;
  Rounding rounding{};
  /// The request is for data that failed a faster candidate's range check.
  bool is_fallback = false;
  Emulation emulation = Emulation::automatic;
  Packing packing = Packing::none;
  int parts = 0;  ///< Of each number, if the packing is in `parts`.
  /// A kernel's real epilogue cannot apply its complex alpha and beta, or read its C.
  bool needs_own_epilogue_step = false;
  /// The number of splits of K, if it was given with the kernel's name.
  std::int64_t splits = 0;
  bool asks_for_stream_k = false;  ///< So does the kernel's name, and then it need not be faster.
  bool asks_for_strassen =
      false;  ///< The same for Strassen's method, wherever residues can take it.
  /// A grouped GEMM or pointer batch, whose matrices only the device can locate.
  bool has_lists = false;
  /// Otherwise alpha may bring a sum outside FP32's range back into it.
  bool is_alpha_near_one = true;
  bool needs_only_lower = false;  ///< This and the next are as in `Problem`.
  StoredHalf half{};
  bool allows_vendor = true;              ///< The vendor's library may be chosen.
  const KernelNames* unlocked = nullptr;  ///< The `compiled` kernels that may be chosen.

  [[nodiscard]] std::int64_t m() const { return a.values.rows; }
  [[nodiscard]] std::int64_t n() const { return b.values.rows; }
  [[nodiscard]] std::int64_t k() const { return (a.positions ? b : a).values.cols; }
  [[nodiscard]] bool is_sparse() const { return a.positions || b.positions; }
  [[nodiscard]] bool has_half() const { return half.matrix != StoredHalf::Of::neither; }
  [[nodiscard]] bool names_an_emulation() const {
    return emulation == Emulation::parts || emulation == Emulation::residues;
  }
  /// Whether an emulation computes the transpose of D. A reproducible complex product never does,
  /// because swapping the operands would change the order of each sum's terms.
  [[nodiscard]] bool swaps_operands() const {
    return output_runs_down_columns && !(is_complex(output) && accuracy == reproducible);
  }
};

inline bool is_complex(const Request& request) { return is_complex(request.output); }

/// Whether the kernel can keep to a `StoredHalf`.
bool takes_triangles(const KernelDescriptor& kernel);

/// The share of D's tiles that spans leave to the kernel. Only a GPU's can skip those above the
/// diagonal, and one that takes triangles needs no spans for that.
double computed_share(const Request& request, const KernelDescriptor& kernel);

/// The accuracy that the options name, and else the environment's or the default.
Accuracy accuracy_of(const Problem& problem, const Options& options, const Target& target);
Emulation emulation_of(const Options& options);
bool allows_vendor(const Options& options);

/// The environment supplies what `options` leave open.
Request request_of(const Problem& problem, const Options& options, const Target& target);

/// Sets the request's kernel from "NAME", "NAME/SPLITS", "NAME/stream" or "NAME/strassen". An empty
/// spelling names none.
void name_kernel(const std::string& spelling, Request& request);

/// Whether rounding the operand on its way into the product could lose a NaN or an infinity.
bool hides_non_finite(const OperandRequest& operand);

}  // namespace polygemm::core
