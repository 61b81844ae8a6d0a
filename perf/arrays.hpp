// Matrices on the host and, in several copies, on a machine.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <vector>

#include "verify/machine.hpp"

namespace polygemm::perf {

/// Names a copy on the machine, or else the host's.
using Copy = std::optional<std::size_t>;

class Array {
 public:
  Array() = default;
  explicit Array(const Matrix& shape)
      : shape_(shape), host_(static_cast<std::size_t>(span_bytes(shape))) {}

  /// Of the host's. Drawing every element would take longer than the benchmark, so they repeat.
  void fill(const std::function<double()>& draw);
  /// Makes the machine's copies like the host's.
  void upload(const verify::Machine& machine, std::size_t copies);
  void download(const verify::Machine& machine);

  [[nodiscard]] Matrix in(Copy copy);
  [[nodiscard]] std::size_t bytes() const { return host_.size(); }

 private:
  Matrix shape_;
  std::vector<std::byte> host_;
  std::vector<verify::Memory> copies_;
};

class OperandArrays {
 public:
  explicit OperandArrays(const MutableOperand& layout)
      : values(layout.values),
        scales(layout.scales),
        tensor_scale(layout.tensor_scale),
        format_(layout.format) {}

  void upload(const verify::Machine& machine, std::size_t copies) {
    for (Array* array : {&values, &scales, &tensor_scale}) array->upload(machine, copies);
  }
  void download(const verify::Machine& machine) {
    for (Array* array : {&values, &scales, &tensor_scale}) array->download(machine);
  }
  [[nodiscard]] MutableOperand in(Copy copy) {
    return {values.in(copy), format_, scales.in(copy), tensor_scale.in(copy)};
  }

  Array values;
  Array scales;
  Array tensor_scale;

 private:
  Format format_;
};

/// Enough that no call finds `bytes` of data still in the cache.
std::size_t copies_beyond_cache(const verify::Machine& machine, std::size_t bytes);

/// Unit normal values, the same in every run.
std::function<double()> normal_values(unsigned seed);

}  // namespace polygemm::perf
