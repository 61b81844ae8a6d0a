// What a call can do to its result before that is stored. docs/epilogues.md has the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "polygemm/number.hpp"

namespace polygemm {

/// Numbers in memory that the call's queue reaches. It owns nothing.
struct ConstVector {
  const void* data = nullptr;
  Element element = Element::f32;
  std::int64_t size = 0;
  std::int64_t stride = 1;
  std::int64_t batch = 1;  ///< One vector serves the whole batch.
  std::int64_t batch_stride = 0;

  ConstVector() = default;

  template <class T>
  constexpr ConstVector(const T* first, std::int64_t count = 1, std::int64_t step = 1)
      : data(first), element(element_of<T>), size(count), stride(step) {}

  /// From a Kokkos view of rank 0 or 1, or of rank 2 for a batch.
  template <class View>
    requires requires(const View& view) { view.data() + view.stride(0); }
  ConstVector(const View& view) : ConstVector(view.data()) {
    constexpr int rank = static_cast<int>(View::rank);
    static_assert(rank <= 2, "a vector is a view of rank 0 or 1, or of rank 2 for a batch");
    if constexpr (rank >= 1) {
      size = static_cast<std::int64_t>(view.extent(rank - 1));
      stride = static_cast<std::int64_t>(view.stride(rank - 1));
    }
    if constexpr (rank == 2) {
      batch = static_cast<std::int64_t>(view.extent(0));
      batch_stride = static_cast<std::int64_t>(view.stride(0));
    }
  }

  /// `count` such vectors, `step` elements apart.
  [[nodiscard]] constexpr ConstVector batched(std::int64_t count, std::int64_t step) const {
    ConstVector all = *this;
    all.batch = count;
    all.batch_stride = step;
    return all;
  }

  friend constexpr bool operator==(const ConstVector&, const ConstVector&) = default;
};

// The values are part of the binary interface: add at the end.
enum class Activation : std::uint8_t {
  none,
  relu,
  gelu,       ///< x times the normal distribution function.
  gelu_tanh,  ///< Its usual approximation by tanh.
  silu,
};

Activation parse_activation(std::string_view spelling);
std::string to_string(Activation activation);

/// D = activation(alpha A B + beta C + biases). All memory is used in the queue's order, so earlier
/// work on the queue may produce it, and each replay of a graph reads it anew.
struct EpilogueOptions {
  std::optional<ConstVector> alpha{};     ///< One number, which multiplies the call's alpha.
  std::optional<ConstVector> beta{};      ///< The same for beta.
  std::optional<ConstVector> row_bias{};  ///< One number for each row of D.
  std::optional<ConstVector> col_bias{};  ///< One for each column.
  Activation activation = Activation::none;
  float* amax = nullptr;  ///< Set to the result's largest magnitude, before it is rounded for D.

  friend constexpr bool operator==(const EpilogueOptions&, const EpilogueOptions&) = default;
};

}  // namespace polygemm
