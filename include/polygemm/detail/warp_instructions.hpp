// The matrix instructions of the GPU that is being compiled for, as `WarpProduct` takes them.
#pragma once

#include <cstdint>

#include "polygemm/detail/codec.hpp"
#include "polygemm/detail/warp_product.hpp"

namespace polygemm::detail {

/// For operands that are both `E`. It never narrows them.
template <Element E>
struct WarpInstruction {
  static constexpr bool exists = false;
};

template <class Layout, class CodeType, class SumType>
struct InstructionOf : Layout {
  static constexpr bool exists = true;
  using Code = CodeType;
  using Sum = SumType;
};

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

template <>
struct WarpInstruction<Element::f64> : InstructionOf<DoubleMmaLayout, double, double> {
  static __device__ void multiply(const LaneSlots<double, 1>& a, const LaneSlots<double, 1>& b,
                                  LaneSlots<double, 2>& sums) {
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sums.slots[0]), "+d"(sums.slots[1])
                 : "d"(a.slots[0]), "d"(b.slots[0]));
  }
};

#define POLYGEMM_HALF_MMA(type)                                                                  \
  template <>                                                                                    \
  struct WarpInstruction<Element::type> : InstructionOf<HalfMmaLayout, std::uint16_t, float> {   \
    static __device__ void multiply(const LaneSlots<Code, 8>& a, const LaneSlots<Code, 4>& b,    \
                                    LaneSlots<float, 4>& sums) {                                 \
      const auto x = bit_cast<LaneSlots<std::uint32_t, 4>>(a);                                   \
      const auto y = bit_cast<LaneSlots<std::uint32_t, 2>>(b);                                   \
      asm volatile(                                                                              \
          "mma.sync.aligned.m16n8k16.row.col.f32." #type "." #type                               \
          ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                 \
          : "+f"(sums.slots[0]), "+f"(sums.slots[1]), "+f"(sums.slots[2]), "+f"(sums.slots[3])   \
          : "r"(x.slots[0]), "r"(x.slots[1]), "r"(x.slots[2]), "r"(x.slots[3]), "r"(y.slots[0]), \
            "r"(y.slots[1]));                                                                    \
    }                                                                                            \
  }
POLYGEMM_HALF_MMA(f16);
POLYGEMM_HALF_MMA(bf16);
#undef POLYGEMM_HALF_MMA

#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)

template <class T>
struct FourRegisters {
  using Type __attribute__((vector_size(4 * sizeof(T)))) = T;
};

#define POLYGEMM_WARP_MFMA(type, builtin, depth, CodeType, Operand, SumType)                   \
  template <>                                                                                  \
  struct WarpInstruction<Element::type>                                                        \
      : InstructionOf<MfmaLayout<depth, SumType>, CodeType, SumType> {                         \
    static __device__ void multiply(const LaneSlots<Code, depth / 4>& a,                       \
                                    const LaneSlots<Code, depth / 4>& b,                       \
                                    LaneSlots<Sum, 4>& sums) {                                 \
      sums = bit_cast<LaneSlots<Sum, 4>>(                                                      \
          __builtin_amdgcn_mfma_##builtin(bit_cast<Operand>(a), bit_cast<Operand>(b),          \
                                          bit_cast<FourRegisters<Sum>::Type>(sums), 0, 0, 0)); \
    }                                                                                          \
  }
POLYGEMM_WARP_MFMA(f64, f64_16x16x4f64, 4, double, double, double);
POLYGEMM_WARP_MFMA(f32, f32_16x16x4f32, 4, float, float, float);
#ifndef __gfx90a__
POLYGEMM_WARP_MFMA(f16, f32_16x16x16f16, 16, std::uint16_t, FourRegisters<_Float16>::Type, float);
POLYGEMM_WARP_MFMA(bf16, f32_16x16x16bf16_1k, 16, std::uint16_t, FourRegisters<short>::Type, float);
#else
/// The 16-bit instructions of gfx90a flush subnormals, so each lane widens its elements to FP32.
template <Element E>
struct WideningInstruction : InstructionOf<MfmaLayout<4, float>, std::uint16_t, float> {
  static __device__ LaneSlots<float, 1> widened(std::uint16_t code) {
    return {{E == Element::f16 ? static_cast<float>(bit_cast<_Float16>(code))
                               : bit_cast<float>(std::uint32_t{code} << 16)}};
  }
  static __device__ void multiply(const LaneSlots<Code, 1>& a, const LaneSlots<Code, 1>& b,
                                  LaneSlots<float, 4>& sums) {
    WarpInstruction<Element::f32>::multiply(widened(a.slots[0]), widened(b.slots[0]), sums);
  }
};
template <>
struct WarpInstruction<Element::f16> : WideningInstruction<Element::f16> {};
template <>
struct WarpInstruction<Element::bf16> : WideningInstruction<Element::bf16> {};
#endif
#undef POLYGEMM_WARP_MFMA

#endif

/// Runs `WarpProduct` on the threads of this block. Returns false, having done nothing, on the
/// host, where the GPU has no instruction for `E`, or if the block is less than a warp.
template <Element E, class A, class B, class Finish>
POLYGEMM_HD bool try_on_matrix_cores([[maybe_unused]] ProductSize size, [[maybe_unused]] const A& a,
                                     [[maybe_unused]] const B& b,
                                     [[maybe_unused]] const Finish& finish) {
#if defined(__CUDA_ARCH__) || defined(__HIP_DEVICE_COMPILE__)
  using Instruction = WarpInstruction<E>;
  if constexpr (Instruction::exists) {
    using Code = typename Instruction::Code;
    const auto threads = static_cast<int>(blockDim.x * blockDim.y);
    // Kokkos would put several teams along the third axis.
    if (blockDim.z == 1 && threads >= Instruction::lanes) {
      WarpProduct<Instruction>::run(
          static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x), threads, size,
          [&](int row, int k) { return detail::bit_cast<Code>(a(row, k)); },
          [&](int col, int k) { return detail::bit_cast<Code>(b(k, col)); }, finish);
      return true;
    }
  }
#endif
  return false;
}

}  // namespace polygemm::detail
