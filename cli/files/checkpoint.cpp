#include "cli/files/checkpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cli/files/description.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::cli {
namespace {

/// How a tensor's name ends, and how that of its scales then does.
struct Naming {
  std::string_view values;
  std::string_view scales;
};
constexpr auto packed_namings =
    std::to_array<Naming>({{"_blocks", "_scales"}, {".blocks", ".scales"}, {"_packed", "_scale"}});
constexpr std::array companion_suffixes{"_scale",  "_scale_inv", "_scale_2",   "_global_scale",
                                        "_scales", ".scales",    "_zero_point"};
constexpr std::int64_t mx_block_bytes = 16;

std::string without(const std::string& name, std::string_view suffix) {
  return name.substr(0, name.size() - suffix.size());
}

/// The tensor that holds the values of `name`, or nothing.
std::string values_of(const Archive& archive, const std::string& name) {
  if (archive.has(name)) return name;
  for (const Naming& naming : packed_namings) {
    if (const std::string packed = name + std::string(naming.values); archive.has(packed))
      return packed;
  }
  return {};
}

std::string choose_tensor(const Archive& archive, const std::string& name) {
  if (const std::string named = name.empty() ? "" : values_of(archive, name); !named.empty())
    return named;
  std::vector<std::string> names = archive.names();
  std::erase_if(names, [&](const std::string& other) {
    const std::size_t rank = archive.rank_of(other);
    return rank < 2 || rank > (other.ends_with("blocks") ? 4U : 3U) ||
           std::ranges::any_of(companion_suffixes, [&](const char* suffix) {
             return other.ends_with(suffix) && !values_of(archive, without(other, suffix)).empty();
           });
  });
  const std::size_t count = names.size();
  if (name.empty() && count == 1) return names.front();
  constexpr std::size_t most_listed = 6;
  if (count > most_listed) {
    names.resize(most_listed);
    names.emplace_back("...");
  }
  const std::string listing =
      fmt::format("{} matrices{}{}", count, count > 0 ? ": " : "", fmt::join(names, ", "));
  if (name.empty())
    bad_input("name a tensor, as in '{}:NAME'; the file holds {}", archive.path(), listing);
  bad_input("'{}' has no tensor '{}'; it holds {}", archive.path(), name, listing);
}

class Reading {
 public:
  Reading(Archive& archive, const std::string& tensor)
      : archive_(archive), tensor_(tensor), operand_{archive.read(tensor)} {
    if (archive.is_e8m0(tensor))
      bad_input("'{}' holds E8M0 scales; name the tensor that they belong to", label(tensor));
    operand_.name = tensor;
    is_described_ = read_description(archive, tensor).has_value();
    if (is_described_) return;
    for (const Naming& naming : packed_namings) {
      if (!tensor.ends_with(naming.values) || !is_integer(operand_.values.element)) continue;
      operand_.name = without(tensor, naming.values);
      scales_name_ = operand_.name + std::string(naming.scales);
    }
  }

