// Expands a table of kernel families into the kernels that must be compiled: one for each block
// shape and each pair of elements. A family has a `name`, an `instruction`, `elements` and
// `shapes`.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>

#include "backends/common/access.hpp"
#include "backends/common/warp/arguments.hpp"
#include "core/text.hpp"

namespace polygemm::warp {

/// A short list that can live in a constant table.
template <class T>
class FewOf {
 public:
  constexpr FewOf(std::initializer_list<T> items) : count_(static_cast<int>(items.size())) {
    std::ranges::copy(items, items_.begin());
  }
  [[nodiscard]] constexpr int size() const { return count_; }
  [[nodiscard]] constexpr const T* begin() const { return items_.data(); }
  [[nodiscard]] constexpr const T* end() const { return items_.data() + count_; }

 private:
  std::array<T, 5> items_{};
  int count_;
};

struct Instance {
  int family;
  BlockShape shape;
  core::NativeElement a;
  core::NativeElement b;
  bool starts_row;  ///< Its index is the `variant` of a row, whose other pairs follow it.
};

template <const auto& Families>
constexpr auto instances_of() {
  constexpr std::size_t count = [] {
    int sum = 0;
    for (const auto& f : Families) sum += f.shapes.size() * f.elements.size() * f.elements.size();
    return static_cast<std::size_t>(sum);
  }();
  std::array<Instance, count> all{};
  std::size_t next = 0;
  for (std::size_t family = 0; family < Families.size(); ++family) {
    for (const BlockShape& shape : Families[family].shapes) {
      const std::size_t first = next;
      for (const core::NativeElement& a : Families[family].elements) {
        for (const core::NativeElement& b : Families[family].elements) {
          all[next] = {static_cast<int>(family), shape, a, b, next == first};
          ++next;
        }
      }
    }
  }
  return all;
}

/// The barriers and the first reads of an iteration hide better behind a larger tile.
inline constexpr double cycles_per_iteration = 40;

/// What the rows of all warp-level kernels have in common. `rate` is in operations per processor
/// and cycle.
template <class Family>
core::KernelRow row_of(const Family& family, const Instance& instance, int index, double rate) {
  const BlockShape& shape = instance.shape;
  const int depth = tile_k_bytes * 8 / traits(instance.a.element).storage_bits;
  const double outputs = shape.m * shape.n;
  core::KernelRow row{};
  row.name = core::text(family.name, shape.takes_groups ? "-groups." : ".", shape.m, "x", shape.n);
  row.instruction = family.instruction;
  row.elements = {family.elements.begin(), family.elements.end()};
  row.feed = {.alignment_bytes = common::chunk_bytes};
  row.tile = {shape.m, shape.n, depth};
  row.largest_extent = largest_extent;
  row.cycles_per_k_tile = 2 * outputs * depth / rate + cycles_per_iteration;
  row.cycles_per_epilogue = 2500 + outputs / 8;
  row.cycles_per_f64_epilogue = 2500 + outputs / (instance.a.element == Element::f64 ? 4 : 1);
  row.variant = index;
  row.reduces = is_integer(instance.a.element);
  row.takes_slices = true;
  row.takes_groups = shape.takes_groups;
  return row;
}

/// Changes a finished row where the direct loop, or one for groups, differs from the others.
core::KernelRow fitted_to_its_loop(core::KernelRow row, const BlockShape& shape);

/// What `WarpEpilogue` gives to one lane.
inline core::Finishing finishing_of(const BlockShape& shape, int lanes, int atom_rows,
                                    Element accumulator) {
  const int cols = common::chunk_bytes / size_bytes(accumulator);
  return {atom_rows, lanes * cols * shape.warps_n / shape.n, cols};
}

/// The instance of `kernel` for the step's elements.
template <std::size_t Count>
int instance_for(const std::array<Instance, Count>& instances, const core::KernelRow& kernel,
                 const core::MultiplyStep& step) {
  const auto found =
      std::find_if(instances.begin() + kernel.variant, instances.end(), [&](const Instance& known) {
        return known.a.element == step.a.element && known.b.element == step.b.element;
      });
  return static_cast<int>(found - instances.begin());
}

}  // namespace polygemm::warp
