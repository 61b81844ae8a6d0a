#include "interop/files/checkpoint.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "interop/files/conventions.hpp"
#include "interop/files/description.hpp"
#include "interop/files/layer.hpp"
#include "interop/files/marks.hpp"
#include "interop/files/scale_grid.hpp"
#include "interop/files/words.hpp"
#include "polygemm/raw.hpp"

namespace polygemm::inline files {
namespace {

constexpr std::int64_t mx_block_bytes = 16;

/// The weight's name, if `tensor` is the one that a pattern such as `W_scale` gives it.
std::string weight_of(const std::string& tensor, std::string_view pattern) {
  if (!pattern.starts_with('W') || !tensor.ends_with(pattern.substr(1))) return {};
  return tensor.substr(0, tensor.size() + 1 - pattern.size());
}

/// Whether it holds the scales or the zero point of a weight in the file.
bool is_a_companion(const Archive& archive, const std::string& tensor) {
  const auto is_called = [&](std::string_view pattern) {
    const std::string weight =
        pattern.starts_with('W') ? weight_of(tensor, pattern) : Layer(tensor).prefix() + "weight";
    return !weight.empty() && Layer(weight).name_of(pattern) == tensor &&
           !values_of(archive, weight).empty();
  };
  return std::ranges::any_of(zero_point_names, is_called) ||
         std::ranges::any_of(conventions, [&](const Convention& convention) {
           return is_called(convention.scales) || is_called(convention.tensor_scale);
         });
}

std::string choose_tensor(const Archive& archive, const std::string& name) {
  if (const std::string named = name.empty() ? "" : values_of(archive, name); !named.empty())
    return named;
  std::vector<std::string> names = archive.names();
  std::erase_if(names, [&](const std::string& other) {
    const std::size_t rank = archive.rank_of(other);
    return rank < 2 || rank > (other.ends_with("blocks") ? 4U : 3U) ||
           is_a_companion(archive, other);
  });
  if (name.empty() && names.size() == 1) return names.front();
  if (name.empty()) {
    bad_input("name a tensor, as in '{}:NAME'; the file holds {}", archive.path(),
              listing(names, "matrices"));
  }
  bad_input("'{}' has no tensor '{}'; it holds {}", archive.path(), name,
            listing(names, "matrices"));
}

unsigned dtype_of(Element element) {
  switch (element) {
    case Element::e4m3: return dtypes::e4m3;
    case Element::e2m1: return dtypes::f4;
    case Element::i8: return dtypes::i8;
    case Element::u8: return dtypes::u8;
    case Element::i32: return dtypes::i32;
    default: return size_bytes(element) == 1 ? dtypes::other_fp8 : dtypes::wide;
  }
}

/// The name without a suffix such as `_blocks`. That means nothing on floats, nor on a tensor that
/// `quantize` has described under its whole name.
std::string weight_in(const Archive& archive, const std::string& tensor, Element element) {
  if (!is_integer(element) || read_description(archive, tensor)) return tensor;
  for (const Convention& convention : conventions) {
    std::string weight = weight_of(tensor, convention.values);
    if (!weight.empty() && weight != tensor) return weight;
  }
  return tensor;
}

/// The name under which `quantize` writes the scales of values that have no suffix.
std::string_view written_scales(const Format& format) {
  const bool has_f32_blocks =
      format.scale == ScaleEncoding::f32 && format.block.depth != Block::whole;
  return has_f32_blocks ? "W_scale_inv" : "W_scale";
}

class Reading {
 public:
  Reading(Archive& archive, const std::string& tensor)
      : archive_(archive),
        tensor_(tensor),
        operand_{archive.read(tensor)},
        layer_(weight_in(archive, tensor, operand_.values.element)),
        dtype_(dtype_of(operand_.values.element)) {
    if (archive.is_e8m0(tensor))
      bad_input("'{}' holds E8M0 scales; name the tensor that they belong to", label(tensor));
    operand_.name = layer_.weight();
    if (has_suffix() && dtype_ != dtypes::u8)
      bad_input("'{}' holds packed integers, which this release cannot read", label(tensor));
    if (has_suffix() && tensor.ends_with("blocks")) join_blocks();
    require_matrix(operand_.values, label(tensor));
    archive.add_neighbours_of(tensor);
  }

  StoredOperand finish(bool may_lack_scales) && {
    if (const std::optional<Description> description = read_description(archive_, operand_.name)) {
      read_described(*description);
    } else if (const Convention* convention = find_convention()) {
      read_scaled(*convention);
    } else {
      read_plain(may_lack_scales);
    }
    return std::move(operand_);
  }