  StoredOperand finish(bool may_lack_scales) && {
    if (has("_zero_point"))
      bad_input("'{}' comes with '{}_zero_point', which this release cannot apply", label(tensor_),
                operand_.name);
    const bool is_packed = !scales_name_.empty();
    if ((is_packed || (tensor_.ends_with(".qweight") && !is_described_)) &&
        operand_.values.element != Element::u8) {
      bad_input("'{}' holds packed integers, which this release cannot read", label(tensor_));
    }
    if (is_packed && tensor_.ends_with("blocks")) join_blocks();
    require_matrix(operand_.values, label(tensor_));
    // Both multiply, despite the second one's name.
    if (has("_scale") && has("_scale_inv"))
      bad_input("'{}' has two tensors of scales; remove one", label(tensor_));
    if (!is_packed) scales_name_ = operand_.name + (has("_scale_inv") ? "_scale_inv" : "_scale");

    const std::optional<Description> description = read_description(archive_, operand_.name);
    const bool has_outer_scale = has("_scale_2") || has("_global_scale");
    if (description) take_description(*description);
    if (description ? description->format.scaled()
                    : is_packed || has_outer_scale || archive_.has(scales_name_)) {
      Tensor scales = read(scales_name_);
      const std::vector<Format> formats = description
                                              ? std::vector{description->format}
                                              : conventional_formats(scales, has_outer_scale);
      take_scales(std::move(scales), formats);
    } else if (description && archive_.has(scales_name_)) {
      bad_input("'{}' is recorded as {}, but has the scales '{}'", label(tensor_),
                to_string(description->format), scales_name_);
    } else if (!description && !may_lack_scales && size_bytes(operand_.values.element) <= 1) {
      require_no_lost_scales();
    }
    if (operand_.format.tensor_scale) {
      take_tensor_scale();
    } else if (has_outer_scale) {
      bad_input("'{}' comes with a second scale for the whole tensor, which only NVFP4 has",
                label(tensor_));
    }
    return std::move(operand_);
  }

 private:
  [[nodiscard]] bool has(const char* suffix) const { return archive_.has(operand_.name + suffix); }
  [[nodiscard]] std::string label(const std::string& name) const {
    return archive_.path() + ":" + name;
  }

  Tensor read(const std::string& name) {
    if (!archive_.has(name))
      bad_input("'{}' needs the scale tensor '{}', which the file lacks", label(tensor_), name);
    return archive_.read(name);
  }

  void join_blocks() {
    Extents& shape = operand_.values.shape;
    if (shape.size() < 3 || shape.back() != mx_block_bytes) {
      bad_input("'{}' is [{}], but blocks of MXFP4 are [..., rows, K/32, 16]", label(tensor_),
                fmt::join(shape, ", "));
    }
    shape.pop_back();
    shape.back() *= mx_block_bytes;
  }

  /// Takes the rows of bytes as rows of `depth` elements.
  void reinterpret(Element element, std::int64_t depth) {
    Tensor& values = operand_.values;
    const std::int64_t padding = row_padding_of(element, depth);
    const bool is_carrier =
        values.element == element ||
        values.element == (element == Element::tf32 ? Element::f32 : Element::u8);
    if (!is_carrier ||
        (depth + padding) * size_bits(element) != values.shape.back() * size_bits(values.element)) {
      bad_input("'{}' has rows of {} {}, which are not the recorded {} {}", label(tensor_),
                values.shape.back(), name(values.element), depth, name(element));
    }
    values.element = element;
    values.shape.back() = depth;
    values.row_padding = padding;
  }

  void take_description(const Description& description) {
    reinterpret(description.format.element, description.depth);
    operand_.format = description.format;
    operand_.rotation = description.rotation;
    if (description.rotation.size > 0) operand_.k_axis = KAxis::along_rows;
    if (description.format.scale == ScaleEncoding::f32 &&
        description.format.block.depth != Block::whole && !has("_scale")) {
      scales_name_ = operand_.name + "_scale_inv";
    }
  }

  /// What such values and scales may be, the most usual first.
  std::vector<Format> conventional_formats(const Tensor& scales, bool has_outer_scale) {
    const Tensor& values = operand_.values;
    const bool has_byte_scales = size_bytes(scales.element) == 1;
    if (values.element == Element::u8 &&
        (has_byte_scales || has_outer_scale || operand_.name != tensor_)) {
      reinterpret(Element::e2m1, 2 * values.shape.back());
    }
    const Format plain{values.element};
    if (plain == e2m1)
      return {(scales.element == Element::e4m3 || has_outer_scale) && !tensor_.ends_with("blocks")
                  ? nvfp4
                  : mxfp4};
    if (has_byte_scales) {
      constexpr ScaleEncoding e8m0 = ScaleEncoding::e8m0;
      return {plain.per_block(1, 32, e8m0), plain.per_block(128, 128, e8m0),
              plain.per_block(1, 128, e8m0)};
    }
    return {plain.per_tensor(), plain.per_row(), plain.per_block(128, 128),
            plain.per_block(1, 128)};
  }

