// A backend is a table of kernels. Their descriptors are plain data and are always compiled in, so
// any machine can plan for any target.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/steps/arithmetic.hpp"
#include "polygemm/format.hpp"

namespace polygemm::core {

enum class Evidence : std::uint8_t { hardware, sibling, emulated, compiled };

/// How a kernel takes K through its instruction. With its `Arithmetic` and its `Finishing`, this
/// fixes every bit of a result, so that a CPU can replay it.
struct Sequence {
  std::vector<int> order{};     ///< The terms of a tile as they are fed; empty for their own order.
  bool cut_tile_first = false;  ///< The last tile of K goes before the others.
  int promote_terms = 0;        ///< Sums move to an IEEE total this often; 0 for never.
  int splits = 1;               ///< Sums that take the tiles of K in turn, and are added in order.
  int lowered_bits = 0;  ///< Sums are held this many binades low, and underflow that much sooner.
  bool starts_from_c = false;  ///< Where alpha and beta are one, and nothing is scaled.
};

/// An epilogue works in the precision of the sums where it can, and otherwise in double. A factor
/// out of range sends a whole group there: every `row_step`th row of a strip, by `cols` columns.
struct Finishing {
  int strip_rows = 0;  ///< Zero if it always works in double.
  int row_step = 1;
  int cols = 1;
  bool fuses_beta =
      false;  ///< The addition is fused with beta times C, and not with the other product.
  bool needs_contiguous_c = false;
  bool writes_f16 = true;
};

/// The operands that a kernel reads in place. Any other goes through a pack.
struct Feed {
  int alignment_bytes = 1;
  bool rows_may_be_contiguous = false;  ///< Otherwise K must be the contiguous axis.
  bool rounds_f32 = false;              ///< Rounds f32 to the kernel's element while loading.
  bool any_strides = false;             ///< Of its own element, which then needs no alignment.
  bool splits_tf32 = false;  ///< Takes each tf32 as bf16 parts, which only a pack can make.
  std::int64_t tile_reach_bytes =
      0;                          ///< A tile takes fewer rows if they span more; 0 for no limit.
  double gathering_slowdown = 1;  ///< For an operand that does not lie in aligned chunks along K.
  /// Its loads give each packed code a byte. They take whole runs of `spread_terms`, from rows
  /// that start on `spread_alignment_bytes`.
  bool spreads_codes = false;
};

inline constexpr int spread_terms = 128;
inline constexpr int spread_alignment_bytes = 32;

constexpr bool is_spread(const Feed& feed, Element element) {
  return feed.spreads_codes && size_bytes(element) == 0;
}

/// The block scales that a kernel applies in its loop. Without any, a pack folds them into the
/// elements.
struct ScaleFeed {
  enum class Order : std::uint8_t {
    any,      ///< At any strides, and for any number of rows.
    k_major,  ///< One for each row, in whole and aligned groups of `group` along K.
    k_minor,  ///< One for each row, and for `group` rows more. Only a pack can make these.
    tiled,    ///< As `blackwell_tiling` has them, in whole groups. Only a pack can make these.
  };
  ScaleEncoding encoding = ScaleEncoding::none;
  int depth = 0;
  Order order = Order::any;
  int group = 1;
  int second_rows = 1;  ///< The blocks of the second side must be a multiple of this high.
  /// Its loop multiplies the two sides' scales in FP32, and leaves their range to a guard.
  bool needs_normal_products = false;
};

struct Tile {
  int m;
  int n;
  int k;
  int cluster_m = 1;  ///< Neighbouring tiles along M that run together and share their loads of B.
  int per_block = 1;
  int per_processor = 1;  ///< That it must hold at once to reach its rate.
};

/// What the cost model knows of a kernel beyond its pace on large, aligned products.
struct Overheads {
  double start_cycles = 0;
  /// A block waits this long for each step of K, and for each tile, while others use its processor.
  double step_latency_cycles = 0;
  double tile_latency_cycles = 0;
  double cycles_per_unaligned_output = 0;
  double share_at_half_height = 1;  ///< Of a step's cycles, if D has only half of a tile's rows.
  double load_cost = 1;             ///< Of a line, relative to the target's rate for its cache.
  double cut_step_cost = 0;         ///< In whole steps, of the loads of one that K ends in.
  double memory_cost = 1;           ///< Of a byte, relative to the target's rate.
  double missed_share = 0;  ///< Of the loads that repeat another block's, and miss the cache too.
  bool loads_padding = false;  ///< Rows past the edge cost as much to load as any.
};

/// What sort of product a kernel computes. The planner offers it only requests of that sort, and
/// the fields of `MultiplyStep` say which kind reads them.
enum class KernelKind : std::uint8_t {
  dense,    ///< Tiles of two dense operands in its own elements.
  shallow,  ///< The same by plain FMA, for a K of a few terms. It is built as one of the passes.
  sparse,   ///< Its first operand is 2:4, and comes compressed.
  grouped,  ///< It reads sizes or addresses from lists in device memory.
  weight_only,  ///< It widens scaled weights in registers, beside a first operand in
                ///< `first_element`.
  two_part,     ///< It takes each f32 as a high and a low f16, for emulation by parts.
  decoding,     ///< A CPU's. It reads every format at any strides, and rounds on the way if asked.
};

/// What a kernel can do beyond its plain product. Each spares a launch or some workspace.
enum class Extension : std::uint8_t {
  split_k,      ///< It takes all splits of K in one launch.
  residues,     ///< Its epilogue can reduce integer sums modulo `Moduli`.
  post_ops,     ///< Its epilogue can apply `FusedPostOps`.
  last_resort,  ///< It can run an `ExactStep` when its own predicate fails.
};

class Extensions {
 public:
  [[nodiscard]] constexpr bool has(Extension extension) const {
    return (bits_ & bit_of(extension)) != 0;
  }

  /// Adds the extension if `is_present`, and otherwise takes it away.
  [[nodiscard]] constexpr Extensions with(Extension extension, bool is_present = true) const {
    Extensions result = *this;
    result.bits_ = is_present ? bits_ | bit_of(extension) : bits_ & ~bit_of(extension);
    return result;
  }

 private:
  static constexpr unsigned bit_of(Extension extension) {
    return 1U << static_cast<unsigned>(extension);
  }

  unsigned bits_ = 0;
};

struct KernelDescriptor {
  std::string name;
  std::string_view backend;
  std::string_view architecture;
  std::string instruction;  ///< `{a}` and `{b}` stand for the elements' mnemonics.
  Evidence evidence;
  std::vector<NativeElement> elements;  ///< A and B each take any of these.
  Feed feed;
  Tile tile;
  Arithmetic arithmetic;
  Sequence sequence{};
  Finishing finishing{};
  std::int64_t largest_extent;  ///< Also the most tiles.
  double cycles_per_k_tile;
  double cycles_per_epilogue;
  double cycles_per_f64_epilogue;
  int variant;  ///< Tells the backend which of its kernels this is.
  ScaleFeed scales{};
  KernelKind kind = KernelKind::dense;
  NativeElement first_element{};  ///< Of a `weight_only` kernel, whose `elements` are the weights'.
  Extensions extensions{};
  bool is_only_by_name = false;  ///< It is meant for other targets, and can be tested on this one.
  Overheads overheads{};

  [[nodiscard]] bool is(KernelKind wanted) const { return kind == wanted; }
  [[nodiscard]] bool has(Extension extension) const { return extensions.has(extension); }
};

/// Every backend's kernels.
std::span<const KernelDescriptor> kernel_table();

}  // namespace polygemm::core
