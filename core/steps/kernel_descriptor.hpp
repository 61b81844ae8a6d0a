// The description of a kernel: what it computes, which operands it reads, how it rounds and what it
// costs. A backend is a table of kernels. Their descriptors are plain data and are always compiled
// in, so any machine can plan for any target.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/steps/arguments.hpp"
#include "core/steps/arithmetic.hpp"
#include "core/steps/strided_shape.hpp"
#include "polygemm/format.hpp"

namespace polygemm::core {

enum class Evidence : std::uint8_t { hardware, sibling, emulated, compiled };

/// The order in which a kernel feeds the terms of K to its instruction. With its `Arithmetic` and
/// its `EpilogueRounding`, this fixes every bit of a result, so that a CPU can replay it.
struct Sequence {
  /// The order of the terms within a tile; empty for ascending order.
  std::vector<int> order{};
  bool cut_tile_first = false;  ///< The last, partial tile of K goes before the others.
  /// Accumulators are added to an IEEE total after this many terms; 0 for never.
  int promote_terms = 0;
  /// Accumulators that take the tiles of K in turn, and are added in order at the end.
  int splits = 1;
  /// Accumulators are scaled down by this power of two, and underflow that much sooner.
  int lowered_bits = 0;
  /// Accumulators start from C if alpha and beta are one, and nothing is scaled.
  bool starts_from_c = false;
};

/// How a kernel's epilogue rounds. It works in the precision of the accumulators where it can, and
/// otherwise in double. One factor out of range sends a whole group of elements to double: every
/// `row_step`th row of a strip of `strip_rows`, by `cols` columns.
struct EpilogueRounding {
  int strip_rows = 0;  ///< Zero if it always works in double.
  int row_step = 1;
  int cols = 1;
  /// The FMA takes beta times C as its product, and not alpha times the sum.
  bool fuses_beta = false;
  bool needs_contiguous_c = false;
  bool writes_f16 = true;
};

/// Which operands a kernel can read in place. Any other is packed first.
struct Feed {
  int alignment_bytes = 1;
  bool rows_may_be_contiguous = false;  ///< Otherwise K must be the contiguous axis.
  bool rounds_f32 = false;              ///< Rounds f32 to the kernel's element while loading.
  bool any_strides = false;             ///< Reads its own element at any strides and alignment.
  bool splits_tf32 = false;  ///< Takes each tf32 as bf16 parts, which only a pack can make.
  /// A tile takes fewer rows if they span more bytes than this, and an MN-major operand is packed
  /// if a tile's terms do; 0 for no limit.
  std::int64_t tile_reach_bytes = 0;
  /// The main loop's slowdown for an operand that does not lie in aligned chunks along K.
  double gathering_slowdown = 1;
  /// Its loads unpack each sub-byte code into a byte. K must then be a multiple of `spread_terms`,
  /// and rows must be aligned to `spread_alignment_bytes`.
  bool spreads_codes = false;
};

inline constexpr int spread_terms = 128;
inline constexpr int spread_alignment_bytes = 32;

constexpr bool is_spread(const Feed& feed, Element element) {
  return feed.spreads_codes && size_bytes(element) == 0;
}

/// The block scales that a kernel applies in its main loop. If it applies none, a pack folds them
/// into the elements.
struct ScaleFeed {
  enum class Order : std::uint8_t {
    any,      ///< At any strides, and for blocks of any height.
    k_major,  ///< One per row, contiguous along K in whole, aligned groups of `group`.
    k_minor,  ///< One per row, contiguous across rows. Needs a pack.
    tiled,    ///< In the layout `tiling`, in whole groups and whole tiles. Needs a pack.
  };
  ScaleEncoding encoding = ScaleEncoding::none;
  int depth = 0;
  Order order = Order::any;
  int group = 1;
  /// The height of the second operand's blocks must be a multiple of this.
  int second_rows = 1;
  /// Its loop multiplies the two operands' scales in FP32, so a range check must ensure that their
  /// product is a normal number.
  bool needs_normal_products = false;
  ScaleTiling tiling{};
  /// It reads in place the scales of blocks that are a multiple of its own depth.
  bool takes_deeper_blocks = false;
};

struct Tile {
  int m;
  int n;
  int k;
  int cluster_m = 1;  ///< Neighbouring tiles along M that run together and share their loads of B.
  int per_block = 1;
  /// Thread blocks that one processor must hold for the kernel to reach its rate.
  int per_processor = 1;
  /// Of its `TileGrid`, which decides the tiles that stream-K shares. With 16, the tiles of 128 x
  /// 256 in flight cover about 2048 x 2048 of D.
  int band_rows = 16;
};

/// What the cost model knows of a kernel beyond its rate on large, aligned products.
struct Overheads {
  double start_cycles = 0;
  /// A thread block waits this long for each step of K, and for each tile. Other blocks can use its
  /// processor meanwhile.
  double step_latency_cycles = 0;
  double tile_latency_cycles = 0;
  double cycles_per_unaligned_output = 0;
  /// With stream-K, to write one part's sums to memory, and to read and add them.
  double part_store_cycles = 0;
  double part_load_cycles = 0;
  /// In place of both, for a kernel whose parts can meet in the shared memory of one cluster.
  double cluster_part_cycles = 0;
  /// The fraction of a step's cycles that it takes if D has only half of a tile's rows.
  double share_at_half_height = 1;
  double load_cost = 1;      ///< The time to load from cache, relative to the target's rate.
  double cut_step_cost = 0;  ///< What loading a last, partial step of K costs, in whole steps.
  double memory_cost = 1;    ///< The time to load from memory, relative to the target's rate.
  /// The fraction of loads that miss the cache although another block makes them too.
  double missed_share = 0;
  bool loads_padding = false;  ///< Rows beyond the matrix's edge cost as much to load as any.
};

/// What sort of product a kernel computes. The planner offers it only requests of that sort, and
/// the fields of `MultiplyStep` say which kind reads them.
enum class KernelKind : std::uint8_t {
  dense,        ///< Multiplies two dense operands in its own elements, a tile at a time.
  shallow,      ///< The same by plain FMA, for a very small K. It is compiled with the passes.
  sparse,       ///< Its first operand is 2:4, and comes compressed.
  grouped,      ///< It reads sizes or addresses from lists in device memory.
  weight_only,  ///< Widens quantised weights in registers; see `first_element`.
  in_parts,     ///< It takes each f32 as several narrow numbers; see `Splitting`.
  strided,      ///< Reads real or complex operands of its own element in place; see `strided`.
  decoding,     ///< For CPUs. It reads any format at any strides, and can round as it reads.
  vendor,  ///< The GPU vendor's own library. It takes a `BlasCall`, and has a route of its own.
};

/// What a kernel can do beyond its plain product. Each saves a launch or some workspace.
enum class Extension : std::uint8_t {
  split_k,         ///< It takes all splits of K in one launch.
  joins_splits,    ///< That launch can add them too; see `JoinSplits`.
  stream_k,        ///< It can share the tiles of its last wave along K; see `StreamK`.
  residues,        ///< Its epilogue can reduce integer sums modulo `Moduli`.
  spans,           ///< It skips the tiles and terms that `TileSpans` rule out.
  post_ops,        ///< Its epilogue can apply `FusedPostOps`.
  last_resort,     ///< It can run an `ExactStep` when its own predicate fails.
  balanced_tiles,  ///< It narrows its tiles to fill the device; see `balanced_cols`.
  listed_scales,   ///< It applies the `ListedScales` of groups.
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
  EpilogueRounding epilogue_rounding{};
  std::int64_t largest_extent;  ///< The limit on each extent, and on the number of tiles.
  double cycles_per_k_tile;
  double cycles_per_epilogue;
  double cycles_per_f64_epilogue;
  int variant;  ///< Tells the backend which of its kernels this is.
  ScaleFeed scales{};
  KernelKind kind = KernelKind::dense;
  /// The activations' element in a `weight_only` kernel, whose `elements` are the weights'. A
  /// `strided` kernel has its first operand's here, which may be the real part of the second's.
  NativeElement first_element{};
  Extensions extensions{};
  /// It is meant for other targets, and runs on this one only if named, for testing.
  bool is_only_by_name = false;
  Overheads overheads{};
  StridedShape strided{};
  int processor_shared_bytes = 0;  ///< For a `strided` kernel, whose blocks vary in size.
  int parts = 0;                   ///< For a kernel `in_parts`.
  /// The workspace that the kernel itself needs, whatever the product.
  int scratch_bytes_per_processor = 0;

  [[nodiscard]] bool is(KernelKind wanted) const { return kind == wanted; }
  [[nodiscard]] bool has(Extension extension) const { return extensions.has(extension); }
  [[nodiscard]] bool takes_lists() const { return is(KernelKind::grouped) || strided.takes_lists; }
};

/// Every backend's kernels.
std::span<const KernelDescriptor> kernel_table();

}  // namespace polygemm::core
