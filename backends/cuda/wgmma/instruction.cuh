// The wgmma instruction. Its accumulators are spelled out one by one in the assembly text, which
// only the preprocessor can assemble.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/cuda/wgmma/arguments.hpp"
#include "polygemm/element.hpp"

namespace polygemm::wgmma {

/// How an operand's tile lies in shared memory. Only 16-bit elements may be `mn`-major.
enum class Major : std::uint8_t { k, mn };

template <Element A, Element B, Major AMajor = Major::k, Major BMajor = Major::k>
struct Operands {
  static constexpr Element a = A;
  static constexpr Element b = B;
  static constexpr Major a_major = AMajor;
  static constexpr Major b_major = BMajor;
};

// clang-format off
#define POLYGEMM_SLOTS_32 \
  "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, " \
  "%19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define POLYGEMM_SLOTS_64 POLYGEMM_SLOTS_32 ", " \
  "%35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, " \
  "%51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define POLYGEMM_SLOTS_96 POLYGEMM_SLOTS_64 ", " \
  "%67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82, " \
  "%83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define POLYGEMM_SLOTS_128 POLYGEMM_SLOTS_96 ", " \
  "%99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, " \
  "%115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130"

#define POLYGEMM_FOUR(i) "+r"(d[i]), "+r"(d[(i) + 1]), "+r"(d[(i) + 2]), "+r"(d[(i) + 3])
#define POLYGEMM_SIXTEEN(i) \
  POLYGEMM_FOUR(i), POLYGEMM_FOUR((i) + 4), POLYGEMM_FOUR((i) + 8), POLYGEMM_FOUR((i) + 12)
#define POLYGEMM_SUMS_32 POLYGEMM_SIXTEEN(0), POLYGEMM_SIXTEEN(16)
#define POLYGEMM_SUMS_64 POLYGEMM_SUMS_32, POLYGEMM_SIXTEEN(32), POLYGEMM_SIXTEEN(48)
#define POLYGEMM_SUMS_96 POLYGEMM_SUMS_64, POLYGEMM_SIXTEEN(64), POLYGEMM_SIXTEEN(80)
#define POLYGEMM_SUMS_128 POLYGEMM_SUMS_96, POLYGEMM_SIXTEEN(96), POLYGEMM_SIXTEEN(112)

// The descriptors and the flag are listed as outputs so that their numbers come first and do not
// depend on the width.
#define POLYGEMM_WGMMA_OF_WIDTH(n, count, types, modifiers)                      \
  if constexpr (Count == (count)) {                                              \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0;\n"                       \
                 "wgmma.mma_async.sync.aligned.m64n" #n types                    \
                 " {" POLYGEMM_SLOTS_##count "}, %0, %1, p" modifiers "; }"      \
                 : "+l"(a), "+l"(b), "+r"(accumulate), POLYGEMM_SUMS_##count);   \
  }
#define POLYGEMM_WGMMA(a_element, b_element, a_axis, b_axis, types, modifiers)               \
  if constexpr (std::is_same_v<Kinds, Operands<Element::a_element, Element::b_element,       \
                                               Major::a_axis, Major::b_axis>>) {             \
    POLYGEMM_WGMMA_OF_WIDTH(64, 32, types, modifiers)                                        \
    POLYGEMM_WGMMA_OF_WIDTH(128, 64, types, modifiers)                                       \
    POLYGEMM_WGMMA_OF_WIDTH(192, 96, types, modifiers)                                       \
    POLYGEMM_WGMMA_OF_WIDTH(256, 128, types, modifiers)                                      \
  } else

/// Starts d = a b, or d += a b, for 64 rows, 2 * Count columns and 32 bytes of K.
template <class Kinds, int Count>
__device__ __forceinline__ void start_product(std::uint32_t (&d)[Count], std::uint64_t a,
                                              std::uint64_t b, std::uint32_t accumulate) {
  static_assert(Count % 32 == 0 && Count <= 128, "no instruction of this width is spelled out");
  POLYGEMM_WGMMA(f16,  f16,  k,  k,  "k16.f32.f16.f16",   ", 1, 1, 0, 0")
  POLYGEMM_WGMMA(f16,  f16,  k,  mn, "k16.f32.f16.f16",   ", 1, 1, 0, 1")
  POLYGEMM_WGMMA(f16,  f16,  mn, k,  "k16.f32.f16.f16",   ", 1, 1, 1, 0")
  POLYGEMM_WGMMA(f16,  f16,  mn, mn, "k16.f32.f16.f16",   ", 1, 1, 1, 1")
  POLYGEMM_WGMMA(bf16, bf16, k,  k,  "k16.f32.bf16.bf16", ", 1, 1, 0, 0")
  POLYGEMM_WGMMA(bf16, bf16, k,  mn, "k16.f32.bf16.bf16", ", 1, 1, 0, 1")
  POLYGEMM_WGMMA(bf16, bf16, mn, k,  "k16.f32.bf16.bf16", ", 1, 1, 1, 0")
  POLYGEMM_WGMMA(bf16, bf16, mn, mn, "k16.f32.bf16.bf16", ", 1, 1, 1, 1")
  POLYGEMM_WGMMA(tf32, tf32, k,  k,  "k8.f32.tf32.tf32",  ", 1, 1")
  POLYGEMM_WGMMA(e4m3, e4m3, k,  k,  "k32.f32.e4m3.e4m3", ", 1, 1")
  POLYGEMM_WGMMA(e4m3, e5m2, k,  k,  "k32.f32.e4m3.e5m2", ", 1, 1")
  POLYGEMM_WGMMA(e5m2, e4m3, k,  k,  "k32.f32.e5m2.e4m3", ", 1, 1")
  POLYGEMM_WGMMA(e5m2, e5m2, k,  k,  "k32.f32.e5m2.e5m2", ", 1, 1")
  POLYGEMM_WGMMA(i8,   i8,   k,  k,  "k32.s32.s8.s8",     "")
  POLYGEMM_WGMMA(i8,   u8,   k,  k,  "k32.s32.s8.u8",     "")
  POLYGEMM_WGMMA(u8,   i8,   k,  k,  "k32.s32.u8.s8",     "")
  POLYGEMM_WGMMA(u8,   u8,   k,  k,  "k32.s32.u8.u8",     "")
  { static_assert(Count < 0, "wgmma has no form for these operands"); }
}

// The positions follow the accumulators among the operands, so their number depends on the width.
#define POLYGEMM_WGMMA_SP_OF_WIDTH(n, count, slots, types, modifiers)                     \
  if constexpr (Count == (count)) {                                                       \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %2, 0;\n"                                \
                 "wgmma.mma_async.sp.sync.aligned.m64n" #n types                          \
                 " {" POLYGEMM_SLOTS_##count "}, %0, %1, " slots ", p" modifiers "; }"    \
                 : "+l"(a), "+l"(b), "+r"(accumulate), POLYGEMM_SUMS_##count              \
                 : "r"(positions), "n"(Selector));                                        \
  }
#define POLYGEMM_WGMMA_SP(a_element, b_element, b_axis, types, modifiers)                 \
  if constexpr (std::is_same_v<Kinds, Operands<Element::a_element, Element::b_element,    \
                                               Major::k, Major::b_axis>>) {               \
    POLYGEMM_WGMMA_SP_OF_WIDTH(128, 64, "%67, %68", types, modifiers)                     \
    POLYGEMM_WGMMA_SP_OF_WIDTH(256, 128, "%131, %132", types, modifiers)                  \
  } else

/// The same for 32 bytes of kept values, and the 64 bytes of B that they multiply.
template <class Kinds, int Selector, int Count>
__device__ __forceinline__ void start_sparse_product(std::uint32_t (&d)[Count], std::uint64_t a,
                                                     std::uint64_t b, std::uint32_t positions,
                                                     std::uint32_t accumulate) {
  static_assert(Count == 64 || Count == 128, "no instruction of this width is spelled out");
  POLYGEMM_WGMMA_SP(f16,  f16,  k,  "k32.f32.f16.f16",   ", 1, 1, 0, 0")
  POLYGEMM_WGMMA_SP(f16,  f16,  mn, "k32.f32.f16.f16",   ", 1, 1, 0, 1")
  POLYGEMM_WGMMA_SP(bf16, bf16, k,  "k32.f32.bf16.bf16", ", 1, 1, 0, 0")
  POLYGEMM_WGMMA_SP(bf16, bf16, mn, "k32.f32.bf16.bf16", ", 1, 1, 0, 1")
  POLYGEMM_WGMMA_SP(e4m3, e4m3, k,  "k64.f32.e4m3.e4m3", ", 1, 1")
  POLYGEMM_WGMMA_SP(e4m3, e5m2, k,  "k64.f32.e4m3.e5m2", ", 1, 1")
  POLYGEMM_WGMMA_SP(e5m2, e4m3, k,  "k64.f32.e5m2.e4m3", ", 1, 1")
  POLYGEMM_WGMMA_SP(e5m2, e5m2, k,  "k64.f32.e5m2.e5m2", ", 1, 1")
  POLYGEMM_WGMMA_SP(i8,   i8,   k,  "k64.s32.s8.s8",     "")
  POLYGEMM_WGMMA_SP(i8,   u8,   k,  "k64.s32.s8.u8",     "")
  POLYGEMM_WGMMA_SP(u8,   i8,   k,  "k64.s32.u8.s8",     "")
  POLYGEMM_WGMMA_SP(u8,   u8,   k,  "k64.s32.u8.u8",     "")
  { static_assert(Count < 0, "wgmma.sp has no form for these operands"); }
}
// clang-format on

__device__ __forceinline__ void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ __forceinline__ void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

template <int StillInFlight>
__device__ __forceinline__ void wait_for_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(StillInFlight) : "memory");
}

