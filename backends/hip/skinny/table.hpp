// The MFMA kernels for BF16 activations against weights of 4 or 8 bits, which they widen in
// registers.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "backends/hip/wave/table.hpp"

namespace polygemm::skinny::amd {

/// The terms of K between two barriers. They are also the block of an FP32 scale.
inline constexpr int step_depth = 128;
/// A lane gives the instructions a chunk of eight BF16 numbers in each *turn* of a step.
inline constexpr int turn_terms = 8;
inline constexpr int lane_groups = 4;
inline constexpr int step_turns = step_depth / (lane_groups * turn_terms);

struct Shape {
  warp::BlockShape block;
  int steps;  ///< In a tile of K. The loads of so many are in flight.
};

/// The pace of this one is that of the weights' way from memory.
inline constexpr Shape few_rows{{16, 128, 1, 4, 4}, 2};
inline constexpr Shape many_rows{{64, 128, 1, 4, 2}, 1};

/// The first BF16 kernel of an architecture, whose instruction these share.
constexpr int plain_bf16(const wave::Architecture& architecture) {
  const auto* const found = std::ranges::find_if(wave::instances, [&](const warp::Instance& own) {
    return wave::families[own.family].architecture.name == architecture.name &&
           own.a.element == Element::bf16;
  });
  return static_cast<int>(found - wave::instances.begin());
}

struct Gpu {
  int instruction;        ///< An index into `wave::instances`.
  bool flushes = false;   ///< That instruction takes subnormal numbers and products as zeros.
  bool converts = false;  ///< It has instructions that widen OCP's FP4 and FP8.
};

inline constexpr std::array gpus{Gpu{.instruction = plain_bf16(wave::gfx90a), .flushes = true},
                                 Gpu{.instruction = plain_bf16(wave::gfx942)},
                                 Gpu{.instruction = plain_bf16(wave::gfx950), .converts = true}};

// NOLINTNEXTLINE(misc-multiple-inheritance): both are plain rows of a table.
struct Instance : Shape, Gpu {
  const char* weights_name;
  Format weights;

  [[nodiscard]] constexpr const wave::Family& family() const {
    return wave::families[wave::instances[instruction].family];
  }
  [[nodiscard]] constexpr int tile_k() const { return steps * step_depth; }
  /// The matrix instructions of a wave in a tile of K.
  [[nodiscard]] constexpr int products() const {
    const auto [side, depth, cycles] = family().shape;
    return block.m / side * (block.n / side) * (tile_k() / depth) / block.warps();
  }
  [[nodiscard]] constexpr int bits() const { return size_bits(weights.element); }

  /// Scales of one byte are multiplied into the weights. FP32 ones would round them, and so are
  /// applied to the sums of each step instead. Only those may be absent.
  [[nodiscard]] constexpr bool folds() const { return weights.scale != ScaleEncoding::f32; }
  /// Such weights come out with the even terms of each turn before the odd ones.
  [[nodiscard]] constexpr bool looks_up() const {
    return weights.element == Element::e2m1 && !converts;
  }
  /// The cheapest way to widen some elements divides them by two to this power.
  [[nodiscard]] constexpr int lowered_bits() const {
    if (weights.element == Element::i4) return 4;
    return weights.element == Element::e4m3 && !converts && !folds() ? 8 : 0;
  }

  /// Which eight of a step's terms a group of lanes takes in a turn. The groups load neighbouring
  /// chunks of a row of weights, and each chunk lasts for several turns.
  [[nodiscard]] constexpr int eight_of(int turn, int group) const {
    const int per_chunk = core::chunk_bytes / bits();
    return (turn / per_chunk * lane_groups + group) * per_chunk + turn % per_chunk;
  }

  [[nodiscard]] std::string name() const {
    return core::text("skinny.", weights_name, ".", block.m, "x", block.n, ".",
                      family().architecture.name);
  }
};

inline constexpr auto instances = [] {
  struct Named {
    const char* name;
    Format weights;
  };
  constexpr std::array all_weights{Named{"mxfp4", mxfp4},
                                   Named{"nvfp4", nvfp4},
                                   Named{"mxfp8", mxfp8},
                                   Named{"i4", i4.per_block(1, step_depth)},
                                   Named{"i8", i8.per_block(1, step_depth)},
                                   Named{"e4m3", e4m3.per_block(1, step_depth)},
                                   Named{"e5m2", e5m2.per_block(1, step_depth)}};
  constexpr std::array shapes{few_rows, many_rows};
  std::array<Instance, gpus.size() * all_weights.size() * shapes.size()> all{};
  std::size_t count = 0;
  for (const Gpu& gpu : gpus) {
    for (const auto& [name, weights] : all_weights) {
      for (const Shape& shape : shapes) all[count++] = {shape, gpu, name, weights};
    }
  }
  return all;
}();

}  // namespace polygemm::skinny::amd
