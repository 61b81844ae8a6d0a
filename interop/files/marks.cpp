#include "interop/files/marks.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <regex>

#include "interop/files/conventions.hpp"
#include "interop/files/json_text.hpp"
#include "interop/files/words.hpp"

namespace polygemm::inline files {
namespace {

using nlohmann::json;

enum class Setting : std::uint8_t {
  harmless,    ///< Any value will do.
  choice,      ///< One of the row's values, or a group of further settings.
  groups,      ///< Groups of settings, under names of any kind.
  by_layer,    ///< Groups of settings, each under the name of the layer that it is for.
  algorithms,  ///< Groups whose `name` is one of the row's values. Their other settings are free.
  zero_point,  ///< The row's value if weights have no zero point, and the opposite if they have.
  block,
  group_size,
};

struct KnownSettings {
  Setting kind;
  std::string_view keys;      ///< With blanks between them.
  std::string_view values{};  ///< Likewise, in small letters.
};

constexpr auto known_settings = std::to_array<KnownSettings>({
    // The scheme
    {Setting::choice, "quant_method quantization quantization_format",
     "fp8 mxfp8 mxfp4 modelopt modelopt_fp8 modelopt_fp4 modelopt_mixed compressed-tensors quark "
     "fbgemm_fp8 w8a8_fp8 w8a8_int8 blockwise_int8"},
    {Setting::choice, "quant_algo",
     "fp8 fp8_per_channel_per_token fp8_pb_wo mxfp8 w8a16 w8a8_sq_per_channel nvfp4 nvfp4_awq "
     "w4a16_nvfp4 mxfp4 w4a16_mxfp4 w4a8_mxfp4_fp8 mixed_precision"},
    // The frameworks of safetensors, the layouts of compressed-tensors, and those of ComfyUI.
    // Packed integers may be elsewhere in a model: a layer that has them is refused by its dtype.
    {Setting::choice, "format",
     "pt np tf flax mlx paddle "
     "dense float-quantized int-quantized naive-quantized pack-quantized mixed-precision "
     "nvfp4-pack-quantized mxfp4-pack-quantized mxfp8-quantized "
     "float8_e4m3fn float8_e5m2 int8_tensorwise"},
    {Setting::choice, "fmt", "e4m3 e5m2"},
    {Setting::choice, "scale_fmt scale_format", "float float32 ue8m0 e8m0 e4m3"},
    {Setting::choice, "expert_dtype", "fp8 fp4"},
    {Setting::choice, "type", "float int"},
    {Setting::choice, "dtype", "fp8_e4m3 fp8_e5m2 fp4 int8 float16 bfloat16"},
    {Setting::choice, "strategy qscheme",
     "tensor channel group block tensor_group per_tensor per_channel per_group per_block"},
    {Setting::zero_point, "symmetric", "true"},
    {Setting::zero_point, "has_zero_point", "false"},
    {Setting::choice, "convrot", "false"},
    {Setting::choice, "weight_format", "real_quantized"},
    {Setting::choice, "pack_method", "order reorder"},
    // Quark's algorithms that leave their effect in the stored weights
    {Setting::algorithms, "algo_config", "awq gptq smooth smoothquant autosmoothquant"},
    {Setting::block, "weight_block_size block_structure block_size"},
    {Setting::group_size, "group_size"},
    // How settings nest
    {Setting::choice,
     "quantization_config compression_config _quantization_metadata global_quant_config weight "
     "weights export params sparsity_config"},
    {Setting::groups, "config_groups layer_quant_config layer_type_quant_config"},
    {Setting::by_layer, "layers quantized_layers"},
    // Which layers are quantised, and what their tensors show anyway
    {Setting::harmless,
     "ignore ignored_layers exclude exclude_modules modules_to_not_convert modules_to_convert "
     "targets num_bits actorder pre_quant_scale scale_dtype scale_type zp_dtype ch_axis per_row "
     "num_experts quantization_status sparsity_structure global_sparsity "
     "registry_requires_subclass"},
    // Activations, biases and the cache of attention
    {Setting::harmless,
     "activation_scheme activation_scale_ub input_activations output_activations input_tensors "
     "output_tensors bias softmax_quant_spec kv_cache_scheme kv_cache_quant_algo kv_cache_group "
     "kv_cache_quant_config kv_cache_post_rope kv_cache_quantized_layers kv_cache_schema_version "
     "kv_cache_deployment_supported min_kv_scale"},
    // How the checkpoint was made, and how it is best run
    {Setting::harmless,
     "producer version format_version global_compression_ratio observer observer_cls "
     "observer_kwargs dynamic is_dynamic is_scale_quant round_method scale_calculation_mode "
     "quant_mode target_device dequantize full_precision_matrix_mult orig_dtype "
     "packed_modules_mapping"},
});

bool is_listed(std::string_view list, std::string_view word) {
  return word.find(' ') == std::string_view::npos && !word.empty() &&
         fmt::format(" {} ", list).find(fmt::format(" {} ", word)) != std::string::npos;
}

/// Python writes the numbers that JSON lacks by their names. No setting of ours is such a one.
json parse_settings(const std::string& text) {
  static const std::regex names("Infinity|NaN");
  return json::parse(std::regex_replace(text, names, "0"), nullptr, false);
}

// Settings nest, but no deeper than is_sound_json allows.
// NOLINTBEGIN(misc-no-recursion)
class MarkReader {
 public:
  MarkReader(Archive& archive, const Layer& layer) : archive_(archive), layer_(layer) {}

