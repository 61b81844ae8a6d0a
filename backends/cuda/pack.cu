// Pack on the GPU. A reader yields each destination code, by copying or by converting, and one of
// three kernels moves them so that both the loads and the stores of a warp are contiguous.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "backends/common/layout.hpp"
#include "backends/common/quantization.hpp"
#include "backends/cuda/pass.cuh"
#include "backends/cuda/passes.hpp"

namespace polygemm::cuda {
namespace {

using common::offset_of;
using common::Position;

constexpr int vector_bytes = 16;

struct Packing {
  core::PackStep step;
  Pieces pieces;  ///< Along the destination's contiguous axis.
};

template <class T>
__device__ __forceinline__ T source_at(const core::PackStep& step, Position at) {
  return static_cast<const T*>(step.source.values.data)[offset_of(step.source.values, at)];
}

template <class StoredCode>
struct Copy {
  using Code = StoredCode;
  static constexpr int loads_in_flight = 8;
  static __device__ __forceinline__ Code read(const core::PackStep& step, Position at) {
    return source_at<Code>(step, at);
  }
};

/// The conversion instructions round as the shared codec does.
template <class From, class To>
struct RoundInHardware {
  using Code = std::uint16_t;
  static constexpr int loads_in_flight = 8;
  static __device__ __forceinline__ Code read(const core::PackStep& step, Position at) {
    return detail::bit_cast<Code>(To(source_at<From>(step, at)));
  }
};

template <class StoredCode, class From = AnyElement, class To = AnyElement>
struct Convert {
  using Code = StoredCode;
  static constexpr int loads_in_flight = std::is_same_v<From, AnyElement> ? 1 : 4;
  static __device__ __forceinline__ Code read(core::PackStep step, Position at) {
    From::fix(step.source.values.element);
    To::fix(step.rounding);
    To::fix(step.destination.element);
    return static_cast<Code>(common::packed_code(step, at));
  }
};

template <class Code>
__device__ __forceinline__ void write(const core::PackStep& step, Position at, Code code) {
  static_cast<Code*>(step.destination.data)[offset_of(step.destination, at)] = code;
}

/// For a source that is contiguous along the same axis as the destination, or along neither.
template <class Reader>
__global__ void __launch_bounds__(pass_threads, 2)
    straight_kernel(const __grid_constant__ Packing work) {
  constexpr int loads_in_flight = Reader::loads_in_flight;
  wait_for_earlier_kernels();
  work.pieces.for_each([&](const Pieces::Piece& piece) {
    for (int first = lane(); first < piece.length; first += loads_in_flight * lanes) {
      typename Reader::Code codes[loads_in_flight];
#pragma unroll
      for (int i = 0; i < loads_in_flight; ++i) {
        codes[i] = Reader::read(work.step, piece.at(min(first + i * lanes, piece.length - 1)));
      }
#pragma unroll
      for (int i = 0; i < loads_in_flight; ++i) {
        if (first + i * lanes < piece.length)
          write(work.step, piece.at(first + i * lanes), codes[i]);
      }
    }
  });
}

constexpr int square_side = 64;

/// Turns squares of the matrix in shared memory. The pieces' lines are not used as such here.
template <class Reader>
__global__ void __launch_bounds__(pass_threads, 2)
    turning_kernel(const __grid_constant__ Packing work) {
  using Code = typename Reader::Code;
  constexpr int padding = sizeof(Code) >= 4 ? 1 : 4 / sizeof(Code);
  constexpr int rows_at_once = pass_threads / square_side;
  __shared__ Code square[square_side][square_side + padding];
  wait_for_earlier_kernels();
  const Pieces& pieces = work.pieces;
  const std::int64_t bands = common::ceil_div(pieces.lines, square_side);
  const int fast = static_cast<int>(threadIdx.x) % square_side;
  const int slow = static_cast<int>(threadIdx.x) / square_side;
  for (std::int64_t index = blockIdx.x;
       index < work.step.destination.batch * bands * pieces.per_line; index += gridDim.x) {
    const std::int64_t band = index / pieces.per_line;
    const std::int64_t batch = band / bands;
    const std::int64_t first_line = band % bands * square_side;
    const std::int64_t first = index % pieces.per_line * square_side;
    const int height = static_cast<int>(min(pieces.lines - first_line, std::int64_t{square_side}));
    const int width = static_cast<int>(min(pieces.line_length - first, std::int64_t{square_side}));
    const auto at = [&](int line, int offset) {
      return Pieces::Piece{batch, first_line + line, first, width, pieces.down_columns}.at(offset);
    };
#pragma unroll Reader::loads_in_flight
    for (int i = 0; i < square_side / rows_at_once; ++i) {
      const int offset = slow + i * rows_at_once;
      square[fast][offset] =
          Reader::read(work.step, at(min(fast, height - 1), min(offset, width - 1)));
    }
    __syncthreads();
#pragma unroll 4
    for (int line = slow; line < height; line += rows_at_once) {
      if (fast < width) write(work.step, at(line, fast), square[line][fast]);
    }
    __syncthreads();
  }
}

/// The 16 bytes that start `shift` bytes into two neighbouring vectors.
__device__ __forceinline__ uint4 shifted(uint4 low, uint4 high, unsigned shift) {
  std::uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int distance = 2; distance > 0; distance /= 2) {
#pragma unroll
    for (int i = 0; i + distance < 8; ++i) {
      words[i] = (shift & 4 * distance) != 0 ? words[i + distance] : words[i];
    }
  }
  const unsigned bits = shift % 4 * 8;
  return {__funnelshift_r(words[0], words[1], bits), __funnelshift_r(words[1], words[2], bits),
          __funnelshift_r(words[2], words[3], bits), __funnelshift_r(words[3], words[4], bits)};
}

constexpr int vectors_in_flight = 4;
constexpr int realigned_piece_bytes = vectors_in_flight * lanes * vector_bytes;

/// Copies contiguous rows of bytes from any address to aligned rows, a vector at a time. The ends
/// of a row go byte by byte, because the vectors around them reach outside the caller's view.
__global__ void __launch_bounds__(pass_threads, 2)
    realigning_kernel(const __grid_constant__ Packing work) {
  wait_for_earlier_kernels();
  const ConstMatrix& source = work.step.source.values;
  const Matrix& destination = work.step.destination;
  work.pieces.for_each([&](const Pieces::Piece& piece) {
    const auto* from =
        static_cast<const std::uint8_t*>(source.data) + offset_of(source, piece.at(0));
    auto* to = static_cast<std::uint8_t*>(destination.data) + offset_of(destination, piece.at(0));
    const auto shift = static_cast<unsigned>(reinterpret_cast<std::uintptr_t>(from) % vector_bytes);
    const auto* aligned = reinterpret_cast<const uint4*>(from - shift);
    const int begin = piece.first == 0 ? 1 : 0;
    const std::int64_t whole_vectors = (source.cols - piece.first + shift) / vector_bytes - 1;
    const int end =
        max(begin, static_cast<int>(min(whole_vectors, std::int64_t{piece.length / vector_bytes})));

    uint4 low[vectors_in_flight] = {};
    uint4 high[vectors_in_flight] = {};
#pragma unroll
    for (int i = 0; i < vectors_in_flight; ++i) {
      const int vector = lane() + i * lanes;
      if (vector < begin || vector >= end) continue;
      low[i] = aligned[vector];
      high[i] = aligned[vector + 1];
    }
    const int tail = end * vector_bytes + lane();
    const bool in_head = lane() < min(begin * vector_bytes, piece.length);
    const std::uint8_t head_byte = in_head ? from[lane()] : 0;
    const std::uint8_t tail_byte = tail < piece.length ? from[tail] : 0;
#pragma unroll
    for (int i = 0; i < vectors_in_flight; ++i) {
      const int vector = lane() + i * lanes;
      if (vector < begin || vector >= end) continue;
      reinterpret_cast<uint4*>(to)[vector] = shifted(low[i], high[i], shift);
    }
    if (in_head) to[lane()] = head_byte;
    if (tail < piece.length) to[tail] = tail_byte;
  });
}

template <class Void>
BasicMatrix<Void> as_rows_of_bytes(const BasicMatrix<Void>& matrix) {
  const int bytes = size_bytes(matrix.element);
  return {matrix.data,
          Element::u8,
          matrix.rows,
          matrix.cols * bytes,
          matrix.row_stride * bytes,
          1,
          matrix.batch,
          matrix.batch_stride * bytes};
}

bool try_realigning(core::PackStep step, const Stream& stream) {
  if (common::runs_down_columns(step.destination)) {
    step.source.values = transposed(step.source.values);
    step.destination = transposed(step.destination);
  }
  if (step.source.values.col_stride != 1 ||
      !common::has_aligned_rows(step.destination, vector_bytes)) {
    return false;
  }
  step.source.values = as_rows_of_bytes(step.source.values);
  step.destination = as_rows_of_bytes(step.destination);
  const Packing work{step, Pieces(step.destination, false, realigned_piece_bytes)};
  launch_pass(realigning_kernel, work.pieces.blocks(), stream, work);
  return true;
}

template <class Reader>
void pack_with(const core::PackStep& step, const Stream& stream) {
  const bool down_columns = common::runs_down_columns(step.destination);
  if (down_columns == common::runs_down_columns(step.source.values)) {
    const Packing work{step, Pieces(step.destination, down_columns, 32 * lanes)};
    launch_pass(straight_kernel<Reader>, work.pieces.blocks(), stream, work);
  } else {
    const Packing work{step, Pieces(step.destination, down_columns, square_side)};
    const std::int64_t bands = common::ceil_div(work.pieces.lines, square_side);
    launch_pass(turning_kernel<Reader>, step.destination.batch * bands * work.pieces.per_line,
                stream, work);
  }
}

template <template <class...> class Reader>
void pack_by_size(const core::PackStep& step, const Stream& stream) {
  switch (size_bytes(step.destination.element)) {
    case 1: return pack_with<Reader<std::uint8_t>>(step, stream);
    case 2: return pack_with<Reader<std::uint16_t>>(step, stream);
    case 4: return pack_with<Reader<std::uint32_t>>(step, stream);
    default: return pack_with<Reader<std::uint64_t>>(step, stream);
  }
}

struct Shortcut {
  Element from;
  Element to;
  bool takes_scales;
  void (*pack)(const core::PackStep&, const Stream&);
};

template <Element From, Element To, class Code>
constexpr Shortcut folded{From, To, true, pack_with<Convert<Code, Fixed<From>, Fixed<To>>>};

/// The usual conversions. Any other gives the same codes more slowly.
constexpr Shortcut shortcuts[] = {
    {Element::f32, Element::bf16, false, pack_with<RoundInHardware<float, __nv_bfloat16>>},
    {Element::f32, Element::f16, false, pack_with<RoundInHardware<float, __half>>},
    {Element::f64, Element::bf16, false, pack_with<RoundInHardware<double, __nv_bfloat16>>},
    {Element::f64, Element::f16, false, pack_with<RoundInHardware<double, __half>>},
    folded<Element::f32, Element::tf32, std::uint32_t>,
    folded<Element::f64, Element::tf32, std::uint32_t>,
    folded<Element::f32, Element::f16, std::uint16_t>,
    folded<Element::f32, Element::e4m3, std::uint8_t>,
    folded<Element::bf16, Element::e4m3, std::uint8_t>,
    folded<Element::f32, Element::i8, std::uint8_t>,
    folded<Element::bf16, Element::i8, std::uint8_t>,
};

}  // namespace

void pack(const core::PackStep& step, const Stream& stream) {
  if (common::is_copy(step)) {
    if (!try_realigning(step, stream)) pack_by_size<Copy>(step, stream);
    return;
  }
  const bool has_scales = step.source.scales.data != nullptr || step.divisors.data != nullptr;
  for (const Shortcut& shortcut : shortcuts) {
    if (shortcut.from == step.source.values.element && shortcut.to == step.rounding &&
        shortcut.to == step.destination.element && (shortcut.takes_scales || !has_scales)) {
      return shortcut.pack(step, stream);
    }
  }
  pack_by_size<Convert>(step, stream);
}

}  // namespace polygemm::cuda
