#include "perf/arrays.hpp"

#include <algorithm>
#include <cstring>
#include <random>

#include "polygemm/quantize.hpp"
#include "verify/exact_number.hpp"

namespace polygemm::perf {

void Array::fill(const std::function<double()>& draw) {
  constexpr std::int64_t prime = 262139;
  const Element element = component_of(shape_.element);
  const int bits = size_bits(element);
  // Eight packed elements always fill whole bytes.
  const std::int64_t period = bits < 8 ? 8 * prime : prime;
  const std::int64_t count = std::min(std::ssize(host_) * 8 / bits, period);
  const Matrix first{host_.data(), element, 1, count, 0, 1};
  for (std::int64_t index = 0; index < count; ++index) verify::write(first, 0, 0, index, draw());
  const auto period_bytes = static_cast<std::size_t>(period * bits / 8);
  for (std::size_t byte = period_bytes; byte < host_.size(); byte += period_bytes) {
    std::memcpy(&host_[byte], host_.data(), std::min(period_bytes, host_.size() - byte));
  }
}

void Array::upload(const verify::Machine& machine, std::size_t copies) {
  for (std::size_t copy = 0; copy < copies && !host_.empty(); ++copy) {
    if (copy == copies_.size()) copies_.push_back(machine.allocate(host_.size()));
    machine.copy(copies_[copy].get(), copy == 0 ? host_.data() : copies_[0].get(), host_.size());
  }
}

void Array::download(const verify::Machine& machine) {
  if (!host_.empty()) machine.copy(host_.data(), copies_[0].get(), host_.size());
}

Matrix Array::in(Copy copy) {
  Matrix matrix = shape_;
  if (!host_.empty()) matrix.data = copy ? copies_[*copy].get() : host_.data();
  return matrix;
}

void OperandArrays::upload(const verify::Machine& machine, std::size_t copies) {
  values.upload(machine, format_.sparse() ? 1 : copies);
  for (Array* array : {&scales, &tensor_scale, &kept_, &positions_}) array->upload(machine, copies);
  for (std::size_t copy = 0; copy < copies && format_.sparse(); ++copy) {
    // Neighbours share their scale, so the codes alone decide which are kept.
    MutableOperand codes = in(copy);
    codes.format = Format{format_.element}.two_of_four();
    codes.scales = codes.tensor_scale = {};
    quantize(machine.queue(), values.in(0), codes);
  }
}

MutableOperand OperandArrays::dense_in(Copy copy) {
  Format dense = format_;
  dense.sparsity = Sparsity::dense;
  return {values.in(copy), dense, scales.in(copy), tensor_scale.in(copy)};
}

MutableOperand OperandArrays::in(Copy copy) {
  if (!copy || !format_.sparse()) return dense_in(copy);
  MutableOperand operand{values.in({}), format_, scales.in(copy), tensor_scale.in(copy),
                         KAxis::along_rows};
  operand.values.data = nullptr;
  operand.compressed = {kept_.in(copy), positions_.in(copy)};
  return operand;
}

std::size_t copies_beyond_cache(const verify::Machine& machine, std::size_t bytes) {
  constexpr std::size_t most_copies = 256;
  return std::min(3 * machine.cache_bytes() / bytes + 2, most_copies);
}

std::function<double()> normal_values(unsigned seed) {
  return [engine = std::mt19937(seed), normal = std::normal_distribution<double>()]() mutable {
    return normal(engine);
  };
}

}  // namespace polygemm::perf
