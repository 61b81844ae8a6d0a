// Instantiates the Hopper kernels. The build compiles this file once for each POLYGEMM_UNIT.
#include <array>
#include <utility>

#include "backends/cuda/wgmma/kernel.cuh"

namespace polygemm::wgmma {
namespace {

struct Form {
  Family family;
  int tile_n;
  bool is_fused;

  friend bool operator==(const Form&, const Form&) = default;
};

constexpr int widths = tile_widths.size();
constexpr int forms = family_count * widths * 2;

constexpr Form form_at(int index) {
  return {static_cast<Family>(index / (2 * widths)), tile_widths[index / 2 % widths],
          index % 2 == 1};
}

template <int Index>
const void* kernel_if_own() {
  constexpr Form form = form_at(Index);
  if constexpr (static_cast<int>(form.family) % units == POLYGEMM_UNIT &&
                has_tile(form.family, form.tile_n) &&
                (!form.is_fused || fuses_post_ops(form.family) ||
                 reduces(form.family, form.tile_n))) {
    return reinterpret_cast<const void*>(
        gemm_kernel<Config<form.family, form.tile_n, form.is_fused>>);
  } else {
    return nullptr;
  }
}

}  // namespace

template <int Unit>
const void* kernel_in(Family family, int tile_n, bool is_fused) {
  static const auto kernels = []<int... Index>(std::integer_sequence<int, Index...>) {
    return std::array{kernel_if_own<Index>()...};
  }(std::make_integer_sequence<int, forms>());
  int index = 0;
  while (index < forms && form_at(index) != Form{family, tile_n, is_fused}) ++index;
  return kernels.at(index);
}

template const void* kernel_in<POLYGEMM_UNIT>(Family family, int tile_n, bool is_fused);

}  // namespace polygemm::wgmma
