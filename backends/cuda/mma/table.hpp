// The kernels that run the warp-level loop on NVIDIA GPUs from sm_80 on: `mma.sync`, and plain FMA.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/common/warp/instances.hpp"
#include "core/kernel_table.hpp"

namespace polygemm::mma {

enum class AtomKind : std::uint8_t { narrow, fp8, f64_m8, f64_m16, fma };

/// How operands reach shared memory.
enum class Copy : std::uint8_t {
  chunks,    ///< By `cp.async`, from aligned K-major panels.
  elements,  ///< The same for one wide element at a time, from any strides.
  boxes,     ///< By Hopper's copy engine, from the same as chunks.
  gathers,   ///< Through registers, from any strides.
  none,      ///< They do not: the direct loop reads them where they are.
};

inline constexpr int lanes = 32;
inline constexpr int barrier_bytes = 128;

struct Family {
  const char* name;
  AtomKind atom;
  Copy copy;
  int least_sm;  ///< The first generation that has the instruction.
  const char* instruction;
  warp::FewOf<core::NativeElement> elements;
  warp::FewOf<warp::BlockShape> shapes;

  /// Three are what the smaller GPUs have room for.
  [[nodiscard]] constexpr int stages() const {
    return copy == Copy::boxes ? 4 : copy == Copy::gathers ? 2 : 3;
  }