  [[nodiscard]] Extents scales_shape(const Format& format) {
    const Matrix values = operand_.values.matrix();
    const Matrix grid = preferred_layout(format, values.rows, values.cols).scales;
    if (operand_.values.shape.size() == 2) return {grid.rows, grid.cols};
    return {values.batch, grid.rows, grid.cols};
  }

  /// Gives it the extents of one that is `needed`, if it lacks only ones, or serves a whole batch.
  static bool fit(Tensor& tensor, const Extents& needed) {
    Extents shape = tensor.shape;
    const Extents one_matrix(needed.end() - 2, needed.end());
    if (bytes_of(shape, 1, "") == 1) shape = {1, 1};
    if (shape != one_matrix && shape.size() < needed.size()) shape.resize(needed.size(), 1);
    if (shape != needed && shape != one_matrix) return false;
    tensor.shape = shape;
    return true;
  }

  void take_scales(Tensor scales, const std::vector<Format>& formats) {
    const auto accept = [&](const Format& format, KAxis axis) {
      operand_.format = format;
      operand_.k_axis = axis;
      operand_.scales =
          format.scale == ScaleEncoding::f32 ? widened(scales, Element::f32) : std::move(scales);
    };
    std::vector<std::string> expected;
    for (const Format& format : formats) {
      const bool is_misread = archive_.is_e8m0(scales_name_) && format.scale != ScaleEncoding::e8m0;
      const bool is_typed =
          format.scale == ScaleEncoding::f32
              ? size_bytes(scales.element) > 1 && !is_integer(scales.element)
              : scales.element == Element::u8 ||
                    (format.scale == ScaleEncoding::ue4m3 && scales.element == Element::e4m3);
      const Extents needed = scales_shape(format);
      if (is_typed && !is_misread && fit(scales, needed)) return accept(format, KAxis::along_rows);
      expected.push_back(fmt::format("[{}] for {}", fmt::join(needed, ", "), to_string(format)));
      // A matrix that is stored as B has a scale for each column.
      if (is_typed && formats.size() > 1 && format == Format{format.element}.per_row() &&
          scales.shape.size() > 1) {
        Extents by_columns = scales_shape(Format{format.element}.per_tensor());
        by_columns.back() = operand_.values.shape.back();
        if (fit(scales, by_columns)) return accept(format, KAxis::down_columns);
      }
    }
    bad_input("the scale tensor '{}' is [{}] in {}, but values of [{}] need {} of {}",
              label(scales_name_), fmt::join(scales.shape, ", "),
              archive_.is_e8m0(scales_name_) ? "e8m0" : name(scales.element),
              fmt::join(operand_.values.shape, ", "),
              formats.front().scale == ScaleEncoding::f32     ? "floats"
              : formats.front().scale == ScaleEncoding::ue4m3 ? "e4m3"
                                                              : "bytes",
              fmt::join(expected, " or "));
  }

  void take_tensor_scale() {
    if (has("_scale_2") && has("_global_scale"))
      bad_input("'{}' has two tensor scales; remove one", label(tensor_));
    const bool divides = has("_global_scale") || (!has("_scale_2") && operand_.name != tensor_);
    const std::string own = operand_.name + (divides ? "_global_scale" : "_scale_2");
    Tensor scale = read(own);
    if (is_integer(scale.element) || !fit(scale, scales_shape(f32.per_tensor()))) {
      bad_input("the scale tensor '{}' is [{}] in {}, but must hold one float for each matrix",
                label(own), fmt::join(scale.shape, ", "), name(scale.element));
    }
    scale = widened(scale, Element::f32);
    for (std::size_t byte = 0; divides && byte < scale.bytes.size(); byte += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, &scale.bytes[byte], sizeof value);
      value = 1 / value;
      std::memcpy(&scale.bytes[byte], &value, sizeof value);
    }
    operand_.tensor_scale = std::move(scale);
  }

