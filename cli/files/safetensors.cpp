#include "cli/files/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

namespace polygemm::cli {
namespace {

using nlohmann::json;

constexpr std::uint64_t length_bytes = 8;
constexpr std::uint64_t longest_header_bytes = 100'000'000;
constexpr const char* metadata_key = "__metadata__";

struct DataType {
  std::string_view name;
  Element element;
  bool is_common = true;
};

constexpr auto data_types = std::to_array<DataType>({{"F64", Element::f64},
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

}  // namespace

Archive::Archive(InputFile& file) : file_(file) {
  const std::uint64_t header_bytes =
      file.read_little_endian(0, length_bytes, "the header's length");
  if (header_bytes > longest_header_bytes) {
    bad_input("'{}' is not a safetensors file: it claims a header of {} bytes", file.path(),
              header_bytes);
  }
  data_offset_ = length_bytes + header_bytes;
  const json header =
      json::parse(file.read_text(length_bytes, header_bytes, "the header"), nullptr, false);
  if (!header.is_object())
    bad_input("'{}' is not a safetensors file: its header is no JSON object", file.path());
  for (const auto& [name, entry] : header.items()) {
    if (name == metadata_key) {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string()) metadata_[key] = value;
      }
      continue;
    }
    const auto shape = integers(entry, "shape");
    const bool has_dtype = shape && entry.contains("dtype") && entry["dtype"].is_string();
    entries_[name] = {has_dtype ? entry["dtype"].get<std::string>() : "", shape.value_or(Extents{}),
                      integers(entry, "data_offsets").value_or(Extents{})};
  }
}

std::vector<std::string> Archive::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

Tensor Archive::read(const std::string& name) {
  const auto& [dtype, shape, offsets] = entries_.at(name);
  if (offsets.size() != 2 || dtype.empty()) {
    bad_input("'{}:{}' is damaged: its entry needs a dtype, a shape and two data_offsets", path(),
              name);
  }
  const auto* type = std::ranges::find(data_types, dtype, &DataType::name);
  if (type == data_types.end()) {
    bad_input("'{}:{}' has the dtype {}; use F64, F32, F16, BF16, an F8, F4, I8 or U8", path(),
              name, dtype);
  }
  const std::size_t bytes = (bytes_of(shape, traits(type->element).storage_bits, path()) + 7) / 8;
  if (std::cmp_not_equal(offsets[1] - offsets[0], bytes)) {
    bad_input("'{}:{}' is damaged: its shape needs {} bytes, but it has {}", path(), name, bytes,
              offsets[1] - offsets[0]);
  }
  return {type->element, shape, false, file_.read_bytes(data_offset_ + offsets[0], bytes, name)};
}

bool has_common_dtype(Element element) {
  const auto* type = std::ranges::find(data_types, element, &DataType::element);
  return type != data_types.end() && type->is_common;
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
        {"dtype", std::ranges::find(data_types, tensor.element, &DataType::element)->name},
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

}  // namespace polygemm::cli
