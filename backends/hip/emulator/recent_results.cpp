#include "backends/hip/emulator/recent_results.hpp"

#include <cstddef>
#include <cstring>
#include <span>

namespace polygemm::emulator {
namespace {

constexpr std::size_t words_for(std::size_t lane_bytes) {
  return lane_bytes * wave_lanes / sizeof(std::uint64_t);
}

/// Calls `move(lane, offset, bytes)` for each lane. A size that the compiler knows takes no call.
template <class Move>
void for_each_lane(const WaveRegisters& wave, std::size_t lane_bytes, const Move& move) {
  const auto with = [&](std::size_t bytes) __attribute__((always_inline)) {
    for (std::size_t lane = 0; lane < wave_lanes; ++lane) move(wave[lane], lane * bytes, bytes);
  };
  switch (lane_bytes) {
    case 4: return with(4);
    case 8: return with(8);
    case 16: return with(16);
    case 32: return with(32);
    case 64: return with(64);
    default: return with(lane_bytes);
  }
}

/// Returns the end of what it wrote.
template <class Address>
std::uint64_t* gather(const WaveRegisters& wave, std::size_t lane_bytes, std::uint64_t* to,
                      const Address& address) {
  auto* const first = reinterpret_cast<std::byte*>(to);
  for_each_lane(wave, lane_bytes,
                [=](const LaneRegisters& lane, std::size_t offset, std::size_t bytes) {
                  std::memcpy(first + offset, address(lane), bytes);
                });
  return to + words_for(lane_bytes);
}

void scatter_sums(const WaveRegisters& wave, std::size_t lane_bytes, const std::uint64_t* from) {
  const auto* const first = reinterpret_cast<const std::byte*>(from);
  for_each_lane(wave, lane_bytes,
                [=](const LaneRegisters& lane, std::size_t offset, std::size_t bytes) {
                  std::memcpy(lane.sums, first + offset, bytes);
                });
}

/// Its high bits are the well mixed ones. A poor value costs only time.
std::uint64_t hash_of(std::span<const std::uint64_t> words) {
  std::uint64_t hash = 0;
  for (std::size_t index = 0; index < words.size(); index += 2)
    hash = 9 * hash + (3 * words[index] + words[index + 1]);
  return (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
}

}  // namespace

RecentResults::RecentResults() {
  inputs_.reserve(1);
  for (Result& result : results_) {
    // A vector that grows later trades its block for another, which leaves the count as it was.
    result.inputs.reserve(1);
    result.sums.reserve(1);
  }
}

void RecentResults::execute(const Instruction& instruction, const WaveRegisters& wave) {
  const auto [a, b, sums, scale, positions] = instruction.lane_bytes();
  const auto sums_of = [](const LaneRegisters& lane) { return lane.sums; };
  inputs_.resize(words_for(a + b + sums + 2 * scale + positions));
  std::uint64_t* to = inputs_.data();
  to = gather(wave, a, to, [](const LaneRegisters& lane) { return lane.a; });
  to = gather(wave, b, to, [](const LaneRegisters& lane) { return lane.b; });
  to = gather(wave, sums, to, sums_of);
  if (scale > 0) {
    to = gather(wave, scale, to, [](const LaneRegisters& lane) { return &lane.a_scale; });
    to = gather(wave, scale, to, [](const LaneRegisters& lane) { return &lane.b_scale; });
  }
  if (positions > 0)
    gather(wave, positions, to, [](const LaneRegisters& lane) { return &lane.positions; });

  Result& result = results_[hash_of(inputs_) >> (64 - index_bits)];
  if (result.instruction == &instruction && result.inputs == inputs_)
    return scatter_sums(wave, sums, result.sums.data());
  instruction.execute(wave);
  result.instruction = &instruction;
  result.inputs.swap(inputs_);
  result.sums.resize(words_for(sums));
  gather(wave, sums, result.sums.data(), sums_of);
}

void RecentResults::forget() {
  for (Result& result : results_) result.instruction = nullptr;
}

}  // namespace polygemm::emulator
