// Instantiates one family's kernels. The build compiles this file once for each POLYGEMM_FAMILY.
#include <cstddef>
#include <utility>

#include "backends/cuda/wgmma/kernel.cuh"

namespace polygemm::wgmma {
namespace {

template <Family F, std::size_t... Row>
const void* find_kernel(int tile_n, std::index_sequence<Row...> /*rows*/) {
  const void* kernel = nullptr;
  const auto consider = [&](int n, void (*candidate)(Arguments)) {
    if (n == tile_n) kernel = reinterpret_cast<const void*>(candidate);
  };
  (consider(tiles[Row].n, gemm_kernel<Config<F, tiles[Row].n>>), ...);
  return kernel;
}

}  // namespace

template <Family F>
const void* kernel_of(int tile_n) {
  return find_kernel<F>(tile_n, std::make_index_sequence<tiles.size()>());
}

template const void* kernel_of<Family::POLYGEMM_FAMILY>(int tile_n);

}  // namespace polygemm::wgmma
