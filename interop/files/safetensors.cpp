#include "interop/files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "interop/files/json_text.hpp"
#include "interop/files/words.hpp"

namespace polygemm::inline files {
namespace {

using nlohmann::json;

constexpr std::uint64_t length_bytes = 8;
constexpr std::uint64_t longest_json_bytes = 16 << 20;
constexpr int most_parts_of_an_entry = 256;
constexpr const char* metadata_key = "__metadata__";

struct TensorType {
  std::string_view name;
  Element element;
  bool is_common = true;
};

constexpr auto tensor_types = std::to_array<TensorType>({{"F64", Element::f64},
                                                         {"F32", Element::f32},
                                                         {"F16", Element::f16},
                                                         {"BF16", Element::bf16},
                                                         {"F8_E4M3", Element::e4m3},
                                                         {"F8_E5M2", Element::e5m2},
                                                         {"I32", Element::i32},
                                                         {"I8", Element::i8},
                                                         {"U8", Element::u8},
                                                         {"F8_E8M0", Element::u8, false},
                                                         {"F8_E4M3FNUZ", Element::e4m3fnuz, false},
                                                         {"F8_E5M2FNUZ", Element::e5m2fnuz, false},
                                                         {"C64", Element::c32, false},
                                                         {"F4", Element::e2m1, false}});

std::optional<Extents> integers(const json& entry, const char* key) {
  if (!entry.contains(key) || !entry[key].is_array()) return std::nullopt;
  Extents values;
  for (const json& value : entry[key]) {
    if (!value.is_number_unsigned() || value.get<std::int64_t>() < 0) return std::nullopt;
    values.push_back(value);
  }
  return values;
}

bool overlap(const Extents& first, const Extents& second) {
  return first.size() == 2 && second.size() == 2 &&
         std::max(first[0], second[0]) < std::min(first[1], second[1]);
}

/// `key` is the latest that was met.
void note_metadata(json::parse_event_t event, const json& parsed, std::string& key,
                   Metadata& kept) {
  if (event == json::parse_event_t::key) key = parsed;
  const bool is_text = event == json::parse_event_t::value && parsed.is_string();
  if (is_text && (key.starts_with(own_metadata_prefix) || key.find("weight") != std::string::npos ||
                  may_mark_weights(key)))
    kept[key] = parsed;
}

}  // namespace

Safetensors::Safetensors(const std::string& file_path) : file_(file_path) {
  const std::uint64_t header_bytes =
      file_.read_little_endian(0, length_bytes, "the header's length");
  if (header_bytes > longest_json_bytes) {
    bad_input(
        "'{}' claims a header of {} bytes; it is no safetensors file, or is over the limit of 16 "
        "MiB",
        path(), header_bytes);
  }
  data_offset_ = length_bytes + header_bytes;
  std::string name;
  std::string inner_key;
  int parts = 0;
  // Each entry is dropped once it is noted, since its parsed form is many times larger.
  const auto note = [&](int depth, json::parse_event_t event, const json& parsed) {
    if (depth == 1 && event == json::parse_event_t::key) {
      name = parsed;
      parts = 0;
    }
    if (name == metadata_key && depth > 1) {
      if (depth == 2) note_metadata(event, parsed, inner_key, metadata_);
      return false;
    }
    if (++parts > most_parts_of_an_entry)
      bad_input("'{}:{}' is damaged: its entry has over {} parts", path(), name, parts - 1);
    if (depth != 1 || event == json::parse_event_t::key ||
        event == json::parse_event_t::object_start)
      return true;
    if (name == metadata_key) return false;
    if (event != json::parse_event_t::object_end)
      bad_input("'{}' is not a safetensors file: the entry '{}' is no JSON object", path(), name);
    const auto shape = integers(parsed, "shape");
    const bool has_dtype = shape && parsed.contains("dtype") && parsed["dtype"].is_string();
    if (entries_.contains(name))
      bad_input("'{}' is damaged: it has two tensors '{}'", path(), name);
    entries_[name] = {has_dtype ? parsed["dtype"].get<std::string>() : "",
                      shape.value_or(Extents{}),
                      integers(parsed, "data_offsets").value_or(Extents{})};
    return false;
  };
  const std::string header = read_json_text(file_, length_bytes, header_bytes, "the header");
  if (!json::parse(header, note, false).is_object())
    bad_input("'{}' is not a safetensors file: its header is no JSON object", path());
}

std::vector<std::string> Safetensors::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

const Safetensors::Entry& Safetensors::sound_entry(const std::string& name) const {
  const Entry& entry = entries_.at(name);
  if (entry.offsets.size() != 2 || entry.dtype.empty()) {
    bad_input("'{}:{}' is damaged: its entry needs a dtype, a shape and two data_offsets", path(),
              name);
  }
  return entry;
}

bool Safetensors::is_all_zeros(const std::string& name) {
  const auto& [dtype, shape, offsets] = sound_entry(name);
  const std::vector<std::byte> bytes =
      file_.read_bytes(data_offset_ + offsets[0], offsets[1] - offsets[0], name);
  if (bytes.empty() && bytes_of(shape, 1, path()) > 0)
    bad_input("'{}:{}' is damaged: it has a shape, but no bytes", path(), name);
  // The byte 0 is no zero in E8M0.
  return !is_e8m0(name) && std::ranges::count(bytes, std::byte{0}) == std::ssize(bytes);
}

Tensor Safetensors::read(const std::string& name) {
  const auto& [dtype, shape, offsets] = sound_entry(name);
  const auto* type = std::ranges::find(tensor_types, dtype, &TensorType::name);
  if (type == tensor_types.end()) {
    bad_input("'{}:{}' has the dtype {}; use F64, F32, F16, BF16, an F8, F4, C64, I8 or U8", path(),
              name, dtype);
  }
  const std::size_t bytes = (bytes_of(shape, size_bits(type->element), path()) + 7) / 8;
  if (std::cmp_not_equal(offsets[1] - offsets[0], bytes)) {
    bad_input("'{}:{}' is damaged: its shape needs {} bytes, but it has {}", path(), name, bytes,
              offsets[1] - offsets[0]);
  }
  for (const auto& [other_name, other] : entries_) {
    if (other_name != name && overlap(offsets, other.offsets))
      bad_input("'{}:{}' is damaged: it shares bytes with '{}'", path(), name, other_name);
  }
  return {type->element, shape, false, file_.read_bytes(data_offset_ + offsets[0], bytes, name)};
}

bool has_common_dtype(Element element) {
  const auto* type = std::ranges::find(tensor_types, element, &TensorType::element);
  return type != tensor_types.end() && type->is_common;
}

void write_safetensors(const std::map<std::string, Tensor>& tensors, const Metadata& metadata,
                       OutputFile& file) {
  // Wider elements go first, which leaves every tensor aligned for readers that map the file.
  std::vector<const std::pair<const std::string, Tensor>*> order;
  order.reserve(tensors.size());
  for (const auto& named : tensors) order.push_back(&named);
  std::ranges::sort(order, {}, [](const auto* named) {
    return std::pair{-size_bytes(named->second.element), named->first};
  });
  json header{{metadata_key, metadata}};
  std::size_t end = 0;
  for (const auto* named : order) {
    const Tensor& tensor = named->second;
    header[named->first] = {
        {"dtype", std::ranges::find(tensor_types, tensor.element, &TensorType::element)->name},
        {"shape", tensor.shape},
        {"data_offsets", {end, end + tensor.bytes.size()}}};
    end += tensor.bytes.size();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.append((length_bytes - text.size() % length_bytes) % length_bytes, ' ');
  for (std::uint64_t byte = 0; byte < length_bytes; ++byte)
    file.write(std::string(1, static_cast<char>(text.size() >> 8 * byte)));
  file.write(text);
  for (const auto* named : order) {
    const std::vector<std::byte>& bytes = named->second.bytes;
    file.write({reinterpret_cast<const char*>(bytes.data()), bytes.size()});
  }
}

}  // namespace polygemm::inline files
