// The GPU's pack. A reader produces each destination code, by copying or by converting, and one of
// three kernels moves the codes so that both the loads and the stores of a warp coalesce. The
// pieces run along the destination's contiguous axis.
#pragma once

#include <cstdint>
#include <type_traits>

#include "backends/common/core_names.hpp"
#include "backends/common/passes/table.hpp"
#include "backends/common/passes/walk.hpp"
#include "backends/common/shifted.hpp"
#include "core/steps/portable/quantization.hpp"

namespace polygemm::common {

/// The reader of entry `Index` of `passes`.
template <int Index>
class PackReader {
  using Method = Reader::Method;
  static constexpr Method method = passes[Index].reader.method;
  static constexpr Element from = passes[Index].reader.from;
  static constexpr Element rounding = passes[Index].reader.rounding;
  static constexpr Element to = passes[Index].reader.to;
  static constexpr core::Recoding recoding = passes[Index].reader.recoding;

 public:
  using Code = CodeOfSize<passes[Index].reader.code_bytes>;
  static constexpr int loads_in_flight = method == Method::convert  ? 1
                                         : method == Method::folded ? 4
                                                                    : 8;

  static POLYGEMM_DEVICE Code read(core::PackStep step, Position at) {
    const ConstMatrix& source = step.source.values;
    if constexpr (method == Method::copy) {
      return load_global<Code>(source.data, offset_of(source, at));
    } else if constexpr (method == Method::instruction) {
      using Wide = std::conditional_t<from == Element::f64, double, float>;
      const Wide value = load_global<Wide>(source.data, offset_of(source, at));
      return to == Element::f16 ? simt::to_f16(value) : simt::to_bf16(value);
    } else {
      // Overwriting run-time values with the constants that they are known to equal lets the
      // compiler fold the shared codec into a few instructions.
      if constexpr (method == Method::folded) {
        step.source.values.element = from;
        step.rounding = rounding;
        step.destination.element = to;
        step.recoding = recoding;
      }
      return static_cast<Code>(packed_code(step, at));
    }
  }

  static POLYGEMM_DEVICE void write(const core::PackStep& step, Position at, Code code) {
    store_global(step.destination.data, offset_of(step.destination, at), code);
  }
};

/// For a source that is contiguous along the same axis as the destination, or along neither.
template <class Codes>
POLYGEMM_DEVICE void pack_straight(const core::PackStep& step, const Pieces& pieces) {
  constexpr int loads = Codes::loads_in_flight;
  for_each_piece(pieces, [&](const Piece& piece) {
    for (int first = simt::lane(); first < piece.length; first += loads * simt::lanes) {
      typename Codes::Code codes[loads];
      POLYGEMM_UNROLL
      for (int i = 0; i < loads; ++i) {
        codes[i] = Codes::read(step, piece.at(lesser(first + i * simt::lanes, piece.length - 1)));
      }
      POLYGEMM_UNROLL
      for (int i = 0; i < loads; ++i) {
        const int offset = first + i * simt::lanes;
        if (offset < piece.length) Codes::write(step, piece.at(offset), codes[i]);
      }
    }
  });
}

/// Transposes squares of the matrix through shared memory, for a source and a destination that are
/// contiguous along different axes.
template <class Codes>
POLYGEMM_DEVICE void pack_turning(const core::PackStep& step, const Pieces& pieces,
                                  simt::Shared square) {
  using Code = typename Codes::Code;
  constexpr int rows_at_once = pass_threads / square_side;
  constexpr int bytes = sizeof(Code);
  constexpr int row_bytes = square_row_bytes(bytes);
  [[maybe_unused]] constexpr int loads = Codes::loads_in_flight;
  const std::int64_t bands = ceil_div(pieces.lines, square_side);
  const int fast = simt::thread_index() % square_side;
  const int slow = simt::thread_index() / square_side;
  for (std::int64_t index = simt::block_index();
       index < step.destination.batch * bands * pieces.per_line; index += simt::block_count()) {
    const std::int64_t band = index / pieces.per_line;
    const std::int64_t batch = band / bands;
    const std::int64_t first_line = band % bands * square_side;
    const std::int64_t first = index % pieces.per_line * square_side;
    const auto height = static_cast<int>(lesser(pieces.lines - first_line, square_side));
    const auto width = static_cast<int>(lesser(pieces.line_length - first, square_side));
    const auto at = [&](int line, int offset) {
      return Piece{batch, first_line + line, first, width, pieces.down_columns}.at(offset);
    };
    POLYGEMM_UNROLL_BY(loads)
    for (int i = 0; i < square_side / rows_at_once; ++i) {
      const int offset = slow + i * rows_at_once;
      square.store(fast * row_bytes + offset * bytes,
                   Codes::read(step, at(lesser(fast, height - 1), lesser(offset, width - 1))));
    }
    simt::barrier();
    POLYGEMM_UNROLL_BY(4)
    for (int line = slow; line < height; line += rows_at_once) {
      const Code code = square.load<Code>(line * row_bytes + fast * bytes);
      if (fast < width) Codes::write(step, at(line, fast), code);
    }
    simt::barrier();
  }
}

/// Copies contiguous rows of bytes from any address to aligned rows, a chunk at a time. The ends of
/// a row go byte by byte, because the chunks around them reach outside the caller's view.
POLYGEMM_DEVICE void pack_realigning(const core::PackStep& step, const Pieces& pieces) {
  const ConstMatrix& source = step.source.values;
  const Matrix& destination = step.destination;
  const int lane = simt::lane();
  for_each_piece(pieces, [&](const Piece& piece) {
    const auto* from =
        static_cast<const std::uint8_t*>(source.data) + offset_of(source, piece.at(0));
    auto* to = static_cast<std::uint8_t*>(destination.data) + offset_of(destination, piece.at(0));
    const auto shift = static_cast<int>(reinterpret_cast<std::uintptr_t>(from) % chunk_bytes);
    const int begin = piece.first == 0 ? 1 : 0;
    const std::int64_t whole_chunks = (source.cols - piece.first + shift) / chunk_bytes - 1;
    const int end =
        greater(begin, static_cast<int>(lesser(whole_chunks, piece.length / chunk_bytes)));

    simt::Chunk low[chunks_in_flight] = {};
    simt::Chunk high[chunks_in_flight] = {};
    POLYGEMM_UNROLL
    for (int i = 0; i < chunks_in_flight; ++i) {
      const int chunk = lane + i * simt::lanes;
      if (chunk < begin || chunk >= end) continue;
      low[i] = load_global<simt::Chunk>(from - shift, chunk);
      high[i] = load_global<simt::Chunk>(from - shift, chunk + 1);
    }
    const int tail = end * chunk_bytes + lane;
    const bool in_head = lane < lesser(begin * chunk_bytes, piece.length);
    const std::uint8_t head_byte = in_head ? load_global<std::uint8_t>(from, lane) : 0;
    const std::uint8_t tail_byte = tail < piece.length ? load_global<std::uint8_t>(from, tail) : 0;
    POLYGEMM_UNROLL
    for (int i = 0; i < chunks_in_flight; ++i) {
      const int chunk = lane + i * simt::lanes;
      if (chunk >= begin && chunk < end) store_global(to, chunk, shifted(low[i], high[i], shift));
    }
    if (in_head) store_global(to, lane, head_byte);
    if (tail < piece.length) store_global(to, tail, tail_byte);
  });
}

}  // namespace polygemm::common