 private:
  [[nodiscard]] bool has_suffix() const { return tensor_ != layer_.weight(); }
  [[nodiscard]] bool has(std::string_view pattern) const {
    const std::string name = layer_.name_of(pattern);
    return !name.empty() && archive_.has(name);
  }
  [[nodiscard]] std::string label(const std::string& name) const {
    return archive_.path() + ":" + name;
  }

  [[noreturn]] void fail_for_lack_of(std::string_view pattern, const char* remedy = "") const {
    bad_input("'{}' needs the scale tensor '{}', which the file lacks{}", label(tensor_),
              layer_.name_of(pattern), remedy);
  }

  /// Reads a tensor of the layer, which then counts as understood.
  Tensor take(std::string_view pattern) {
    if (!has(pattern)) fail_for_lack_of(pattern);
    return archive_.read(understood_.emplace_back(layer_.name_of(pattern)));
  }

  [[nodiscard]] bool has_scales_of_its_dtype(const Convention& convention) {
    const std::string name = layer_.name_of(convention.scales);
    const Element element = archive_.read(name).element;
    const unsigned dtype = archive_.is_e8m0(name) ? dtypes::e8m0 : dtype_of(element);
    return (convention.scale_dtypes & dtype) != 0 && !is_complex(element);
  }

  /// The first whose tensors are all there, or else the first that has some and lacks the others.
  const Convention* find_convention() {
    const Convention* incomplete = nullptr;
    for (const Convention& convention : conventions) {
      if (layer_.name_of(convention.values) != tensor_ || (convention.value_dtypes & dtype_) == 0)
        continue;
      const bool has_scales = has(convention.scales);
      if (has_scales && !has_scales_of_its_dtype(convention)) continue;
      const bool has_tensor_scale = has(convention.tensor_scale);
      if (has_scales && (has_tensor_scale || convention.tensor_scale.empty())) return &convention;
      if (incomplete == nullptr && (has_scales || has_tensor_scale || has_suffix()))
        incomplete = &convention;
    }
    return incomplete;
  }

  void read_described(const Description& description) {
    const Format& format = description.format;
    reinterpret(format.element, description.depth);
    operand_.format = format;
    operand_.rotation = description.rotation;
    if (description.rotation.size > 0) operand_.k_axis = KAxis::along_rows;
    if (format.scaled()) {
      const auto* const named = std::ranges::find_if(conventions, [&](const Convention& row) {
        return layer_.name_of(row.values) == tensor_;
      });
      const std::string_view pattern =
          has_suffix() || has("W_scale") ? named->scales : written_scales(format);
      scales_name_ = layer_.name_of(pattern);
      take_scales(pattern, {format});
    }
    if (format.tensor_scale) take_tensor_scale("W_scale_2", false);
    require_understood(format.scaled() || dtype_ != dtypes::wide, false);
  }

  void read_scaled(const Convention& convention) {
    const Marks marks = take_marks();
    scales_name_ = layer_.name_of(convention.scales);
    for (const std::string_view pattern : {convention.scales, convention.tensor_scale}) {
      if (!pattern.empty()) understood_.push_back(layer_.name_of(pattern));
    }
    require_understood(true, false);
    const bool has_float_scales = convention.packed_format == nullptr && has(convention.scales) &&
                                  size_bytes(archive_.read(scales_name_).element) > 1;
    if (!has_float_scales && !marks.comfy_mark.empty()) {
      bad_input(
          "'{}' is marked as ComfyUI's by {}, which tiles such scales and packs 4 bits the other "
          "way round; this release cannot read that",
          label(tensor_), marks.comfy_mark);
    }
    if (convention.packed_format == nullptr) {
      require_values_are_codes(marks);
      const auto encoding = has_float_scales ? ScaleEncoding::f32 : ScaleEncoding::e8m0;
      return take_scales(convention.scales, likely_formats(operand_.values, encoding, marks));
    }
    if (dtype_ != dtypes::f4) {
      operand_.values.element = Element::u8;
      reinterpret(Element::e2m1, 2 * operand_.values.shape.back());
    }
    take_scales(convention.scales, {*convention.packed_format});
    if (!convention.tensor_scale.empty())
      take_tensor_scale(convention.tensor_scale, convention.tensor_scale_divides);
  }

