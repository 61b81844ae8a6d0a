#include "cli/files/npy.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <regex>
#include <string>

namespace polygemm::cli {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
// NumPy's own reader stops at 10,000 bytes. A matrix's header needs a hundred.
constexpr std::uint64_t longest_header_bytes = 10000;

template <class Integer>
std::vector<std::byte> as_doubles(const std::vector<std::byte>& bytes, const std::string& path) {
  std::vector<std::byte> result(bytes.size() / sizeof(Integer) * sizeof(double));
  for (std::size_t index = 0; index < bytes.size() / sizeof(Integer); ++index) {
    Integer integer{};
    std::memcpy(&integer, &bytes[index * sizeof integer], sizeof integer);
    const auto value = static_cast<double>(integer);
    if (static_cast<long double>(integer) != value)
      bad_input("'{}' holds the integer {}, which float64 would round", path, integer);
    std::memcpy(&result[index * sizeof value], &value, sizeof value);
  }
  return result;
}

struct DataType {
  std::string_view code;
  Element element;
  std::vector<std::byte> (*widen)(const std::vector<std::byte>&, const std::string&) = nullptr;

  [[nodiscard]] int bytes() const { return std::stoi(std::string(code.substr(1))); }
};

constexpr auto data_types = std::to_array<DataType>({
    {"f8", Element::f64},
    {"f4", Element::f32},
    {"f2", Element::f16},
    {"c16", Element::c64},
    {"c8", Element::c32},
    {"i4", Element::i32},
    {"i1", Element::i8},
    {"u1", Element::u8},
    {"b1", Element::u8},
    {"i2", Element::f64, as_doubles<std::int16_t>},
    {"u2", Element::f64, as_doubles<std::uint16_t>},
    {"u4", Element::f64, as_doubles<std::uint32_t>},
    {"i8", Element::f64, as_doubles<std::int64_t>},
    {"u8", Element::f64, as_doubles<std::uint64_t>},
});

struct HeaderField {
  const char* key;
  std::regex pattern;

  HeaderField(const char* its_key, const char* value)
      : key(its_key), pattern(fmt::format(R"(['"]{}['"]\s*:\s*{})", its_key, value)) {}

  [[nodiscard]] std::string in(const Input& file, const std::string& header) const {
    std::smatch match;
    if (!std::regex_search(header, match, pattern)) {
      bad_input("'{}' has no readable {} in its header; it must hold a plain numeric array",
                file.path(), key);
    }
    return match[1];
  }
};

std::vector<std::int64_t> shape_of(const Input& file, const std::string& header) {
  static const HeaderField field("shape",
                                 R"(\(((?:\s*\d{1,18}L?\s*,){0,32}\s*(?:\d{1,18}L?)?)\s*\))");
  const std::string extents = field.in(file, header);
  static const std::regex number(R"(\d+)");
  std::vector<std::int64_t> shape;
  for (std::sregex_iterator match(extents.begin(), extents.end(), number), end; match != end;
       ++match) {
    shape.push_back(std::stoll(match->str()));
  }
  return shape;
}

}  // namespace

Tensor read_npy(Input& file) {
  if (file.size() < magic.size() || file.read_text(0, magic.size(), "the signature") != magic) {
    bad_input(
        "'{}' is not a .npy file: it lacks NumPy's signature; the names of other files must end in "
        ".npz, .mtx, .mtx.gz or .safetensors",
        file.path());
  }
  const std::uint64_t major = file.read_little_endian(magic.size(), 1, "the version");
  if (major < 1 || major > 3)
    bad_input("'{}' is .npy version {}; 1 to 3 can be read", file.path(), major);
  const std::uint64_t length_offset = magic.size() + 2;
  const std::uint64_t length_bytes = major == 1 ? 2 : 4;
  const std::uint64_t header_bytes =
      file.read_little_endian(length_offset, length_bytes, "the header");
  if (header_bytes > longest_header_bytes) {
    bad_input("'{}' claims a header of {} bytes, so it is damaged", file.path(), header_bytes);
  }
  const std::string header =
      file.read_text(length_offset + length_bytes, header_bytes, "the header");

  static const HeaderField descr("descr", R"(['"]([<>|=][A-Za-z]\d*)['"])");
  static const HeaderField fortran_order("fortran_order", "(True|False)");
  const std::string description = descr.in(file, header);
  const auto* type = std::ranges::find(data_types, description.substr(1), &DataType::code);
  if (type == data_types.end()) {
    bad_input(
        "'{}' has the dtype {}; use float64, float32, float16, complex128, complex64, bool or an "
        "integer",
        file.path(), description);
  }
  Tensor tensor{type->element, shape_of(file, header), fortran_order.in(file, header) == "True"};
  const std::uint64_t data_offset = length_offset + length_bytes + header_bytes;
  const std::size_t data_bytes = bytes_of(tensor.shape, type->bytes(), file.path());
  if (data_offset + data_bytes < file.size()) {
    bad_input("'{}' has {} bytes after its array, so it is damaged or holds several", file.path(),
              file.size() - data_offset - data_bytes);
  }
  tensor.bytes = file.read_bytes(data_offset, data_bytes, "the array");
  if (description[0] == '>') {
    const int bytes = type->bytes() / (is_complex(type->element) ? 2 : 1);
    for (auto number = tensor.bytes.begin(); number != tensor.bytes.end(); number += bytes)
      std::reverse(number, number + bytes);
  }
  if (type->widen != nullptr) tensor.bytes = type->widen(tensor.bytes, file.path());
  return tensor;
}

void write_npy(const Tensor& tensor, OutputFile& file) {
  std::vector<std::byte> as_f32;
  if (tensor.element == Element::bf16) {
    as_f32.resize(2 * tensor.bytes.size());
    for (std::size_t byte = 0; byte < tensor.bytes.size(); byte += 2) {
      std::memcpy(&as_f32[2 * byte + 2], &tensor.bytes[byte], 2);
    }
  }
  const Element element = tensor.element == Element::bf16 ? Element::f32 : tensor.element;
  std::string header =
      fmt::format("{{'descr': '<{}', 'fortran_order': {}, 'shape': ({}{}), }}",
                  std::ranges::find(data_types, element, &DataType::element)->code,
                  tensor.column_major ? "True" : "False", fmt::join(tensor.shape, ", "),
                  tensor.shape.size() == 1 ? "," : "");
  constexpr std::size_t data_alignment_bytes = 64;
  const std::size_t unpadded = magic.size() + 4 + header.size() + 1;
  header.append(data_alignment_bytes - unpadded % data_alignment_bytes, ' ') += '\n';
  file.write(magic);
  file.write(std::string{1, 0, static_cast<char>(header.size() % 256),
                         static_cast<char>(header.size() / 256)});
  file.write(header);
  const std::vector<std::byte>& data = element == tensor.element ? tensor.bytes : as_f32;
  file.write({reinterpret_cast<const char*>(data.data()), data.size()});
}

}  // namespace polygemm::cli
