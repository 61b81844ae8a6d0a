// The body of each row of `passes`.
#pragma once

#include "backends/common/epilogue.hpp"
#include "backends/common/passes/pack.hpp"
#include "backends/common/passes/scales.hpp"

namespace polygemm::common {

POLYGEMM_DEVICE void combine(const core::CombineStep& step, const Pieces& pieces) {
  for_each_piece(pieces, [&](const Piece& piece) {
    for (int offset = simt::lane(); offset < piece.length; offset += simt::lanes) {
      combine_element(step, piece.at(offset));
    }
  });
}

template <int Index>
struct PassKernel {
  using Arguments = PassArguments;
  static constexpr int threads = pass_threads;
  static constexpr int shared_bytes = shared_bytes_of(passes[Index]);

  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const Pieces& pieces = arguments.pieces;
    if constexpr (kind == Kind::pack_straight) {
      pack_straight<PackReader<Index>>(arguments.pack, pieces);
    } else if constexpr (kind == Kind::pack_turning) {
      pack_turning<PackReader<Index>>(arguments.pack, pieces, shared);
    } else if constexpr (kind == Kind::pack_realigning) {
      pack_realigning(arguments.pack, pieces);
    } else if constexpr (kind == Kind::raise_scales) {
      core::ScaleStep step = arguments.scale;
      step.source.values.element = knows_source ? source : step.source.values.element;
      raise_scales(step, pieces);
    } else if constexpr (kind == Kind::combine) {
      combine(arguments.combine, pieces);
    } else {
      set_scales<kind == Kind::finish_scales>(arguments.scale, pieces);
    }
  }

 private:
  using Kind = Pass::Kind;
  static constexpr Kind kind = passes[Index].kind;
  static constexpr bool knows_source = passes[Index].reader.method == Reader::Method::folded;
  static constexpr Element source = passes[Index].reader.from;
};

}  // namespace polygemm::common