  /// Models have other schemes under the same names and dtypes as these, with other values.
  void require_values_are_codes(const Marks& marks) const {
    if (dtype_ == dtypes::wide && (!layer_.prefix().empty() || !marks.configuration.empty())) {
      bad_input(
          "'{}' is in {} and yet comes with '{}', which such a weight often includes already; "
          "remove that tensor, or multiply the weight by it first",
          label(tensor_), name(operand_.values.element), scales_name_);
    }
    const bool is_unsigned_or_wide = (dtype_ & (dtypes::u8 | dtypes::i32)) != 0;
    const bool is_known_unsigned = dtype_ == dtypes::u8 && has("W_zero_point");
    if (is_unsigned_or_wide && !is_known_unsigned && layer_.is_a_models()) {
      bad_input(
          "'{}' is in {} with floats in '{}', so it holds packed integers, such as BitNet's, which "
          "this release cannot read",
          label(tensor_), name(operand_.values.element), scales_name_);
    }
  }

  void read_plain(bool may_lack_scales) {
    // A quantised model leaves some layers as they are, so its marks say nothing about those.
    if (dtype_ == dtypes::wide) return require_understood(false, may_lack_scales);
    take_marks();
    require_understood(true, may_lack_scales);
    if (has_suffix()) fail_for_lack_of("W_scale");
    const std::vector<std::string> names = archive_.names();
    const bool others_have_scales =
        dtype_ != dtypes::i32 && std::ranges::any_of(names, [&](const std::string& other) {
          return is_a_companion(archive_, other);
        });
    // Sharding can part a weight from its scales, and a tool can keep them in a file of its own.
    if (!may_lack_scales && (layer_.is_a_models() || others_have_scales)) {
      fail_for_lack_of(dtype_ == dtypes::e4m3 ? "W_scale_inv" : "W_scale",
                       "; if it has no scales, give --unscaled");
    }
  }

  Marks take_marks() {
    understood_.push_back(layer_.prefix() + std::string(comfy_tensor));
    return read_marks(archive_, layer_);
  }

  /// `is_vouched_for` is the user's word that the values have no scales.
  void require_understood(bool is_quantised, bool is_vouched_for) {
    for (const std::string_view pattern : zero_point_names) {
      if (!has(pattern)) continue;
      if (!archive_.is_all_zeros(understood_.emplace_back(layer_.name_of(pattern)))) {
        bad_input("'{}' comes with '{}', which is not all zeros; this release cannot apply it",
                  label(tensor_), understood_.back());
      }
    }
    std::vector<std::string> strangers = layer_.members(archive_, is_quantised);
    std::erase_if(strangers, [&](const std::string& other) {
      return other == tensor_ || std::ranges::count(understood_, other) > 0;
    });
    if (!strangers.empty()) refuse_strangers(strangers, is_quantised, is_vouched_for);
  }

