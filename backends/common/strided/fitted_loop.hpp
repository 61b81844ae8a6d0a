// The tiled loop for real or complex elements, whose tile is fitted to each product at run time.
//
// An FP64 matrix instruction takes so many cycles that the address arithmetic around it is nearly
// free. So one kernel can take tiles of any extents, with its warps in any arrangement, and wastes
// less than one instruction's width on an edge. A complex product is four real instructions on the
// same fragments. With 16-bit elements the reads of the fragments set the pace, so there this loop
// is for products that memory limits, and whose rows are not aligned for the faster kernels.
//
// Four warps multiply, and the block's other warps fill a ring of stages for them. The ring runs on
// from tile to tile, so the copies for the next one are in flight during the epilogue of this one.
//
// It can keep to one triangle of D, or read a symmetric A from one (see `core::StoredHalf`).
//
// An *atom* is one instruction with its lane layouts:
//   Real, rows, cols, terms      its accumulators' type, and its shape
//   Value                        only for 16-bit elements: the type of its operands' registers
//   a_count, a_step, a_place     a lane holds `a_count` values of A, `a_step` rows apart, from
//                                `a_place` on; the same for B
//   sum_count, sum_place, sum_offset
//                                its accumulators lie at `sum_place` plus each `sum_offset`
//   multiply                     adds the terms to the accumulators, in ascending order
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "backends/common/strided/batch_tiles.hpp"
#include "backends/common/strided/copies.hpp"
#include "backends/common/strided/finish.hpp"
#include "backends/common/strided/fragments.hpp"
#include "backends/common/strided/half_fragments.hpp"
#include "backends/common/strided/listed_tiles.hpp"
#include "backends/common/strided/tile_loader.hpp"
#include "backends/common/strided/turned_finish.hpp"

namespace polygemm::strided {

/// `First` is `Second`, or its real part.
template <Element First, Element Second, class Atom, core::StridedShape Shape>
class FittedLoop {
  using Real = typename Atom::Real;
  static constexpr int parts = parts_of<Second>;
  static constexpr bool has_halves = size_bytes(Second) == 2;
  static constexpr int most_down = Shape.rows / Atom::rows;
  static constexpr int most_across = Shape.cols / Atom::cols;
  using Sums = Real[most_across][most_down][parts][Atom::sum_count];
  static constexpr bool takes_triangles = core::takes_triangles(Shape, First, Second);
  using Tiles = std::conditional_t<Shape.takes_lists, ListedTiles<Second>,
                                   BatchTiles<takes_spans(Shape, Second), takes_triangles>>;
  using Loader =
      TileLoader<First, Second, Shape.loading_threads, Atom::terms, Tiles, takes_triangles>;
  static constexpr int loading_warps = Shape.loading_threads / simt::lanes;
  template <int Down>
  using AFragments = Fragments<First, Real, Down, Atom::rows, Atom::a_count, Atom::a_step>;
  template <int Across>
  using BFragments = Fragments<Second, Real, Across, Atom::cols, Atom::b_count, Atom::b_step>;
  static_assert(Shape.terms == Atom::terms && Shape.atom_rows == Atom::rows &&
                Shape.atom_cols == Atom::cols);

 public:
  static POLYGEMM_DEVICE void run(const Arguments& arguments, simt::Shared shared) {
    const core::Fit& fit = arguments.fit;
    const int stage_bytes = arguments.stagings[0].tile.bytes + arguments.stagings[1].tile.bytes;
    const int ring_bytes = fit.stages * stage_bytes;
    declare_padding<Shape.threads>(shared, ring_bytes + core::turning_bytes(Shape, Second));
    const int warp = simt::same_in_warp(simt::warp()) - loading_warps;
    if (warp < 0) return Loader::run(arguments, shared);
    int reading = 0;
    Tiles tiles;
    POLYGEMM_UNROLL_BY(1)
    for (Work work{}; tiles.advance(arguments, work);) {
      const Patch patch = patch_of(fit, work, warp);
      const int a_shift = has_halves ? offset_in_chunk(work.a) : 0;
      const int b_start =
          arguments.stagings[0].tile.bytes + (has_halves ? offset_in_chunk(work.b) : 0);
      Sums sums = {};
      POLYGEMM_UNROLL_BY(1)
      for (int left = work.depth; left > 0; left -= fit.terms) {
        simt::barrier();
        multiply<most_down, most_across>(arguments, shared, {reading + a_shift, reading + b_start},
                                         patch, core::lesser(left, fit.terms), sums);
        reading = reading + stage_bytes == ring_bytes ? 0 : reading + stage_bytes;
      }
      if constexpr (has_halves) {
        const int own_bytes = core::turning_bytes(Shape, Second) / core::multiplying_warps;
        TurnedFinish<Second, Atom, Shape>::run(arguments.output, work, patch, sums, shared,
                                               ring_bytes + warp * own_bytes);
      } else if constexpr (Tiles::are_listed) {
        finish_listed(arguments, work, patch, sums);
      } else {
        finish(arguments, work, patch, sums);
      }
    }
  }

