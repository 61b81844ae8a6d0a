// Instantiates the Hopper kernels for lists, and turns a multiply step into their launch.
#include <algorithm>
#include <array>
#include <utility>

#include "backends/cuda/built.hpp"
#include "backends/cuda/tensor_map.hpp"
#include "backends/cuda/wgmma_groups/kernel.cuh"

namespace polygemm::wgmma::listed {
namespace {

/// Unlike a memset, a kernel overlaps its launch with those around it.
__global__ void clear_tickets(std::uint64_t* tickets) {
  cuda::wait_for_earlier_kernels();
  *tickets = 0;
}

const void* function_of(const core::KernelDescriptor& kernel) {
  static const auto functions = []<std::size_t... Index>(std::index_sequence<Index...>) {
    return std::array{reinterpret_cast<const void*>(groups_kernel<families[Index]>)...};
  }(std::make_index_sequence<families.size()>());
  return functions.at(std::ranges::find(families, static_cast<Family>(kernel.variant)) -
                      families.begin());
}

bool are_per_row(const core::ListedScales& scales) { return scales.block.depth == Block::whole; }

ScaleSource block_source(const core::BlockScales& strided, const core::ListedScales& listed) {
  return {strided, are_per_row(listed) ? core::ListedScales{} : listed};
}

ScaleSource row_source(const core::RowScales& strided, const core::ListedScales& listed) {
  return {{strided.data, strided.row_stride, 0, strided.batch_stride, {1, Block::whole}},
          are_per_row(listed) ? listed : core::ListedScales{}};
}

/// The extents only have to be valid, since the kernel replaces them.
CUtensorMap blank_map(Element element, void* anywhere) {
  constexpr int side = 1024;
  return cuda::tensor_map({anywhere, element, side, side, side, 1}, cuda::bits_of(element),
                          box_side);
}

Arguments arguments_of(const core::KernelDescriptor& kernel, const core::MultiplyStep& step) {
  const ConstMatrix& a = step.a;
  const ConstMatrix& b = step.b;
  const core::Epilogue& epilogue = step.epilogue;
  const Matrix& d = epilogue.d;
  const bool has_groups = step.lists.groups != nullptr;
  auto* const scratch = static_cast<CUtensorMap*>(step.scratch);
  return {
      .blank_map = blank_map(a.element, scratch),
      .first = {d.rows,
                d.cols,
                a.cols,
                {a.data, a.row_stride, a.col_stride},
                {b.data, b.col_stride, b.row_stride},
                {d.data, d.row_stride, d.col_stride}},
      .a_batch_stride = a.batch > 1 ? a.batch_stride : 0,
      .b_batch_stride = b.batch > 1 ? b.batch_stride : 0,
      .epilogue = epilogue,
      .lists = step.lists,
      .count = static_cast<std::uint32_t>(d.batch),
      .block_scales = {block_source(step.a_blocks, step.a_listed_scales),
                       block_source(step.b_blocks, step.b_listed_scales)},
      .row_scales = {row_source(epilogue.a_scales, step.a_listed_scales),
                     row_source(epilogue.b_scales, step.b_listed_scales)},
      .post_ops = step.post_ops,
      .predicate = step.predicate,
      .tickets = static_cast<std::uint64_t*>(step.scratch),
      .maps = scratch + 1,
      .cluster_blocks = kernel.tile.cluster_m,
      .band_rows = static_cast<std::uint32_t>(kernel.tile.band_rows),
      .fp8_kinds = 2 * (a.element == Element::e5m2) + (b.element == Element::e5m2),
      .d_element_bytes = size_bytes(d.element),
      .may_transpose = has_groups && step.a_listed_scales.list == nullptr &&
                       step.b_listed_scales.list == nullptr,
  };
}

core::Launch bind(const core::KernelDescriptor& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  const void* const function = function_of(kernel);
  cuda::allow_shared_memory(function, sizeof(Memory));
  const int cluster_blocks = kernel.tile.cluster_m;
  std::int64_t clusters = stream.processors / cluster_blocks;
  if (const Matrix& d = step.epilogue.d; step.lists.groups == nullptr) {
    clusters = std::min(clusters, d.batch * core::ceil_div(d.rows, tile_m) *
                                      core::ceil_div(d.cols, tile_n * cluster_blocks));
  }
  const cuda::Geometry geometry{clusters * cluster_blocks, block_threads, sizeof(Memory),
                                cluster_blocks};
  return [=, &kernel](const core::MultiplyStep& now) {
    if (geometry.blocks == 0) return;
    const Arguments arguments = arguments_of(kernel, now);
    cuda::launch(reinterpret_cast<const void*>(clear_tickets), {1, 1}, stream, &arguments.tickets);
    cuda::launch(function, geometry, stream, &arguments);
  };
}

const cuda::Built<cuda::Binder> binder({"wgmma-groups.", bind});

}  // namespace
}  // namespace polygemm::wgmma::listed