  /// Narrow values may well be plain, but hardly if they are a layer's weight, or stand beside
  /// something like their scales. Sharding can part a weight from those.
  void require_no_lost_scales() const {
    const std::string layer = tensor_.substr(0, tensor_.rfind('.') + 1);
    const char* suffix = operand_.values.element == Element::e4m3 ? "_scale_inv" : "_scale";
    bool is_doubtful = tensor_.ends_with("weight");
    bool is_in_a_layer = tensor_.ends_with(".weight");
    for (const std::string& other : archive_.names()) {
      const bool follows_name =
          other.starts_with(tensor_ + "_") || other.starts_with(tensor_ + ".");
      if (other != tensor_ &&
          (other.starts_with(layer + "scale") ||
           (follows_name && other.find("scale", tensor_.size()) != std::string::npos))) {
        bad_input(
            "'{}' stands beside '{}', which looks like its scales; rename that to '{}_scale' if it "
            "multiplies",
            label(tensor_), other, tensor_);
      }
      if (!other.ends_with("_scale") && !other.ends_with("_scale_inv")) continue;
      is_doubtful = true;
      is_in_a_layer = is_in_a_layer || !layer.empty();
    }
    if (is_in_a_layer) {
      bad_input(
          "'{}' needs the scale tensor '{}{}', which the file lacks; if it has no scales, give "
          "--unscaled",
          label(tensor_), tensor_, suffix);
    }
    if (is_doubtful)
      fmt::print(stderr, "polygemm: warning: there is no '{}{}', so '{}' is used unscaled\n",
                 tensor_, suffix, label(tensor_));
  }

  Archive& archive_;
  std::string tensor_;
  StoredOperand operand_;
  std::string scales_name_;
  bool is_described_ = false;  ///< Under its whole name, whose ending then means nothing.
};

}  // namespace

StoredOperand read_checkpoint(const std::string& path, const std::string& name,
                              bool may_lack_scales) {
  Archive archive(path);
  return Reading(archive, choose_tensor(archive, name)).finish(may_lack_scales);
}

void write_checkpoint(StoredOperand operand, OutputFile& file) {
  const Format& format = operand.format;
  Tensor& values = operand.values;
  const std::int64_t depth = values.shape.back();
  if (format.element == Element::tf32) {
    values.element = Element::f32;
  } else if (!has_common_dtype(format.element)) {
    values.element = Element::u8;
    values.shape.back() = (depth + values.row_padding) * size_bits(format.element) / 8;
  }
  const bool has_f32_blocks =
      format.scale == ScaleEncoding::f32 && format.block.depth != Block::whole;
  Naming naming{"", has_f32_blocks ? "_scale_inv" : "_scale"};
  if (format == mxfp4 && depth % mxfp4.block.depth == 0) {
    naming = packed_namings.front();
    values.shape.back() /= mx_block_bytes;
    values.shape.push_back(mx_block_bytes);
  }
  std::map<std::string, Tensor> tensors;
  tensors.emplace(operand.name + std::string(naming.values), std::move(values));
  if (operand.scales) {
    if (format.scale == ScaleEncoding::ue4m3) operand.scales->element = Element::e4m3;
    tensors.emplace(operand.name + std::string(naming.scales), std::move(*operand.scales));
  }
  if (operand.tensor_scale) {
    operand.tensor_scale->shape.resize(operand.tensor_scale->shape.size() - 2);
    tensors.emplace(operand.name + "_scale_2", std::move(*operand.tensor_scale));
  }
  write_safetensors(tensors, describing(operand.name, {format, depth, operand.rotation}), file);
}

}  // namespace polygemm::cli
