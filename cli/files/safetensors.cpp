#include "cli/files/safetensors.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "polygemm/raw.hpp"

namespace polygemm::cli {
namespace {

using nlohmann::json;

constexpr std::uint64_t length_bytes = 8;
constexpr std::uint64_t longest_header_bytes = 100'000'000;

using DataType = std::pair<std::string_view, Element>;
constexpr auto data_types = std::to_array<DataType>({{"F64", Element::f64},
                                                     {"F32", Element::f32},
                                                     {"F16", Element::f16},
                                                     {"BF16", Element::bf16},
                                                     {"F8_E4M3", Element::e4m3},
                                                     {"F8_E5M2", Element::e5m2},
                                                     {"I32", Element::i32},
                                                     {"I8", Element::i8},
                                                     {"U8", Element::u8}});

// Both multiply, despite the second one's name.
constexpr std::array scale_suffixes{"_scale", "_scale_inv"};
// Ignoring one of these companions, or reading these packed tensors as bytes, would be silently
// wrong.
constexpr std::array unread_suffixes{"_scale_2", "_global_scale", "_zero_point"};
constexpr std::array packed_suffixes{"_blocks", ".blocks", "_packed", ".qweight"};

class Archive {
 public:
  explicit Archive(InputFile& file) : file_(file) {
    const std::uint64_t header_bytes =
        file.read_little_endian(0, length_bytes, "the header's length");
    if (header_bytes > longest_header_bytes) {
      bad_input("'{}' is not a safetensors file: it claims a header of {} bytes", file.path(),
                header_bytes);
    }
    data_offset_ = length_bytes + header_bytes;
    header_ = json::parse(file.read_text(length_bytes, header_bytes, "the header"), nullptr, false);
    if (!header_.is_object())
      bad_input("'{}' is not a safetensors file: its header is no JSON object", file.path());
    header_.erase("__metadata__");
  }

  [[nodiscard]] bool has(const std::string& name) const { return header_.contains(name); }

  [[nodiscard]] std::vector<std::string> matrices() const {
    std::vector<std::string> names;
    for (const auto& [name, entry] : header_.items()) {
      const std::size_t rank = entry.contains("shape") ? entry["shape"].size() : 0;
      if ((rank == 2 || rank == 3) && !is_scale(name)) names.push_back(name);
    }
    return names;
  }

  /// A tensor that looks like scales for `name`, or nothing: `l.scales` or `l.weight_scales` for
  /// `l.weight`, but not the scales of a layer's input.
  [[nodiscard]] std::string other_scales(const std::string& name) const {
    const std::string layer = name.substr(0, name.rfind('.') + 1);
    for (const auto& entry : header_.items()) {
      const std::string& key = entry.key();
      const bool follows_name = key.starts_with(name + "_") || key.starts_with(name + ".");
      if (key != name && (key.starts_with(layer + "scale") ||
                          (follows_name && key.find("scale", name.size()) != std::string::npos)))
        return key;
    }
    return {};
  }

  Tensor read(const std::string& name) {
    const json& entry = header_.at(name);
    const auto offsets = integers(entry, "data_offsets", name);
    if (offsets.size() != 2 || !entry.contains("dtype") || !entry["dtype"].is_string())
      damaged(name);
    const std::string dtype = entry["dtype"];
    const auto* type = std::ranges::find(data_types, dtype, &DataType::first);
    if (type == data_types.end()) {
      bad_input("'{}:{}' has the dtype {}; use F64, F32, F16, BF16, F8_E4M3, F8_E5M2, I8 or U8",
                file_.path(), name, dtype);
    }
    Tensor tensor{type->second, integers(entry, "shape", name)};
    const std::size_t bytes = bytes_of(tensor.shape, size_bytes(tensor.element), file_.path());
    if (std::cmp_not_equal(offsets[1] - offsets[0], bytes)) {
      bad_input("'{}:{}' is damaged: its shape needs {} bytes, but it has {}", file_.path(), name,
                bytes, offsets[1] - offsets[0]);
    }
    tensor.bytes = file_.read_bytes(data_offset_ + offsets[0], bytes, name);
    return tensor;
  }

 private:
  [[nodiscard]] bool is_scale(const std::string& name) const {
    return std::ranges::any_of(scale_suffixes, [&](std::string_view suffix) {
      return name.ends_with(suffix) && has(name.substr(0, name.size() - suffix.size()));
    });
  }