/// Stops the compiler from moving uses of the accumulators across the waits above.
template <int Count>
__device__ __forceinline__ void pin(std::uint32_t (&sums)[Count]) {
#pragma unroll
  for (int i = 0; i < Count; ++i) asm volatile("" : "+r"(sums[i])::"memory");
}

/// The wgmma descriptor of a tile in shared memory whose rows are one swizzle of `RowBytes`.
template <int RowBytes = swizzle_bytes>
class Descriptor {
 public:
  __device__ explicit Descriptor(std::uint32_t address)
      : low_((address & 0x3ffff) / 16 | next_box << 16) {}

  __device__ Descriptor operator+(std::uint32_t bytes) const {
    Descriptor moved = *this;
    moved.low_ += bytes / 16;
    return moved;
  }

  __device__ std::uint64_t bits() const { return low_ | next_rows << 32 | swizzle << 62; }

 private:
  static constexpr std::uint32_t next_box = box_bytes / 16;  // Ignored for K-major tiles.
  static constexpr std::uint64_t next_rows = swizzle_rows * RowBytes / 16;
  static constexpr std::uint64_t swizzle = RowBytes == 128 ? 1 : 2;

  std::uint32_t low_;
};

/// How far one instruction moves along K within a tile.
template <Major Axis>
inline constexpr int step_bytes = Axis == Major::k ? instruction_k_bytes : 16 * swizzle_bytes;

}  // namespace polygemm::wgmma