  void refuse_strangers(const std::vector<std::string>& strangers, bool is_quantised,
                        bool is_vouched_for) const {
    const bool may_be_vouched_for =
        !is_quantised ||
        (scales_name_.empty() && std::ranges::none_of(strangers, [&](const std::string& other) {
           return !other.starts_with(layer_.prefix()) ||
                  speaks_of_quantisation(other.substr(layer_.prefix().size()));
         }));
    if (may_be_vouched_for && is_vouched_for) return;
    const bool has_scales = std::ranges::any_of(strangers, [&](const std::string& other) {
      return other.find("scale", layer_.prefix().size()) != std::string::npos;
    });
    const std::ptrdiff_t shown = std::min<std::ptrdiff_t>(std::ssize(strangers), 8);
    bad_input(
        "'{}' comes with '{}', which {} this release does not understand beside values in {}{}; {}",
        label(tensor_), fmt::join(strangers.begin(), strangers.begin() + shown, "', '"),
        has_scales && scales_name_.empty() ? "looks like its scales, but which"
                                           : "may change its values, and which",
        name(operand_.values.element),
        scales_name_.empty() ? "" : fmt::format(" with '{}'", scales_name_),
        may_be_vouched_for ? "if its values stand for themselves, give --unscaled"
                           : "dequantise it with the tool that wrote it");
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

  void take_scales(std::string_view pattern, const std::vector<Format>& formats) {
    Tensor scales = take(pattern);
    const std::string own = layer_.name_of(pattern);
    const ScaleEncoding encoding = formats.front().scale;
    const bool is_typed =
        encoding == ScaleEncoding::f32
            ? size_bytes(scales.element) > 1 && !is_integer(scales.element)
            : (scales.element == Element::u8 &&
               (encoding == ScaleEncoding::e8m0 || !archive_.is_e8m0(own))) ||
                  (encoding == ScaleEncoding::ue4m3 && scales.element == Element::e4m3);
    const auto accept = [&](const Format& format, KAxis axis) {
      operand_.format = format;
      operand_.k_axis = axis;
      operand_.scales =
          encoding == ScaleEncoding::f32 ? in_f32(scales, own, false) : std::move(scales);
    };
    const Extents& shape = operand_.values.shape;
    constexpr std::size_t most_listed = 4;
    std::vector<std::string> expected;
    for (const Format& format : formats) {
      const Extents needed = scales_shape(shape, format);
      if (is_typed && fit_scales(scales, needed)) return accept(format, KAxis::along_rows);
      if (expected.size() < most_listed)
        expected.push_back(fmt::format("[{}] for {}", fmt::join(needed, ", "), to_string(format)));
      // A matrix that is stored as B has a scale for each column.
      if (is_typed && formats.size() > 1 && format == Format{format.element}.per_row() &&
          scales.shape.size() > 1) {
        Extents by_columns = shape;
        by_columns.end()[-2] = 1;
        if (fit_scales(scales, by_columns)) return accept(format, KAxis::down_columns);
      }
    }
    bad_input("the scale tensor '{}' is [{}] in {}, but values of [{}] need {} of {}", label(own),
              fmt::join(scales.shape, ", "), archive_.is_e8m0(own) ? "e8m0" : name(scales.element),
              fmt::join(shape, ", "),
              encoding == ScaleEncoding::f32     ? "floats"
              : encoding == ScaleEncoding::ue4m3 ? "e4m3"
                                                 : "bytes",
              fmt::join(expected, " or "));
  }

  void take_tensor_scale(std::string_view pattern, bool divides) {
    Tensor scale = take(pattern);
    const std::string own = layer_.name_of(pattern);
    if (is_integer(scale.element) ||
        !fit_scales(scale, scales_shape(operand_.values.shape, f32.per_tensor()))) {
      bad_input("the scale tensor '{}' is [{}] in {}, but must hold one float for each matrix",
                label(own), fmt::join(scale.shape, ", "), name(scale.element));
    }
    operand_.tensor_scale = in_f32(scale, own, divides);
  }

  /// Refuses a scale that FP32 would turn into a zero or an infinity, or leave few bits of.
  [[nodiscard]] Tensor in_f32(const Tensor& scales, const std::string& own, bool inverts) const {
    const Tensor exact = widened(scales, Element::f64);
    Tensor result{Element::f32, scales.shape, false,
                  std::vector<std::byte>(exact.bytes.size() / 2)};
    for (std::size_t index = 0; index < exact.bytes.size() / sizeof(double); ++index) {
      double value = 0;
      std::memcpy(&value, &exact.bytes[index * sizeof value], sizeof value);
      if (inverts) value = 1 / value;
      const auto rounded = static_cast<float>(value);
      if (!std::isnormal(rounded) && rounded != value && !std::isnan(value))
        bad_input("'{}' gives the factor {}, which is beyond the range of FP32", label(own), value);
      std::memcpy(&result.bytes[index * sizeof rounded], &rounded, sizeof rounded);
    }
    return result;
  }

  Archive& archive_;
  std::string tensor_;
  StoredOperand operand_;
  Layer layer_;
  unsigned dtype_;  ///< Of the values as they are stored.
  std::vector<std::string> understood_;
  std::string scales_name_;  ///< Empty if the values have none.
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
  const Layer layer(operand.name);
  const bool is_in_blocks = format == mxfp4 && depth % mxfp4.block.depth == 0;
  if (is_in_blocks) {
    values.shape.back() /= mx_block_bytes;
    values.shape.push_back(mx_block_bytes);
  }
  std::map<std::string, Tensor> tensors;
  tensors.emplace(layer.name_of(is_in_blocks ? "W_blocks" : "W"), std::move(values));
  if (operand.scales) {
    if (format.scale == ScaleEncoding::ue4m3) operand.scales->element = Element::e4m3;
    tensors.emplace(layer.name_of(is_in_blocks ? "W_scales" : written_scales(format)),
                    std::move(*operand.scales));
  }
  if (operand.tensor_scale) {
    operand.tensor_scale->shape.resize(operand.tensor_scale->shape.size() - 2);
    tensors.emplace(operand.name + "_scale_2", std::move(*operand.tensor_scale));
  }
  write_safetensors(tensors, describing(operand.name, {format, depth, operand.rotation}), file);
}

}  // namespace polygemm::inline files
