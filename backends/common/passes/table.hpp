// The table of passes: the kernels, other than GEMM's own, that make one pass over memory. Every
// GPU backend compiles each entry, and launches it by its index.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/runs.hpp"
#include "core/base/divisor.hpp"
#include "core/steps/conversion_steps.hpp"
#include "core/steps/outer_steps.hpp"
#include "core/steps/portable/split_k.hpp"
#include "core/steps/sweeps/sweeps.hpp"

namespace polygemm::common {

/// How a pack produces each code of its destination.
struct Reader {
  enum class Method : std::uint8_t {
    copy,
    convert,     ///< Between any elements.
    folded,      ///< The same routine, with the elements below known to the compiler.
    instruction  ///< By the hardware's conversion to 16 bits, which takes no scales.
  };
  Method method;
  int code_bytes;
  Element from = Element::f32;
  Element rounding = Element::f32;
  Element to = Element::f32;
  core::Recoding recoding = core::Recoding::none;

  friend constexpr bool operator==(const Reader&, const Reader&) = default;
};

constexpr Reader by_instruction(Element from, Element to) {
  return {Reader::Method::instruction, size_bytes(to), from, to, to};
}
constexpr Reader rounding(Element from, Element to) {
  return {Reader::Method::folded, size_bytes(to), from, to, to};
}
constexpr Reader widening(Element from, Element to, core::Recoding recoding = {}) {
  return {Reader::Method::folded, size_bytes(to), from, from, to, recoding};
}
constexpr Reader splitting(core::Recoding side) {
  return {Reader::Method::folded, 2, Element::f32, Element::tf32, Element::bf16, side};
}

/// A pack takes the first reader that fits. The general ones at the end give the same codes more
/// slowly.
inline constexpr auto readers = std::to_array<Reader>({
    {Reader::Method::copy, 1},
    {Reader::Method::copy, 2},
    {Reader::Method::copy, 4},
    {Reader::Method::copy, 8},
    by_instruction(Element::f32, Element::bf16),
    by_instruction(Element::f32, Element::f16),
    by_instruction(Element::f64, Element::bf16),
    by_instruction(Element::f64, Element::f16),
    rounding(Element::f32, Element::tf32),
    rounding(Element::f64, Element::tf32),
    rounding(Element::f32, Element::f16),
    rounding(Element::f32, Element::e4m3),
    rounding(Element::bf16, Element::e4m3),
    rounding(Element::f32, Element::i8),
    rounding(Element::bf16, Element::i8),
    widening(Element::e4m3, Element::f16),

    widening(Element::e4m3, Element::e4m3fnuz, core::Recoding::halved),
    splitting(core::Recoding::first_in_parts),
    splitting(core::Recoding::second_in_parts),
    {Reader::Method::convert, 1},
    {Reader::Method::convert, 2},
    {Reader::Method::convert, 4},
    {Reader::Method::convert, 8},
});

struct Pass {
  enum class Kind : std::uint8_t {
    pack_straight,
    pack_turning,
    pack_realigning,

    raise_scales,
    finish_scales,
    split_k_reduction,
    split_k_post_ops,
    deep_split_k_reduction,
    post_ops,
    quantize_runs,
    widen_runs,
    shift_rows,
    repair,
    row_statistics,
    row_statistics_and_residues,
    row_statistics_and_2m_residues,
    finish_row_statistics,
    chains,
    shallow,
    sweep,
  };
  Kind kind;
  Reader reader{Reader::Method::convert, 0};
  int sweep = 0;  ///< An index into `Sweeps`.
  ScaleEncoding scales = ScaleEncoding::none;

  [[nodiscard]] constexpr bool reads_rows() const {
    return kind == Kind::row_statistics || kind == Kind::row_statistics_and_residues ||
           kind == Kind::row_statistics_and_2m_residues;
  }