 private:
  /// Where the first element of each operand's tile lies in shared memory.
  struct Stage {
    int a;
    int b;
  };

  /// The warps share the atoms of the tile evenly, so one on an edge of D is done sooner.
  static POLYGEMM_DEVICE Patch patch_of(const core::Fit& fit, const Work& work, int warp) {
    static_assert(core::multiplying_warps == 4);
    const int down_log2 = fit.warps_down / 2;
    const auto share = [](int atoms, int own, int warps_log2) {
      const int first = atoms * own >> warps_log2;
      return Place{first, (atoms * (own + 1) >> warps_log2) - first};
    };
    const auto [row, down] =
        share(core::ceil_div(work.rows, Atom::rows), warp & (fit.warps_down - 1), down_log2);
    const auto [col, across] =
        share(core::ceil_div(work.cols, Atom::cols), warp >> down_log2, 2 - down_log2);
    return {row * Atom::rows, col * Atom::cols, down, down > 0 ? across : 0};
  }

  /// Registers cannot be indexed, so each size of a patch has a loop of its own.
  template <int Down, int Across>
  static POLYGEMM_DEVICE void multiply(const Arguments& arguments, simt::Shared shared, Stage stage,
                                       const Patch& patch, int terms, Sums& sums) {
    if constexpr (Across > 0) {
      if (patch.across < Across)
        return multiply<Down, Across - 1>(arguments, shared, stage, patch, terms, sums);
      if constexpr (Down > 1) {
        if (patch.down < Down)
          return multiply<Down - 1, Across>(arguments, shared, stage, patch, terms, sums);
      }
      if constexpr (has_halves) {
        add_halves<Down, Across>(arguments, shared, stage, patch, terms, sums);
      } else {
        add_stage<Down, Across>(arguments, shared, stage, patch, terms, sums);
      }
    }
  }

  template <int Down, int Across>
  static POLYGEMM_DEVICE void add_halves(const Arguments& arguments, simt::Shared shared,
                                         Stage stage, const Patch& patch, int terms, Sums& sums) {
    HalfFragments<First, Atom, Down, Atom::rows, Atom::a_count, Atom::a_step> a(
        shared, arguments.stagings[0].tile, stage.a, patch.row, Atom::a_place());
    HalfFragments<Second, Atom, Across, Atom::cols, Atom::b_count, Atom::b_step> b(
        shared, arguments.stagings[1].tile, stage.b, patch.col, Atom::b_place());
    POLYGEMM_UNROLL_BY(1)
    for (; terms > 0; terms -= Atom::terms) {
      a.read(terms);
      b.read(terms);
      POLYGEMM_UNROLL
      for (int index = 0; index < Down * Across; ++index)
        Atom::multiply(sums[index / Down][index % Down][0], a.values[index % Down],
                       b.values[index / Down]);
    }
  }

  template <int Down, int Across>
  static POLYGEMM_DEVICE void add_stage(const Arguments& arguments, simt::Shared shared,
                                        Stage stage, const Patch& patch, int terms, Sums& sums) {
    const auto& [of_a, of_b] = arguments.stagings;
    AFragments<Down> a(shared, of_a.tile, stage.a, patch.row, Atom::a_place(), false);
    BFragments<Across> b(shared, of_b.tile, stage.b, patch.col, Atom::b_place(),
                         arguments.conjugates_b);
    POLYGEMM_UNROLL
    for (int index = 0; index < Down * parts_of<First>; ++index)
      a.renew(index % Down, index / Down);
    POLYGEMM_UNROLL
    for (int across = 0; across < Across; ++across) b.renew(across);
    POLYGEMM_UNROLL_BY(1)
    do {
      terms -= Atom::terms;
      // The last step reads itself again, which keeps the loop free of branches.
      a.look_ahead(terms > 0 ? Atom::terms : 0);
      b.look_ahead(terms > 0 ? Atom::terms : 0);
      add_products(a, b, sums);
    } while (terms > 0);
  }

  /// Each part of a complex sum takes the terms with A's real part first. Every fragment is renewed
  /// straight after its last use.
  template <int Down, int Across>
  static POLYGEMM_DEVICE void add_products(AFragments<Down>& a, BFragments<Across>& b, Sums& sums) {
    POLYGEMM_UNROLL
    for (int index = 0; index < parts_of<First> * Across * parts * Down; ++index) {
      const int part = index % parts;
      const int down = index / parts % Down;
      const int across = index / (Down * parts) % Across;
      const int a_part = index / (Down * parts * Across);
      Real second[Atom::b_count];
      POLYGEMM_UNROLL
      for (int i = 0; i < Atom::b_count; ++i) {
        const Real value = b.values[across][part ^ a_part][i];
        second[i] = a_part > part ? -value : value;
      }
      Atom::multiply(sums[across][down][part], a.values[down][a_part], second);
      if (part + 1 < parts) continue;
      if (across + 1 == Across) a.renew(down, a_part);
      if (down + 1 == Down && a_part + 1 == parts_of<First>) b.renew(across);
    }
  }

