// Expands a table of kernel families into the kernels that must be compiled: one for each block
// shape and each pair of elements. A family has a `name`, an `instruction`, `elements` and
// `shapes`.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>

#include "backends/common/warp/arguments.hpp"
#include "core/steps/arithmetic.hpp"
#include "core/steps/portable/access.hpp"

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
  std::array<T, 8> items_{};
  int count_;
};

struct Instance {
  int family;
  BlockShape shape;
  core::NativeElement a;
  core::NativeElement b;
  /// It is the first pair of elements of its shape. Its index is a descriptor's `variant`.
  bool starts_descriptor;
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

/// The instance of a descriptor's `variant` for the step's pair of elements.
template <std::size_t Count>
int instance_for(const std::array<Instance, Count>& instances, int variant,
                 const core::MultiplyStep& step) {
  const auto found =
      std::find_if(instances.begin() + variant, instances.end(), [&](const Instance& known) {
        return known.a.element == step.a.element && known.b.element == step.b.element;
      });
  return static_cast<int>(found - instances.begin());
}

}  // namespace polygemm::warp