  friend constexpr bool operator==(const Pass&, const Pass&) = default;
};

/// A search for scales in a source of one known element.
constexpr Pass raising_from(Element source) {
  return {Pass::Kind::raise_scales, {Reader::Method::folded, 0, source}};
}

constexpr Pass post_ops_in(Element precision) {
  return {Pass::Kind::post_ops, {Reader::Method::folded, 0, precision}};
}

constexpr Pass shallow_product_of(Element input) {
  return {Pass::Kind::shallow, {Reader::Method::folded, 0, input}};
}

constexpr Pass quantizing_from(int source_bytes) {
  return {Pass::Kind::quantize_runs, {Reader::Method::convert, source_bytes}};
}
/// A quantising pass for bf16 in blocks of one row, with the format known to the compiler.
constexpr Pass quantizing_bf16(const Format& format) {
  return {Pass::Kind::quantize_runs,
          {Reader::Method::folded, 2, Element::bf16, format.element},
          0,
          format.scale};
}
constexpr Pass widening_runs(Element from, Element to) {
  return {Pass::Kind::widen_runs, widening(from, to)};
}

inline constexpr auto passes = [] {
  using Kind = Pass::Kind;
  constexpr auto others = std::to_array<Pass>({
      {Kind::pack_realigning},

      {Kind::raise_scales},
      raising_from(Element::f64),
      raising_from(Element::f32),
      raising_from(Element::bf16),
      {Kind::finish_scales},
      {Kind::split_k_reduction},
      {Kind::split_k_post_ops},
      {Kind::deep_split_k_reduction},
      post_ops_in(Element::f32),
      post_ops_in(Element::f64),
      {Kind::row_statistics},
      {Kind::row_statistics_and_residues},
      {Kind::row_statistics_and_2m_residues},
      {Kind::finish_row_statistics},
      {Kind::chains},
      {Kind::shift_rows},
      {Kind::repair},
      shallow_product_of(Element::f64),
      shallow_product_of(Element::f32),
      shallow_product_of(Element::f16),
      shallow_product_of(Element::bf16),
      quantizing_from(2),
      quantizing_from(4),
      quantizing_from(8),
      quantizing_bf16(e4m3.per_block(1, 128)),
      quantizing_bf16(mxfp6),
      quantizing_bf16(mxfp6_e2m3),
      quantizing_bf16(mxfp4),
      quantizing_bf16(nvfp4),
      quantizing_bf16(i4.per_block(1, 128)),
      widening_runs(Element::e4m3, Element::bf16),
      widening_runs(Element::e5m2, Element::bf16),
      widening_runs(Element::e3m2, Element::bf16),
      widening_runs(Element::e2m3, Element::bf16),
      widening_runs(Element::e2m1, Element::bf16),
      widening_runs(Element::i8, Element::bf16),
      widening_runs(Element::e2m1, Element::f16),
      widening_runs(Element::e2m1, Element::e5m2),
      widening_runs(Element::e3m2, Element::e5m2),
      widening_runs(Element::i4, Element::bf16),
      widening_runs(Element::i4, Element::e4m3),
      widening_runs(Element::e2m1, Element::e4m3),
      widening_runs(Element::e3m2, Element::e4m3),
      widening_runs(Element::e2m3, Element::e4m3),
      widening_runs(Element::e4m3, Element::f16),

  });
  constexpr int sweeps = std::tuple_size_v<Sweeps>;
  std::array<Pass, others.size() + 2 * readers.size() + sweeps> all{};
  std::size_t count = 0;
  for (const Pass& pass : others) all[count++] = pass;
  for (const Reader& reader : readers) {
    all[count++] = {Kind::pack_straight, reader};
    all[count++] = {Kind::pack_turning, reader};
  }
  for (int sweep = 0; sweep < sweeps; ++sweep) all[count++] = {.kind = Kind::sweep, .sweep = sweep};
  return all;
}();

/// A transposing pack moves squares of this side through shared memory.
inline constexpr int square_side = 64;

/// The padding spreads a column over the banks.
POLYGEMM_HD constexpr int square_row_bytes(int code_bytes) {
  return square_side * code_bytes + (code_bytes > 4 ? code_bytes : 4);
}

struct RowStatisticsPlan {
  core::RowStatisticsStep step;
  std::array<int, 2> rows_together;  ///< The rows that one thread block takes at once.
  std::uint32_t first_blocks;        ///< The thread blocks that take the first operand.
};
inline constexpr int most_statistics_rows = 16;
inline constexpr int most_early_rows = 4;
inline constexpr int statistics_shared_bytes = 10240;

struct DeepReduction {
  core::SplitKReduceStep step;
  Divisor cols;
  Divisor rows;
  std::int64_t numbers;  ///< The real numbers of D. They are fewer than 2^31.
  int width;             ///< Those that a thread block takes at once. It is a power of two.
};

/// A block of chains takes a square of D, by this many terms at a time.
inline constexpr int chains_side = 64;
inline constexpr int chains_depth = 16;
inline constexpr int chains_shared_bytes = 2 * chains_side * chains_depth * 8 + chunk_bytes;

/// A block of a repair takes a square of D, by this many terms at a time.
inline constexpr int repair_side = 32;
inline constexpr int repair_depth = 64;
/// The padding spreads a column over the banks.
inline constexpr int repair_row_bytes = repair_depth * 8 + chunk_bytes;
inline constexpr int repair_codes = 256;  ///< The size of each operand's table of decoded codes.
inline constexpr int repair_shared_bytes = 2 * (repair_side * repair_row_bytes + repair_codes * 8);

/// The tile of a shallow product.
POLYGEMM_HD constexpr int shallow_rows(Element input) { return input == Element::f64 ? 16 : 24; }
inline constexpr int shallow_cols = 256;
inline constexpr int shallow_depth = 8;
inline constexpr int shallow_shared_bytes = 1024;

constexpr int shared_bytes_of(const Pass& pass) {
  if (pass.kind == Pass::Kind::shallow) return shallow_shared_bytes;
  if (pass.reads_rows()) return statistics_shared_bytes;
  if (pass.kind == Pass::Kind::deep_split_k_reduction) return 4 * pass_threads * sizeof(double);
  if (pass.kind == Pass::Kind::chains) return chains_shared_bytes;
  if (pass.kind == Pass::Kind::repair) return repair_shared_bytes;
  if (pass.kind == Pass::Kind::quantize_runs) return quantized_patch_bytes + pass_threads / 32 * 8;
  const bool turns = pass.kind == Pass::Kind::pack_turning;
  return turns ? square_side * square_row_bytes(pass.reader.code_bytes) : 0;
}

inline constexpr int finished_per_lane = 8;

/// The chunks that each lane of a realigning pack moves at once.
inline constexpr int chunks_in_flight = 4;

/// The columns that one thread searches for a scale when the lanes lie on different rows.
inline constexpr int sweep_cols = 64;

/// One type for every pass, so that a backend can name and launch them all alike.
class PassArguments {
 public:
  template <class Work>
  explicit PassArguments(const Work& work, const Pieces& pieces = {}) : pieces_(pieces) {
    static_assert(sizeof(Work) <= sizeof work_ && std::is_trivially_copyable_v<Work>);
    std::memcpy(work_, &work, sizeof work);
  }

  [[nodiscard]] POLYGEMM_HD const Pieces& pieces() const { return pieces_; }
  template <class Work>
  [[nodiscard]] POLYGEMM_HD const Work& work() const {
    return *reinterpret_cast<const Work*>(work_);
  }

 private:
  Pieces pieces_;
  alignas(std::int64_t) unsigned char work_[1152] = {};
};

}  // namespace polygemm::common
