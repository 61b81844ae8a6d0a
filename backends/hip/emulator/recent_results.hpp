// What a block's recent MFMA instructions gave. Where a tile reaches past the edge of its matrix,
// most instructions get the very bits that an earlier one did, and comparing those bits takes a
// small part of the time of adding the products again.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/hip/emulator/instruction.hpp"

namespace polygemm::emulator {

class RecentResults {
 public:
  /// Takes all of its heap blocks now. Otherwise their count, by which the tests find leaks,
  /// would depend on which thread had run which instructions.
  RecentResults();

  /// Has the effect of `instruction.execute(wave)`.
  void execute(const Instruction& instruction, const WaveRegisters& wave);
  void forget();

 private:
  static constexpr int index_bits = 7;

  using Words = std::vector<std::uint64_t>;

  struct Result {
    const Instruction* instruction = nullptr;
    Words inputs;  ///< Every bit that the instruction read.
    Words sums;
  };

  Words inputs_;
  std::array<Result, 1 << index_bits> results_;
};

}  // namespace polygemm::emulator