  [[nodiscard]] constexpr int shared_bytes_of(const warp::BlockShape& shape) const {
    if (copy == Copy::none) return 0;
    return stages() * (shape.m + shape.n) * warp::tile_k_bytes +
           (copy == Copy::gathers ? 0 : barrier_bytes);
  }
};

inline constexpr warp::BlockShape wide{128, 256, 2, 4, 1};
inline constexpr warp::BlockShape square{128, 128, 2, 2, 2};
inline constexpr warp::BlockShape square_of_8_warps{128, 128, 2, 4, 1};
/// Where FP8 is widened in registers, ptxas does so far ahead, and spills with any larger share.
inline constexpr warp::BlockShape promoting{128, 64, 4, 2, 1};
inline constexpr warp::BlockShape half_square{128, 64, 2, 2, 2};
inline constexpr warp::BlockShape small{64, 64, 2, 2, 2};
inline constexpr warp::BlockShape direct{16, 16, 1, 1, 6};
inline constexpr warp::BlockShape direct_promoting{16, 16, 1, 1, 4};
inline constexpr warp::BlockShape square_groups{128, 128, 2, 4, 1, true};
inline constexpr warp::BlockShape small_groups{64, 64, 2, 2, 2, true};
inline constexpr warp::BlockShape tiny_groups{16, 16, 1, 1, 3, true};

// clang-format off
inline constexpr auto families = std::to_array<Family>({
    {"mma.f16", AtomKind::narrow, Copy::chunks, 80, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {wide, square}},
    {"mma.bf16", AtomKind::narrow, Copy::chunks, 80, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {wide, square}},
    {"mma.tf32", AtomKind::narrow, Copy::chunks, 80, "mma.sync.aligned.m16n8k8.row.col.f32.{a}.{b}.f32",
     {{Element::tf32, "tf32"}}, {wide, square}},
    {"mma.f16-tma", AtomKind::narrow, Copy::boxes, 90, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {wide}},
    {"mma.bf16-tma", AtomKind::narrow, Copy::boxes, 90, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {wide}},
    {"mma.int8", AtomKind::narrow, Copy::chunks, 80, "mma.sync.aligned.m16n8k32.row.col.s32.{a}.{b}.s32",
     {{Element::i8, "s8"}, {Element::u8, "u8"}}, {square}},
    {"mma.fp8", AtomKind::fp8, Copy::chunks, 89, "mma.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {promoting}},
    {"mma.f64", AtomKind::f64_m16, Copy::elements, 90, "mma.sync.aligned.m16n8k8.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {square_of_8_warps, half_square, small}},
    {"mma.f64-m8", AtomKind::f64_m8, Copy::elements, 80, "mma.sync.aligned.m8n8k4.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {half_square}},
    {"fma.f32", AtomKind::fma, Copy::elements, 80, "fma.rn.f32",
     {{Element::f32, "f32"}}, {square_of_8_warps, small}},
    {"fma.f32-tma", AtomKind::fma, Copy::boxes, 90, "fma.rn.f32",
     {{Element::f32, "f32"}}, {square_of_8_warps}},
    {"mma.f16", AtomKind::narrow, Copy::none, 80, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {direct}},
    {"mma.bf16", AtomKind::narrow, Copy::none, 80, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {direct, tiny_groups}},
    {"mma.fp8", AtomKind::fp8, Copy::none, 89, "mma.sync.aligned.m16n8k32.row.col.f32.{a}.{b}.f32",
     {{Element::e4m3, "e4m3"}, {Element::e5m2, "e5m2"}}, {direct_promoting}},
    {"mma.f64-m8", AtomKind::f64_m8, Copy::none, 80, "mma.sync.aligned.m8n8k4.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {direct, tiny_groups}},
    {"mma.f16", AtomKind::narrow, Copy::gathers, 80, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::f16, "f16"}}, {square_groups}},
    {"mma.bf16", AtomKind::narrow, Copy::gathers, 80, "mma.sync.aligned.m16n8k16.row.col.f32.{a}.{b}.f32",
     {{Element::bf16, "bf16"}}, {square_groups}},
    {"mma.f64", AtomKind::f64_m16, Copy::gathers, 90, "mma.sync.aligned.m16n8k8.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {small_groups}},
    {"mma.f64-m8", AtomKind::f64_m8, Copy::gathers, 80, "mma.sync.aligned.m8n8k4.row.col.f64.{a}.{b}.f64",
     {{Element::f64, "f64"}}, {small_groups}},
    {"fma.f32", AtomKind::fma, Copy::gathers, 80, "fma.rn.f32",
     {{Element::f32, "f32"}}, {small_groups}},
});
// clang-format on

inline constexpr auto instances = warp::instances_of<families>();

/// The rates are operations per processor and cycle.
struct Generation {
  int sm;
  std::string_view architecture;
  core::Evidence evidence;
  int shared_bytes;
  double f16_rate;
  double f32_rate;
  double f64_rate;
};

inline constexpr auto generations = std::to_array<Generation>({
    {80, "sm_80", core::Evidence::sibling, 163 << 10, 1800, 110, 115},
    {86, "sm_86", core::Evidence::sibling, 99 << 10, 900, 200, 4},
    {89, "sm_89", core::Evidence::sibling, 99 << 10, 900, 200, 4},
    {90, "sm_90", core::Evidence::hardware, 227 << 10, 2400, 248, 315},
    {100, "sm_100", core::Evidence::sibling, 227 << 10, 1900, 200, 115},
    {103, "sm_103", core::Evidence::sibling, 227 << 10, 1900, 200, 4},
    {120, "sm_120", core::Evidence::sibling, 99 << 10, 900, 200, 4},
});

/// The four lanes of a group hold neighbouring chunks, and feed one word, or one double, at a time.
inline std::vector<int> order_of_chunks(int element_bytes) {
  constexpr int step_bytes = 4 * common::chunk_bytes;
  const int unit = std::max(element_bytes, 4);
  std::vector<int> order;
  for (int byte = 0; byte < warp::tile_k_bytes; byte += element_bytes) {
    const int fed = byte % step_bytes / unit;
    order.push_back(
        (byte - byte % step_bytes + fed % 4 * common::chunk_bytes + fed / 4 * unit + byte % unit) /
        element_bytes);
  }
  return order;
}

inline core::Sequence sequence_of(const Family& family) {
  core::Sequence sequence{.cut_tile_first = family.copy != Copy::boxes,
                          .promote_terms = family.atom == AtomKind::fp8 ? warp::tile_k_bytes : 0};
  const Element element = family.elements.begin()->element;
  if (family.copy == Copy::none) {
    sequence.order = order_of_chunks(size_bytes(element));
  } else if (element == Element::f64) {
    sequence.order = {0, 1, 8, 9, 2, 3, 10, 11, 4, 5, 12, 13, 6, 7, 14, 15};
  }
  return sequence;
}

/// Of the rate, as measured on Hopper. Copies by `cp.async` take issue slots from the products.
constexpr double share_left_by(Copy copy) { return copy == Copy::boxes ? 1 : 0.93; }

inline double rate_of(const Family& family, const Generation& generation) {
  switch (family.atom) {
    case AtomKind::narrow:
      return generation.f16_rate * 2 / size_bytes(family.elements.begin()->element);
    // Only Ada and its consumer successors multiply FP8 as such; the others widen it first.
    case AtomKind::fp8: return generation.f16_rate * (generation.f16_rate < 1000 ? 1.6 : 0.7);
    case AtomKind::f64_m8: return generation.f64_rate / (generation.sm >= 90 ? 2 : 1);
    case AtomKind::f64_m16: return generation.f64_rate;
    case AtomKind::fma: return generation.f32_rate;
  }
  return 0;
}

inline void append_rows(std::vector<core::KernelRow>& rows) {
  for (const Generation& generation : generations) {
    for (int index = 0; index < std::ssize(instances); ++index) {
      const warp::Instance& instance = instances.at(index);
      const Family& family = families.at(instance.family);
      if (!instance.starts_row || generation.sm < family.least_sm ||
          family.shared_bytes_of(instance.shape) > generation.shared_bytes) {
        continue;
      }
      core::KernelRow row = warp::row_of(family, instance, index,
                                         rate_of(family, generation) * share_left_by(family.copy));
      row.name += core::text(".sm", generation.sm);
      row.backend = "cuda";
      row.architecture = generation.architecture;
      row.evidence = row.takes_groups ? core::Evidence::compiled : generation.evidence;
      row.feed.any_strides = family.copy == Copy::elements;
      row.arithmetic = core::arithmetic_of(row.architecture, instance.a.element, "mma.sync");
      row.sequence = sequence_of(family);
      row.tile.per_processor = instance.shape.per_processor;
      // A trip to memory, shared among the stages that are in flight.
      row.latency_cycles = 1400.0 / (family.stages() - 1);
      row.finishing = warp::finishing_of(
          instance.shape, lanes, family.atom == AtomKind::fma ? 8 : 16, row.arithmetic.accumulator);
      rows.push_back(warp::fitted_to_its_loop(row, instance.shape));
    }
  }
}

}  // namespace polygemm::mma
