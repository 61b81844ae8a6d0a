// The table of the kernels for the routines' steps. Every GPU backend compiles each entry, and
// launches it by its index.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "core/steps/routine_steps.hpp"

namespace polygemm::routines {

inline constexpr int block_threads = 256;

struct Entry {
  enum class Kind : std::uint8_t {
    combine,
    product,
    multiply,
    solve,
    cholesky,
    swap_rows,
    panel,
    fold
  };

  Kind kind;
  Element element;

  friend constexpr bool operator==(const Entry&, const Entry&) = default;
};

inline constexpr auto entries = [] {
  constexpr std::array elements{Element::f32, Element::f64, Element::c32, Element::c64};
  std::array<Entry, (static_cast<std::size_t>(Entry::Kind::fold) + 1) * elements.size()> all{};
  for (std::size_t index = 0; index < all.size(); ++index)
    all[index] = {static_cast<Entry::Kind>(index / elements.size()),
                  elements[index % elements.size()]};
  return all;
}();

/// A block combines a square of this side.
inline constexpr int combined_side = 32;

/// The tile of a plain product.
inline constexpr int product_side = 32;

/// A block applies a triangle to so many columns of B.
POLYGEMM_HD constexpr int triangle_cols(Element element) {
  return element == Element::c64 ? 16 : 32;
}

/// A block exchanges the rows of a strip of so many columns.
POLYGEMM_HD constexpr int swapped_cols(Element element) { return element == Element::c64 ? 8 : 16; }

/// One type for every kernel, so that a backend can name and launch them all alike.
class Arguments {
 public:
  template <class Step>
  explicit Arguments(const Step& step) {
    static_assert(sizeof(Step) <= sizeof bytes_ && std::is_trivially_copyable_v<Step>);
    std::memcpy(bytes_, &step, sizeof step);
  }

  template <class Step>
  [[nodiscard]] POLYGEMM_HD const Step& step() const {
    return *reinterpret_cast<const Step*>(bytes_);
  }

 private:
  alignas(std::int64_t) unsigned char bytes_[sizeof(core::RoutineStep)] = {};
};

}  // namespace polygemm::routines
