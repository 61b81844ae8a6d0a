// The tiles of a grouped GEMM or a pointer batch, for the fitted loop. Only the device knows their
// addresses, and perhaps their sizes. backends/common/group_ranges.hpp says who takes which.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/common/range_tiles.hpp"
#include "backends/common/strided/arguments.hpp"
#include "backends/common/strided/numbers.hpp"
#include "core/steps/portable/complex_terms.hpp"
#include "polygemm/batches.hpp"

namespace polygemm::strided {

/// `E` is complex. All lanes of a warp advance together.
template <Element E>
class ListedTiles {
 public:
  static constexpr bool are_listed = true;

  /// One product of the list. A matrix that has an address of its own has a batch stride of zero.
  struct Product {
    Strides<const std::byte> a;
    Strides<const std::byte> b;
    Output output;
    int rows;
    int cols;
    int depth;
  };

  /// Moves to the block's next tile, and returns false if there is none.
  POLYGEMM_DEVICE bool advance(const Arguments& arguments, Work& work) {
    const auto batch = static_cast<std::uint32_t>(arguments.batch);
    const std::uint32_t blocks = arguments.listing.blocks_per_range;
    turn_ += blocks;
    POLYGEMM_UNROLL_BY(1)
    while (turn_ >= range_.count()) {
      first_ =
          (laps_++ * simt::block_count() + simt::block_index()) / blocks * common::groups_per_range;
      if (first_ >= batch) {
        --laps_;
        return false;
      }
      const auto own = static_cast<int>(first_ + common::RangeTiles::own_group());
      range_ = common::RangeTiles(
          own < arguments.batch ? grid_of(arguments, product_at(arguments, own)).count() : 0);
      turn_ = simt::block_index() % blocks;
    }
    const auto [in_range, tile] = range_.find(turn_);
    const int group = simt::same_in_warp(static_cast<int>(first_ + in_range));
    const Product own = product_at(arguments, group);
    const auto at = grid_of(arguments, own).at(simt::same_in_warp(static_cast<int>(tile)));
    const core::Fit& fit = arguments.fit;
    const int row = static_cast<int>(at.row) * fit.rows;
    const int col = static_cast<int>(at.col) * fit.cols;
    work = {group, row, col, core::lesser(own.rows - row, fit.rows),
            core::lesser(own.cols - col, fit.cols), own.depth, own.a.at(group, row, 0),
            // NOLINTNEXTLINE(readability-suspicious-call-argument): B's rows are D's columns.
            own.b.at(group, col, 0)};
    return true;
  }

  static POLYGEMM_DEVICE Product product_at(const Arguments& arguments, int index) {
    Product own{arguments.a,    arguments.b,    arguments.output,
                arguments.rows, arguments.cols, arguments.depth};
    const core::MatrixLists& lists = arguments.listing.lists;
    Output& output = own.output;
    if (lists.groups != nullptr)
      describe(core::load_global<Group<void>>(lists.groups, index), arguments.listing.c_bytes, own);
    if (lists.a != nullptr) own.a.data = core::load_pointer<const std::byte>(lists.a, index);
    if (lists.b != nullptr) own.b.data = core::load_pointer<const std::byte>(lists.b, index);
    if (lists.d != nullptr) output.d.data = core::load_pointer<std::byte>(lists.d, index);
    own.a.data = simt::as_global(own.a.data);
    own.b.data = simt::as_global(own.b.data);
    output.d.data = simt::as_global(output.d.data);
    if (lists.groups != nullptr || lists.d != nullptr)
      output.c = {output.d.data, 0, output.d.row_stride, output.d.col_stride};
    // A factor of zero hides any NaN in its term.
    apply_factor(arguments.listing.post_ops.alpha, index, output.alpha);
    apply_factor(arguments.listing.post_ops.beta, index, output.beta);
    if (is_zero(output.alpha)) own.depth = 0;
    output.reads_c = !is_zero(output.beta);
    output.is_plain = false;
    return own;
  }

  static POLYGEMM_DEVICE bool has_biases(const Arguments& arguments) {
    const core::FusedPostOps& post_ops = arguments.listing.post_ops;
    return post_ops.row_bias.cols > 0 || post_ops.col_bias.cols > 0;
  }

  /// The sum of both biases at one element of a group's C.
  static POLYGEMM_DEVICE Number<double, 2> bias_at(const Arguments& arguments, int group, int row,
                                                   int col) {
    const core::FusedPostOps& post_ops = arguments.listing.post_ops;
    Number<double, 2> sum{};
    POLYGEMM_UNROLL_BY(1)
    for (int side = 0; side < 2; ++side) {
      const ConstMatrix& bias = side == 0 ? post_ops.row_bias : post_ops.col_bias;
      const int index = side == 0 ? row : col;
      if (bias.cols == 0) continue;
      // A kernel cannot throw, so an element beyond the end of a bias becomes NaN.
      const Scalar own = index < bias.rows ? core::load_number(bias, {group, index, 0})
                                           : Scalar(detail::quiet_nan(), detail::quiet_nan());
      sum = sum + Number<double, 2>{own.real, own.imag};
    }
    return sum;
  }

 private:
  static POLYGEMM_DEVICE core::TileGrid<std::uint32_t> grid_of(const Arguments& arguments,
                                                               const Product& product) {
    const auto rows = static_cast<std::uint32_t>(core::ceil_div(product.rows, arguments.fit.rows));
    return {1, rows, static_cast<std::uint32_t>(core::ceil_div(product.cols, arguments.fit.cols)),
            core::lesser(rows, band_rows)};
  }

  static POLYGEMM_DEVICE bool is_zero(const double (&factor)[2]) {
    return factor[0] == 0 && factor[1] == 0;
  }

  static POLYGEMM_DEVICE void apply_factor(const ConstMatrix& in_memory, int index,
                                           double (&factor)[2]) {
    if (in_memory.cols == 0 || is_zero(factor)) return;
    const Scalar both =
        core::multiply_add({factor[0], factor[1]}, core::load_number(in_memory, {index, 0, 0}), 0);
    factor[0] = both.real;
    factor[1] = both.imag;
  }

  static POLYGEMM_DEVICE int within_limits(std::int64_t extent) {
    return static_cast<int>(core::lesser(core::greater(extent, 0), largest_extent));
  }

  static POLYGEMM_DEVICE void describe(const Group<void>& group, std::int64_t c_bytes,
                                       Product& own) {
    constexpr std::int64_t bytes = size_bytes(E);
    own.a = {static_cast<const std::byte*>(group.a.data), 0, group.a.row_stride * bytes,
             group.a.col_stride * bytes};
    own.b = {static_cast<const std::byte*>(group.b.data), 0, group.b.col_stride * bytes,
             group.b.row_stride * bytes};
    own.output.d = {static_cast<std::byte*>(group.c.data), 0, group.c.row_stride * c_bytes,
                    group.c.col_stride * c_bytes};
    own.rows = within_limits(group.m);
    own.cols = within_limits(group.n);
    // A kernel cannot throw, so a size that is negative or too large makes the result NaN.
    const bool is_sound =
        own.rows == group.m && own.cols == group.n && within_limits(group.k) == group.k;
    own.depth = is_sound ? static_cast<int>(group.k) : 0;
    for (double& part : own.output.alpha)
      part = !is_sound ? detail::quiet_nan() : part == 0 ? 0 : part * group.scale;
  }

  common::RangeTiles range_;
  std::uint64_t turn_ = 0;
  std::uint32_t laps_ = 0;   ///< The ranges that the block has started.
  std::uint32_t first_ = 0;  ///< The first group of the last of them.
};

}  // namespace polygemm::strided
