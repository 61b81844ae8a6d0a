// What a checkpoint says about a weight apart from its numbers: in the file's metadata, in a tensor
// of JSON, or in the model's configuration beside it. Schemes that differ in their values can have
// tensors of the same names and shapes, and then only these marks tell them apart.
#pragma once

#include <string>
#include <vector>

#include "interop/files/archive.hpp"
#include "interop/files/layer.hpp"

namespace polygemm::inline files {

/// The tensor of a layer in which ComfyUI keeps JSON.
inline constexpr std::string_view comfy_tensor = "comfy_quant";

struct Marks {
  std::vector<Block> blocks;              ///< Stated for the model's weights.
  std::vector<std::int32_t> group_sizes;  ///< Likewise, but leaving open how many rows a group has.
  std::string configuration;  ///< The file that says that the model is quantised, if one does.
  std::string comfy_mark;     ///< Its name, if the file has one of ComfyUI's.
};

/// Throws, naming it, for a setting that is not known to leave the conventions as they are.
Marks read_marks(Archive& archive, const Layer& layer);

}  // namespace polygemm::inline files
