#include "core/staging.hpp"

#include <cstddef>
#include <vector>

#include "backends/common/layout.hpp"
#include "core/overlap.hpp"
#include "core/validation.hpp"

namespace polygemm::core {
namespace {

template <class Void>
bool stays_in_place(const Placement& placement, const BasicMatrix<Void>& matrix) {
  return matrix.data != nullptr &&
         placement.gpu()->locate(matrix.data).is_reached_by(placement.queue().device);
}

bool travels_whole(const ConstMatrix& matrix) {
  return is_dense(matrix) || size_bytes(matrix.element) == 0;
}

/// Any other matrix is gathered, keeping its finer axis contiguous.
template <class Void>
void lay_out(const Placement& placement, BasicMatrix<Void>& matrix) {
  if (stays_in_place(placement, matrix)) return;
  matrix.data = nullptr;
  if (travels_whole(matrix)) return;
  const bool down_columns = common::runs_down_columns(matrix);
  matrix.row_stride = down_columns ? 1 : matrix.cols;
  matrix.col_stride = down_columns ? matrix.rows : 1;
  matrix.batch_stride = matrix.rows * matrix.cols;
}

std::size_t bytes_of(const ConstMatrix& matrix) {
  return static_cast<std::size_t>(span_bytes(matrix));
}

Matrix laid_over(const ConstMatrix& layout, std::vector<std::byte>& buffer) {
  return {buffer.data(),     layout.element,    layout.rows,  layout.cols,
          layout.row_stride, layout.col_stride, layout.batch, layout.batch_stride};
}

void copy_on_host(const ConstMatrix& from, const Matrix& to, const Queue& queue) {
  ConstMatrix source = real_parts(from);
  Matrix destination = real_parts(to);
  const int bytes = size_bytes(source.element);
  for (int part = 0; part < size_bytes(from.element); part += bytes) {
    systolic_backend().run(PackStep{{source, {}}, {}, source.element, destination}, queue);
    source.data = static_cast<const std::byte*>(source.data) + bytes;
    destination.data = static_cast<std::byte*>(destination.data) + bytes;
  }
}

}  // namespace

Problem staged_layout(const Placement& placement, const Problem& host) {
  Problem device = host;
  for (Operand* operand : {&device.a, &device.b}) {
    for_each_matrix(*operand, [&](ConstMatrix& input) { lay_out(placement, input); });
  }
  if (host.beta != 0) lay_out(placement, device.c);
  lay_out(placement, device.d);
  return device;
}

StagedProblem::StagedProblem(const Placement& placement, const Problem& host)
    : placement_(placement), host_d_(host.d), device_(staged_layout(placement, host)) {
  if (host.alpha != 0) {
    upload(host.a.values, device_.a.values);
    upload(host.b.values, device_.b.values);
    if (host.a.format.scaled()) upload(host.a.scales, device_.a.scales);
    if (host.b.format.scaled()) upload(host.b.scales, device_.b.scales);
    if (host.a.format.tensor_scale) upload(host.a.tensor_scale, device_.a.tensor_scale);
    if (host.b.format.tensor_scale) upload(host.b.tensor_scale, device_.b.tensor_scale);
  }
  if (host.beta != 0) upload(host.c, device_.c);
  if (device_.d.data == nullptr) device_.d.data = allocate(device_.d);
}

void* StagedProblem::allocate(const ConstMatrix& layout) {
  return allocations_.emplace_back(placement_, bytes_of(layout)).data();
}

void StagedProblem::upload(const ConstMatrix& host, ConstMatrix& device) {
  if (device.data != nullptr || is_empty(host)) return;
  void* data = allocate(device);
  device.data = data;
  std::vector<std::byte> gathered(travels_whole(host) ? 0 : bytes_of(device));
  if (!gathered.empty()) copy_on_host(host, laid_over(device, gathered), placement_.queue());
  placement_.stager()->copy(data, gathered.empty() ? host.data : gathered.data(), bytes_of(device),
                            placement_.queue());
}

void StagedProblem::download() const {
  const GpuBackend& gpu = *placement_.stager();
  gpu.wait(placement_.queue());
  if (device_.d.data == host_d_.data) return;
  std::vector<std::byte> gathered(is_dense(host_d_) ? 0 : bytes_of(device_.d));
  gpu.copy(gathered.empty() ? host_d_.data : gathered.data(), device_.d.data, bytes_of(device_.d),
           placement_.queue());
  if (!gathered.empty()) copy_on_host(laid_over(device_.d, gathered), host_d_, placement_.queue());
}

}  // namespace polygemm::core
