// The safetensors container. checkpoint.hpp gives meaning to the tensors in it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "interop/files/file.hpp"
#include "interop/files/tensor.hpp"

namespace polygemm::inline files {

using Metadata = std::map<std::string, std::string>;
inline constexpr std::string_view own_metadata_prefix = "polygemm";

/// Reads the header at once, and tensors when asked.
class Safetensors {
 public:
  explicit Safetensors(const std::string& file_path);

  [[nodiscard]] const std::string& path() const { return file_.path(); }
  /// Only what may bear on a weight's value is kept, as a trainer's notes may be large.
  [[nodiscard]] const Metadata& metadata() const { return metadata_; }
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] bool has(const std::string& name) const { return entries_.contains(name); }
  [[nodiscard]] const Extents& shape_of(const std::string& name) const {
    return entries_.at(name).shape;
  }

  [[nodiscard]] bool is_e8m0(const std::string& name) const {
    return entries_.at(name).dtype == "F8_E8M0";
  }

  /// E8M0 scales are read as `u8`.
  Tensor read(const std::string& name);
  /// Takes any dtype, such as the I64 that PyTorch gives a zero point.
  bool is_all_zeros(const std::string& name);

 private:
  /// A damaged entry is an error only when it is read.
  struct Entry {
    std::string dtype;
    Extents shape;
    Extents offsets;
  };

  [[nodiscard]] const Entry& sound_entry(const std::string& name) const;

  InputFile file_;
  std::map<std::string, Entry> entries_;
  Metadata metadata_;
  std::uint64_t data_offset_ = 0;
};

/// Whether the packages that read such files all know the element.
bool has_common_dtype(Element element);

/// Every element must be such a one.
void write_safetensors(const std::map<std::string, Tensor>& tensors, const Metadata& metadata,
                       OutputFile& file);

}  // namespace polygemm::inline files