  Marks read() && {
    read_tensor();
    read_metadata();
    // A user's own file may lie in any folder, so a model's configuration says nothing about it.
    if (!layer_.is_a_models()) return std::move(marks_);
    for (const char* name : {"config.json", "hf_quant_config.json", "quant_config.json",
                             "quantize_config.json", "quantization_config.json"})
      read_configuration(std::filesystem::path(archive_.path()).replace_filename(name));
    return std::move(marks_);
  }

 private:
  void read_tensor() {
    // One tool wrote the whole file, so its mark on any layer tells how all of them are stored.
    for (const std::string& other : archive_.names()) {
      if (other.ends_with(comfy_tensor)) marks_.comfy_mark = fmt::format("the tensor '{}'", other);
    }
    const std::string name = layer_.prefix() + std::string(comfy_tensor);
    if (!archive_.has(name)) return;
    source_ = fmt::format("the tensor '{}'", name);
    marks_.comfy_mark = source_;
    constexpr std::size_t most_bytes = 1 << 16;
    if (bytes_of(archive_.shape_of(name).value_or(Extents{}), 1, name) > most_bytes)
      refuse("what is over 64 KiB");
    const std::vector<std::byte> bytes = archive_.read(name).bytes;
    take_group(parsed({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
  }

  void read_metadata() {
    source_ = "the file's metadata";
    for (const auto& [key, value] : archive_.metadata()) {
      if (key.starts_with(own_metadata_prefix)) continue;
      const bool is_the_weights = key == layer_.weight() || layer_.is_extended_by(key);
      if (!is_the_weights && !may_mark_weights(key)) continue;
      if (key == "_quantization_metadata")
        marks_.comfy_mark = fmt::format("the metadata '{}'", key);
      take(key, value.starts_with('{') ? parsed(value) : json(value));
    }
  }

  void read_configuration(const std::filesystem::path& path) {
    if (std::error_code unknown; !std::filesystem::exists(path, unknown)) return;
    source_ = fmt::format("'{}'", path.string());
    InputFile file(path);
    if (file.size() > most_settings_bytes) refuse("what is over 16 MiB");
    const json whole = parsed(file.read_text(0, file.size(), "the configuration"));
    if (path.filename() != "config.json") {
      marks_.configuration = source_;
      return take_group(whole);
    }
    // That file is mostly about the model's architecture, and has a part for each of its models.
    const auto take_from = [&](const json& part) {
      for (const char* key : {"quantization_config", "compression_config", "quantization"}) {
        if (!part.contains(key) || part[key].empty()) continue;
        marks_.configuration = source_;
        take(key, part[key]);
      }
    };
    take_from(whole);
    for (const json& part : whole) take_from(part);
  }

  [[nodiscard]] json parsed(const std::string& text) const {
    json settings = is_sound_json(text) ? parse_settings(text) : json();
    if (!settings.is_object()) refuse("what is not a JSON object");
    return settings;
  }

  void take_group(const json& group) {
    // The scheme comes first, since an error that names it says the most.
    for (const char* key : {"quant_method", "quant_algo", "format"}) {
      if (group.contains(key)) take(key, group[key]);
    }
    for (const auto& [key, value] : group.items()) {
      if (!is_listed("quant_method quant_algo format", key)) take(key, value);
    }
  }

  void take(const std::string& key, const json& value) {
    if (value.empty()) return;  // As null is too.
    const auto* const known = std::ranges::find_if(
        known_settings, [&](const KnownSettings& row) { return is_listed(row.keys, key); });
    if (known == known_settings.end()) refuse(key, value);
    switch (known->kind) {
      case Setting::harmless: return;
      case Setting::choice: return take_choice(key, value, known->values);
      case Setting::groups:
      case Setting::by_layer:
        if (!value.is_object()) refuse(key, value);
        for (const auto& [name, group] : value.items()) {
          if (known->kind == Setting::groups || covers_the_layer(name))
            take_choice(name, group, {});
        }
        return;
      case Setting::algorithms:
        for (const json& algorithm : value.is_array() ? value : json::array({value}))
          take_choice(key, algorithm.contains("name") ? algorithm["name"] : json(""),
                      known->values);
        return;
      case Setting::zero_point:
        // The layer's own tensor is then checked, and must be all zeros.
        if (value.is_boolean() && has_zero_point()) return;
        return take_choice(key, value, known->values);
      case Setting::block:
        if (!value.is_array() || value.size() != 2) refuse(key, value);
        return marks_.blocks.push_back({size_in(key, value[0]), size_in(key, value[1])});
      case Setting::group_size:
        // Tools write -1 or 0 for a group that is a whole row.
        if (value != -1 && value != 0) marks_.group_sizes.push_back(size_in(key, value));
        return;
    }
  }

  void take_choice(const std::string& key, const json& value, std::string_view choices) {
    if (value.is_object()) return take_group(value);
    if (value.is_array()) {
      for (const json& each : value) take_choice(key, each, choices);
      return;
    }
    const std::string word = value.is_string() ? value.get<std::string>() : value.dump();
    if (!is_listed(choices, in_small_letters(word))) refuse(key, value);
  }

  [[nodiscard]] std::int32_t size_in(const std::string& key, const json& value) const {
    if (!value.is_number_unsigned() || value < 1 || value > 1 << 30) refuse(key, value);
    return value.get<std::int32_t>();
  }

  [[nodiscard]] bool has_zero_point() const {
    return std::ranges::any_of(zero_point_names, [&](std::string_view pattern) {
      const std::string name = layer_.name_of(pattern);
      return !name.empty() && archive_.has(name);
    });
  }

  /// Tools differ in how much they put in front of a layer's name, and may name a group of layers.
  [[nodiscard]] bool covers_the_layer(const std::string& name) const {
    const std::string own = "." + layer_.weight() + ".";
    return own.find("." + name + ".") != std::string::npos ||
           (!layer_.prefix().empty() && (name + ".").ends_with("." + layer_.prefix()));
  }

  [[noreturn]] void refuse(const std::string& key, const json& value) const {
    constexpr std::size_t most_letters = 80;
    refuse(fmt::format("{} = {}", json(key).dump(-1, ' ', true).substr(0, most_letters),
                       value.dump(-1, ' ', true).substr(0, most_letters)));
  }

  [[noreturn]] void refuse(const std::string& what) const {
    bad_input(
        "'{}:{}' is marked with {} in {}, which this release does not understand; dequantise it "
        "with the tool that wrote it",
        archive_.path(), layer_.weight(), what, source_);
  }

  static constexpr std::uint64_t most_settings_bytes = 16 << 20;

  Archive& archive_;
  const Layer& layer_;
  Marks marks_;
  std::string source_;  ///< Of the settings that are being read, for messages.
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Marks read_marks(Archive& archive, const Layer& layer) { return MarkReader(archive, layer).read(); }

}  // namespace polygemm::inline files
