// Runs a kernel's grid on the CPU, as waves of 64 lanes.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "core/steps/multiply.hpp"
#include "polygemm/queue.hpp"

namespace polygemm::emulator {

/// The global memory that a launch may touch: each matrix, from its first byte to its last.
class Bounds {
 public:
  void allow(const ConstMatrix& matrix, bool writes);
  [[nodiscard]] bool allows(const void* address, int bytes, bool writes) const;

 private:
  struct Span {
    std::uintptr_t begin;
    std::uintptr_t end;
    bool writes;
  };

  std::vector<Span> spans_;
};

struct Launch {
  std::string_view architecture;  ///< Decides the banks of LDS.
  int blocks;
  int threads;
  int shared_bytes;
  std::function<void()> body;  ///< Every thread runs this.
};

struct Report {
  std::int64_t lds_instructions = 0;
  std::int64_t conflict_cycles = 0;

  void operator+=(const Report& other) {
    lds_instructions += other.lds_instructions;
    conflict_cycles += other.conflict_cycles;
  }
};

/// Throws if a thread goes out of bounds, reads uninitialised LDS, races in LDS, or leaves its wave
/// behind at an instruction that needs all of it.
Report run(const Launch& launch, const Bounds& bounds, const Queue& queue = {});

}  // namespace polygemm::emulator