  [[noreturn]] void damaged(const std::string& name) const {
    bad_input("'{}:{}' is damaged: its entry needs a dtype, a shape and two data_offsets",
              file_.path(), name);
  }

  std::vector<std::int64_t> integers(const json& entry, const char* key,
                                     const std::string& name) const {
    if (!entry.contains(key) || !entry[key].is_array()) damaged(name);
    std::vector<std::int64_t> values;
    for (const json& value : entry[key]) {
      if (!value.is_number_unsigned() || value.get<std::int64_t>() < 0) damaged(name);
      values.push_back(value);
    }
    return values;
  }

  InputFile& file_;
  json header_;
  std::uint64_t data_offset_ = 0;
};

std::string choose_tensor(const Archive& archive, const std::string& path,
                          const std::string& name) {
  if (!name.empty() && archive.has(name)) return name;
  std::vector<std::string> names = archive.matrices();
  const std::size_t count = names.size();
  if (name.empty() && count == 1) return names.front();
  constexpr std::size_t most_listed = 6;
  if (count > most_listed) {
    names.resize(most_listed);
    names.emplace_back("...");
  }
  const std::string listing =
      fmt::format("{} matrices{}{}", count, count > 0 ? ": " : "", fmt::join(names, ", "));
  if (name.empty()) bad_input("name a tensor, as in '{}:NAME'; the file holds {}", path, listing);
  bad_input("'{}' has no tensor '{}'; it holds {}", path, name, listing);
}

/// Gives `scales` the rank of `values` and the element f32.
Tensor fitted_scales(Tensor scales, Tensor& values, const std::string& label) {
  const Matrix matrix = values.matrix();
  const std::size_t count = bytes_of(scales.shape, 1, label);
  using Shape = std::vector<std::int64_t>;
  Shape shape = scales.shape;
  if (count == 1) shape = {1, 1};
  if (values.shape.size() == 2 && shape == Shape{matrix.rows}) shape = {matrix.rows, 1};
  if (values.shape.size() == 3 && shape == Shape{matrix.batch}) shape = {matrix.batch, 1, 1};
  if (values.shape.size() == 3 && shape == Shape{matrix.batch, matrix.rows}) shape.push_back(1);
  const auto ends_as = [&](std::int64_t rows, std::int64_t cols) {
    return shape == Shape{rows, cols} || shape == Shape{matrix.batch, rows, cols};
  };
  if (is_integer(scales.element) ||
      !(ends_as(1, 1) || ends_as(matrix.rows, 1) || ends_as(1, matrix.cols))) {
    bad_input(
        "'{}' is [{}] in {}, but this release reads only float scales per tensor or per row, not "
        "per block",
        label, fmt::join(scales.shape, ", "), name(scales.element));
  }
  scales.shape = shape;
  Tensor result{Element::f32, shape, false, std::vector<std::byte>(count * sizeof(float))};
  quantize(Queue::host(), scales.matrix(), f32, result.matrix());
  return result;
}

}  // namespace

StoredOperand read_safetensors(InputFile& file, const std::string& name) {
  Archive archive(file);
  const std::string chosen = choose_tensor(archive, file.path(), name);
  const std::string label = file.path() + ":" + chosen;
  StoredOperand operand{archive.read(chosen)};
  require_matrix(operand.values, label);
  const bool is_packed = is_integer(operand.values.element) &&
                         std::ranges::any_of(packed_suffixes, [&](const char* suffix) {
                           return chosen.ends_with(suffix);
                         });
  if (is_packed)
    bad_input("'{}' holds packed block-scaled values, which this release cannot read", label);
  for (const char* suffix : unread_suffixes) {
    if (archive.has(chosen + suffix)) {
      bad_input("'{}' comes with '{}{}', which this release cannot apply", label, chosen, suffix);
    }
  }
  for (const char* suffix : scale_suffixes) {
    if (!archive.has(chosen + suffix)) continue;
    if (operand.scales) bad_input("'{}' has two tensors of scales; remove one", label);
    operand.scales = fitted_scales(archive.read(chosen + suffix), operand.values, label + suffix);
  }
  const bool needs_scales = !operand.scales && size_bytes(operand.values.element) == 1;
  if (const std::string other = needs_scales ? archive.other_scales(chosen) : ""; !other.empty()) {
    bad_input(
        "'{}' stands beside '{}', which looks like its scales; rename that to '{}_scale' if it "
        "multiplies",
        label, other, chosen);
  }
  return operand;
}

}  // namespace polygemm::cli
