#include "backends/cuda/mma/multiply.hpp"

#include "backends/cuda/mma/table.hpp"
#include "backends/cuda/tensor_map.hpp"

namespace polygemm::mma {
namespace {

Boxes boxes_of(const ConstMatrix& panel, int box_rows) {
  return {cuda::tensor_map(panel, cuda::bits_of(panel.element), box_rows), cuda::is_batched(panel)};
}

}  // namespace

core::Launch bind(const core::KernelRow& kernel, const core::MultiplyStep& step,
                  const cuda::Stream& stream) {
  const int index = warp::instance_for(instances, kernel, step);
  const void* function = nullptr;
  for (const auto find :
       {kernel_of<80>, kernel_of<89>, kernel_of<90>, direct_kernel_of<80>, direct_kernel_of<89>}) {
    if (function == nullptr) function = find(index);
  }
  const warp::BlockShape shape = instances.at(index).shape;
  const Family& family = families.at(instances.at(index).family);
  const int warps = shape.warps();
  const int shared_bytes = family.shared_bytes_of(shape);
  cuda::allow_shared_memory(function, shared_bytes, stream.device);
  return [=, &kernel, copy = family.copy](const core::MultiplyStep& now) {
    warp::for_each_launch(kernel, now, {}, [&](int blocks, const warp::Arguments& arguments) {
      const cuda::Geometry geometry{blocks, warps * lanes, shared_bytes};
      if (copy != Copy::boxes) return cuda::launch(function, geometry, stream, &arguments);
      const BoxArguments with_boxes{arguments, boxes_of(now.a, shape.m / warps),
                                    boxes_of(now.b, shape.n / warps)};
      cuda::launch(function, geometry, stream, &with_boxes);
    });
  };
}

}  // namespace polygemm::mma
