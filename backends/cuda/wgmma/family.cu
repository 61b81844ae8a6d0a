// Instantiates one family's kernels. The build compiles this file once for each POLYGEMM_FAMILY.
#include <cstddef>
#include <utility>

#include "backends/cuda/wgmma/kernel.cuh"

namespace polygemm::wgmma {
namespace {

template <Family F, int TileN>
const void* kernel_if_any() {
  if constexpr (has_tile(F, TileN)) {
    return reinterpret_cast<const void*>(gemm_kernel<Config<F, TileN>>);
  } else {
    return nullptr;
  }
}

template <Family F, std::size_t... Row>
const void* find_kernel(int tile_n, std::index_sequence<Row...> /*rows*/) {
  const void* kernel = nullptr;
  ((kernel = tiles[Row].n == tile_n ? kernel_if_any<F, tiles[Row].n>() : kernel), ...);
  return kernel;
}

}  // namespace

template <Family F>
const void* kernel_of(int tile_n) {
  return find_kernel<F>(tile_n, std::make_index_sequence<tiles.size()>());
}

template const void* kernel_of<Family::POLYGEMM_FAMILY>(int tile_n);

}  // namespace polygemm::wgmma