  static POLYGEMM_DEVICE void finish(const Arguments& arguments, const Work& work,
                                     const Patch& patch, Sums& sums) {
    const Output& output = arguments.output;
    const bool has_half = takes_triangles && has_half_of(arguments, core::StoredHalf::Of::output);
    const bool meets_diagonal =
        has_half && work.row < work.col + work.cols && work.col < work.row + work.rows;
    // The usual case gets a copy of the epilogue in which the distances between rows are constants.
    constexpr int bytes = size_bytes(Second);
    if (output.has_plain_columns && !meets_diagonal) {
      return finish(output, work, patch, sums, bytes, bytes,
                    [&](const Output& /*same*/, const auto& own, const auto& destination_of,
                        Place /*first*/) {
                      Finish<Second, Real, false>::store(output, own, destination_of);
                    });
    }
    const core::StoredHalf& half = arguments.fit.half;
    const int side = !has_half ? 0 : half.is_upper ? -1 : 1;
    finish(output, work, patch, sums, output.d.row_stride, output.c.row_stride,
           [&](const Output& /*same*/, const auto& own, const auto& destination_of, Place first) {
             Finish<Second, Real>::store(output, own, [&](int index) {
               const Place offset = Atom::sum_offset(index);
               const int below = first.row + offset.row - first.col - offset.col;
               Destination to = destination_of(index);
               to.is_inside = to.is_inside && side * below >= 0;
               to.is_real = has_half && half.is_hermitian && below == 0;
               return to;
             });
           });
  }

  static POLYGEMM_DEVICE void finish_listed(const Arguments& arguments, const Work& work,
                                            const Patch& patch, Sums& sums) {
    // If the compiler knew the group, it would keep its description through the main loop.
    const int group = simt::anew(work.matrix);
    const Output own_output = Tiles::product_at(arguments, group).output;
    finish(own_output, work, patch, sums, own_output.d.row_stride, own_output.c.row_stride,
           [&](const Output& output, const auto& own, const auto& destination_of, Place first) {
             Finish<Second, Real, true, false>::store(output, own, destination_of, [&](int index) {
               const Place offset = Atom::sum_offset(index);
               // Adding a negative zero changes no number.
               if (!Tiles::has_biases(arguments)) return Number<double, 2>{-0.0, -0.0};
               return Tiles::bias_at(arguments, group, first.row + offset.row,
                                     first.col + offset.col);
             });
           });
  }

  /// `store` takes the lane's sums of one atom, their destinations, and the place of the first.
  template <class Store>
  static POLYGEMM_DEVICE void finish(const Output& output, const Work& work, const Patch& patch,
                                     Sums& sums, std::int64_t d_stride, std::int64_t c_stride,
                                     const Store& store) {
    const int row = patch.row + Atom::sum_place().row;
    const int rows = core::lesser(work.rows, patch.row + patch.down * Atom::rows) - row;
    int col = patch.col + Atom::sum_place().col;
    std::byte* d = output.d.at(work.matrix, work.row + row, work.col + col);
    const std::byte* c = output.c.at(work.matrix, work.row + row, work.col + col);
    // A rolled loop keeps the code short. It takes the first column of atoms each time, and then
    // shifts the others along.
    POLYGEMM_UNROLL_BY(1)
    for (int left = patch.across; left > 0; --left) {
      POLYGEMM_UNROLL
      for (int atom = 0; atom < most_down; ++atom) {
        if (atom >= patch.down) break;
        Number<Real, parts> own[Atom::sum_count];
        POLYGEMM_UNROLL
        for (int index = 0; index < Atom::sum_count * parts; ++index)
          own[index / parts].parts[index % parts] = sums[0][atom][index % parts][index / parts];
        const auto destination_of = [&](int index) {
          const Place offset = Atom::sum_offset(index);
          const int down = atom * Atom::rows + offset.row;
          return Destination{down < rows && col + offset.col < work.cols,
                             d + offset.col * output.d.col_stride + down * d_stride,
                             c + offset.col * output.c.col_stride + down * c_stride};
        };
        store(output, own, destination_of,
              Place{work.row + row + atom * Atom::rows, work.col + col});
      }
      if (left == 1) return;
      col += Atom::cols;
      d += Atom::cols * output.d.col_stride;
      c += Atom::cols * output.c.col_stride;
      constexpr int per_column = most_down * parts * Atom::sum_count;
      POLYGEMM_UNROLL
      for (int index = 0; index < (most_across - 1) * per_column; ++index) {
        const int i = index % Atom::sum_count;
        const int part = index / Atom::sum_count % parts;
        const int down = index / (Atom::sum_count * parts) % most_down;
        sums[index / per_column][down][part][i] = sums[index / per_column + 1][down][part][i];
      }
    }
  }
};

}  // namespace polygemm::strided
