// The ways in which checkpoints store a quantised weight, one row for each. A weight that follows
// none of them is refused. docs/command-line.md lists them for users.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "polygemm/format.hpp"

namespace polygemm::inline files {

/// The kinds of dtype that conventions tell apart. Each is a bit, so that a row can allow several.
namespace dtypes {
inline constexpr unsigned wide = 1;  ///< Floats of 16 bits or more.
inline constexpr unsigned e4m3 = 2;
inline constexpr unsigned other_fp8 = 4;
inline constexpr unsigned fp8 = e4m3 | other_fp8;
inline constexpr unsigned e8m0 = 8;
inline constexpr unsigned f4 = 16;
inline constexpr unsigned i8 = 32;
inline constexpr unsigned u8 = 64;
inline constexpr unsigned i32 = 128;
}  // namespace dtypes

/// In the names, W stands for the weight's, such as `mlp.up.weight`, and "L." for what is in front
/// of its last word. Only a weight whose last word is `weight` has tensors of the second kind.
struct Convention {
  std::string_view values;
  unsigned value_dtypes;
  std::string_view scales;
  unsigned scale_dtypes;  ///< Scales in `u8` are E8M0, unless the format has others.
  /// Of values that are packed two to a byte, with the first in the low half. Null if each has an
  /// element of its own; the blocks then follow from the shape of the scales.
  const Format* packed_format = nullptr;
  std::string_view tensor_scale{};
  bool tensor_scale_divides = false;
};

// Every block scale multiplies, even one that is called an inverse. The first row that fits is
// used.
// clang-format off
inline constexpr auto conventions = [] {
  constexpr unsigned fp4 = dtypes::u8 | dtypes::f4;
  constexpr unsigned exponents = dtypes::u8 | dtypes::e8m0;
  constexpr unsigned unpacked = dtypes::wide | dtypes::fp8 | dtypes::i8 | dtypes::u8 | dtypes::i32;
  return std::to_array<Convention>({
      // gpt-oss
      {"W_blocks", dtypes::u8, "W_scales", exponents, &mxfp4},
      {"W.blocks", dtypes::u8, "W.scales", exponents, &mxfp4},
      // NVFP4 of ModelOpt, and of compressed-tensors
      {"W",        fp4,        "W_scale",  dtypes::e4m3 | dtypes::u8, &nvfp4, "W_scale_2"},
      {"W_packed", dtypes::u8, "W_scale",  dtypes::e4m3 | dtypes::u8, &nvfp4, "W_global_scale", true},
      // MXFP4 of ModelOpt and Quark, and of compressed-tensors
      {"W",        fp4,        "W_scale",  exponents, &mxfp4},
      {"W_packed", dtypes::u8, "W_scale",  exponents, &mxfp4},
      // The experts of DeepSeek V4, as published and as Transformers renames them
      {"W", fp4 | dtypes::i8, "L.scale",     exponents, &mxfp4},
      {"W", fp4 | dtypes::i8, "W_scale_inv", exponents, &mxfp4},
      // DeepSeek V3, and the other layers of V4
      {"W", unpacked,    "W_scale_inv", dtypes::wide},
      {"W", dtypes::fp8, "W_scale_inv", exponents},
      {"W", dtypes::fp8, "L.scale",     dtypes::wide | exponents},
      // FP8, MXFP8 and INT8 of ModelOpt, compressed-tensors, Quark, FBGEMM and ComfyUI
      {"W", unpacked,                 "W_scale", dtypes::wide},
      {"W", dtypes::fp8 | dtypes::i8, "W_scale", exponents},
      // The earlier FP8 of ComfyUI, and that of Mistral
      {"W", dtypes::fp8 | dtypes::i8, "L.scale_weight",  dtypes::wide},
      {"W", dtypes::fp8,              "L.qscale_weight", dtypes::wide},
  });
}();
// clang-format on

/// These change nothing if they are all zeros, and cannot be applied otherwise.
inline constexpr auto zero_point_names =
    std::to_array<std::string_view>({"W_zero_point", "L.zero_point"});

/// The tensors of a layer that leave its weight's value alone. So does any bias.
inline constexpr auto bystanders = std::to_array<std::string_view>({
    // How the inputs, outputs and bias are quantised
    "input_scale",
    "input_scale_inv",
    "input_scale_ub",
    "input_global_scale",
    "input_zero_point",
    "scale_input",
    "act_scale",
    "activation_scale",
    "activation_scale_ub",
    "qscale_act",
    "output_scale",
    "output_zero_point",
    "bias_scale",
    "bias_zero_point",
    // How attention and its cache are
    "q_scale",
    "k_scale",
    "v_scale",
    "kv_scale",
    "prob_scale",
    "k_zero_point",
    "v_zero_point",
    // DeepSeek V4's table of experts, ComfyUI's flag, and Transformer Engine's training state
    "tid2eid",
    "scaled_fp8",
    "_extra_state",
});

}  // namespace polygemm::inline files
