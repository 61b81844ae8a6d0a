#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "tests/support/support.hpp"
#include "verify/machine.hpp"

namespace polygemm::test {

/// A fixture for tests that keep constant matrices on a GPU.
class OnGpu : public testing::Test {
 protected:
  void use(std::unique_ptr<verify::Machine> opened) {
    machine = std::move(opened);
    queue = machine->queue();
  }

  template <class T>
  Matrix filled(std::int64_t rows, std::int64_t cols, T value) {
    const std::vector<T> host(rows * cols, value);
    std::byte* data = memory.emplace_back(machine->allocate(host.size() * sizeof(T))).get();
    machine->copy(data, host.data(), host.size() * sizeof(T));
    return row_major(reinterpret_cast<T*>(data), rows, cols);
  }

  [[nodiscard]] std::vector<float> fetch(const Matrix& matrix) const {
    std::vector<float> host(matrix.rows * matrix.cols);
    machine->copy(host.data(), matrix.data, host.size() * sizeof(float));
    return host;
  }

  std::unique_ptr<verify::Machine> machine;
  Queue queue;
  std::vector<verify::Memory> memory;
};

}  // namespace polygemm::test
