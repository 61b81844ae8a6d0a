#include "backends/hip/emulator/instruction.hpp"

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <utility>

#include "core/text.hpp"
#include "polygemm/detail/scale_codec.hpp"

// Without the processor's own FMA, each term would be a call into the math library.
#ifdef __x86_64__
#define POLYGEMM_WITH_FMA __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define POLYGEMM_WITH_FMA
#endif

namespace polygemm::emulator {
namespace {

constexpr int most_operand_elements = 32 * 64;

template <class Sum>
POLYGEMM_HD Sum flushed(Sum value, Sum least) {
  return std::abs(value) < least ? 0 : value;
}

template <class Sum, int Side, bool Flushes>
POLYGEMM_HD void accumulate(const Sum* a, const Sum* b, int depth, Sum* sums) {
  for (int row = 0; row < Side; ++row) {
    std::array<Sum, Side> line;
    std::copy_n(sums + row * Side, Side, line.begin());
    for (int d = 0; d < depth; ++d) {
      const Sum factor = a[d * Side + row];
#pragma GCC unroll 1
      for (int col = 0; col < Side; ++col) {
        if constexpr (std::is_integral_v<Sum>) {
          line[col] += factor * b[d * Side + col];
        } else if constexpr (Flushes) {
          constexpr Sum least = 0x1p-126;
          line[col] = flushed(flushed(factor * b[d * Side + col], least) + line[col], least);
        } else {
          line[col] = std::fma(factor, b[d * Side + col], line[col]);
        }
      }
    }
    std::ranges::copy(line, sums + row * Side);
  }
}

POLYGEMM_WITH_FMA void multiply(const InstructionRow& row, const float* a, const float* b,
                                float* sums) {
  if (row.flushes) return accumulate<float, 16, true>(a, b, row.depth, sums);
  if (row.side == 16) return accumulate<float, 16, false>(a, b, row.depth, sums);
  accumulate<float, 32, false>(a, b, row.depth, sums);
}
POLYGEMM_WITH_FMA void multiply(const InstructionRow& row, const double* a, const double* b,
                                double* sums) {
  accumulate<double, 16, false>(a, b, row.depth, sums);
}
/// Unsigned, so that sums wrap as the hardware's do.
POLYGEMM_WITH_FMA void multiply(const InstructionRow& row, const std::uint32_t* a,
                                const std::uint32_t* b, std::uint32_t* sums) {
  accumulate<std::uint32_t, 16, false>(a, b, row.depth, sums);
}

/// Each run of depths is summed apart, and its scales have no limit of range.
void multiply_scaled(InstructionRow row, const WaveRegisters& wave, const float* a, const float* b,
                     float* sums) {
  const int side = row.side;
  const int depth = std::exchange(row.depth, depths_per_scale);
  for (int d = 0; d < depth; d += depths_per_scale) {
    std::array<float, most_operand_elements / 2> partial{};
    std::array<double, wave_lanes> b_scales{};
    const auto scale_of = [&](std::uint32_t LaneRegisters::* word, int x) {
      return detail::decode_scale(ScaleEncoding::e8m0,
                                  wave.at(scale_lane(side, x, d)).*word & 0xff);
    };
    multiply(row, a + std::ptrdiff_t{d} * side, b + std::ptrdiff_t{d} * side, partial.data());
    for (int j = 0; j < side; ++j) b_scales[j] = scale_of(&LaneRegisters::b_scale, j);
    for (int i = 0; i < side; ++i) {
      const double a_scale = scale_of(&LaneRegisters::a_scale, i);
      for (int j = 0; j < side; ++j) {
        float& sum = sums[i * side + j];
        sum = static_cast<float>(sum + partial[i * side + j] * a_scale * b_scales[j]);
      }
    }
  }
}

std::vector<float> values_of(Element element, bool flushes) {
  const ElementTraits t = traits(element);
  std::vector<float> values(t.storage_bits > 16 ? 0 : 1 << t.storage_bits);
  for (std::size_t code = 0; code < values.size(); ++code) {
    const double least = flushes ? std::ldexp(1.0, 1 - t.bias) : 0;
    values[code] = static_cast<float>(flushed(detail::decode(element, code), least));
  }
  return values;
}

template <class Code, class Sum, class Decode>
void gather(const WaveRegisters& wave, const void* LaneRegisters::* operand,
            std::span<const std::uint16_t> indices, Sum* matrix, const Decode& decode) {
  const std::size_t slots = indices.size() / wave_lanes;
  const std::uint16_t* index = indices.data();
  for (const LaneRegisters& lane : wave) {
    const auto* codes = static_cast<const Code*>(lane.*operand);
    for (std::size_t slot = 0; slot < slots; ++slot) matrix[*index++] = decode(codes[slot]);
  }
}

template <class Sum>
void read_operand(const WaveRegisters& wave, const void* LaneRegisters::* operand, Element element,
                  std::span<const std::uint16_t> indices, const float* values, Sum* matrix) {
  const auto look_up = [=](auto code) { return values[code]; };
  if constexpr (std::is_integral_v<Sum>) {
    gather<std::int8_t>(wave, operand, indices, matrix, [](int code) { return code; });
  } else if (element == Element::tf32) {
    gather<std::uint32_t>(wave, operand, indices, matrix, [](std::uint32_t code) {
      return detail::bit_cast<float>(code >> 13 << 13);
    });
  } else if (element == Element::e2m1) {
    const std::size_t slots = indices.size() / wave_lanes;
    for (std::size_t index = 0; index < indices.size(); ++index) {
      const auto* bytes = static_cast<const std::uint8_t*>(wave[index / slots].*operand);
      matrix[indices[index]] = look_up(bytes[index % slots / 2] >> index % 2 * 4 & 0xf);
    }
  } else if (size_bytes(element) == 1) {
    gather<std::uint8_t>(wave, operand, indices, matrix, look_up);
  } else if (size_bytes(element) == 2) {
    gather<std::uint16_t>(wave, operand, indices, matrix, look_up);
  } else {
    gather<Sum>(wave, operand, indices, matrix, [](Sum value) { return value; });
  }
}

}  // namespace

std::span<const InstructionRow> instruction_rows() {
  using enum Element;
  static constexpr auto rows = std::to_array<InstructionRow>({
      {"gfx90a", "v_mfma_f64_16x16x4f64", 16, 4, f64, f64},
      {"gfx90a", "v_mfma_f32_16x16x4f32", 16, 4, f32, f32},
      {"gfx90a", "v_mfma_f32_16x16x16f16", 16, 16, f16, f16, true},
      {"gfx90a", "v_mfma_f32_16x16x16bf16_1k", 16, 16, bf16, bf16, true},
      {"gfx90a", "v_mfma_i32_16x16x16i8", 16, 16, i8, i8},
      {"gfx942", "v_mfma_f64_16x16x4_f64", 16, 4, f64, f64},
      {"gfx942", "v_mfma_f32_16x16x4_f32", 16, 4, f32, f32},
      {"gfx942", "v_mfma_f32_16x16x8_xf32", 16, 8, tf32, tf32},
      {"gfx942", "v_mfma_f32_16x16x16_f16", 16, 16, f16, f16},
      {"gfx942", "v_mfma_f32_16x16x16_bf16", 16, 16, bf16, bf16},
      {"gfx942", "v_mfma_f32_32x32x8_bf16", 32, 8, bf16, bf16},
      {"gfx942", "v_mfma_f32_16x16x32_fp8_fp8", 16, 32, e4m3fnuz, e4m3fnuz},
      {"gfx942", "v_mfma_f32_16x16x32_fp8_bf8", 16, 32, e4m3fnuz, e5m2fnuz},
      {"gfx942", "v_mfma_f32_16x16x32_bf8_fp8", 16, 32, e5m2fnuz, e4m3fnuz},
      {"gfx942", "v_mfma_f32_16x16x32_bf8_bf8", 16, 32, e5m2fnuz, e5m2fnuz},
      {"gfx942", "v_mfma_i32_16x16x32_i8", 16, 32, i8, i8},
      {"gfx950", "v_mfma_f64_16x16x4_f64", 16, 4, f64, f64},
      {"gfx950", "v_mfma_f32_16x16x4_f32", 16, 4, f32, f32},
      {"gfx950", "v_mfma_f32_16x16x32_f16", 16, 32, f16, f16},
      {"gfx950", "v_mfma_f32_16x16x32_bf16", 16, 32, bf16, bf16},
      {"gfx950", "v_mfma_f32_16x16x32_fp8_fp8", 16, 32, e4m3, e4m3},
      {"gfx950", "v_mfma_f32_16x16x32_fp8_bf8", 16, 32, e4m3, e5m2},
      {"gfx950", "v_mfma_f32_16x16x32_bf8_fp8", 16, 32, e5m2, e4m3},
      {"gfx950", "v_mfma_f32_16x16x32_bf8_bf8", 16, 32, e5m2, e5m2},
      {"gfx950", "v_mfma_f32_32x32x64_f8f6f4", 32, 64, e4m3, e4m3},
      {"gfx950", "v_mfma_f32_32x32x64_f8f6f4", 32, 64, e4m3, e5m2},
      {"gfx950", "v_mfma_f32_32x32x64_f8f6f4", 32, 64, e5m2, e4m3},
      {"gfx950", "v_mfma_f32_32x32x64_f8f6f4", 32, 64, e5m2, e5m2},
      {"gfx950", "v_mfma_scale_f32_32x32x64_f8f6f4", 32, 64, e4m3, e4m3},
      {"gfx950", "v_mfma_scale_f32_32x32x64_f8f6f4", 32, 64, e4m3, e5m2},
      {"gfx950", "v_mfma_scale_f32_32x32x64_f8f6f4", 32, 64, e5m2, e4m3},
      {"gfx950", "v_mfma_scale_f32_32x32x64_f8f6f4", 32, 64, e5m2, e5m2},
      {"gfx950", "v_mfma_scale_f32_32x32x64_f8f6f4", 32, 64, e2m1, e2m1},
      {"gfx950", "v_mfma_i32_16x16x64_i8", 16, 64, i8, i8},
  });
  return rows;
}

Instruction::Instruction(std::string_view architecture, std::string_view mnemonic, Element a,
                         Element b) {
  const auto rows = instruction_rows();
  const auto row = std::ranges::find_if(rows, [&](const InstructionRow& known) {
    return known.architecture == architecture && known.mnemonic == mnemonic && known.a == a &&
           known.b == b;
  });
  if (row == rows.end()) {
    core::refuse("the emulator knows no ", mnemonic, " on ", architecture, " for ", name(a),
                 " and ", name(b));
  }
  row_ = *row;
  const int side = row_.side;
  const auto index_all = [&](int rows_or_depth, const auto& slot_of) {
    std::vector<std::uint16_t> indices(static_cast<std::size_t>(rows_or_depth) * side);
    const int slots = rows_or_depth * side / wave_lanes;
    for (int index = 0; index < std::ssize(indices); ++index) {
      const LaneSlot place = slot_of(index / side, index % side);
      indices[place.lane * slots + place.slot] = static_cast<std::uint16_t>(index);
    }
    return indices;
  };
  operand_indices_ = index_all(row_.depth, [&](int d, int x) {
    return operand_slot(side, row_.depth, x, d, traits(a).storage_bits);
  });
  sum_indices_ = index_all(
      side, [&](int i, int j) { return sum_slot(side, a == Element::f64 ? 64 : 32, i, j); });
  a_values_ = values_of(a, row_.flushes);
  b_values_ = values_of(b, row_.flushes);
}

template <class Sum, int Side>
void Instruction::execute_as(const WaveRegisters& wave) const {
  constexpr int slots = Side * Side / wave_lanes;
  // Kept between calls, because clearing them each time would cost as much as the product.
  thread_local std::array<std::array<Sum, most_operand_elements>, 2> operands{};
  Sum* const a = operands[0].data();
  Sum* const b = operands[1].data();
  alignas(64) Sum sums[Side * Side] = {};
  read_operand(wave, &LaneRegisters::a, row_.a, operand_indices_, a_values_.data(), a);
  read_operand(wave, &LaneRegisters::b, row_.b, operand_indices_, b_values_.data(), b);
  const auto for_each_sum = [&](const auto& move) {
    const std::uint16_t* index = sum_indices_.data();
    for (const LaneRegisters& lane : wave) {
      for (int slot = 0; slot < slots; ++slot)
        move(static_cast<Sum*>(lane.sums)[slot], sums[*index++]);
    }
  };
  for_each_sum([](Sum own, Sum& sum) { sum = own; });
  if constexpr (Side == 32) {
    if (row_.takes_scales()) multiply_scaled(row_, wave, a, b, sums);
  }
  if (!row_.takes_scales()) multiply(row_, a, b, sums);
  for_each_sum([](Sum& own, Sum sum) { own = sum; });
}

void Instruction::execute(const WaveRegisters& wave) const {
  if (row_.a == Element::f64) return execute_as<double, 16>(wave);
  if (is_integer(row_.a)) return execute_as<std::uint32_t, 16>(wave);
  if (row_.side == 16) return execute_as<float, 16>(wave);
  execute_as<float, 32>(wave);
}

}  // namespace polygemm::emulator
