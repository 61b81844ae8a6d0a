#include "perf/batch_caller.hpp"

#include <type_traits>
#include <vector>

namespace polygemm::perf {
namespace {

template <class Void>
Strided<Void> matrix_of_batch(const BasicMatrix<Void>& batch, std::int64_t index) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
  return {static_cast<Byte*>(batch.data) + index * batch.batch_stride * size_bytes(batch.element),
          batch.row_stride, batch.col_stride};
}

template <class Entry>
verify::Memory list_on(const verify::Machine& machine, const std::vector<Entry>& entries) {
  verify::Memory memory = machine.allocate(entries.size() * sizeof(Entry));
  machine.copy(memory.get(), static_cast<const void*>(entries.data()),
               entries.size() * sizeof(Entry));
  return memory;
}

}  // namespace

BatchCaller::BatchCaller(const verify::Machine& machine, Workload& workload,
                         core::Batching batching)
    : queue_(machine.queue()), batching_(batching) {
  if (batching == core::Batching::strided) return;
  std::vector<Group<void>> groups;
  for (Call call = workload.next(); first_of_copy_.emplace(call.d.data, groups.size()).second;
       call = workload.next()) {
    for (std::int64_t index = 0; index < call.d.batch; ++index) {
      groups.push_back({call.d.rows, call.d.cols, call.a.values.cols,
                        matrix_of_batch(call.a.values, index),
                        matrix_of_batch(call.b.values, index), matrix_of_batch(call.d, index)});
    }
  }
  count_ = groups.size();
  if (batching == core::Batching::groups) {
    lists_ = list_on(machine, groups);
    return;
  }
  std::vector<const void*> pointers(3 * count_);
  for (std::size_t index = 0; index < count_; ++index) {
    pointers[index] = groups[index].a.data;
    pointers[count_ + index] = groups[index].b.data;
    pointers[2 * count_ + index] = groups[index].c.data;
  }
  lists_ = list_on(machine, pointers);
}

template <class Function>
auto BatchCaller::with_arguments(const Call& call, const Options& options,
                                 const Function& function) const {
  if (batching_ == core::Batching::strided)
    return function(queue_, 1, call.a, call.b, call.beta, call.d, options);
  const std::size_t first = first_of_copy_.at(call.d.data);
  if (batching_ == core::Batching::groups) {
    const Groups groups{reinterpret_cast<const Group<void>*>(lists_.get()) + first,
                        call.d.batch,
                        call.a.values.element,
                        call.d.element,
                        {call.d.rows, call.d.cols, call.a.values.cols}};
    return function(queue_, 1, groups, call.beta, options);
  }
  void* const* const pointers = reinterpret_cast<void* const*>(lists_.get()) + first;
  return function(queue_, 1, ConstBatch(pointers, call.a.values),
                  ConstBatch(pointers + count_, call.b.values), call.beta,
                  Batch(pointers + 2 * count_, call.d), options);
}

Plan BatchCaller::plan(const Call& call, const Options& options) const {
  return with_arguments(call, options, [](const auto&... all) { return polygemm::plan(all...); });
}

void BatchCaller::run(const Call& call, const Options& options) const {
  with_arguments(call, options, [](const auto&... all) { gemm(all...); });
}

}  // namespace polygemm::perf
